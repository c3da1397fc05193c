// Which language runtime a module's file holds, told from the symbols that it exports, which stripping
// leaves.
#pragma once

#include <optional>

#include "recorder/symbols/python_versions.h"

namespace heapscape::recorder {

class ModuleFile;

// Every program with cgo has it.
constexpr std::string_view kGoExport = "_cgo_topofstack";

// Addresses are less the load bias.
struct PythonBuild {
    PythonVersion version;
    std::optional<probe::PythonLayout> layout;  // as layoutOf() gives it
    std::vector<AddressRange> loop;             // the parts of _PyEval_EvalFrameDefault
};

struct RuntimeSigns {
    std::optional<PythonBuild> python;
    // A program that embeds Python may have its own copies of these, which the library then uses.
    std::optional<uint64_t> pythonRuntime;
    std::optional<uint64_t> pythonCodeType;
    std::optional<uint64_t> goExport;
    bool isV8 = false;
    bool isJvm = false;
};

RuntimeSigns findRuntimes(const ModuleFile& file);

}  // namespace heapscape::recorder
