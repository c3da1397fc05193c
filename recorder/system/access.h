// Why the kernel will not let us read or trace a process, and what the user can do about that.
#pragma once

#include "recorder/system/process_folder.h"

namespace heapscape::recorder {

// All that the kernel's decision depends on, as /proc shows it.
struct AccessFacts {
    std::string theirStatus;
    std::string ourStatus;
    std::string yamaScope;  // empty without Yama
    bool isDumpable = true;

    static AccessFacts of(const ProcessFolder& process);
};

Refusal explainRefusal(const std::string& subject, const AccessFacts& facts);

// The process's `mem` file. Throws Refusal.
Descriptor openMemory(const ProcessFolder& process, int flags = O_RDONLY);

}  // namespace heapscape::recorder
