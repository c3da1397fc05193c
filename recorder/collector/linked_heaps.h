// The collector's side of probe/patch_answer.h: answers one image's questions, and makes a heap of each
// allocator that was patched. The one in the program itself becomes the main heap.
#pragma once

#include "recorder/collector/image_streams.h"
#include "recorder/collector/lineage.h"
#include "recorder/collector/patch_planner.h"
#include "recorder/collector/ring_reader.h"
#include "recorder/collector/unseen_watch.h"

namespace heapscape::recorder {

// The process's property::kAllocatorSettings as jemalloc reads them: what is built in, and then its variable.
std::string withBuiltIn(const Properties& process, const std::string& variable, const std::string& builtIn);

class LinkedHeaps {
public:
    struct Shared {
        const PatchPlanner& planner;  // may be empty
        SignSearch& signs;
        RecordingStore& store;
        bool allocatorWasChosen;
    };

    LinkedHeaps(Shared shared, probe::ImageHeader& header, ImageStreams& streams, UnseenWatch& unseen,
                Lineage& lineage);

    // Also for each that a forked child inherits.
    void adopt(const HeapDescription& heap);
    // For a PatchQuestion, Patched or LibcHeap record. Throws BrokenRing.
    void handle(const Record& record, const ModuleMap& modules);

private:
    struct Offer {
        PlannedAllocator planned;
        std::string path;
    };

    probe::PatchAnswer::Verdict answer(const probe::PatchQuestion& question, const LoadedModule* module);
    void settle(probe::HeapNumber number, uint64_t error, const std::string& builtInSettings);
    void warnUnrecorded(const Offer& offer, const std::string& obstacle);
    bool hasShadowStack() const;

    const Shared shared_;
    probe::PatchAnswer& answer_;
    ImageStreams& streams_;
    UnseenWatch& unseen_;
    Lineage& lineage_;
    std::optional<Offer> offer_;  // until the probe has said how it went
};

}  // namespace heapscape::recorder
