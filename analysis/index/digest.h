// The part of an index that is held in memory.
#pragma once

#include "analysis/index/checkpoint.h"
#include "analysis/index/stack_profile.h"
#include "analysis/index/timeline.h"
#include "analysis/index/zoom_format.h"

namespace heapscape::analysis {

struct Digest {
    Summary summary;
    Timeline timeline;
    Clock clock;
    std::vector<StackProfile> stackProfiles;
    std::vector<TileClaim> tileClaims;
    map::ZoomSummary zoom;
    std::vector<Checkpoint> checkpoints;  // the first is at the beginning, and the last at the last event
    std::vector<std::string> damage;      // a sentence for each thing that could not be read
    bool isPreview = false;               // the pass had further to go

    void archive(auto& a) {
        a(summary, timeline, clock, stackProfiles, tileClaims, zoom, checkpoints, damage);
    }
};

}  // namespace heapscape::analysis
