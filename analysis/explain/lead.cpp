#include "analysis/explain/lead.h"

#include "analysis/explain/trend.h"

namespace heapscape::analysis {
namespace {

struct CauseView {
    const char* title;
    Listing listing;
};

// In the order of Cause. Where the blocks to blame are gone, their site is among those that ever allocated.
constexpr CauseView kCauseViews[] = {
    {"Live data keeps growing", Listing::Growth},
    {"A burst of live data", Listing::Live},
    {"Pages copied after a fork", Listing::Live},
    {"Blocks that nothing points to", Listing::Live},
    {"Holes between live blocks", Listing::Pinned},
    {"Padding around blocks", Listing::Padding},
    {"A heap that cannot shrink", Listing::Live},
    {"glibc raised its thresholds", Listing::Allocated},
    {"Each arena keeps its peak", Listing::Peak},
    {"Gaps that nothing fits", Listing::Allocated},
    {"Free pages not purged", Listing::Peak},
    {"Pages freed only lazily", Listing::Peak},
    {"Barely used huge pages", Listing::Live},
    {"The program's own mappings", Listing::Mappings},
    {"Shared memory", Listing::Mappings},
    {"Thread stacks", Listing::Mappings},
    {"An allocator that is unseen", Listing::Mappings},
};
static_assert(std::size(kCauseViews) == raw(Cause::Count));

}  // namespace

Lead leadOf(const Heap& heap, const Finding& finding) {
    Lead lead{kCauseViews[raw(finding.cause)].listing, finding.at};
    lead.isOfFreePages =
        verdictOf(finding.cause) == VerdictKind::Retention && finding.cause != Cause::HeapTop;
    if (lead.listing != Listing::Growth) return lead;
    // Without a rise, blocks are being filled that were there all along.
    if (const std::optional<Rise> rise = growthAt(heap, finding.at)) lead.from = rise->from.at;
    if (!lead.from) lead.listing = Listing::Live;
    return lead;
}

std::optional<LivePoint> footOfRecentRise(const Heap& heap) {
    const std::vector<LivePoint>& points = heap.timeline().live;
    const Summary& summary = heap.summary();
    const auto isEarly = [&](const LivePoint& point) {
        return heap.hasClock() ? point.at.time - summary.begin.time < summary.end.time - point.at.time
                               : point.at.event - summary.begin.event < summary.end.event - point.at.event;
    };
    // The last early point says what was live at the middle. The very first is before any block.
    const auto late = std::ranges::partition_point(points, isEarly);
    const auto foot = std::ranges::min_element(late - points.begin() > 1 ? late - 1 : late, points.end(), {},
                                               &LivePoint::live);
    if (foot == points.end() ||
        points.back().live < foot->live + std::max(fraction(foot->live, 2), mebibytes(1)))
        return std::nullopt;
    return *foot;
}

std::string_view titleOf(Cause cause) {
    return kCauseViews[raw(cause)].title;
}

}  // namespace heapscape::analysis
