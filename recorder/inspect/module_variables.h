// The program and its libraries as they lie in an image, and the names of their variables.
//
// Where a module lies is read from its headers in memory, so it is known even without its file.
#pragma once

#include <memory>
#include <mutex>

#include "recorder/inspect/process_image.h"

namespace heapscape::recorder {

class ModuleVariables {
public:
    struct Variable {
        AddressRange range;
        std::string_view symbol;  // as the linker has it
    };
    struct Module {
        AddressRange range;  // with its zeroed data
        uint64_t bias = 0;
        std::string fileName;
        bool isProgram = false;
    };

    explicit ModuleVariables(const ProcessImage& image);
    ~ModuleVariables();

    const std::vector<Module>& modules() const { return modules_; }  // in order of address, and apart
    // Both give null if there is none, and are thread-safe. Symbols are read when they are first needed.
    const Module* moduleAt(Address address) const;
    const Variable* variableAt(const Module& module, Address address) const;

private:
    struct Symbols;

    const ProcessImage& image_;
    std::vector<Module> modules_;
    mutable std::mutex mutex_;
    mutable std::vector<std::unique_ptr<Symbols>> symbols_;  // for each module
};

}  // namespace heapscape::recorder
