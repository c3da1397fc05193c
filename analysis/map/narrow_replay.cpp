#include "analysis/map/narrow_replay.h"

#include "analysis/index/checkpoint.h"
#include "analysis/index/leavers.h"
#include "formats/store/segment_cursor.h"

namespace heapscape::map {
namespace {

using analysis::LiveBlock;

bool isWithin(Address address, Bytes size, AddressRange range) {
    return rangeOf(address, size).overlaps(range) && size != Bytes{};
}

// Calls visit(stored, first, end) for the events from `begin` up to `end`, a batch at a time, until it
// returns false. It leaves out whole batches after which the range is as it was before.
template <typename Visit>
void visitBatchesTouching(const HeapMap& map, AddressRange range, EventNumber begin, EventNumber end,
                          const char* task, const analysis::Progress& progress, Visit visit) {
    const TraceReader& reader = map.heap().reader();
    const StreamId stream = map.heap().stream().id;
    Segment stored;
    for (EventNumber now = begin; now < end;) {
        progress.update(task, now - begin, end - begin);
        const size_t batch = map.zoom().batchAt(now);
        const EventNumber first = std::exchange(now, std::min(end, map.zoom().endOfBatch(batch)));
        const bool whole = first == map.zoom().batches[batch] && now == map.zoom().endOfBatch(batch);
        if (whole && !loadTouchedPages(map.heap().index(), first).mayOverlap(range)) continue;
        if (stored.events.empty() || stored.info.end() <= first) {
            const size_t position = reader.findSegment(stream, first);
            if (position == reader.segments(stream).size()) throwChangedTrace(reader);
            reader.readSegment(stream, reader.segments(stream)[position], stored);
        }
        if (stored.info.first > first || stored.info.end() < now) throwChangedTrace(reader);
        if (!visit(stored, first, now)) return;
    }
}

}  // namespace

NarrowReplay::NarrowReplay(const HeapMap& map, AddressRange range, EventNumber instant,
                           const analysis::Progress& progress)
    : map_(map),
      progress_(progress),
      range_(range),
      starts_(range),
      now_(std::clamp(instant, map.zoom().first, map.zoom().end)) {
    const analysis::Heap& heap = map.heap();
    const analysis::Checkpoint& checkpoint = heap.checkpointBefore(now_);
    // Where releases are missing, a block from far below may reach over its neighbours into the range.
    const bool disjoint = releasesOf(heap.reader().properties(), heap.stream()) == Releases::AllRecorded;
    visitCheckpointBlocks(heap.index(), checkpoint, {disjoint ? range.begin : Address{}, range.end},
                          [this](std::span<const LiveBlock> blocks) {
                              for (const LiveBlock& block : blocks) {
                                  if (isWithin(block.address, block.size, range_)) keep(block);
                              }
                          });
    visitBatchesTouching(map, range, checkpoint.at.event, now_, "Reading", progress,
                         [this](const Segment& stored, EventNumber begin, EventNumber end) {
                             apply(stored, begin, end, nullptr);
                             return true;
                         });
}

std::vector<LiveBlock> NarrowReplay::live() const {
    std::vector<LiveBlock> blocks;
    blocks.reserve(live_.size());
    for (const auto& entry : live_) blocks.push_back(entry.second);
    std::sort(blocks.begin(), blocks.end(),
              [](const LiveBlock& a, const LiveBlock& b) { return a.address < b.address; });
    return blocks;
}

void NarrowReplay::advanceTo(EventNumber instant, const OnEnd& onEnd) {
    const TraceReader& reader = map_.heap().reader();
    const StreamId stream = map_.heap().stream().id;
    const EventNumber begin = now_;
    const EventNumber end = std::min(instant, map_.zoom().end);
    if (begin >= end) return;
    SegmentCursor cursor(reader, stream, reader.findSegment(stream, begin),
                         reader.findSegment(stream, end) + 1);
    while (now_ < end) {
        progress_.update("Reading", now_ - begin, end - begin);
        const Segment* stored = cursor.next();
        if (stored == nullptr || stored->info.first > now_) throwChangedTrace(reader);
        const EventNumber first = std::exchange(now_, std::min(end, stored->info.end()));
        apply(*stored, first, now_, onEnd);
    }
}

void NarrowReplay::apply(const Segment& stored, EventNumber begin, EventNumber end, const OnEnd& onEnd) {
    const auto leave = [&](Address address, EventNumber number) {
        const auto entry = live_.find(address);
        if (entry == live_.end()) return;
        if (onEnd) onEnd(entry->second, number);
        live_.erase(entry);
    };
    for (EventNumber number = begin; number < end; number += 1) {
        const Event& event = stored.events[number - stored.info.first];
        forEachAddressEnded(event, [&](Address address) {
            if (starts_.contains(address)) leave(address, number);
        });
        if (event.allocates() && isWithin(event.returned, event.size, range_))
            keep(LiveBlock::madeBy(event, number));
    }
}

void NarrowReplay::keep(const LiveBlock& block) {
    starts_.begin = std::min(starts_.begin, block.address);
    live_.insert_or_assign(block.address, block);
}

std::optional<EventNumber> findDeath(const HeapMap& map, const LiveBlock& block, EventNumber instant,
                                     const analysis::Progress& progress) {
    std::optional<EventNumber> died;
    visitBatchesTouching(map, rangeOf(block.address, Bytes{1}), std::max(instant, map.zoom().first),
                         map.zoom().end, "Looking for the block's release", progress,
                         [&](const Segment& stored, EventNumber begin, EventNumber end) {
                             for (EventNumber number = begin; number < end && !died; number += 1) {
                                 forEachAddressEnded(stored.events[number - stored.info.first],
                                                     [&](Address address) {
                                                         if (address == block.address) died = number;
                                                     });
                             }
                             return !died;
                         });
    return died;
}

Spot inspect(const HeapMap& map, EventNumber instant, AddressRange range,
             const analysis::Progress& progress) {
    Spot spot;
    Bytes most{};
    for (const LiveBlock& block : NarrowReplay(map, range, instant, progress).live()) {
        const AddressRange covered = rangeOf(block.address, block.size);
        ++spot.blocks;
        const Bytes overlap = std::min(covered.end, range.end) - std::max(covered.begin, range.begin);
        if (spot.block && overlap <= most) continue;
        most = overlap;
        spot.block = block;
    }
    return spot;
}

}  // namespace heapscape::map
