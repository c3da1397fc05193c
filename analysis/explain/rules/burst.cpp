// A peak of live data far above the program's steady size. Memory must be provided for the peak, however
// much is given back after it.
//
// Every program that does one job has a peak, so a peak alone is no finding. It is one where the program
// worked at a far lower level both before and after it, and has not provided for it by trimming; or where the
// blocks piled up as they do in a queue that falls behind.
#include <fmt/format.h>

#include <cmath>

#include "analysis/base/wording.h"
#include "analysis/explain/rules/rules.h"
#include "analysis/sites/pinning.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr Bytes kLeastBurst = mebibytes(24);
constexpr uint64_t kLeastRatio = 3;
constexpr Nanoseconds kLeastDrain = milliseconds(100);
constexpr Nanoseconds kLeastStartUp = milliseconds(200);
constexpr Nanoseconds kLeastSteadyWork = milliseconds(1000);
constexpr const char* kNoSettingHelps =
    " The data was really in use, so no allocator or setting lowers the peak.";

// The stretch around the peak in which the live bytes were above half of it.
struct Episode {
    const LivePoint* before;
    const LivePoint* peak;
    const LivePoint* after;
};

Episode episodeAround(const Course& course, const LivePoint* peak) {
    const Bytes half = fraction(peak->highest, 2);
    Episode episode{std::max(peak - 1, course.data()), peak, peak};
    while (episode.before != course.data() && episode.before->live > half) --episode.before;
    while (episode.after != &course.back() && episode.after->live > half) ++episode.after;
    return episode;
}

// The events, and the time in which there were events, among the points that `counts` accepts.
struct Work {
    uint64_t events = 0;
    Nanoseconds time{};
};

Work workIn(const Heap& heap, const Course& course, const std::function<bool(const LivePoint&)>& counts) {
    Work work;
    for (size_t i = 1; i < course.size(); ++i) {
        if (!counts(course[i])) continue;
        work.events += course[i].at.event - course[i - 1].at.event;
        work.time += timeBetween(heap.atEvent(course[i - 1].at.event), course[i].at);
    }
    return work;
}

Bytes highestResident(const Heap& heap, Instant until) {
    Bytes highest;
    for (const KernelPoint& reading : heap.timeline().kernel) {
        if (reading.at <= until) highest = std::max(highest, reading.anonymous);
    }
    return highest;
}

}  // namespace

bool pilesUp(const Facts& facts, SiteId site, const Census& halfWay, const Census& peak) {
    constexpr uint64_t kLeastBlocks = 50;
    uint64_t blocks = 0;
    uint64_t gone = 0;
    double goneAges = 0;
    double keptAges = 0;
    double squares = 0;
    auto later = peak.blocks.begin();
    for (const LiveBlock& block : halfWay.blocks) {
        if (facts.sites.siteOf({block.caller, block.stack}) != site) continue;
        while (later != peak.blocks.end() && later->address < block.address) ++later;
        const bool isKept = later != peak.blocks.end() && *later == block;
        ++blocks;
        gone += isKept ? 0 : 1;
        const auto age = static_cast<double>(halfWay.at.event - std::min(block.born(), halfWay.at.event));
        (isKept ? keptAges : goneAges) += age;
        squares += age * age;
    }
    if (blocks < kLeastBlocks || gone <= blocks / 50 || gone == blocks) return false;
    const double mean = (goneAges + keptAges) / static_cast<double>(blocks);
    const double spread = std::sqrt(std::max(squares / static_cast<double>(blocks) - mean * mean, 0.0));
    // In a strict queue that fills evenly, the two differ by 1.7 times the spread.
    return goneAges / static_cast<double>(gone) > keptAges / static_cast<double>(blocks - gone) + spread;
}

void describeQueue(Finding& finding) {
    finding.explanation +=
        " They were made faster than the oldest were freed, as in a queue that falls behind.";
    finding.remedy =
        std::string("Give that queue a limit, and make the producer wait when it is full.") + kNoSettingHelps;
}

Findings findBurst(const Facts& facts) {
    const Heap& heap = facts.heap;
    if (heap.isInspection()) return {};
    const Course course = liveCourse(heap, facts.at);
    const LivePoint* top = &*std::ranges::max_element(course, {}, &LivePoint::highest);
    const Bytes peak = std::min(top->highest, highestResident(heap, facts.at));
    const Bytes steady = facts.census->live;
    // A queue counts even if it has not drained yet.
    const bool isFarAbove = fraction(peak, kLeastRatio) >= steady;
    if (peak < steady + std::max(kLeastBurst, fraction(steady, 3))) return {};

    const Episode episode = episodeAround(course, top);
    const Work high = workIn(
        heap, course, [&](const LivePoint& point) { return point.highest > fraction(top->highest, 2); });
    const Work low = workIn(heap, course, [&](const LivePoint& point) {
        return point.highest < fraction(top->highest, kLeastRatio);
    });
    const LivePoint* foot = episode.before;
    while (foot != course.data() && foot->live > steady + fraction(peak - steady, 20)) --foot;
    const bool followsWork = foot->at.event - course.front().at.event > low.events / 10 &&
                             timeBetween(course.front().at, foot->at) >= kLeastStartUp;
    const bool isRare = isFarAbove && followsWork && facts.trims == 0 &&
                        (low.events / 3 > high.events ||
                         (low.time >= kLeastSteadyWork && raw(low.time) / 3 > raw(high.time)));
    const bool drainsSlowly = timeBetween(heap.atEvent(top->at.event), episode.after->at) >= kLeastDrain &&
                              episode.after - top > 4 &&
                              episode.after->at.event - episode.before->at.event >= high.events / 4;
    if (!isRare && !drainsSlowly) return {};

    const Instant at = heap.summary().peakLive == top->highest ? heap.summary().peakLiveAt : top->at;
    const auto atPeak = heap.census(at, facts.progress);
    const std::vector<SiteCost> ranked = liveSites(facts.sites, *atPeak);
    if (ranked.empty()) return {};
    const SiteCost& most = ranked.front();
    const bool isQueue =
        drainsSlowly && pilesUp(facts, most.site, *heap.census(episode.before->at, facts.progress), *atPeak);
    // What the allocator has kept of any other peak is the trouble now, and has a finding of its own.
    const bool isGivenBack = !facts.measured || facts.split().heap() < fraction(peak, 2);
    if (!isQueue && !(isRare && isGivenBack)) return {};

    Finding finding{Cause::Burst, isFarAbove ? peak - steady : peak - std::min(peak, course.front().live),
                    false, at, ifKnown(most.heaviest)};
    finding.margin = atPeak->liveMargin + facts.census->liveMargin;
    finding.explanation =
        fmt::format("Live data peaked at {} at {}, and has since fallen to {}.", formatBytes(atPeak->live),
                    describeInstant(heap, at), formatBytes(steady));
    if (finding.origin) {
        finding.explanation +=
            fmt::format(" At the peak, {} was in {} from {}.", formatBytes(wholeBytes(most.cost.bytes)),
                        counted(wholeBlocks(most.cost), "block"), facts.describe(*finding.origin));
    }
    finding.remedy =
        std::string("Handle that work in smaller pieces, or less of it at once.") + kNoSettingHelps;
    if (isQueue) describeQueue(finding);
    return {finding};
}

}  // namespace heapscape::analysis
