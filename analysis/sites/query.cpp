#include "analysis/sites/query.h"

#include <cmath>

#include "analysis/sites/cost_table.h"

namespace heapscape::analysis {
namespace {

Nanoseconds ageOf(const Clock& clock, const LiveBlock& block, Instant until) {
    return until.time - std::min(until.time, clock.bornAt(block));
}

// Takes the blocks that a measure selects, and keeps those that pass the filter.
class Collector {
public:
    Collector(const Sites& sites, const BlockFilter& filter)
        : heap_(sites.heap()), matcher_(sites, filter), table_(heap_.stream()), hasClock_(heap_.hasClock()) {}

    void add(const LiveBlock& block, Instant until) {
        if (!matcher_.matchesBlock(block, until)) return;
        table_.add(block, real(block.size));
        addToHistograms(block, until, sample_.weightOf(block.address, block.size));
    }

    void addPinned(const Census& census, size_t block, Instant until) {
        if (!matcher_.matchesBlock(census.blocks[block], until)) return;
        table_.addPinned(census, block);
        addToHistograms(census.blocks[block], until, sample_.oneIn());
    }

    Answer answer() {
        Answer answer = table_.answer();
        matcher_.restrict(answer);
        answer.sizes = sizes_;
        answer.ages = ages_;
        answer.agesInEvents = agesInEvents_;
        return answer;
    }

private:
    void addToHistograms(const LiveBlock& block, Instant until, uint64_t count) {
        if (!matcher_.matchesOrigin({block.caller})) {
            if (block.stack == StackId::None || !matcher_.matchesOrigin({block.caller, block.stack})) return;
            count = static_cast<uint64_t>(std::llround(static_cast<double>(count) * table_.weightOf(block)));
        }
        sizes_.add(raw(block.size), block.size, count);
        agesInEvents_.add(until.event - block.born(), block.size, count);
        if (hasClock_) ages_.add(raw(ageOf(heap_.clock(), block, until)), block.size, count);
    }

    const Heap& heap_;
    RegionSample sample_ = heap_.summary().sample;
    BlockMatcher matcher_;
    CostTable table_;
    bool hasClock_;
    Histogram sizes_;
    Histogram ages_;
    Histogram agesInEvents_;
};

bool madeBetween(const LiveBlock& block, const Question& question) {
    if (block.inherited) return !question.from;
    return (!question.from || block.born() >= question.from->event) && block.born() < question.to.event;
}

// The first instant between the two at which the live bytes were highest.
Instant peakBetween(const Heap& heap, Instant from, Instant to, const Progress& progress) {
    const Instant overall = heap.summary().peakLiveAt;
    if (from.event <= overall.event && overall.event <= to.event) return overall;
    int64_t change = 0;
    int64_t highest = 0;
    EventNumber peak = from.event;
    const auto scaled = [sample = heap.summary().sample](Address address, Bytes size) {
        return static_cast<int64_t>(raw(size) * sample.weightOf(address, size));
    };
    heap.replay(from.event, to.event, progress, [&](const Batch& batch) {
        batch.forEachChange(
            [&](const LiveBlock& block, uint32_t) { change -= scaled(block.address, block.size); },
            [&](uint32_t at) {
                const Event& event = batch.events[at];
                if (event.allocates()) change += scaled(event.returned, event.size);
                if (change > highest) peak = batch.first + at + 1;
                highest = std::max(highest, change);
            });
    });
    return heap.atEvent(peak);
}

Instant collectLive(const Heap& heap, const Question& question, Collector& collector,
                    const Progress& progress) {
    Instant at = question.measure == Measure::NeverFreed ? heap.summary().end : question.to;
    const bool atPeak = question.measure == Measure::Peak;
    if (atPeak) at = peakBetween(heap, question.from.value_or(heap.summary().begin), question.to, progress);
    const auto census = heap.census(at, progress);
    const bool pinned = question.measure == Measure::Pinned;
    if (pinned && !census->residency) return at;
    for (size_t i = 0; i < census->blocks.size(); ++i) {
        const LiveBlock& block = census->blocks[i];
        if (question.admits && !question.admits(block)) continue;
        if (!atPeak && !madeBetween(block, question)) continue;
        if (!pinned) {
            collector.add(block, at);
        } else if (census->residency->pinned[i] > 0) {
            collector.addPinned(*census, i, at);
        }
    }
    return at;
}

void collectMade(const Heap& heap, const Question& question, Collector& collector, const Progress& progress) {
    const bool shortLived = question.measure == Measure::ShortLived;
    const EventNumber from = question.from.value_or(heap.summary().begin).event;
    const auto counts = [&](const LiveBlock& block) { return !block.inherited && block.born() >= from; };
    const auto stillLive = heap.replay(from, question.to.event, progress, [&](const Batch& batch) {
        const auto onEnd = [&](const LiveBlock& block, uint32_t at) {
            const EventNumber end = batch.first + at;
            if (counts(block) && (!shortLived || end - block.born() <= kShortLife))
                collector.add(block, {end, heap.clock().timeOf(end)});
        };
        batch.forEachChange(onEnd, [](uint32_t) {});
    });
    for (const LiveBlock& block : stillLive) {
        if (counts(block) && !shortLived) collector.add(block, question.to);
    }
}

}  // namespace

uint64_t wholeBlocks(const Cost& cost) {
    return std::max<uint64_t>(raw(wholeBytes(cost.blocks)), wholeBytes(cost.bytes) != Bytes{} ? 1 : 0);
}

BlockMatcher::BlockMatcher(const Sites& sites, BlockFilter filter)
    : sites_(sites), filter_(std::move(filter)) {}

bool BlockMatcher::matchesBlock(const LiveBlock& block, Instant until) const {
    const Address last = std::max(block.range().end - Bytes{1}, block.address);
    return filter_.thread.value_or(block.thread) == block.thread &&
           filter_.arena.value_or(block.arena) == block.arena && filter_.size.contains(block.size) &&
           (!filter_.sizeClass || *filter_.sizeClass == sizeClassOf(block.usable())) &&
           block.address <= filter_.address.most && filter_.address.least <= last &&
           filter_.ageInEvents.contains(until.event - block.born()) &&
           (filter_.age == Bounds<Nanoseconds>{} ||
            filter_.age.contains(ageOf(sites_.heap().clock(), block, until)));
}

bool BlockMatcher::matchesOrigin(Origin origin) {
    if (filter_.function.empty() && !filter_.site) return true;
    const auto [known, isNew] = origins_.try_emplace(origin.key(), false);
    if (!isNew) return known->second;
    if (filter_.site && sites_.siteOf(origin) != *filter_.site) return false;
    if (filter_.function.empty()) return known.value() = true;
    const Stacks& stacks = sites_.heap().stacks();
    bool found = namesFunction(origin.caller);
    for (StackId stack = origin.stack; !found && stack > StackId::CutShort;
         stack = stacks.node(stack).parent) {
        found = namesFunction(stacks.node(stack).frame);
    }
    return known.value() = found;
}

bool BlockMatcher::namesFunction(FrameId frame) {
    const auto [known, isNew] = frames_.try_emplace(raw(frame), false);
    if (!isNew) return known->second;
    for (const SourceLine& line : sites_.heap().stacks().linesOf(frame)) {
        if (line.function.find(filter_.function) != std::string::npos) known.value() = true;
    }
    return known->second;
}

void BlockMatcher::restrict(Answer& answer) {
    if (std::erase_if(answer.origins, [&](const OriginCost& each) { return !matchesOrigin(each.origin); }) ==
        0)
        return;
    answer.total = {};
    for (const OriginCost& each : answer.origins) answer.total += each.cost;
}

Answer ask(const Sites& sites, const Question& question, const Progress& progress) {
    Collector collector(sites, question.filter);
    if (question.measure == Measure::Allocated || question.measure == Measure::ShortLived) {
        collectMade(sites.heap(), question, collector, progress);
        return collector.answer();
    }
    const Instant at = collectLive(sites.heap(), question, collector, progress);
    Answer answer = collector.answer();
    answer.liveAt = at;
    answer.isOfLiveBlocks = true;
    return answer;
}

}  // namespace heapscape::analysis
