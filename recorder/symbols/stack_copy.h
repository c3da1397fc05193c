// Unwinds a copy of a stack, outside the process that it came from. Ordinary frames are stepped by the
// same rules that the probe uses, which is how those get learnt; libunwind steps through the rest.
#pragma once

#include <functional>
#include <vector>

#include "recorder/symbols/module_map.h"

struct unw_addr_space;

namespace heapscape::recorder {

struct StackCopy {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;
    std::span<const uint64_t> words;  // from sp up
};

// Whether a signal's handler returns here, into the vDSO, which has no file and no unwind table for it.
bool isKernelsSignalReturn(const LoadedModule& module, uint64_t pc);

class CopyUnwinder {
public:
    using RuleSource = std::function<probe::UnwindRule(uint64_t pc)>;

    CopyUnwinder(const ModuleMap& modules, RuleSource rules);
    ~CopyUnwinder();
    CopyUnwinder(const CopyUnwinder&) = delete;
    CopyUnwinder& operator=(const CopyUnwinder&) = delete;

    // Appends return addresses, innermost first, up to the limit on depth. True if it reached the outermost.
    bool unwind(const StackCopy& copy, std::vector<uint64_t>& pcs);
    // Call this when a module has gone.
    void forgetCode();

private:
    bool stepWithLibunwind(const StackCopy& copy, StackCopy& at, std::vector<uint64_t>& pcs);

    const ModuleMap& modules_;
    RuleSource rules_;
    unw_addr_space* space_ = nullptr;  // made on first use
};

}  // namespace heapscape::recorder
