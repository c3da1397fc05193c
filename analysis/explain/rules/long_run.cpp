// What the history of a rolling window adds to the findings of the window, and takes from them.
//
// A window of minutes cannot see a leak of a few MiB an hour, or a peak of yesterday. It also takes the
// rising side of any slow swing for a leak. The history knows the whole run, if coarsely, and so has the last
// word on both.
#include <fmt/format.h>

#include <cmath>

#include "analysis/base/wording.h"
#include "analysis/explain/rules/rules.h"
#include "analysis/explain/unseen.h"
#include "analysis/history/point_rows.h"
#include "analysis/history/site_trends.h"
#include "analysis/sites/site_names.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr Bytes kLeastSlowLeak = mebibytes(1);
constexpr Bytes kLeastSlowMappings = mebibytes(4);
constexpr Bytes kLeastSlowWaste = mebibytes(8);
constexpr Bytes kLeastOldBurst = mebibytes(24);
constexpr size_t kMostSlowSites = 3;
// With fewer of the history's points in a rise, it lies mostly in the window, whose own rules know more.
constexpr ptrdiff_t kLeastRememberedPoints = 8;

using AmountOfPoint = std::function<std::optional<Bytes>(const HistoryPoint&)>;

double callRate(const HistoryPoint& from, const HistoryPoint& to) {
    return static_cast<double>(to.event - std::min(from.event, to.event)) * 1e9 /
           static_cast<double>(raw(to.time - from.time) + 1);
}

// A leak rests whenever its program does, so an idle end says nothing.
std::span<const HistoryPoint> withoutIdleEnd(std::span<const HistoryPoint> points) {
    constexpr double kCallRateOfTimers = 100;
    const double idle = std::min(kCallRateOfTimers, callRate(points[points.size() / 6], points.back()) / 20);
    size_t end = points.size();
    while (end > 2 && callRate(points[end - 2], points[end - 1]) < idle) --end;
    return points.first(end);
}

class LongRun {
public:
    LongRun(const Facts& facts, const WholeRun& run, Findings& findings)
        : facts_(facts),
          run_(run),
          working_(withoutIdleEnd(run.points)),
          unseen_(unseenHeaps(facts.heap.stream())),
          findings_(findings) {}

    std::vector<std::string> judge() && {
        const std::optional<SlowRise> live = riseOf(&HistoryPoint::live, leastOfBlocks(kLeastSlowLeak));
        if (live) {
            slowLeak(*live);
        } else {
            dismissSwing();
            if (!canShowSlowRise(amountsOf(run_.points, &HistoryPoint::live)))
                remarks_.emplace_back(
                    "The history has too few points, or too long a gap, to show slow growth.");
        }
        if (facts_.measured) {
            for (const Cause cause :
                 {Cause::OwnMappings, Cause::SharedMappings, Cause::ThreadStacks, Cause::UnseenAllocator})
                growingMappings(cause);
            growingWaste(live ? live->rate : Rate{});
        }
        oldPeak();
        return std::move(remarks_);
    }

private:
    static std::vector<AmountAt> amountsOf(std::span<const HistoryPoint> points,
                                           const AmountOfPoint& amountOf) {
        std::vector<AmountAt> amounts;
        for (const HistoryPoint& point : points) {
            if (const std::optional<Bytes> amount = amountOf(point)) amounts.push_back({point.time, *amount});
        }
        return amounts;
    }

    std::optional<SlowRise> riseOf(const AmountOfPoint& amountOf, Bytes least) const {
        std::optional<SlowRise> rise = slowRiseOf(amountsOf(working_, amountOf), least);
        if (!rise) return std::nullopt;
        const auto isInRise = [from = rise->from](const HistoryPoint& point) { return point.time >= from; };
        if (std::ranges::count_if(run_.history(), isInRise) < kLeastRememberedPoints) return std::nullopt;
        const double ofRegions =
            widestMarginOfRegions(facts_.heap.stream(), rise->rate.over(lengthOf(*rise)));
        rise->rate.margin = std::hypot(rise->rate.margin, ofRegions / Rate{1}.over(lengthOf(*rise)));
        return rise;
    }

    std::optional<SlowRise> riseOf(Bytes HistoryPoint::Split::*part) const {
        const auto amountOf = [&](const HistoryPoint& point) {
            return point.split ? std::optional(*point.split.*part) : std::nullopt;
        };
        return riseOf(amountOf, leastOfBlocks(kLeastSlowWaste));
    }

    // Where regions were sampled, one of them stands for many, and a rise must rest on several.
    Bytes leastOfBlocks(Bytes least) const {
        return std::max(least, Bytes{4 * facts_.heap.summary().sample.oneIn() * raw(RegionSample::kRegion)});
    }

    Nanoseconds lengthOf(const SlowRise& rise) const { return excess(working_.back().time, rise.from); }

    std::string describe(Rate rate, const SlowRise& rise) const {
        const Bytes margin = wholeBytes(rate.margin);
        const Bytes size = wholeBytes(rate.bytesPerHour);
        return describeRate(rate.bytesPerHour, lengthOf(rise)) +
               (margin >= fraction(size, 100) ? fmt::format(" (±{})", percent(margin, size)) : "");
    }

    std::string describe(const SlowRise& rise) const {
        return fmt::format(
            "The history shows it growing by {} for at least {}, from {}{}.", describe(rise.rate, rise),
            formatDuration(lengthOf(rise)), formatBytes(rise.floor),
            working_.size() + 1 < run_.points.size() ? ", for as long as the program worked" : "");
    }

    // The window's finding of the same cause and site, if it has one, gives way.
    void add(Finding finding) {
        const auto siteOf = [&](const Finding& each) {
            return facts_.sites.siteOf(each.origin.value_or(Origin{}));
        };
        std::erase_if(findings_, [&](const Finding& old) {
            return old.cause == finding.cause && (!old.origin || siteOf(old) == siteOf(finding));
        });
        // A gain is known better than the heap that it is part of.
        if (facts_.isSample() && finding.rate)
            finding.margin = wholeBytes(real(finding.bytes) *
                                        std::min(finding.rate->margin / finding.rate->bytesPerHour, 1.0));
        findings_.push_back(std::move(finding));
    }

    void slowLeak(const SlowRise& rise) {
        const Bytes risen = wholeBytes(rise.rate.over(lengthOf(rise)));
        const StreamInfo& stream = facts_.heap.stream();
        Finding whole{Cause::LiveGrowth, std::min(risen, facts_.census->live), true, facts_.at};
        whole.explanation =
            fmt::format("Live data is {}. {}", formatBytes(facts_.census->live), describe(rise));
        whole.remedy =
            stream.lostAny()
                ? "The frees of these blocks may be among the events that were lost: check "
                  "whether that data is meant to grow, and give it a limit."
                : "Look for a leak, or a cache without a limit. No allocator or setting will stop this.";
        whole.rate = rise.rate;
        std::vector<SiteTrend> trends =
            siteTrends(facts_.sites, run_, rise.from,
                       working_.size() == run_.points.size() ? facts_.census.get() : nullptr);
        std::erase_if(trends, [&](const SiteTrend& trend) {
            return !ifKnown(trend.last.heaviest) || trend.rate.bytesPerHour <= trend.rate.margin;
        });
        if (trends.empty()) return add(whole);
        const bool isSpread = trends[0].rate.bytesPerHour < rise.rate.bytesPerHour / 5;
        for (const SiteTrend& trend : std::span(trends).first(std::min(trends.size(), kMostSlowSites))) {
            const bool isFirst = &trend == trends.data();
            if (!isFirst && trend.rate.bytesPerHour < rise.rate.bytesPerHour / 5) break;
            Finding finding = whole;
            finding.origin = trend.last.heaviest;
            if (!isSpread) {
                // A site that gains this much has been gaining all along.
                const double gain = trend.rate.over(lengthOf(rise));
                finding.bytes = wholeBytes(gain >= trend.last.cost.bytes / 5 ? trend.last.cost.bytes : gain);
                finding.rate = trend.rate;
            }
            finding.explanation += fmt::format(
                " {}, {}, is {}, which now has {}{}.",
                isSpread  ? "The gain is spread over many sites. The one that gains most"
                : isFirst ? "The site that gains most"
                          : "Another site that gains",
                describe(trend.rate, rise), facts_.describe(trend.last.heaviest),
                trend.last.estimated ? "about " : "", formatBytes(wholeBytes(trend.last.cost.bytes)));
            // Blocks that were never written to take no memory.
            if (facts_.measured)
                finding.bytes = std::min(finding.bytes, facts_.split().live + facts_.split().padding);
            add(std::move(finding));
        }
    }

    // The window rises, but only as the program has done before, and it came down again each time.
    void dismissSwing() {
        const std::optional<Rise> rise = growthAt(facts_.heap, facts_.at);
        if (!rise) return;
        const Bytes now = facts_.census->live;
        const Bytes tolerance = fraction(excess(now, rise->from.live), 4);
        const size_t swings = swingsBetween(amountsOf(run_.history(), &HistoryPoint::live),
                                            rise->from.live + tolerance, now - tolerance);
        const auto isOfBlocks = [](const Finding& finding) {
            return finding.cause == Cause::LiveGrowth && finding.origin;
        };
        if (swings < 2 || std::erase_if(findings_, isOfBlocks) == 0) return;
        remarks_.push_back(
            fmt::format("The history has {} like that of the window, and live data fell again each time.",
                        counted(swings, "rise")));
    }

    std::optional<Cause> causeOf(const HistoryPoint::Mappings& row) const {
        if (row.kind == OwnMappingKind::File || row.kind == OwnMappingKind::OtherHeap) return std::nullopt;
        if (row.kind == OwnMappingKind::Shared) return Cause::SharedMappings;
        if (row.kind == OwnMappingKind::ThreadStack) return Cause::ThreadStacks;
        return makerOf(row) != nullptr ? Cause::UnseenAllocator : Cause::OwnMappings;
    }

    const UnseenHeap* makerOf(const HistoryPoint::Mappings& row) const {
        const auto maker = std::ranges::find_if(unseen_, [&](const UnseenHeap& heap) {
            return heap.made(facts_.heap.stacks(), {{}, row.caller, row.stack, row.kind});
        });
        return maker == unseen_.end() ? nullptr : &*maker;
    }

    // The rows of one cause, in all and by site.
    struct MappedSum {
        Bytes resident{};
        Bytes mapped{};
        std::map<SiteId, HistoryPoint::Mappings> sites{};  // each with its heaviest stack
    };

    MappedSum sumOf(std::span<const HistoryPoint::Mappings> rows, Cause cause) const {
        MappedSum sum;
        for (const HistoryPoint::Mappings& row : rows) {
            if (causeOf(row) != cause) continue;
            sum.resident += row.resident;
            sum.mapped += row.mapped;
            const auto [site, isNew] =
                sum.sites.try_emplace(facts_.sites.siteOf({row.caller, row.stack}), row);
            if (!isNew) site->second.resident += row.resident;
        }
        return sum;
    }

    // Only the history has mappings by site, so the rise is sought there, and must have gone on until now.
    void growingMappings(Cause cause) {
        const auto amountOf = [&](const HistoryPoint& point) {
            return point.split ? std::optional(sumOf(point.mappings, cause).resident) : std::nullopt;
        };
        const std::vector<AmountAt> amounts =
            amountsOf(working_.first(std::min(working_.size(), run_.remembered)), amountOf);
        const std::optional<SlowRise> rise = slowRiseOf(amounts, kLeastSlowMappings);
        if (!rise) return;
        const MappedSum now = sumOf(mappingRows(facts_.residency().own, SIZE_MAX), cause);
        if (real(now.resident) < real(rise->floor) + 0.8 * rise->rate.over(lengthOf(*rise))) return;
        MappedSum then =
            sumOf(std::ranges::find(run_.points, rise->from, &HistoryPoint::time)->mappings, cause);
        const Bytes gain = excess(now.resident, then.resident);
        const bool mapsMore = excess(now.mapped, then.mapped) >= fraction(gain, 2);
        // A shared pool of fixed size fills as it is used.
        if (cause == Cause::SharedMappings && !mapsMore) return;

        const auto gainOf = [&](const auto& site) {
            return excess(site.second.resident, then.sites[site.first].resident);
        };
        const auto most = std::ranges::max_element(now.sites, {}, gainOf);
        Finding finding = mappingFinding(cause, now.resident, most->second, mapsMore);
        finding.rate = rise->rate;
        finding.explanation += " " + describe(*rise);
        if (cause != Cause::UnseenAllocator && gainOf(*most) >= fraction(gain, 5))
            finding.origin = ifKnown({most->second.caller, most->second.stack});
        if (finding.origin) {
            finding.explanation += fmt::format(" The site that gained most, {}, is {}.",
                                               formatBytes(gainOf(*most)), facts_.describe(*finding.origin));
        }
        std::erase_if(findings_, [&](const Finding& old) { return old.cause == cause; });
        findings_.push_back(std::move(finding));
    }

    Finding mappingFinding(Cause cause, Bytes bytes, const HistoryPoint::Mappings& most,
                           bool mapsMore) const {
        const auto with = [&](std::string_view where, std::string remedy) {
            return Finding{cause,
                           bytes,
                           true,
                           {},
                           {},
                           fmt::format("{} is in {}.", formatBytes(bytes), where),
                           std::move(remedy)};
        };
        if (cause == Cause::SharedMappings)
            return with("shared memory",
                        "Unmap each one when it is done with: closing its descriptor does not free it.");
        if (cause == Cause::ThreadStacks)
            return with("the stacks of threads",
                        "Join each thread or detach it, and limit how many may run.");
        if (const UnseenHeap* maker = makerOf(most))
            return with(fmt::format("a heap of {}, which was not recorded", maker->allocator->displayName),
                        maker->remedy());
        return with("mappings that the program made itself, outside malloc",
                    mapsMore
                        ? "Look for a path that skips munmap, or a pool without a limit."
                        : "Unmap what is no longer needed, or drop its pages with madvise(MADV_DONTNEED).");
    }

    // Waste that only takes the place of freed data is no growth, and that which comes with a leak is the
    // leak's.
    void growingWaste(Rate ofLive) {
        const std::optional<SlowRise> total = riseOf(&HistoryPoint::Split::total);
        if (!total) return;
        const auto riseOfWaste = [&](Bytes HistoryPoint::Split::*part) {
            const std::optional<SlowRise> rise = riseOf(part);
            return rise && rise->rate.bytesPerHour > ofLive.bytesPerHour ? rise : std::nullopt;
        };
        const auto mark = [&](Finding& finding, const SlowRise& rise) {
            finding.growing = true;
            finding.rate = rise.rate;
            finding.explanation += " " + describe(rise);
        };
        if (const std::optional<SlowRise> rise = riseOfWaste(&HistoryPoint::Split::holes)) {
            Finding finding = pinnedHoles(facts_);
            mark(finding, *rise);
            add(std::move(finding));
        }
        const auto kept = std::ranges::find(findings_, VerdictKind::Retention,
                                            [](const Finding& finding) { return verdictOf(finding.cause); });
        if (const auto rise = riseOfWaste(&HistoryPoint::Split::retained); rise && kept != findings_.end())
            mark(*kept, *rise);
        if (std::ranges::none_of(findings_, &Finding::growing))
            remarks_.push_back(
                fmt::format("Resident memory is rising, though no one part of it is a finding yet. {}",
                            describe(*total)));
    }

    // As in the window: the program worked at a far lower level both before and after, and gave the pages
    // back.
    bool isBurst(const HistoryPoint& top) const {
        const Bytes peak = std::min(top.live, top.peak.resident);
        const Bytes steady = facts_.census->live;
        const auto isLow = [&](const HistoryPoint& point) { return point.live < fraction(top.live, 3); };
        const std::span<const HistoryPoint> before(run_.points.data(), &top);
        return peak >= steady + kLeastOldBurst && fraction(peak, 3) >= steady && facts_.trims == 0 &&
               std::ranges::count_if(before, isLow) >= 3 &&
               4 * std::ranges::count_if(run_.points, isLow) >= 3 * std::ssize(run_.points) &&
               (!facts_.measured || facts_.split().heap() < fraction(peak, 2));
    }

    void oldPeak() {
        const HistoryPoint& top = *std::ranges::max_element(run_.history(), {}, &HistoryPoint::live);
        const std::vector<SiteCost> ranked = sitesAt(facts_.sites, top);
        const std::optional<Origin> origin = ranked.empty() ? std::nullopt : ifKnown(ranked[0].heaviest);
        std::string evidence =
            fmt::format("Live data peaked at {} at {}, before the window, and is now {}.",
                        formatBytes(top.live), formatDuration(top.time), formatBytes(facts_.census->live));
        if (origin) {
            evidence += fmt::format(" At the peak, {} was in {} from {}.",
                                    formatBytes(wholeBytes(ranked[0].cost.bytes)),
                                    counted(wholeBlocks(ranked[0].cost), "block"), facts_.describe(*origin));
        }
        const Summary& window = facts_.heap.summary();
        const auto isFarAbove = [](Bytes old, Bytes recent) {
            return old >= recent + std::max(kLeastSlowWaste, fraction(recent, 4));
        };
        if (const HistoryPoint::Peak peak = run_.rememberedPeak();
            isFarAbove(peak.resident, window.peakResident.value_or(Bytes{}))) {
            remarks_.push_back(fmt::format("Resident memory peaked at {} at {}, which has left the window.",
                                           formatBytes(peak.resident), formatDuration(peak.time)));
        }
        if (!isFarAbove(top.live, window.peakLive)) return;
        if (!isBurst(top)) return remarks_.push_back(evidence);
        add({Cause::Burst,
             std::min(top.live, top.peak.resident) - facts_.census->live,
             false,
             {top.event, top.time},
             origin,
             evidence,
             "Handle that work in smaller pieces, or less of it at once. The data was really in use, so no "
             "allocator or setting lowers the peak."});
    }

    const Facts& facts_;
    const WholeRun& run_;
    const std::span<const HistoryPoint> working_;  // the run's first points
    const std::vector<UnseenHeap> unseen_;
    Findings& findings_;
    std::vector<std::string> remarks_;
};

}  // namespace

std::vector<std::string> reviseByHistory(const Facts& facts, Findings& findings) {
    const WholeRun run(facts.heap, facts.at);
    if (run.isDamaged)
        return {"The history from before the window is damaged, so slow growth cannot be seen."};
    return run.points.empty() ? std::vector<std::string>() : LongRun(facts, run, findings).judge();
}

}  // namespace heapscape::analysis
