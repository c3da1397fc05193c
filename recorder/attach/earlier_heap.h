// Turns an inspection into the beginning of a recorded stream: the blocks that were live when the entries
// were patched, each named by its kind, and the mappings that the process had then.
#pragma once

#include "formats/region_sample.h"
#include "recorder/attach/implant_briefing.h"
#include "recorder/collector/recording_store.h"
#include "recorder/inspect/inspection.h"

namespace heapscape::recorder {

struct EarlierHeapRequest {
    std::string allocator;  // the one that is recorded
    RegionSample sample;
    std::vector<GlibcHeap> glibcHeaps;
    AddressRange implant;
    Nanoseconds time;
};

// It must have had its pointer scan. Without blocks if the inspection did not walk that allocator. A warning
// then says why.
StreamBeginning beginningFrom(Inspection inspection, const EarlierHeapRequest& request,
                              RecordingStore& store);
StreamBeginning beginningWithoutBlocks(const std::string& why);

}  // namespace heapscape::recorder
