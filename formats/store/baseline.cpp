#include "formats/store/baseline.h"

#include <algorithm>
#include <future>

#include "formats/codec/event_encoder.h"
#include "formats/codec/table_codec.h"
#include "formats/error.h"
#include "formats/store/address_set.h"
#include "formats/store/segment_cursor.h"

namespace heapscape {
namespace {

// What a stream's first live blocks come from: a stored baseline, if any, and then each ancestor's events.
struct Ancestry {
    // The first segments of a stream, of which the blocks that are live all through `span` are passed on.
    struct Run {
        StreamId stream;
        size_t segments;
        ForkPoint span;
    };

    std::optional<StreamId> stored;
    std::vector<Run> runs;  // oldest first
    Releases releases = Releases::AllRecorded;

    void add(const TraceReader& reader, Run run) {
        runs.push_back(run);
        if (releasesOf(reader.properties(), reader.stream(run.stream)) == Releases::MayBeMissing)
            releases = Releases::MayBeMissing;
    }
};

Ancestry ancestryOf(const TraceReader& reader, StreamId stream) {
    Ancestry ancestry;
    const StreamInfo* child = &reader.stream(stream);
    for (; child->beginning == Beginning::Forked; child = &reader.stream(child->parent)) {
        if (child->fork.end <= reader.stream(child->parent).firstEvent) continue;
        const size_t last = reader.findSegment(child->parent, child->fork.end - 1);
        ancestry.add(reader, {child->parent, last + 1, child->fork});
    }
    std::ranges::reverse(ancestry.runs);
    if (child->beginning == Beginning::Baseline) ancestry.stored = child->id;
    return ancestry;
}

size_t eventsBefore(EventNumber end, const Segment& segment) {
    const EventNumber first = segment.info.first;
    return std::clamp(end, first, first + segment.events.size()) - first;
}

class BaselineFolder {
public:
    // Receives the parts from the last to the first.
    using Sink = std::function<void(size_t index, std::span<const BaselineBlock>)>;

    BaselineFolder(const TraceReader& reader, Ancestry ancestry, Sink sink)
        : reader_(reader),
          sink_(std::move(sink)),
          ancestry_(std::move(ancestry)),
          storedParts_(ancestry_.stored ? reader.baselineParts(*ancestry_.stored) : 0),
          pairer_(ancestry_.releases) {}

    void fold() && {
        blocks_.reserve(kSegmentEvents);
        findLiveAddresses();
        part_.reserve(std::min<size_t>(live_.size(), kSegmentEvents));
        if (live_.size() % kSegmentEvents == 0) endPart();
        takeLiveBlocks();
    }

private:
    void findLiveAddresses() {
        for (uint64_t part = 0; part < storedParts_; ++part) {
            reader_.readBaselinePart(*ancestry_.stored, part, blocks_);
            forEach(blocks_, [&](const BaselineBlock& block) { live_.insert(addressOf(block)); });
        }
        for (const Ancestry::Run& run : ancestry_.runs) {
            for (const SegmentInfo& info : segmentsOf(run)) {
                readSurvivors(run, info);
                forEach(pairing_.lookups, [&](Pairing::Lookup lookup) { live_.erase(addressOf(lookup)); });
                forEach(blocks_, [&](const BaselineBlock& block) { live_.insert(addressOf(block)); });
            }
        }
    }

    // Youngest first. So the number of addresses still to be taken is the block's position in the result.
    void takeLiveBlocks() {
        for (auto run = ancestry_.runs.rbegin(); run != ancestry_.runs.rend(); ++run) {
            const std::span<const SegmentInfo> segments = segmentsOf(*run);
            for (size_t left = segments.size(); left != 0 && live_.size() != 0; --left) {
                readSurvivors(*run, segments[left - 1]);
                takeFromBlocks();
            }
        }
        segment_ = {};  // Unpacking a part takes as much again.
        for (uint64_t left = storedParts_; left != 0 && live_.size() != 0; --left) {
            reader_.readBaselinePart(*ancestry_.stored, left - 1, blocks_);
            takeFromBlocks();
        }
    }

    void takeFromBlocks() {
        std::ranges::reverse(blocks_);
        forEach(blocks_, [&](const BaselineBlock& block) {
            if (!live_.erase(addressOf(block))) return;
            part_.push_back(block);
            if (live_.size() % kSegmentEvents == 0) endPart();
        });
    }

    void endPart() {
        std::ranges::reverse(part_);
        sink_(live_.size() / kSegmentEvents, part_);
        part_.clear();
    }

    // A parent's last events before a fork may not have reached the file.
    std::span<const SegmentInfo> segmentsOf(const Ancestry::Run& run) const {
        const std::span<const SegmentInfo> all = reader_.segments(run.stream);
        return all.first(std::min(run.segments, all.size()));
    }

    void readSurvivors(const Ancestry::Run& run, const SegmentInfo& info) {
        reader_.readSegment(run.stream, info, segment_);
        pairer_.pair(std::span(segment_.events).first(eventsBefore(run.span.end, segment_)), pairing_);
        blocks_.clear();
        const size_t end = eventsBefore(run.span.begin, segment_);
        Nanoseconds time = info.time;
        auto note = segment_.notes.begin();
        for (const uint32_t at : pairing_.survivors) {
            if (at >= end) break;
            for (; note != segment_.notes.end() && note->event <= info.first + at; ++note) time = note->time;
            blocks_.push_back({segment_.events[at], time});
        }
    }

    static Address addressOf(const BaselineBlock& block) { return block.allocation.returned; }
    Address addressOf(Pairing::Lookup lookup) const { return pairing_.addressOf(lookup); }

    // Fetches ahead, since the set of a large heap is far larger than the cache.
    template <typename Item, typename Visit>
    void forEach(const std::vector<Item>& items, Visit&& visit) {
        constexpr size_t kAhead = 16;
        for (size_t i = 0; i < items.size(); ++i) {
            if (i + kAhead < items.size()) live_.prefetch(addressOf(items[i + kAhead]));
            visit(items[i]);
        }
    }

    const TraceReader& reader_;
    const Sink sink_;
    const Ancestry ancestry_;
    const uint64_t storedParts_;
    Pairer pairer_;
    Pairing pairing_;
    Segment segment_;
    std::vector<BaselineBlock> blocks_;  // of one stored part, or the survivors of one segment
    AddressSet live_;
    std::vector<BaselineBlock> part_;  // being filled, youngest first
};

}  // namespace

BaselinePart packBaselinePart(uint64_t index, std::span<const BaselineBlock> blocks) {
    EventEncoder encoder;
    for (const BaselineBlock& block : blocks) {
        Event allocation = block.allocation;
        allocation.released = {};
        encoder.add(allocation);
    }
    const SegmentInfo info{.index = index, .events = encoder.events(), .allocations = encoder.events()};
    BaselinePart part{blocks.size(), packBirths(blocks), encoder.finish(info)};
    part.births.shrink_to_fit();
    part.events.shrink_to_fit();
    return part;
}

FoldedBaseline foldBaseline(const TraceReader& reader, StreamId stream, size_t segments) {
    Ancestry ancestry = ancestryOf(reader, stream);
    ancestry.add(reader, {stream, segments, kNoFork});
    FoldedBaseline folded;
    BaselineFolder(reader, std::move(ancestry), [&](size_t index, std::span<const BaselineBlock> blocks) {
        folded.parts.resize(std::max(folded.parts.size(), index + 1));
        folded.parts[index] = packBaselinePart(index, blocks);
        for (size_t i = 0; i < blocks.size(); ++i) {
            if (i == 0 || blocks[i].allocation.thread != blocks[i - 1].allocation.thread)
                folded.threads.insert(blocks[i].allocation.thread);
        }
    }).fold();
    return folded;
}

void visitBaseline(const TraceReader& reader, StreamId stream, const BaselineVisitor& visit) {
    Ancestry ancestry = ancestryOf(reader, stream);
    if (!ancestry.runs.empty()) {
        BaselineFolder(reader, std::move(ancestry), [&](size_t, auto blocks) { visit(blocks); }).fold();
    } else if (ancestry.stored) {
        // The next part is unpacked while this one is visited.
        std::array<std::vector<BaselineBlock>, 2> blocks;
        const auto read = [&](uint64_t part) {
            reader.readBaselinePart(*ancestry.stored, part, blocks[part % 2]);
        };
        const uint64_t parts = reader.baselineParts(*ancestry.stored);
        if (parts != 0) read(0);
        for (uint64_t part = 0; part < parts; ++part) {
            std::future<void> next;
            if (part + 1 < parts) next = std::async(std::launch::async, read, part + 1);
            visit(blocks[part % 2]);
            if (next.valid()) next.get();
        }
    }
}

BaselineBuilder::BaselineBuilder(const std::vector<BaselineBlock>& start, Releases releases)
    : pairer_(releases) {
    for (const BaselineBlock& block : start) add(block);
}

void BaselineBuilder::add(const BaselineBlock& block) {
    auto [entry, isNew] = positions_.try_emplace(block.allocation.returned, blocks_.size());
    if (!isNew) {  // The older block's free was lost in a gap.
        blocks_[entry->second].allocation.returned = {};
        entry.value() = blocks_.size();
    }
    blocks_.push_back(block);
    blocks_.back().allocation.released = {};
    blocks_.back().allocation.releasedAgo = 0;
}

void BaselineBuilder::advance(const Segment& segment, ForkPoint span) {
    const EventNumber first = segment.info.first;
    pairer_.pair(std::span(segment.events).first(eventsBefore(span.end, segment)), pairing_);
    for (const Pairing::Lookup lookup : pairing_.lookups) {
        if (const auto found = positions_.find(pairing_.addressOf(lookup)); found != positions_.end()) {
            blocks_[found->second].allocation.returned = {};
            positions_.erase(found);
        }
    }
    if (blocks_.size() > positions_.size() + positions_.size() / 4 + 1024) compact();
    const auto keepSurvivor = [&](const Event& event, EventNumber number, Nanoseconds time) {
        if (!event.allocates() || number >= std::min(span.begin, span.end)) return;
        if (pairing_.endedAt[number - first] == Pairing::kSurvives) add({event, time});
    };
    walk(segment, keepSurvivor, [](const Note&) {});
}

void BaselineBuilder::compact() {
    std::erase_if(blocks_, [](const BaselineBlock& block) { return !block.allocation.allocates(); });
    for (size_t i = 0; i < blocks_.size(); ++i) positions_[blocks_[i].allocation.returned] = i;
}

std::vector<BaselineBlock> BaselineBuilder::blocks() const {
    std::vector<BaselineBlock> live;
    live.reserve(positions_.size());
    for (const BaselineBlock& block : blocks_) {
        if (block.allocation.allocates()) live.push_back(block);
    }
    return live;
}

std::vector<BaselineBlock> readBaseline(const TraceReader& reader, StreamId stream) {
    const Ancestry ancestry = ancestryOf(reader, stream);
    std::vector<BaselineBlock> stored;
    if (ancestry.stored) stored = reader.storedBaseline(*ancestry.stored);
    if (ancestry.runs.empty()) return stored;

    BaselineBuilder builder(stored, ancestry.releases);
    for (const Ancestry::Run& run : ancestry.runs) {
        SegmentCursor cursor(reader, run.stream, 0, run.segments);
        EventNumber reached;
        while (const Segment* segment = cursor.next()) {
            builder.advance(*segment, run.span);
            reached = segment->info.end();
        }
        if (reached < run.span.end && cursor.damage()) throw Damage(*cursor.damage());
    }
    return builder.blocks();
}

}  // namespace heapscape
