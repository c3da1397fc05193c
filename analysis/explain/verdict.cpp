// Runs the rules, ranks what they find, and says what the reader must know besides.
#include "analysis/explain/verdict.h"

#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/explain/copied_pages.h"
#include "analysis/explain/rules/rules.h"
#include "analysis/explain/shutdown.h"
#include "analysis/explain/tree_sizes.h"
#include "analysis/explain/unseen.h"
#include "analysis/heap/process_heaps.h"
#include "analysis/heap/sample_fit.h"
#include "analysis/heap/sampling.h"
#include "analysis/sites/site_names.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

// A sample cannot tell a rest from steady work in regions that it lacks.
bool mayHaveStoppedGrowing(const Facts& facts) {
    const std::optional<Rise> rise = facts.isSample() ? growthAt(facts.heap, facts.at) : std::nullopt;
    return rise && rise->isResting;
}

// What grows will do more harm than it has. Where the live data is most of the memory, its growth is the
// trouble however slow it is.
double harmOf(const Finding& finding, const Facts& facts) {
    if (finding.cause == Cause::LiveGrowth && mayHaveStoppedGrowing(facts)) return real(finding.bytes);
    const double harm = real(finding.bytes) * (finding.growing ? 2 : 1);
    if (finding.cause == Cause::Burst) return 2 * harm;
    if (finding.cause != Cause::LiveGrowth || !facts.measured) return harm;
    const Bytes blocks = facts.split().live + facts.split().padding;
    return blocks >= fraction(facts.split().total, 2) ? harm + real(blocks) / 2 : harm;
}

// Without a sample to go by, live data can still be judged, unless the kernel counts far more than is live.
bool isMostlyLive(const Facts& facts) {
    const KernelPoint* reading = readingAt(facts.heap, facts.at);
    return reading == nullptr || facts.heap.timeline().splits.empty() ||
           facts.census->live >= fraction(reading->anonymous, 2);
}

// A process need never call malloc, but then only its mappings can show that it is healthy.
bool hasBegun(const Facts& facts) {
    const Heap& heap = facts.heap;
    if (heap.isInspection()) return heap.knowsBlocks();
    return !isBeforeFirstBlock(heap, facts.at) ||
           (facts.at == heap.summary().end && heap.stream().properties.contains(property::kOwnMappings));
}

// For a finding whose rule knows no margin of its own: that of the part of memory that it explains.
Bytes marginOf(const Finding& finding, const Facts& facts) {
    if (finding.cause == Cause::LiveGrowth || finding.cause == Cause::Burst) return facts.census->liveMargin;
    if (!facts.measured) return {};
    const SplitMargins& margins = facts.split().margins;
    if (finding.cause == Cause::PinnedHoles) return margins.holes;
    if (finding.cause == Cause::Padding) return std::max(margins.padding, margins.holes);
    return verdictOf(finding.cause) == VerdictKind::Retention ? margins.retained : Bytes{};
}

// Whether a trouble could hide within the margins.
bool isTooRough(const Facts& facts) {
    return widestOf(facts.split().margins) >= std::max(mebibytes(8), fraction(facts.split().total, 10));
}

// What is slight beside the first only distracts from it.
void dropSlight(Findings& findings) {
    const Bytes first = findings.empty() ? Bytes{} : findings.front().bytes;
    std::erase_if(findings, [&](const Finding& finding) {
        return finding.bytes < fraction(first, finding.growing ? 40 : 10);
    });
}

// `remarks` gets what the history has to say besides.
Findings findAll(const Facts& facts, std::vector<std::string>* remarks = nullptr) {
    Findings findings;
    if (!facts.heap.knowsParts()) return findings;
    // What concerns the whole process is for the main heap to find.
    const bool isFurther = isFurtherHeap(facts.heap.stream());
    const auto run = [&](Findings (*rule)(const Facts&)) {
        std::ranges::move(rule(facts), std::back_inserter(findings));
    };
    if (facts.measured || isMostlyLive(facts)) run(findGrowth);
    if (!isFurther) run(findMoreProcesses);
    run(findBurst);
    if (facts.measured) {
        for (const auto rule : {findFragmentation, findRetention}) run(rule);
        if (!isFurther) run(findOutsideMalloc);
    }
    // An interpreter that shuts down writes to all that it inherited.
    const Instant judged = judgedInstant(facts.heap);
    const Nanoseconds until = judged == facts.heap.summary().end ? Nanoseconds{UINT64_MAX} : judged.time;
    if (std::optional<Finding> copies = copiedAfterFork(facts.sites, facts.progress, until);
        copies && (copies->at <= facts.at || facts.at == judged))
        findings.push_back(std::move(*copies));
    std::vector<std::string> onHistory = reviseByHistory(facts, findings);
    reviseByPointerScan(facts, findings);
    if (remarks != nullptr) *remarks = std::move(onHistory);
    for (Finding& finding : findings) {
        if (finding.at == Instant{}) finding.at = facts.measured ? facts.measured->at : facts.at;
        if (finding.margin == Bytes{}) finding.margin = marginOf(finding, facts);
    }
    std::erase_if(findings, [&](const Finding& finding) {
        return finding.bytes < finding.margin ||
               (isFurther && verdictOf(finding.cause) == VerdictKind::OutsideMalloc);
    });
    std::ranges::stable_sort(findings, std::greater(),
                             [&](const Finding& finding) { return harmOf(finding, facts); });
    dropSlight(findings);
    return findings;
}

HeapSize sizeOf(const Facts& facts, bool isShown) {
    HeapSize size{nameOfHeap(facts.heap.stream()), facts.heap.stream().allocator, isShown};
    if (facts.heap.knowsBlocks()) size.live = facts.census->live;
    size.liveMargin = facts.census->liveMargin;
    if (!facts.measured) return size;
    size.resident = excess(facts.split().total, facts.split().outsideMalloc);
    size.residentMargin = facts.split().margins.outsideMalloc;
    return size;
}

struct HeapWithSites {
    HeapWithSites(const Sites& beside, StreamId stream, const Progress& progress)
        : heap(openBeside(beside.heap(), stream, progress)), sites(heap, beside.skipFrames()) {}

    Heap heap;
    Sites sites;
};

// A verdict is on the process, whichever of its heaps is shown.
void addOtherHeaps(const Facts& shown, bool wasAsked, Verdict& verdict) {
    const std::vector<const StreamInfo*> others = heapsBeside(shown.heap.reader(), shown.heap.stream());
    if (others.empty()) return;
    verdict.heaps.push_back(sizeOf(shown, true));
    std::multimap<double, Finding, std::greater<>> byHarm;
    for (Finding& finding : verdict.findings) byHarm.emplace(harmOf(finding, shown), finding);
    for (const StreamInfo* stream : others) {
        if (wasAsked && stream->startTime > shown.at.time) continue;
        const auto other = std::make_shared<const HeapWithSites>(shown.sites, stream->id, shown.progress);
        const Heap& heap = other->heap;
        // A shutdown shows in the heaps that it empties, and not in the others.
        Instant at = wasAsked ? heap.summary().end : judgedInstant(heap);
        if (shown.at != shown.heap.summary().end && shown.at.time < at.time) at = heap.atTime(shown.at.time);
        const Facts facts(other->sites, at, shown.progress);
        verdict.heaps.push_back(sizeOf(facts, false));
        for (Finding& finding : findAll(facts)) {
            const double harm = harmOf(finding, facts);
            finding.otherHeap = {other, &other->sites};
            finding.at = shown.heap.atTime(finding.at.time);
            if (verdictOf(finding.cause) != VerdictKind::OutsideMalloc) {
                finding.explanation = fmt::format("This is in the {0} heap, which `--pool {0}` shows. {1}",
                                                  printable(nameOfHeap(*stream)), finding.explanation);
            }
            byHarm.emplace(harm, std::move(finding));
        }
    }
    verdict.findings.clear();
    for (auto& entry : byHarm) verdict.findings.push_back(std::move(entry.second));
    dropSlight(verdict.findings);
}

std::optional<std::string> adviceOnNames(const Sites& sites, const Findings& findings) {
    for (const Finding& finding : findings) {
        if (auto advice =
                finding.origin ? adviceOnNames(finding.sitesOr(sites), *finding.origin) : std::nullopt)
            return advice;
    }
    return std::nullopt;
}

class Remarks {
public:
    Remarks(const Facts& facts, std::vector<std::string>& sentences)
        : facts_(facts), heap_(facts.heap), sentences_(sentences) {}

    void incompleteness() {
        if (heap_.unreadableEvents() != 0) {
            say("The trace is damaged: {} of its {} can be read.",
                heap_.summary().events() == 0 ? "none"
                                              : "only the first " + formatCount(heap_.summary().events()),
                counted(heap_.stream().events(), "event"));
        } else if (heap_.isDamaged()) {
            say("The trace is damaged, and this goes by what can be read: copy it again if you can.");
        } else if (heap_.stream().lostAny()) {
            say("The trace has gaps, so its figures may be wrong.");
        } else if (heap_.reader().isBeingWritten() && heap_.stream().ending == Ending::Open) {
            say("The program is still running, and this is the state so far.");
        } else if (heap_.stream().cutOff() && !heap_.isInspection()) {
            say("The trace stops short of the program's exit.");
        }
    }

    void shutdown(const ClosingFall& fall, bool wasAsked) {
        if (facts_.at == heap_.summary().end && fall.isShutdown && wasAsked) {
            say("This is after the program freed {} as it shut down. Without --at, the run before that is "
                "judged.",
                formatBytes(fall.freed));
        } else if (facts_.at == heap_.summary().end &&
                   heap_.timeline().live.back().live < fraction(fall.freed, 20)) {
            say("The program freed {} just before it exited. If that was only tidying up, add `--at {}` to "
                "judge the heap as it was after that many calls.",
                formatBytes(fall.freed), raw(fall.before.event));
        } else if (facts_.at != heap_.summary().end && !wasAsked) {
            say("The program freed {} as it shut down, so it is judged before that, at {}.",
                formatBytes(fall.freed), describeInstant(heap_, facts_.at));
        }
    }

    void lastSpike() {
        const Summary& summary = heap_.summary();
        if (summary.peakLiveAt <= facts_.at ||
            summary.peakLive < facts_.census->live + std::max(mebibytes(8), fraction(summary.peakLive, 4)))
            return;
        say("Just before the exit, live data leapt to {}. That is no steady state, and is left out: `--at "
            "{}` shows the heap after that many calls.",
            formatBytes(summary.peakLive), raw(summary.peakLiveAt.event));
    }

    void unknown() {
        if (!heap_.knowsBlocks()) return say("Nothing is known of its heap.");
        if (isBeforeFirstBlock(heap_, facts_.at)) {
            return heap_.summary().events() == 0 ? say("The trace has no calls of the allocator to judge by.")
                                                 : say("Nothing has been allocated yet at this instant.");
        }
        if (facts_.measured && isTooRough(facts_)) {
            return say("The parts of the {} that is resident are known only to within {}, because {}.",
                       formatBytes(facts_.split().total), formatBytes(widestOf(facts_.split().margins)),
                       facts_.sampleClause());
        }
        if (facts_.measured) return say("What can be read shows no trouble, which says nothing of the rest.");
        if (const SplitPoint* sample = heap_.timeline().splitNearest(facts_.at)) return staleSample(*sample);
        if (const KernelPoint* reading = readingAt(heap_, facts_.at)) {
            say("The process has {} resident, but the trace does not say which pages those are.",
                formatBytes(reading->anonymous));
        } else {
            say("The trace has no resident memory to explain.");
        }
        say("Live data is {}, and shows no marked rise lately.", formatBytes(facts_.census->live));
        if (!facts_.isSample())
            say("`heapscape replay` runs it on a real allocator, and measures what is resident.");
    }

    void sizes() {
        const bool isThen = facts_.measured == facts_.census;
        say("{} memory is {}, for {} of live data.",
            isThen ? "Resident"
                   : fmt::format("At the nearest page sample, {}, resident",
                                 describeInstant(heap_, facts_.measured->at)),
            formatBytes(facts_.split().total),
            withMargin(facts_.measured->live, facts_.measured->liveMargin));
        const Bytes shared = facts_.residency().point.sharedMemory.value_or(Bytes{});
        if (shared >= std::max(mebibytes(8), fraction(facts_.split().total, 2)))
            say("A further {} is shared memory.", formatBytes(shared));
    }

    void growthUnknown() {
        if (!heap_.knowsBlocks() || showsTrend(heap_, facts_.at)) return;
        say("Whether it is growing takes three inspections to tell: `heapscape inspect --every 10m` makes "
            "them.");
    }

    void otherHeaps(const std::vector<HeapSize>& heaps) {
        for (const HeapSize& heap : heaps) {
            if (!heap.isShown && heap.live >= mebibytes(1))
                say("A further {} is live in the {} heap.", withMargin(*heap.live, heap.liveMargin),
                    printable(heap.name));
        }
    }

    void healthy() {
        const std::optional<Rise> rise = facts_.beyondChance(riseOf(liveCourse(heap_, facts_.at), facts_.at));
        if (heap_.isInspection()) {
            if (showsTrend(heap_, facts_.at))
                say("Live data shows no steady rise from one inspection to the next.");
        } else if (rise && rise->levelFor < milliseconds(500) &&
                   heap_.stream().beginning == Beginning::Baseline) {
            say("Live data is rising at the moment.");
        } else if (rise) {
            say("Live data rose until {}, and has been level for the {} since.",
                describeInstant(heap_, rise->reached), formatDuration(rise->levelFor));
        } else {
            say("Live data shows no marked rise lately.");
        }
        if (facts_.isSample()) {
            say("A rise of less than {} in the last third of the run would not show, because {}.",
                formatBytes(facts_.census->liveMargin), facts_.sampleClause());
        }
        say("Nothing {} enough memory to be worth a change.", heap_.isInspection() ? "wastes" : "else takes");
        for (const UnseenHeap& unseen : unseenHeaps(heap_.stream()))
            say("What {} allocates for itself was seen only as mappings.", unseen.allocator->displayName);
        Bytes peak;
        for (const KernelPoint& reading : heap_.timeline().kernel)
            peak = reading.at <= facts_.at ? std::max(peak, reading.anonymous) : peak;
        if (fraction(peak, 3) > facts_.split().total + mebibytes(8))
            say("Resident memory peaked at {}, and was given back: add `--at peak` to see what it was.",
                formatBytes(peak));
    }

    // A trace of release 1 has one figure for shared memory and files. Every process has a few MiB of code
    // there.
    void undividedSharedMemory() {
        constexpr Bytes kLeastShared = mebibytes(32);
        const KernelPoint* reading = readingAt(heap_, facts_.at);
        if (facts_.measured && facts_.residency().sample.detail) return;
        if (reading == nullptr || reading->shared < std::max(kLeastShared, fraction(reading->anonymous, 2)))
            return;
        say("A further {} is resident in shared memory (MAP_SHARED) or mapped files. This trace does not "
            "tell them apart, so the verdict leaves them out.",
            formatBytes(reading->shared.value_or(Bytes{})));
    }

private:
    template <typename... Arguments>
    void say(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
        sentences_.push_back(fmt::format(format, std::forward<Arguments>(arguments)...));
    }

    void staleSample(const SplitPoint& sample) {
        const KernelPoint* reading = readingAt(heap_, facts_.at);
        const bool isNews = reading != nullptr && (sample.at < reading->at || facts_.at < sample.at);
        say("No page sample stands for this instant, at which {} is live{}.",
            formatBytes(facts_.census->live),
            isNews ? fmt::format(" and {} resident", formatBytes(reading->anonymous)) : "");
        say("At the nearest, {}, {} was live and {} resident.", describeInstant(heap_, sample.at),
            formatBytes(sample.live), formatBytes(sample.split.total));
        const Findings then = findAll(Facts(facts_.sites, sample.at, facts_.progress));
        if (!then.empty()) say("The first finding there is {}.", nameOf(then.front().cause));
    }

    const Facts& facts_;
    const Heap& heap_;
    std::vector<std::string>& sentences_;
};

}  // namespace

std::vector<std::string> Verdict::sentences() const {
    std::vector<std::string> all = remarks;
    for (const Finding& finding : findings) all.insert(all.end(), {finding.explanation, finding.remedy});
    if (onNames) all.push_back(*onNames);
    return all;
}

Verdict judge(const Sites& sites, std::optional<Instant> at, const Progress& progress) {
    const Heap& heap = sites.heap();
    const Facts facts(sites, at ? *at : judgedInstant(heap), progress);
    std::vector<std::string> onHistory;
    Verdict verdict{.kind = {}, .at = facts.at, .findings = findAll(facts, &onHistory)};
    addOtherHeaps(facts, at.has_value(), verdict);
    if (!verdict.findings.empty()) {
        verdict.kind = verdictOf(verdict.findings.front().cause);
    } else if (facts.measured && !heap.isDamaged() && hasBegun(facts) && !isTooRough(facts)) {
        verdict.kind = VerdictKind::Healthy;
    }

    Remarks remarks(facts, verdict.remarks);
    remarks.incompleteness();
    const bool isBurst =
        verdict.kind && !verdict.findings.empty() && verdict.findings.front().cause == Cause::Burst;
    if (const std::optional<ClosingFall> fall = closingFall(heap); fall && (fall->isShutdown || !isBurst))
        remarks.shutdown(*fall, at.has_value());
    if (!at && !heap.isInspection()) remarks.lastSpike();
    if (!verdict.kind) remarks.unknown();
    if (verdict.kind && facts.measured) remarks.sizes();
    remarks.otherHeaps(verdict.heaps);
    if (verdict.kind == VerdictKind::Healthy) remarks.healthy();
    remarks.growthUnknown();
    remarks.undividedSharedMemory();
    std::ranges::move(onHistory, std::back_inserter(verdict.remarks));
    if (!heap.isInspection()) verdict.onNames = adviceOnNames(sites, verdict.findings);
    return verdict;
}

}  // namespace heapscape::analysis
