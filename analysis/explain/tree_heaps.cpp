#include "analysis/explain/tree_heaps.h"

#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/explain/tree_sizes.h"
#include "analysis/heap/process_heaps.h"
#include "analysis/sites/region_costs.h"
#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

// Workers are alike, so a few heaps show all the wrappers.
constexpr size_t kHeapsSearchedForWrappers = 8;

std::optional<Nanoseconds> timeNamed(std::string_view at, const Heap& shown, const TreeSizes& sizes) {
    if (at == "end") return std::nullopt;
    if (!shown.hasClock())
        throw Error(shown.reader().path(), "the trace has no clock by which to line up its processes",
                    "with --tree, leave --at at the end");
    if (const auto peak = sizes.peak(); peak && at == "peak") return peak->time;
    if (const auto time = parseDuration(at); time && !parseCount(at)) return time;
    return shown.resolve(at).time;
}

// A worker's copy of a block is at the same address, and from the same call.
uint64_t identityOf(const LiveBlock& block, StreamId family) {
    return mix(mix(mix(mix(raw(family)) + raw(block.address)) + raw(block.size)) +
               Origin{block.caller, block.stack}.key());
}

void add(Histogram& sum, const Histogram& part) {
    for (size_t i = 0; i < sum.buckets.size(); ++i) {
        sum.buckets[i].blocks += part.buckets[i].blocks;
        sum.buckets[i].bytes += part.buckets[i].bytes;
    }
}

// Workers have their parent's choice of regions, and much of its layout, so their runs are added up.
void add(CostSpread& sum, const CostSpread& part) {
    sum.runs.insert(sum.runs.end(), part.runs.begin(), part.runs.end());
    mergeRuns(sum.runs);
    sum.stackVariance += part.stackVariance;
}

Answer sumOf(const std::vector<Answer>& answers) {
    Answer sum;
    std::map<Origin, OriginCost> origins;
    std::map<FrameId, Cost> callers;
    for (const Answer& answer : answers) {
        sum.total += answer.total;
        sum.estimated = sum.estimated || answer.estimated;
        sum.isOfLiveBlocks = answer.isOfLiveBlocks;
        add(sum.sizes, answer.sizes);
        add(sum.ages, answer.ages);
        add(sum.agesInEvents, answer.agesInEvents);
        if (answer.sample.oneIn() > sum.sample.oneIn()) sum.sample = answer.sample;
        for (const auto& [caller, spread] : answer.spreadOfCallers) add(sum.spreadOfCallers[caller], spread);
        std::set<FrameId> seen;
        for (const OriginCost& each : answer.origins) {
            origins[each.origin].cost += each.cost;
            add(origins[each.origin].spread, each.spread);
            if (seen.insert(each.origin.caller).second) callers[each.origin.caller] += each.ofCaller;
        }
    }
    for (auto& [origin, each] : origins)
        sum.origins.push_back({origin, each.cost, callers[origin.caller], std::move(each.spread)});
    std::ranges::stable_sort(sum.origins, std::greater(),
                             [](const OriginCost& each) { return each.cost.bytes; });
    return sum;
}

}  // namespace

TreeHeaps::TreeHeaps(const Sites& shown, std::string_view at, const Progress& progress)
    : progress_(progress) {
    const TreeSizes sizes(shown.heap().reader(), progress);
    time_ = timeNamed(at, shown.heap(), sizes);
    const auto isRunning = [&](const StreamInfo& stream) {
        return time_ ? runsAt(stream, *time_) : stream.ending != Ending::Execed;
    };
    std::vector<const ImageSizes*> largest;
    for (const ImageSizes& image : sizes.images()) {
        if (!time_ || image.stream->startTime <= *time_) largest.push_back(&image);
    }
    std::ranges::stable_sort(largest, std::greater(), [&](const ImageSizes* image) {
        return std::tuple(isRunning(*image->stream), image->peakResident, image->stream->allocations);
    });
    leftOut_ = largest.size() - std::min(largest.size(), kMostTreeHeaps);
    largest.resize(largest.size() - leftOut_);

    std::map<StreamId, const Heap*> heaps;
    std::set<std::string> wrappers = shown.wrapperFunctions();
    std::vector<StreamId> streams;
    for (const ImageSizes* image : largest) {
        streams.push_back(image->stream->id);
        for (const StreamInfo* further : heapsBeside(shown.heap().reader(), *image->stream)) {
            if (!time_ || further->startTime <= *time_) streams.push_back(further->id);
        }
    }
    for (const StreamId id : streams) {
        const bool isShown = id == shown.heap().stream().id;
        heaps[id] = isShown ? &shown.heap() : &opened_.emplace_back(openBeside(shown.heap(), id, progress));
        if (!isShown && heaps.size() <= kHeapsSearchedForWrappers)
            wrappers.merge(Sites(*heaps[id], shown.skipFrames()).wrapperFunctions());
    }
    shown_.emplace(shown.heap(), shown.skipFrames(), wrappers);
    for (const auto& [id, heap] : heaps) {
        members_.push_back(
            {Sites(*heap, *shown_), instantIn(*heap), isRunning(heap->stream()), members_.size()});
    }
}

Instant TreeHeaps::instantIn(const Heap& heap) const {
    return time_ && *time_ < heap.summary().end.time ? heap.atTime(*time_) : heap.summary().end;
}

std::string TreeHeaps::describe() const {
    const auto running = static_cast<uint64_t>(std::ranges::count_if(members_, [](const Member& member) {
        return member.isRunning && member.sites.heap().stream().pool.empty();
    }));
    return counted(running, "process", "processes") + (time_          ? " at " + formatDuration(*time_)
                                                       : running == 1 ? ", at its end"
                                                                      : ", each at its end");
}

std::vector<std::string> TreeHeaps::warnings() const {
    std::vector<std::string> sentences;
    if (leftOut_ != 0)
        sentences.push_back(
            fmt::format("--tree takes the largest {} heaps, and leaves out {}.", kMostTreeHeaps, leftOut_));
    for (const Member& member : members_) {
        for (const std::string& sentence : member.heap().warnings()) {
            if (std::ranges::count(sentences, sentence) == 0) sentences.push_back(sentence);
        }
    }
    return sentences;
}

void TreeHeaps::findFirstHolders() const {
    const TraceReader& reader = sites().heap().reader();
    std::set<StreamId> ancestors;
    std::vector<StreamId> families;
    for (const Member& member : members_) {
        const StreamInfo* root = &member.heap().stream();
        while (const StreamInfo* parent = forkParentOf(reader, *root)) ancestors.insert((root = parent)->id);
        families.push_back(root->id);
    }
    std::vector<tsl::robin_set<Address, MixedHash>> counted(members_.size());
    tsl::robin_set<uint64_t> held;
    for (const Member& member : members_) {
        const StreamId family = families[member.position];
        const bool isAncestor = ancestors.contains(member.heap().stream().id);
        if (!member.isRunning || (!isAncestor && family == member.heap().stream().id)) continue;
        const auto census = member.heap().census(member.at, progress_);
        for (const LiveBlock& block : census->blocks) {
            if (!block.inherited && !isAncestor) continue;
            if (held.insert(identityOf(block, family)).second && block.inherited)
                counted[member.position].insert(block.address);
        }
    }
    countedInherited_ = std::move(counted);
}

bool TreeHeaps::counts(const Member& member, const LiveBlock& block) const {
    if (!member.isRunning) return false;
    if (!block.inherited || forkParentOf(member.heap().reader(), member.heap().stream()) == nullptr)
        return true;
    if (countedInherited_.empty()) findFirstHolders();
    return countedInherited_[member.position].contains(block.address);
}

std::vector<MappingSite> TreeHeaps::mappings() const {
    std::map<std::tuple<StreamId, Address, FrameId>, OwnSpan> distinct;  // by the first process that has it
    for (const Member& member : members_) {
        const auto census = member.isRunning ? member.heap().census(member.at, progress_) : nullptr;
        if (!census || !census->residency) continue;
        const TraceReader& reader = member.heap().reader();
        for (const OwnSpan& span : census->residency->own) {
            std::tuple key{member.heap().stream().id, span.range.begin, span.mapping.caller};
            for (const StreamInfo* up = &member.heap().stream();
                 (up = forkParentOf(reader, *up)) != nullptr;) {
                if (distinct.contains({up->id, span.range.begin, span.mapping.caller}))
                    std::get<0>(key) = up->id;
            }
            OwnSpan& kept = distinct.try_emplace(key, span).first->second;
            if (span.anonymous + span.backed > kept.anonymous + kept.backed) kept = span;
        }
    }
    std::vector<OwnSpan> spans;
    for (const auto& entry : distinct) spans.push_back(entry.second);
    return mappingSites(sites(), spans);
}

Answer TreeHeaps::ask(const Question& question) const {
    std::vector<Answer> answers;
    for (const Member& member : members_) {
        Question own = question;
        own.to = member.at;
        if (own.measure == Measure::Peak) own.measure = Measure::Live;
        if (question.from && question.from->time > member.at.time) continue;
        if (question.from && question.from->time > member.heap().summary().begin.time) {
            own.from = member.heap().atTime(question.from->time);
        } else if (question.from) {
            own.from = member.heap().summary().begin;
        }
        own.admits = [&](const LiveBlock& block) { return counts(member, block); };
        answers.push_back(analysis::ask(member.sites, own, progress_));
    }
    return sumOf(answers);
}

}  // namespace heapscape::analysis
