// One look at one process: all that goes into a trace of it. It no longer needs the process's memory, so the
// clone or the copy can go before it is stored.
#pragma once

#include "recorder/inspect/block_kinds.h"
#include "recorder/inspect/image_taker.h"
#include "recorder/inspect/other_memory.h"
#include "recorder/inspect/walkers.h"

namespace heapscape::recorder {

struct InspectOptions {
    ImageOptions image{};
    bool keepsSecrets = false;                        // in the command line
    std::optional<ScanOptions> scan = ScanOptions{};  // without it, blocks are named by size alone
};

struct Inspection {
    ImageFacts facts;
    HeapSurvey survey;  // without heaps, only the mappings are known
    std::vector<OtherMemory> other{};
    std::optional<BlockKinds> kinds{};  // of the survey's heaps
    std::optional<Sharing> sharing{};
    std::string method{};
    std::optional<Nanoseconds> pause{};  // none for a core file
};

// Throws Error only if the image does.
Inspection examine(const ProcessImage& image, const InspectOptions& options);

// Where the heap cannot be had, that is said in the result. Throws Refusal.
Inspection inspectProcess(const ProcessFolder& process, const InspectOptions& options);

}  // namespace heapscape::recorder
