#include "analysis/heap/sample_fit.h"
#include "analysis/sql/tables.h"

namespace heapscape::analysis {
namespace {

// Of an event or a live block.
SqlValue stackWeightOf(const StackSampling& sampling, const auto& made) {
    return made.stack == StackId::None ? SqlValue() : 1 / sampling.probability(made.size, made.stackThinning);
}

using Ranges = SqlTable::Ranges;

constexpr std::array<const char*, kOpCount> kOpNames = {"malloc", "calloc", "realloc", "aligned", "new",
                                                        "new[]",  "free",   "delete",  "delete[]"};
constexpr std::array<const char*, kNoteKindCount> kNoteNames = {
    "tick",     "thread_start", "thread_exit", "gap",          "map",       "unmap",
    "purge",    "slab_made",    "slab_freed",  "counter",      "mark",      "tuning",
    "resident", "own_map",      "own_unmap",   "proportional", "high_water"};

template <typename Enum, size_t Count>
SqlValue nameIn(const std::array<const char*, Count>& names, Enum value) {
    return raw(value) < Count && names[raw(value)] != nullptr ? names[raw(value)]
                                                              : std::to_string(raw(value));
}

// The end of a range of event numbers, within what could be read of the stream.
EventNumber endOf(const Heap& heap, Bounds<uint64_t> range) {
    const EventNumber end = heap.summary().end.event;
    return range.most < raw(end) ? EventNumber{range.most + 1} : end;
}

struct EventRow {
    EventNumber number;
    Event event;

    uint64_t id() const { return raw(number); }
};

SqlTable eventsTable(const Heap& heap, const Progress& progress) {
    // A join asks for one event at a time, so the last segment is kept.
    const auto latest = std::make_shared<std::shared_ptr<const Segment>>();
    const auto segmentWith = [&heap, &progress, latest](EventNumber event) {
        if (*latest && (*latest)->info.first <= event && event < (*latest)->info.end()) return *latest;
        progress.update("Reading", event - heap.summary().begin.event, heap.summary().events());
        const StreamId stream = heap.stream().id;
        auto segment = std::make_shared<Segment>();
        heap.reader().readSegment(
            stream, heap.reader().segments(stream).at(heap.reader().findSegment(stream, event)), *segment);
        return *latest = std::move(segment);
    };
    const auto start = [&heap, segmentWith](const Ranges& ranges) -> SqlScan<EventRow> {
        return [segmentWith, next = std::max(EventNumber{ranges[0].least}, heap.summary().begin.event),
                end = endOf(heap, ranges[0]), segment = std::shared_ptr<const Segment>(),
                row = EventRow{}]() mutable -> const EventRow* {
            if (next >= end) return nullptr;
            if (!segment || next >= segment->info.end()) segment = segmentWith(next);
            row = {next, segment->events[next - segment->info.first]};
            next += 1;
            return &row;
        };
    };
    using Row = const EventRow&;
    return makeSqlTable<EventRow>(
        "events", 1,
        {
            {"event INTEGER", [](Row row) { return sqlNumber(raw(row.number)); }},
            {"time_ns INTEGER", [&heap](Row row) { return sqlTime(heap, heap.clock().timeOf(row.number)); }},
            {"thread INTEGER", [](Row row) { return sqlId(row.event.thread); }},
            {"op TEXT", [](Row row) { return nameIn(kOpNames, row.event.op); }},
            {"released INTEGER", [](Row row) { return sqlId(row.event.released); }},
            {"size INTEGER",
             [](Row row) { return isFree(row.event.op) ? SqlValue() : sqlNumber(raw(row.event.size)); }},
            {"returned INTEGER", [](Row row) { return sqlId(row.event.returned); }},
            {"usable INTEGER", [](Row row) { return sqlId(row.event.usable); }},
            {"alignment INTEGER",
             [](Row row) { return sqlId(Bytes{uint64_t{1} << (row.event.alignmentLog2 & 63)}, Bytes{1}); }},
            {"arena INTEGER", [](Row row) { return sqlId(row.event.arena, ArenaId::None); }},
            {"caller INTEGER", [](Row row) { return sqlId(row.event.caller); }},
            {"stack INTEGER", [](Row row) { return sqlId(row.event.stack); }},
            {"stack_weight REAL", [sampling = StackSampling(heap.stream())](
                                      Row row) { return stackWeightOf(sampling, row.event); }},
        },
        start);
}

struct NoteRow {
    uint64_t position;
    Note note;

    uint64_t id() const { return position; }
};

SqlTable notesTable(const Heap& heap) {
    const auto start = [&heap](const Ranges& ranges) {
        const std::vector<SegmentInfo>& segments = heap.reader().segments(heap.stream().id);
        const auto early = [&](const SegmentInfo& segment) { return raw(segment.end()) < ranges[0].least; };
        return scanBatches<NoteRow>([&heap, &segments, most = ranges[0].most,
                                     next = std::partition_point(segments.begin(), segments.end(), early)](
                                        auto& rows) mutable {
            if (next == segments.end() || raw(next->first) > most || next->end() > heap.summary().end.event)
                return false;
            for (Note& note : heap.reader().readNotes(heap.stream().id, *next))
                rows.push_back({(next->index << 32) + rows.size(), std::move(note)});
            ++next;
            return true;
        });
    };
    using Row = const NoteRow&;
    return makeSqlTable<NoteRow>(
        "notes", 1,
        {
            {"event INTEGER", [](Row row) { return sqlNumber(raw(row.note.event)); }},
            {"time_ns INTEGER", [&heap](Row row) { return sqlTime(heap, row.note.time); }},
            {"kind TEXT", [](Row row) { return nameIn(kNoteNames, row.note.kind); }},
            {"thread INTEGER", [](Row row) { return sqlId(row.note.thread); }},
            {"arena INTEGER", [](Row row) { return sqlId(row.note.arena, ArenaId::None); }},
            {"address INTEGER", [](Row row) { return sqlId(row.note.address); }},
            {"size INTEGER", [](Row row) { return sqlNumber(raw(row.note.size)); }},
            {"value INTEGER", [](Row row) { return sqlNumber(row.note.value); }},
            {"text TEXT", [](Row row) { return row.note.text.empty() ? SqlValue() : row.note.text; }},
            {"caller INTEGER", [](Row row) { return sqlId(row.note.caller); }},
            {"stack INTEGER", [](Row row) { return sqlId(row.note.stack); }},
        },
        start);
}

struct BlockRow {
    LiveBlock block;
    std::optional<EventNumber> died{};
    ThreadId freedBy = ThreadId::None;
    std::optional<double> pinned{};

    uint64_t id() const { return block.inherited ? ~raw(block.address) : block.birth; }
};

// Gives each block as it ends, then those that never do. It reads no further than the ranges need.
class BlockScan {
public:
    BlockScan(const Heap& heap, const Ranges& ranges, const Progress& progress)
        : born_(ranges[0]),
          died_(ranges[1]),
          end_(endOf(heap, died_)),
          replay_(heap, EventNumber{std::max(born_.least, died_.least)}, progress) {
        for (const LiveBlock& block : replay_.live().sorted()) waiting_ += isWanted(block) ? 1 : 0;
    }

    bool fill(std::vector<BlockRow>& rows) {
        const Batch* batch = replay_.next(end_);
        if (batch == nullptr) return died_.most == UINT64_MAX && fillWithSurvivors(rows);
        const auto onEnd = [&](const LiveBlock& block, uint32_t at) {
            if (isWanted(block)) rows.push_back({block, batch->first + at, batch->events[at].thread});
        };
        batch->forEachChange(onEnd, [](uint32_t) {});
        for (const uint32_t at : batch->allocations)
            waiting_ += born_.contains(raw(batch->first + at)) ? 1 : 0;
        waiting_ -= rows.size();
        return waiting_ != 0 || raw(batch->end()) <= born_.most;
    }

private:
    bool isWanted(const LiveBlock& block) const { return born_.contains(raw(block.born())); }

    bool fillWithSurvivors(std::vector<BlockRow>& rows) {
        const std::vector<LiveBlock>& live = replay_.live().sorted();
        for (; survivorsDone_ < live.size() && rows.size() < kSegmentEvents; ++survivorsDone_) {
            if (isWanted(live[survivorsDone_])) rows.push_back({live[survivorsDone_]});
        }
        return survivorsDone_ < live.size();
    }

    Bounds<uint64_t> born_;
    Bounds<uint64_t> died_;
    EventNumber end_;
    Heap::Replay replay_;
    uint64_t waiting_ = 0;  // wanted blocks that are live
    size_t survivorsDone_ = 0;
};

using BlockColumns = std::vector<SqlColumn<BlockRow>>;

SqlValue bornIn(const BlockRow& row) {
    return row.block.inherited ? SqlValue() : sqlNumber(row.block.birth);
}

SqlValue addressIn(const BlockRow& row) {
    return sqlId(row.block.address);
}

BlockColumns withBlockColumns(const Sites& sites, BlockColumns columns) {
    using Row = const BlockRow&;
    const Heap& heap = sites.heap();
    columns.insert(
        columns.end(),
        {
            {"size INTEGER", [](Row row) { return sqlNumber(raw(row.block.size)); }},
            {"usable INTEGER", [&heap](Row row) { return sqlUsable(heap, row.block.usable()); }},
            {"born_ns INTEGER", [&heap](Row row) { return sqlTime(heap, heap.clock().bornAt(row.block)); }},
            {"thread INTEGER", [](Row row) { return sqlId(row.block.thread); }},
            {"arena INTEGER", [](Row row) { return sqlId(row.block.arena, ArenaId::None); }},
            {"op TEXT", [](Row row) { return nameIn(kOpNames, row.block.op); }},
            {"caller INTEGER", [](Row row) { return sqlId(row.block.caller); }},
            {"stack INTEGER", [](Row row) { return sqlId(row.block.stack); }},
            {"site TEXT",
             [&sites](Row row) {
                 const SiteId site = sites.siteOf({row.block.caller, row.block.stack});
                 return site.frame == FrameId::None ? SqlValue() : sites.lineOf(site).function;
             }},
            {"weight INTEGER",
             [&heap](Row row) {
                 return sqlNumber(heap.summary().sample.weightOf(row.block.address, row.block.size));
             }},
            {"stack_weight REAL", [sampling = StackSampling(heap.stream())](
                                      Row row) { return stackWeightOf(sampling, row.block); }},
        });
    return columns;
}

SqlScan<BlockRow> only(const std::function<bool(const LiveBlock&)>& isChosen, SqlScan<BlockRow> scan) {
    if (!isChosen) return scan;
    return [isChosen, scan = std::move(scan)] {
        const BlockRow* row = scan();
        while (row != nullptr && !isChosen(row->block)) row = scan();
        return row;
    };
}

SqlTable blocksTable(const Sites& sites, const Progress& progress, const BlockChoice& choice) {
    using Row = const BlockRow&;
    const Heap& heap = sites.heap();
    const BlockColumns columns = withBlockColumns(
        sites,
        {
            {"born INTEGER", bornIn},
            {"died INTEGER", [](Row row) { return row.died ? sqlNumber(raw(*row.died)) : SqlValue(); }},
            {"died_ns INTEGER",
             [&heap](Row row) {
                 return row.died ? sqlTime(heap, heap.clock().timeOf(*row.died)) : SqlValue();
             }},
            {"freed_by INTEGER", [](Row row) { return sqlId(row.freedBy); }},
            {"address INTEGER", addressIn},
        });
    SqlTable table =
        makeSqlTable<BlockRow>("blocks", 2, columns, [&heap, &progress, choice](const Ranges& ranges) {
            const auto scan = std::make_shared<BlockScan>(heap, ranges, progress);
            return only(choice.ever, scanBatches<BlockRow>([scan](auto& rows) { return scan->fill(rows); }));
        });
    table.costOfScan = 1e8;  // a checkpoint must be loaded, so this belongs outermost in a join
    return table;
}

SqlTable liveBlocksTable(const Sites& sites, Instant at, const Progress& progress,
                         const BlockChoice& choice) {
    const BlockColumns columns = withBlockColumns(
        sites, {
                   {"address INTEGER", addressIn},
                   {"pinned REAL", [](const BlockRow& row) { return row.pinned ? *row.pinned : SqlValue(); }},
                   {"born INTEGER", bornIn},
               });
    const SplitPoint* sample = sites.heap().timeline().splitNearest(at);
    const bool knowsPinned = sample != nullptr && !isStale(sites.heap(), *sample, at);
    return makeSqlTable<BlockRow>(
        "live_blocks", 1, columns,
        [&sites, at, knowsPinned, &progress, choice](const Ranges& ranges) -> SqlScan<BlockRow> {
            const auto census = sites.heap().census(at, progress);
            const auto below = [&](const LiveBlock& block) { return raw(block.address) < ranges[0].least; };
            const auto first = std::partition_point(census->blocks.begin(), census->blocks.end(), below);
            return only(choice.live,
                        [census, knowsPinned, next = static_cast<size_t>(first - census->blocks.begin()),
                         most = ranges[0].most, row = BlockRow{}]() mutable -> const BlockRow* {
                            if (next == census->blocks.size() || raw(census->blocks[next].address) > most)
                                return nullptr;
                            row.block = census->blocks[next];
                            if (knowsPinned)
                                row.pinned =
                                    census->residency->pinnedWeight * census->residency->pinned[next];
                            ++next;
                            return &row;
                        });
        });
}

}  // namespace

std::vector<SqlTable> historyTables(const Sites& sites, Instant at, const Progress& progress,
                                    const BlockChoice& choice) {
    return {eventsTable(sites.heap(), progress), blocksTable(sites, progress, choice),
            liveBlocksTable(sites, at, progress, choice), notesTable(sites.heap())};
}

}  // namespace heapscape::analysis
