// How a preloaded probe gets a linked-in allocator patched. Before a module's code has run, the probe writes
// a PatchQuestion into its ring and waits. The collector reads the module's file, and leaves the bytes to
// write in the PatchAnswer. The probe writes them itself, and says how that went with a Patched record.
#pragma once

#include <atomic>

#include "recorder/probe/patched_entries.h"
#include "recorder/probe/records.h"

namespace heapscape::probe {

constexpr size_t kPatchAreaBytes = 128 << 10;

struct PatchQuestion {
    RecordHead head;  // the detail is the number that the heap would get
    uint64_t serial;
    uint64_t module;  // an address in it
    uint64_t nth;     // of the module's allocators, from 0
    uint64_t area;    // kPatchAreaBytes within a jump of the module
    HookAddresses hooks;
};

struct PatchAnswer {
    enum class Verdict : uint32_t { NoSuchAllocator, LeaveIt, PatchIt };
    struct Patch {
        uint64_t address;
        uint8_t length;
        uint8_t bytes[7];
    };

    // The serials of the last question that the collector began on, and finished.
    std::atomic<uint32_t> heard;
    std::atomic<uint32_t> answered;
    Verdict verdict;
    uint32_t patchCount;
    uint64_t areaBytes;
    uint64_t builtInSettings;  // the address of jemalloc's malloc_conf, or 0
    Patch patches[512];
    uint8_t area[kPatchAreaBytes];
};

}  // namespace heapscape::probe
