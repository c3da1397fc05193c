#include <set>

#include "analysis/explain/tree.h"
#include "analysis/heap/sample_fit.h"
#include "analysis/sql/tables.h"

namespace heapscape::analysis {
namespace {

SqlValue text(const std::string& value) {
    return value.empty() ? SqlValue() : value;
}

SqlValue bytes(const std::optional<Bytes>& amount) {
    return amount ? sqlNumber(raw(*amount)) : SqlValue();
}

SqlValue numberIf(bool isKnown, uint64_t number) {
    return isKnown ? sqlNumber(number) : SqlValue();
}

// The tables here are small for each key, so one type of row serves them all.
struct Row {
    uint64_t position;
    std::vector<SqlValue> values;

    uint64_t id() const { return position; }
};
using Values = std::vector<std::vector<SqlValue>>;

std::vector<SqlColumn<Row>> columnsOf(const std::vector<std::string>& declarations) {
    std::vector<SqlColumn<Row>> columns;
    for (const std::string& declaration : declarations) {
        columns.push_back({declaration, [i = columns.size()](const Row& row) { return row.values[i]; }});
    }
    return columns;
}

// The rows are those that rowsOf() gives for each number below `count`. If `keyed`, that number is the first
// column.
SqlTable tableOf(std::string name, const std::vector<std::string>& declarations, bool keyed, uint64_t count,
                 const std::function<Values(uint64_t)>& rowsOf) {
    const auto columns = columnsOf(declarations);
    return makeSqlTable<Row>(std::move(name), keyed ? 1 : 0, columns, [=](const SqlTable::Ranges& ranges) {
        return scanBatches<Row>(
            [rowsOf, count, range = keyed ? ranges[0] : Bounds<uint64_t>{}](std::vector<Row>& rows) mutable {
                if (range.least >= count || range.least > range.most) return false;
                for (auto& values : rowsOf(range.least))
                    rows.push_back({(range.least << 32) + rows.size(), std::move(values)});
                ++range.least;
                return true;
            });
    });
}

Values linesOf(const Stacks& stacks, uint64_t key, const std::vector<FrameId>& frames) {
    Values rows;
    for (const FrameId id : frames) {
        const Frame& frame = stacks.frame(id);
        for (const SourceLine& line : stacks.linesOf(id)) {
            rows.push_back({sqlNumber(key), sqlNumber(rows.size()), line.function, text(line.file),
                            line.line == 0 ? SqlValue() : sqlNumber(line.line),
                            text(stacks.module(frame.module).path),
                            numberIf(frame.offset != 0, frame.offset)});
        }
    }
    return rows;
}

std::vector<std::string> lineColumns(const char* key) {
    return {key,           "depth INTEGER",        "function TEXT", "file TEXT", "line INTEGER",
            "module TEXT", "module_offset INTEGER"};
}

// The first two columns are an instant, and the others whole numbers.
std::vector<std::string> seriesColumns(std::initializer_list<std::string> names) {
    std::vector<std::string> columns = {"event INTEGER", "time_ns INTEGER"};
    for (const std::string& name : names) columns.push_back(name + " INTEGER");
    return columns;
}

SqlTable samplesTable(const Heap& heap) {
    const auto columns =
        seriesColumns({"total", "live", "padding", "holes", "retained", "metadata", "outside_malloc",
                       "swapped", "lazily_freed", "huge", "shared", "live_margin", "padding_margin",
                       "holes_margin", "retained_margin", "metadata_margin", "outside_malloc_margin"});
    return tableOf("samples", columns, false, heap.timeline().splits.size(), [&heap](uint64_t i) -> Values {
        const SplitPoint& point = heap.timeline().splits[i];
        const auto& [at, sample, split] = std::tie(point.at, point.sample, point.split);
        const KernelPoint* reading = readingAt(heap, at);
        const auto part = [&](Bytes amount) { return numberIf(heap.knowsParts(), raw(amount)); };
        return {{sqlNumber(raw(at.event)), sqlTime(heap, at.time), bytes(split.total), part(split.live),
                 part(split.padding), part(split.holes), part(split.retained), bytes(split.metadata),
                 part(split.outsideMalloc), bytes(sample.swapped), bytes(sample.lazilyFreed),
                 bytes(sample.huge), reading != nullptr ? bytes(reading->shared) : SqlValue(),
                 bytes(split.margins.live), bytes(split.margins.padding), bytes(split.margins.holes),
                 bytes(split.margins.retained), split.metadata ? bytes(split.margins.metadata) : SqlValue(),
                 bytes(split.margins.outsideMalloc)}};
    });
}

SqlTable timelineTable(const Heap& heap) {
    const auto columns = seriesColumns({"live_bytes", "usable_bytes", "live_blocks", "allocations"});
    return tableOf("timeline", columns, false, heap.timeline().live.size(), [&heap](uint64_t i) -> Values {
        const LivePoint& point = heap.timeline().live[i];
        if (!heap.knowsParts()) return {};
        return {{sqlNumber(raw(point.at.event)), sqlTime(heap, point.at.time), bytes(point.live),
                 sqlUsable(heap, point.usable), sqlNumber(point.blocks),
                 numberIf(!heap.isInspection(), point.allocations)}};
    });
}

// A row for each change of the totals or of the resident bytes, which repeats the other.
Values groupRows(const Heap& heap, const GroupSeries& series) {
    const bool byArena = heap.summary().grouping == Grouping::ByArena;
    const SqlValue id = sqlId(series.id, GroupId::None);
    const bool knowsThreads = heap.summary().knowsThreads();
    const bool knowsMaps = heap.knowsMaps();
    const bool knowsPurges = heap.seesSystemCalls();
    Values rows;
    GroupTotals totals;
    std::optional<Bytes> resident;
    auto point = series.points.begin();
    auto sample = series.resident.begin();
    while (point != series.points.end() || sample != series.resident.end()) {
        const bool isPoint =
            sample == series.resident.end() || (point != series.points.end() && point->at <= sample->at);
        const Instant at = isPoint ? point->at : sample->at;
        if (isPoint) totals = point++->totals;
        if (!isPoint) resident = sample++->resident;
        rows.push_back({sqlNumber(raw(at.event)), sqlTime(heap, at.time), byArena ? id : SqlValue(),
                        byArena ? SqlValue() : id, bytes(totals.live), sqlUsable(heap, totals.usable),
                        sqlNumber(totals.blocks), bytes(resident),
                        numberIf(!heap.isInspection(), totals.allocations),
                        numberIf(knowsThreads, totals.remoteFrees), numberIf(knowsThreads, totals.threads),
                        numberIf(knowsMaps, totals.maps), numberIf(knowsMaps, totals.unmaps),
                        numberIf(knowsPurges, totals.purges)});
    }
    return rows;
}

SqlTable arenaTimelineTable(const Heap& heap) {
    const auto columns =
        seriesColumns({"arena", "thread", "live_bytes", "usable_bytes", "live_blocks", "resident_bytes",
                       "allocations", "remote_frees", "threads", "maps", "unmaps", "purges"});
    return tableOf("arena_timeline", columns, false, heap.timeline().groups.size(),
                   [&heap](uint64_t i) { return groupRows(heap, heap.timeline().groups[i]); });
}

// Even intervals of events, and evenly chosen page samples with the highest and the last.
std::vector<Instant> sizeClassInstants(const Heap& heap) {
    constexpr uint64_t kParts = 32;
    const Summary& summary = heap.summary();
    const std::vector<SplitPoint>& samples = heap.timeline().splits;
    std::map<EventNumber, Instant> byEvent;
    for (uint64_t part = 1; part <= kParts; ++part) {
        const uint64_t done = summary.events() / kParts * part + summary.events() % kParts * part / kParts;
        byEvent[summary.begin.event + done] = heap.atEvent(summary.begin.event + done);
    }
    std::set<Instant> instants = {heap.peak()};
    for (uint64_t part = 1; part <= kParts && !samples.empty(); ++part)
        instants.insert(samples[(samples.size() * part - 1) / kParts].at);
    for (const Instant& sampled : instants) byEvent.erase(sampled.event);
    for (const auto& [event, instant] : byEvent) instants.insert(instant);
    return {instants.begin(), instants.end()};
}

Values sizeClassRows(const Heap& heap, const Census& census) {
    const bool byArena = heap.summary().grouping == Grouping::ByArena;
    const bool measured = fitsItsSample(heap, census);
    Values rows;
    for (const GroupRow& group : census.groups) {
        const SqlValue id = sqlId(group.id, GroupId::None);
        for (const SizeClassRow& row : group.sizeClasses) {
            rows.push_back({sqlNumber(raw(census.at.event)), sqlTime(heap, census.at.time),
                            byArena ? id : SqlValue(), byArena ? SqlValue() : id, bytes(row.sizeClass),
                            bytes(row.live), sqlUsable(heap, row.usable), sqlNumber(row.blocks),
                            measured ? bytes(row.resident) : SqlValue(),
                            numberIf(measured, raw(row.residentLive)),
                            numberIf(!heap.isInspection(), row.allocations),
                            numberIf(heap.summary().knowsThreads(), row.remoteFrees),
                            numberIf(heap.summary().knowsThreads(), row.threads), bytes(row.liveMargin)});
        }
    }
    return rows;
}

// Worked out when asked for, a census for each instant, so that indexing pays nothing for it.
SqlTable sizeClassTimelineTable(const Heap& heap, const Progress& progress) {
    const auto columns = seriesColumns({"arena", "thread", "size_class", "live_bytes", "usable_bytes",
                                        "live_blocks", "resident_bytes", "resident_live_bytes", "allocations",
                                        "remote_frees", "threads", "live_margin"});
    const auto known = std::make_shared<std::map<Instant, Values>>();
    const auto start = [&heap, &progress, known,
                        instants = sizeClassInstants(heap)](const SqlTable::Ranges& ranges) {
        return scanBatches<Row>([&heap, &progress, known, instants, events = ranges[0],
                                 next = uint64_t{0}](std::vector<Row>& rows) mutable {
            const Instant at = instants[next++];
            if (events.contains(raw(at.event))) {
                if (!known->contains(at)) (*known)[at] = sizeClassRows(heap, *heap.census(at, progress));
                for (const auto& values : known->at(at)) rows.push_back({(next << 32) + rows.size(), values});
            }
            return next < instants.size();
        });
    };
    return makeSqlTable<Row>("size_class_timeline", 1, columnsOf(columns), start);
}

SqlTable threadsTable(const Heap& heap) {
    const uint64_t count = heap.threads().empty() ? 0 : uint64_t{raw(heap.threads().rbegin()->first)} + 1;
    return tableOf("threads", {"thread INTEGER", "tid INTEGER", "name TEXT"}, true, count,
                   [&heap](uint64_t id) -> Values {
                       const auto found = heap.threads().find(static_cast<ThreadId>(id));
                       if (found == heap.threads().end()) return {};
                       return {{sqlNumber(id), sqlNumber(found->second.systemId), text(found->second.name)}};
                   });
}

Values processRows(const Tree& tree) {
    Values rows;
    for (const TreeProcess& process : tree.processes) {
        const std::optional<InheritedPages>& inherited = process.inherited;
        rows.push_back({process.pid == 0 ? SqlValue() : process.pid,
                        process.parent ? *process.parent : SqlValue(), text(process.title),
                        sqlNumber(process.countsAtPeak ? 1 : 0), bytes(process.resident),
                        bytes(process.proportional), inherited ? bytes(inherited->shared) : SqlValue(),
                        inherited ? bytes(inherited->copied) : SqlValue()});
    }
    return rows;
}

Values totalRows(const Tree& tree) {
    Values rows;
    for (const TreeSizes::Total& total : tree.totals)
        rows.push_back({sqlNumber(raw(total.time)), bytes(total.bytes)});
    return rows;
}

}  // namespace

std::vector<SqlTable> summaryTables(const Heap& heap, const Progress& progress) {
    return {threadsTable(heap), samplesTable(heap), timelineTable(heap), arenaTimelineTable(heap),
            sizeClassTimelineTable(heap, progress)};
}

std::vector<SqlTable> traceTables(const Sites& sites, const Progress& progress) {
    const auto tree = [&sites, &progress, known = std::make_shared<std::optional<Tree>>()]() -> const Tree& {
        return *known ? **known : known->emplace(surveyTree(sites, {}, progress));
    };
    const Stacks& stacks = sites.heap().stacks();
    const auto ofStack = [&stacks](uint64_t id) {
        return linesOf(stacks, id, stacks.framesOf(static_cast<StackId>(id)));
    };
    const auto ofFrame = [&stacks](uint64_t id) {
        return id == 0 ? Values() : linesOf(stacks, id, {static_cast<FrameId>(id)});
    };
    return {
        tableOf("stacks", lineColumns("stack INTEGER"), true, stacks.nodes.size(), ofStack),
        tableOf("frames", lineColumns("frame INTEGER"), true, stacks.frames.size(), ofFrame),
        tableOf("processes",
                {"pid INTEGER", "parent INTEGER", "title TEXT", "at_peak INTEGER", "resident_bytes INTEGER",
                 "proportional_bytes INTEGER", "shared_with_parent_bytes INTEGER", "copied_bytes INTEGER"},
                false, 1, [tree](uint64_t) { return processRows(tree()); }),
        tableOf("tree_timeline", {"time_ns INTEGER", "proportional_bytes INTEGER"}, false, 1,
                [tree](uint64_t) { return totalRows(tree()); })};
}

}  // namespace heapscape::analysis
