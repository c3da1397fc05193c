#include "analysis/compare/trust.h"

#include <fmt/format.h>

#include <cmath>

#include "analysis/compare/traces.h"
#include "analysis/explain/unseen.h"
#include "analysis/heap/process_heaps.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr double kMostError = 0.10;
// A replay that misses by this much of the size is of another program, and no margin makes up for that.
constexpr double kBeyondMargins = 0.75;
constexpr const char* kRecordFromStart = "Record from the start of the process, without --keep or --paused.";

// The least and the most that a replay passed through.
std::pair<double, double> rangeDuring(Span when, const Readings& replayed) {
    auto reading =
        std::min(std::ranges::lower_bound(replayed, when.from, {}, &Reading::at), replayed.end() - 1);
    if (when.from == when.to) return {real(reading->resident), real(reading->resident)};
    Bytes least = reading == replayed.begin() ? Bytes{} : reading[-1].resident;
    if (reading->at.event == when.from.event) least = reading->resident;
    Bytes most = least;
    for (; reading != replayed.end(); ++reading) {
        least = std::min(least, reading->resident);
        most = std::max(most, reading->highest);
        if (reading->at >= when.to ||
            (reading->at.event >= when.to.event && when.to.time == Nanoseconds{UINT64_MAX}))
            break;
    }
    return {real(least), real(most)};
}

// The two values, one from each range, that lie closest together.
Fit::Pair closest(std::pair<double, double> replayed, Bytes least, Bytes most) {
    const double recorded =
        std::clamp((replayed.first + replayed.second) / 2, real(least), real(std::max(least, most)));
    return {std::clamp(recorded, replayed.first, replayed.second), recorded};
}

Bytes missOf(Fit::Pair pair) {
    return wholeBytes(std::abs(pair.replayed - pair.recorded));
}

// A replay may reach the right peak at the wrong time, and so for a reason that another allocator does not
// share.
Bytes shortfallAtMarks(const RecordedCourse& course, const Readings& replayed, double shift) {
    Bytes shortfall;
    Bytes highest;
    auto reading = replayed.begin();
    for (const Band& mark : course.marks) {
        for (bool isPast = false; reading != replayed.end() && !isPast; ++reading) {
            highest = std::max(highest, reading->highest);
            isPast = reading->at >= mark.at;
        }
        shortfall = std::max(shortfall, excess(mark.least, wholeBytes(real(highest) + shift)));
    }
    return shortfall;
}

// With `shift` added to the replay.
Fit compareWith(const RecordedCourse& course, Span span, const Readings& replayed, double shift) {
    const auto pairAt = [&](const Band& band) {
        const auto [least, most] = rangeDuring(band.when, replayed);
        return closest({least + shift, most + shift}, band.least, band.most);
    };
    Fit fit{.isChecked = true, .outside = course.outside};
    Bytes seen;
    Bytes highest;
    for (const Reading& reading : within(span, replayed)) {
        seen = std::max(seen, reading.resident);
        highest = std::max(highest, reading.highest);
    }
    fit.peak = closest({real(course.marks.empty() ? seen : highest) + shift, real(highest) + shift},
                       course.leastPeak, course.mostPeak);
    const auto lastSample = std::ranges::find_if(course.bands.rbegin(), course.bands.rend(), &Band::isSample);
    fit.end = pairAt(lastSample != course.bands.rend() ? *lastSample : course.bands.back());

    double area = 0;
    double length = 0;
    for (auto band = course.bands.begin(); band != course.bands.end(); ++band) {
        const Nanoseconds until = band + 1 == course.bands.end() ? span.to.time : band[1].at.time;
        const auto weight = static_cast<double>(raw(excess(until, band->at.time))) + 1;
        area += weight * real(missOf(pairAt(*band)));
        length += weight;
    }
    fit.misses = {std::max(missOf(fit.peak), shortfallAtMarks(course, replayed, shift)),
                  wholeBytes(area / length), missOf(fit.end)};
    fit.scale = fit.size = wholeBytes(fit.peak.recorded);
    return fit;
}

// The replay is laid onto the first sample.
std::optional<Fit> compareChange(const RecordedCourse& course, const Scope::Member& member,
                                 const Readings& replayed) {
    const auto anchor = std::ranges::find_if(course.bands, &Band::isSample);
    if (anchor == course.bands.end()) return std::nullopt;
    const auto [least, most] = rangeDuring(anchor->when, replayed);
    const double shift = real(anchor->least) - (least + most) / 2;
    Fit fit = compareWith(course, member.span, replayed, shift);
    fit.start = wholeBytes(real(startOf(*member.heap, replayed)) + shift);
    for (Fit::Pair* pair : {&fit.peak, &fit.end})
        *pair = {pair->replayed - real(*fit.start), pair->recorded - real(*fit.start)};
    // A heap that hardly changes would fail by any miss at all.
    fit.scale = std::max(wholeBytes(std::max(std::abs(fit.peak.recorded), std::abs(fit.end.recorded))),
                         fraction(fit.size, 10));
    const bool hasMore = course.bands.front().at != course.bands.back().at;
    return hasMore || member.countsOnlyChange ? std::optional(fit) : std::nullopt;
}

std::string remedyFor(const Heap& recorded, const Fit& total) {
    if (recorded.stream().beginning == Beginning::Baseline) return kRecordFromStart;
    if (recorded.stream().lostAny()) return "Record again, with a --max-wait long enough to lose nothing.";
    const bool endAloneMisses =
        share(std::max(total.misses.peak, total.misses.mean), total.scale) <= kMostError;
    if (endAloneMisses) return "Only the end is off: leave it out with --to.";
    return "Record the program itself on each allocator (`heapscape record --allocator A`), and diff those "
           "traces.";
}

std::string describeFit(const Heap& recorded, const Fit& total, bool isOfChange, double error) {
    const auto amount = [&](double bytes) {
        return (isOfChange && bytes >= 0 ? "+" : "") + formatAmount(bytes, Unit::Bytes);
    };
    const std::string figures =
        fmt::format("{} against {} at the peak, {} against {} at the end, and {} apart on average.",
                    amount(total.peak.replayed), amount(total.peak.recorded), amount(total.end.replayed),
                    amount(total.end.recorded), formatBytes(total.misses.mean));
    const std::string allocator = printable(recorded.stream().allocator);
    if (!isOfChange)
        return fmt::format("A replay on {} is {:.1f}% from the recorded run: {}", allocator, 100 * error,
                           figures);
    return fmt::format(
        "The heap began with blocks whose history is not replayed, so what is predicted is its change within "
        "the trace, on top of the size that it began with. In that, a replay on {} is {:.1f}% from the "
        "recorded "
        "run: {}",
        allocator, 100 * error, figures);
}

}  // namespace

Bytes startOf(const Heap& recorded, const Readings& replayed) {
    const auto next = std::ranges::upper_bound(replayed, recorded.summary().begin, {}, &Reading::at);
    return next == replayed.begin() ? Bytes{} : next[-1].resident;
}

Readings within(Span span, const Readings& readings) {
    const auto next = std::ranges::upper_bound(readings, span.from, {}, &Reading::at);
    Readings part;
    if (next != readings.begin()) part.push_back({span.from, next[-1].resident});
    part.insert(part.end(), next, readings.end());
    return part;
}

std::optional<Trust> trustWithoutReplay(const Heap& recorded) {
    if (recorded.stream().beginning == Beginning::MidRun) {
        return Trust{.level = TrustLevel::Refuted,
                     .sentence = "The trace begins in mid-run and knows nothing of the heap before it.",
                     .remedy = kRecordFromStart};
    }
    const std::vector<SplitPoint>& splits = recorded.timeline().splits;
    const auto peak =
        std::ranges::max_element(splits, {}, [](const SplitPoint& each) { return each.split.total; });
    for (const UnseenHeap& unseen : unseenHeaps(recorded.stream())) {
        if (unseen.allocator->kind != UnseenAllocator::Kind::Malloc || peak == splits.end() ||
            peak->split.outsideMalloc < peak->split.total - fraction(peak->split.total, 10))
            continue;
        return Trust{
            .level = TrustLevel::Refuted,
            .sentence = fmt::format("The process has a {} that was not recorded, and the heap that was is "
                                    "less than a tenth of its memory.",
                                    unseen.allocator->displayName),
            .remedy = unseen.remedy()};
    }
    if (largestHeap(recorded) != nullptr &&
        (recorded.stream().pool.empty() || isFurtherHeap(recorded.stream())))
        return std::nullopt;
    return Trust{TrustLevel::Unchecked,
                 "The trace has no resident size of a malloc heap to check a replay against."};
}

Fit fitOf(const Scope::Member& member, const Readings& replayed) {
    const RecordedCourse course = recordedCourse(*member.heap, member.span);
    if (course.bands.empty()) return {};
    const Fit ofSize = compareWith(course, member.span, replayed, 0);
    const bool sizeServes =
        member.heap->stream().beginning == Beginning::Empty ||
        (share(ofSize.misses.worst(), ofSize.scale) <= kMostError && !member.countsOnlyChange);
    return sizeServes ? ofSize : compareChange(course, member, replayed).value_or(ofSize);
}

Trust trustIn(const Scope& scope, const std::vector<Fit>& fits, Bytes missOfTotal) {
    Fit total;
    bool isOfChange = false;
    for (size_t i = 0; i < fits.size(); ++i) {
        const Fit& fit = fits[i];
        total.isChecked = total.isChecked || fit.isChecked;
        total.peak = {total.peak.replayed + fit.peak.replayed, total.peak.recorded + fit.peak.recorded};
        total.end = {total.end.replayed + fit.end.replayed, total.end.recorded + fit.end.recorded};
        total.misses = {total.misses.peak + fit.misses.peak, total.misses.mean + fit.misses.mean,
                        total.misses.end + fit.misses.end};
        total.size += fit.size;
        total.scale += fit.scale;
        isOfChange = isOfChange || (fit.start && !scope.members()[i].countsOnlyChange);
    }
    if (!total.isChecked)
        return {TrustLevel::Unchecked, "The span has no resident size to check a replay against."};
    const Heap& recorded = *scope.first().heap;
    const Bytes missAtPeaks = total.misses.peak;
    total.misses.peak = std::max(missAtPeaks, missOfTotal);
    const Bytes miss = total.misses.worst();
    const double error = share(miss, std::max(total.scale, Bytes{1}));
    Trust trust{TrustLevel::Confirmed, describeFit(recorded, total, isOfChange, error), error, total.misses,
                isOfChange};
    if (!scope.isService() && missAtPeaks == miss && missOf(total.peak) < fraction(miss, 2))
        trust.sentence += fmt::format(" It falls {} short of an earlier peak.", formatBytes(miss));
    if (scope.isService()) {
        trust.sentence += " These are sums of each process's own figures.";
        if (missOfTotal == miss)
            trust.sentence += fmt::format(" The peak of all together is off by {}.", formatBytes(miss));
    }
    if (std::ranges::any_of(scope.members(), &Scope::Member::countsOnlyChange))
        trust.sentence += " Of a forked process, only the change since the fork is predicted and counted.";
    if (error <= kMostError) return trust;
    if (miss <= kMostStaticTables) {
        trust.level = TrustLevel::Unchecked;
        trust.sentence += isOfChange ? " The change is too small for that to say much."
                                     : " The heap is too small for that to say much.";
        return trust;
    }
    trust.level = TrustLevel::Refuted;
    trust.remedy = remedyFor(recorded, total);
    if (real(miss) >= kBeyondMargins * real(total.size)) trust.misses.reset();
    return trust;
}

}  // namespace heapscape::analysis
