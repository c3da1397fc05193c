#include "analysis/heap/sampling.h"

#include <fmt/format.h>

#include "analysis/base/region_spread.h"
#include "analysis/base/wording.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr double kWidestShareOfHeap = 0.03;

// A variance grows as N - 1 does. Going by that errs on the safe side for margins that grow faster.
uint64_t rateThatWouldDo(RegionSample sample, double marginShare) {
    const double ratio = kWidestShareOfHeap / marginShare;
    return std::bit_floor(static_cast<uint64_t>(1 + static_cast<double>(sample.oneIn() - 1) * ratio * ratio));
}

}  // namespace

std::string nameOfSample(RegionSample sample) {
    return fmt::format("one region in {}", sample.oneIn());
}

std::optional<std::string> describeSample(RegionSample sample) {
    if (sample.isWhole()) return std::nullopt;
    return fmt::format(
        "This trace is a sample: it has the blocks of {}, and all from 16 KiB up. Totals of blocks and bytes "
        "are scaled to the whole heap, and are estimates. Events are only those that were kept, and the "
        "kernel's figures are exact.",
        nameOfSample(sample));
}

Bytes widestOf(const SplitMargins& margins) {
    return std::max({margins.live, margins.padding, margins.holes, margins.retained, margins.outsideMalloc});
}

std::optional<std::string> aboutSampleSize(const Summary& summary, const Timeline& timeline) {
    if (summary.sample.isWhole()) return std::nullopt;
    Bytes heap = summary.peakLive;
    Bytes margin = marginOfTotal(summary.sample, 0);
    // A sample that has missed the heap takes it for memory outside malloc, with a margin as large.
    const auto mostOf = [](const SplitPoint& point) {
        return point.split.heap() + point.split.margins.outsideMalloc;
    };
    if (!timeline.splits.empty()) {
        const SplitPoint& largest = *std::ranges::max_element(timeline.splits, {}, mostOf);
        heap = mostOf(largest);
        margin = widestOf(largest.split.margins);
    }
    if (real(margin) <= kWidestShareOfHeap * real(heap)) return std::nullopt;
    const uint64_t oneIn = heap == Bytes{} ? 1 : rateThatWouldDo(summary.sample, share(margin, heap));
    return fmt::format(
        "The heap is too small for a sample of {}: figures may be off by {}, of {} at most. {}",
        nameOfSample(summary.sample), formatBytes(std::min(margin, heap)), formatBytes(heap),
        oneIn > 1 ? fmt::format("Record with --regions {}.", oneIn)
                  : "Record with --regions 1, which keeps every block.");
}

Error lacksHistory(const TraceReader& reader, std::string_view reason) {
    return {reader.path(),
            fmt::format("it is an inspection, which has none of the program's calls, and {}", reason),
            "`heapscape record` keeps those"};
}

void requireEveryBlock(const TraceReader& reader, const StreamInfo& stream, std::string_view reason) {
    if (property::isInspection(stream)) throw lacksHistory(reader, reason);
    const RegionSample sample = property::regionSample(stream.properties);
    if (sample.isWhole()) return;
    throw Error(reader.path(), fmt::format("it is a sample of {}, and {}", nameOfSample(sample), reason),
                "record the program again without --regions");
}

}  // namespace heapscape::analysis
