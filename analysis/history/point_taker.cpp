#include "analysis/history/point_taker.h"

#include "analysis/history/point_rows.h"
#include "analysis/resident/page_ledger.h"
#include "analysis/sites/cost_table.h"
#include "formats/properties.h"
#include "formats/store/baseline.h"

namespace heapscape::analysis {
namespace {

// Events are taken so many at a time, which keeps the buffers small.
constexpr size_t kEventsAtATime = 16'384;
// For each group and for each stack of mappings, a point has this many sources.
constexpr size_t kSourcesPerOtherRow = 8;

// The first points must be split by the same rules as the later ones, and as the window.
HeapLayout layoutOfWindow(const TraceReader& reader, StreamInfo stream) {
    stream.beginning = Beginning::Baseline;
    return {reader.properties(), stream};
}

std::vector<HistoryPoint::Group> largestGroups(const std::map<GroupId, HistoryPoint::Group>& groups,
                                               size_t most) {
    std::vector<HistoryPoint::Group> rows;
    for (const auto& [id, row] : groups) rows.push_back({raw(id), row.live, row.resident});
    std::ranges::stable_sort(rows, std::greater(),
                             [](const HistoryPoint::Group& row) { return std::max(row.live, row.resident); });
    rows.resize(std::min(rows.size(), most));
    return rows;
}

}  // namespace

PointTaker::PointTaker(const TraceReader& reader, const StreamInfo& stream)
    : reader_(reader),
      stream_(stream),
      layout_(layoutOfWindow(reader, stream)),
      grouping_(stream.properties.contains(property::kArenas) ? Grouping::ByArena : Grouping::ByThread),
      blocks_(grouping_),
      ranges_(layout_, grouping_),
      pairer_(releasesOf(reader.properties(), stream)),
      reached_(stream.firstEvent) {
    segment_.info.first = reached_;
    std::vector<LiveBlock> some;
    visitBaseline(reader, stream.id, [&](std::span<const BaselineBlock> part) {
        for (size_t done = 0; done < part.size(); done += kEventsAtATime) {
            some.clear();
            for (const BaselineBlock& block :
                 part.subspan(done, std::min(kEventsAtATime, part.size() - done)))
                some.push_back(LiveBlock::inheritedFrom(block));
            blocks_.insert(some);
            ranges_.addBaseline(some);
        }
    });
}

void PointTaker::apply(const Note& note) {
    if (note.kind == NoteKind::Counter && note.value == raw(ArenaCounter::MetadataBytes))
        metadata_[note.arena] = note.size;
    ranges_.apply(note);
}

void PointTaker::applyEvents(std::span<const Event> events) {
    pairer_.pair(events, pairing_);
    std::vector<Address> ended;
    for (const Pairing::Lookup lookup : pairing_.lookups) ended.push_back(pairing_.addressOf(lookup));
    blocks_.erase(ended);
    std::vector<LiveBlock> made;
    for (const uint32_t at : pairing_.survivors) made.push_back(LiveBlock::madeBy(events[at], {}));
    blocks_.insert(made);
    // A block that was soon freed has made its pages the heap's all the same.
    made.clear();
    for (const uint32_t at : pairing_.allocations) made.push_back(LiveBlock::madeBy(events[at], {}));
    ranges_.addBaseline(made);
}

void PointTaker::advanceTo(Instant instant) {
    const std::vector<SegmentInfo>& segments = reader_.segments(stream_.id);
    for (;;) {
        EventNumber end = std::min({instant.event, segment_.info.end(), reached_ + kEventsAtATime});
        for (; nextNote_ < segment_.notes.size(); ++nextNote_) {
            const Note& note = segment_.notes[nextNote_];
            if (note.event > end || Instant{note.event, note.time} > instant) break;
            // An unmap must come between the blocks before it and those after it.
            if (note.event > reached_ && (note.kind == NoteKind::Unmap || note.kind == NoteKind::OwnMap)) {
                end = note.event;
                break;
            }
            apply(note);
        }
        if (reached_ < end) {
            applyEvents(std::span(segment_.events).subspan(reached_ - segment_.info.first, end - reached_));
            reached_ = end;
        } else if (reached_ == segment_.info.end() && nextNote_ == segment_.notes.size() &&
                   nextSegment_ < segments.size()) {
            reader_.readSegment(stream_.id, segments[nextSegment_++], segment_);
            nextNote_ = 0;
        } else {
            return;
        }
    }
}

HistoryPoint PointTaker::take(Nanoseconds time, const std::optional<PageSample>& sample,
                              size_t mostSources) const {
    const RegionSample regions = property::regionSample(stream_.properties);
    HistoryPoint point{time, reached_};
    CostTable costs(stream_);
    PageLedger ledger(layout_, grouping_);
    std::map<GroupId, HistoryPoint::Group> groups;
    blocks_.visit([&](std::span<const LiveBlock> blocks) {
        if (sample) ledger.addBaseline(blocks);
        for (const LiveBlock& block : blocks) {
            const uint64_t weight = regions.weightOf(block.address, block.size);
            point.live += Bytes{weight * raw(block.size)};
            point.blocks += weight;
            groups[groupOf(grouping_, block.arena, block.thread)].live += Bytes{weight * raw(block.size)};
            costs.add(block, real(block.size));
        }
    });
    point.sources = sourceRows(costs.answer().origins, mostSources);
    if (sample) {
        const PageAccount account = ledger.account(ranges_, *sample);
        std::optional<Bytes> metadata;
        for (const auto& [arena, bytes] : metadata_) metadata = metadata.value_or(Bytes{}) + bytes;
        point.split = splitRow(splitOf(account, sample->info.anonymous, metadata));
        for (const UsedSpan& span : account.used) groups[span.group].resident += span.scaled(span.resident);
        for (const IdleSpan& span : account.idle) groups[span.group].resident += span.bytes();
        point.mappings = mappingRows(ranges_.own().account(*sample), mostSources / kSourcesPerOtherRow);
    }
    point.groups = largestGroups(groups, mostSources / kSourcesPerOtherRow);
    return point;
}

}  // namespace heapscape::analysis
