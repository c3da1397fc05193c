// Where to look to see a finding for oneself: which sites to list, and at what instant or between which two.
#pragma once

#include "analysis/explain/finding.h"
#include "analysis/sites/listing.h"

namespace heapscape::analysis {

struct Lead {
    Listing listing = Listing::Live;
    Instant at{};
    std::optional<Instant> from{};  // for growth
    bool isOfFreePages =
        false;  // so what matters is which pages are resident, and not whose blocks they hold
};

Lead leadOf(const Heap& heap, const Finding& finding);

// A verdict waits until a rise has gone on for a while, but whoever watches a recording sees it at once. This
// is the lowest point of live bytes since the middle of the run, if they have since risen by half, and by 1
// MiB.
std::optional<LivePoint> footOfRecentRise(const Heap& heap);

// "Holes between live blocks"
std::string_view titleOf(Cause cause);

}  // namespace heapscape::analysis
