#include "recorder/replay/experiment.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/compare/traces.h"
#include "formats/properties.h"
#include "formats/temporary.h"
#include "formats/text.h"
#include "recorder/replay/calibration.h"
#include "recorder/replay/passes.h"

namespace heapscape::replay {
namespace {

using namespace analysis;
namespace fs = std::filesystem;

bool isInstalled(const std::string& allocator) {
    const std::vector<std::string> installed = recorder::installedAllocators();
    return std::ranges::find(installed, allocator) != installed.end();
}

// The one of `given` that is the very library which was recorded; else the installed one of its name.
std::optional<std::string> recordedAllocator(const StreamInfo& stream,
                                             const std::vector<std::string>& given) {
    for (const std::string& text : given) {
        try {
            const recorder::AllocatorChoice choice = recorder::AllocatorChoice::parse(text);
            if (knownAllocator(choice.name) == nullptr && isRecordedLibrary(choice.library, stream))
                return choice.name;
        } catch (const Error&) {
            continue;  // its row says why
        }
    }
    return isInstalled(stream.allocator) ? std::optional(stream.allocator) : std::nullopt;
}

// A player has nothing outside malloc but the little of its own, so the rest is the allocator's. So are
// pages on which no block has been, unless they may be the rest of a huge page.
void addMetadata(const Heap& replay, const SplitPoint& peak, Figures& figures, const Progress& progress) {
    Bytes neverUsed;
    if (property::text(replay.reader().properties(), property::kHugePages) != "always") {
        const auto census = replay.census(peak.at, progress);
        for (const IdleSpan& span : census->residency.value().idle) {
            if (!span.everUsed) neverUsed += span.range.size();
        }
    }
    neverUsed = std::min(neverUsed, peak.split.retained);
    const Bytes outside = peak.split.outsideMalloc;
    figures.replace(Metric::Retained, peak.split.retained - neverUsed);
    figures.replace(Metric::Metadata,
                    peak.split.metadata.value_or(Bytes{}) + neverUsed + excess(outside, playersOwnMemory()));
}

}  // namespace

Experiment::Experiment(const std::shared_ptr<const TraceReader>& reader, const Scope& scope, Pace pace,
                       const std::vector<std::string>& given, const Progress& progress)
    : scope_(scope), pace_(pace), comparison_{scope.describe()} {
    for (const Scope::Member& member : scope.members())
        scripts_.push_back(writeScript(reader, member.heap->stream().id, member.span, {}, progress));
    const Heap& heap = *scope.first().heap;
    const std::optional<std::string> recorded = recordedAllocator(heap.stream(), given);
    usual_ = recorded.value_or("glibc");

    std::vector<Fit> fits;
    comparison_.trust = playRecorded(recorded.has_value(), fits, progress);
    forecast_.emplace(scope.members(), fits, checked_, progress);
    if (!comparison_.trust) comparison_.trust = judgeFits(fits);
    comparison_.span = scope.first().span;
    comparison_.processes = scripts_.size();
    if (const SplitPoint* peak = largestHeap(heap)) comparison_.outsideMalloc = peak->split.outsideMalloc;
    for (const auto& sentences : {scope.remarks(), differencesFromRecording(scripts_.front())}) {
        for (const std::string& sentence : sentences) comparison_.note(sentence);
    }
    comparison_.note(
        "A replay cannot predict the program's own speed: not its cache misses, not how much its threads "
        "really contend between their calls, nor what it would do with other usable sizes or less memory.");
}

std::optional<Trust> Experiment::playRecorded(bool hasRecordedAllocator, std::vector<Fit>& fits,
                                              const Progress& progress) {
    const Heap& heap = *scope_.first().heap;
    if (std::optional<Trust> trust = trustWithoutReplay(heap)) return trust;
    if (!hasRecordedAllocator) {
        return Trust{TrustLevel::Unchecked,
                     fmt::format("Replays are not checked against the recorded run, which "
                                 "used {}: install it, or name it with --allocator.",
                                 printable(heap.stream().allocator))};
    }
    try {
        for (size_t i = 0; i < scripts_.size(); ++i) {
            CheckedReplay replay = calibrate(scripts_[i], scope_.members()[i],
                                             conditionsFor(scripts_[i], usual_, pace_), progress);
            checked_.push_back(std::move(replay.replayed));
            fits.push_back(replay.fit);
        }
    } catch (const AllocatorFailure& failure) {
        checked_.clear();
        fits.clear();
        return Trust{TrustLevel::Unchecked, fmt::format("The replay on the recorded allocator failed: {}.",
                                                        printable(failure.what()))};
    }
    return std::nullopt;
}

Trust Experiment::judgeFits(const std::vector<Fit>& fits) const {
    Trust trust = trustIn(scope_, fits, forecast().missOfTotal());
    const std::string recorded(
        property::text(scripts_.front().stream.properties, property::kAllocatorVersion).value_or(""));
    const std::string here = usual_ == "glibc" ? "" : installedVersion(usual_);
    if (!recorded.empty() && !here.empty() && here != recorded) {
        trust.sentence += fmt::format(
            " But it ran on version {}, and the program on {}: give that library's path with --allocator.",
            printable(here), printable(recorded));
    }
    if (pace_ == Pace::None && conditionsFor(scripts_.front(), usual_, Pace::Auto).pace != Pace::None)
        trust.remedy += " But first try without --pace none.";
    return trust;
}

bool Experiment::isThreaded() const {
    return std::ranges::any_of(scripts_, [](const Script& script) { return script.lanes > 1; });
}

Contender::Contender(const Experiment& experiment, const std::string& allocator, Row row,
                     const Adjustment& adjustment, std::span<const Script> scripts)
    : experiment_(&experiment),
      scripts_(scripts.empty() ? experiment.scripts() : scripts),
      conditions_(scripts_.size()),
      row_(std::move(row)) {
    try {
        for (size_t i = 0; i < scripts_.size(); ++i)
            conditions_[i] = conditionsFor(scripts_[i], allocator, experiment.pace(), adjustment);
    } catch (const Error& error) {
        fail(error);
    }
}

void Contender::fail(const std::exception& error) {
    row_.failure = error.what();
    row_.figures = {};
}

void Contender::purgeEvery(Nanoseconds period) {
    for (Conditions& conditions : conditions_) conditions.purgePeriod = period;
}

void Contender::giveUpAbove(const std::vector<Replayed>& usual, Bytes allowance) {
    for (size_t i = 0; i < usual.size(); ++i)
        conditions_[i].ceiling =
            std::ranges::max(usual[i].readings, {}, &Reading::highest).highest + allowance;
}

std::vector<Replayed> Contender::measureMemory(const Progress& progress) {
    if (failed()) return {};
    std::vector<Replayed> replays;
    try {
        for (size_t i = 0; i < scripts_.size(); ++i) {
            Pass pass = playInOrder(scripts_[i], conditions_[i], progress);
            if (pass.remark) conditions_.front().remarks.push_back(*pass.remark);
            replays.push_back({std::move(pass.readings), std::move(pass.figures)});
        }
    } catch (const AllocatorFailure& failure) {
        fail(failure);
        return {};
    }
    add(replays);
    return replays;
}

void Contender::add(const std::vector<Replayed>& replays) {
    row_.figures.add(experiment_->forecast().figuresOf(replays));
}

void Contender::measureTime(const Progress& progress) {
    if (failed() || !experiment_->isThreaded()) return;
    try {
        std::vector<Replayed> replays;
        for (size_t i = 0; i < scripts_.size(); ++i)
            replays.push_back({{}, playFreely(scripts_[i], conditions_[i], progress).figures});
        row_.figures.add(timesOf(replays));
    } catch (const AllocatorFailure& failure) {
        fail(failure);
    }
}

Nanoseconds Contender::waitingTime() const {
    Nanoseconds time;
    for (size_t i = 0; i < scripts_.size(); ++i) time += replay::waitingTime(scripts_[i], conditions_[i]);
    return time;
}

void Contender::examine(const fs::path& keepAs, Overwrite overwrite, const Progress& progress) {
    if (failed()) return;
    std::shared_ptr<const TraceReader> reader;
    try {
        // Once open, a temporary trace is removed: nothing is left behind, and its index is not cached.
        const ScratchFolder scratch;
        const fs::path file = keepAs.empty() ? scratch.path() / "replay.heapscape" : keepAs;
        row_.figures.add(playIntoTrace(scripts_.front(), conditions(), {file, overwrite}, progress).figures);
        reader = std::make_shared<TraceReader>(file);
    } catch (const AllocatorFailure& failure) {
        return fail(failure);
    }
    const Heap heap(reader, reader->streams().front().id, progress);
    Figures layout = layoutFigures(Sites(heap), progress);
    if (const SplitPoint* peak = largestHeap(heap)) addMetadata(heap, *peak, layout, progress);
    row_.figures.add(layout);
    if (!heap.timeline().splits.empty()) row_.splitAtEnd = heap.timeline().splits.back().split;
}

void addRow(const Contender& contender, Comparison& comparison) {
    comparison.rows.push_back(contender.row());
    if (contender.failed()) return;
    for (const std::string& remark : contender.conditions().remarks) comparison.note(remark);
    if (contender.conditions().pace == Pace::Simulated)
        comparison.note("Allocators that purge by the clock got the recorded time on a simulated one.");
    const Figures& figures = contender.row().figures;
    if (contender.isThreaded() && figures.mean(Metric::AllocatorTime) > figures.mean(Metric::CpuTime)) {
        comparison.note(
            "Where the time in the allocator passes the replay's CPU time, threads were waiting: for the "
            "allocator's locks, or for a processor on a busy machine.");
    }
}

}  // namespace heapscape::replay
