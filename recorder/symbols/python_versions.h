// All that depends on the version of CPython. Up to 3.12 the offsets are those of its headers. From 3.13 the
// interpreter publishes them at the start of _PyRuntime, and the table says which word is which.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "recorder/probe/runtimes.h"

namespace heapscape::recorder {

struct PythonVersion {
    uint32_t hex = 0;  // as PY_VERSION_HEX; 0 for one before 3.9

    static constexpr PythonVersion released(uint32_t minor) { return {3U << 24 | minor << 16 | 0xf0}; }
    std::string name() const;
};

// The three ways in which a code object has mapped instructions to lines.
enum class PythonLineTable : uint8_t { Increments, Ranges, Locations };

constexpr size_t kPublishedPythonWords = 128;

// Given so many words from the start of _PyRuntime. `interpreters` is left as an offset in that, and the
// other addresses empty. Nothing for a version that the table lacks, or that was not yet final.
std::optional<probe::PythonLayout> layoutOf(PythonVersion version, std::span<const uint64_t> published);
// Only for a version that has a layout.
PythonLineTable lineTableOf(PythonVersion version);
// "3.9 to 3.14"
std::string knownPythonVersions();

}  // namespace heapscape::recorder
