#include "analysis/explain/facts.h"

#include "analysis/heap/sample_fit.h"
#include "analysis/heap/sampling.h"
#include "analysis/sites/site_names.h"

namespace heapscape::analysis {
namespace {

constexpr Bytes kLeastWaste = mebibytes(8);

std::shared_ptr<const Census> freshCensus(const Heap& heap, Instant at, const Progress& progress) {
    const SplitPoint* sample = heap.timeline().splitNearest(at);
    return sample == nullptr || isStale(heap, *sample, at) ? nullptr : measuredCensus(heap, at, progress);
}

// A point in which each amount is that amount's margin. What is not the heap is the rest of an exact total.
SplitPoint pointOfMargins(const SplitMargins& margins) {
    return {.split = {margins.outsideMalloc + margins.outsideMalloc, margins.live, margins.padding,
                      margins.holes, margins.retained, margins.metadata, margins.outsideMalloc}};
}

}  // namespace

Facts::Facts(const Sites& allSites, Instant instant, const Progress& told)
    : sites(allSites),
      heap(sites.heap()),
      at(instant),
      progress(told),
      census(heap.census(at, progress)),
      measured(freshCensus(heap, at, progress)),
      settings(heap.stream()) {
    heap.visitNotes(at, [&](const Note& note) {
        settings.follow(note);
        if (note.kind == NoteKind::Tuning && (note.text == "malloc_trim" || note.text.ends_with(".purge")))
            ++trims;
        return true;
    });
}

std::string Facts::sampleClause() const {
    return "only " + nameOfSample(heap.summary().sample) + " was recorded";
}

std::optional<Rise> Facts::beyondChance(std::optional<Rise> rise, std::optional<Bytes> margin) const {
    return rise && rise->risen < margin.value_or(census->liveMargin) ? std::nullopt : rise;
}

// A third of the memory; or any share, once the program's data is the lesser half.
bool Facts::isLarge(Bytes bytes) const {
    const bool isMostlyWaste = split().live + split().outsideMalloc < fraction(split().total, 2);
    return bytes >= kLeastWaste && bytes >= fraction(split().total, isMostlyWaste ? 10 : 3);
}

std::optional<Rise> Facts::growthOf(
    const std::function<std::optional<Bytes>(const SplitPoint&)>& amountOf) const {
    // Samples are too few to tell a leap from a swing.
    std::optional<Rise> rise =
        analysis::growthOf(heap, sampledCourse(heap, at, Spacing::Close, amountOf), at);
    if (measured) rise = beyondChance(rise, amountOf(pointOfMargins(split().margins)).value_or(Bytes{}));
    if (!rise || !rise->isGradual) return std::nullopt;
    // Only a real sample says whose the pages were.
    rise->from = sampledCourse(heap, rise->from.at, Spacing::Samples, amountOf).back();
    return rise;
}

bool Facts::growsBy(Bytes ResidentSplit::*part) const {
    const auto amountOf = [&](const SplitPoint& point) { return point.split.*part; };
    const std::optional<Rise> rise = growthOf(amountOf);
    if (!rise || !growthOf([](const SplitPoint& point) { return point.split.heap(); })) return false;
    // Between samples, the kernel's total cannot tell waste from data that has been freed since.
    const Course live = liveCourse(heap, at);
    const bool wasData = std::ranges::any_of(live, [&](const LivePoint& point) {
        return point.at >= rise->from.at && point.highest >= live.back().live + rise->risen;
    });
    if (!wasData) return true;
    const std::optional<Rise> sampled =
        analysis::growthOf(heap, sampledCourse(heap, at, Spacing::Samples, amountOf), at);
    return sampled && sampled->isGradual;
}

std::string Facts::describe(Origin origin) const {
    return describeSiteWithCallers(sites, sites.siteOf(origin), origin);
}

std::optional<Origin> ifKnown(Origin origin) {
    return origin == Origin{} ? std::nullopt : std::optional(origin);
}

}  // namespace heapscape::analysis
