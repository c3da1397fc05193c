#include "formats/store/trace_reader.h"

#include <fmt/format.h>
#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "formats/codec/history_codec.h"
#include "formats/codec/scan_codec.h"
#include "formats/codec/segment_codec.h"
#include "formats/codec/table_codec.h"
#include "formats/languages.h"
#include "formats/properties.h"
#include "formats/store/schema.h"
#include "formats/text.h"

namespace heapscape {
namespace {

namespace fs = std::filesystem;

void requireDatabase(const fs::path& path) {
    if (access(path.c_str(), R_OK) != 0) {
        throw Error(path, fmt::format("cannot read it ({})", std::strerror(errno)),
                    "check its name and permissions");
    }
    if (TraceReader::looksLikeTrace(path)) return;
    std::error_code ignored;
    const char* cause = fs::is_directory(path, ignored) ? "it is a folder"
                        : fs::is_empty(path, ignored)   ? "it is empty"
                                                        : "it is not a Heapscape trace";
    throw Error(path, cause, "give a file made by `heapscape record` or `heapscape import`");
}

// Gives the codec's bare complaints the file and the part that they are about.
template <typename Unpack>
auto unpacking(const fs::path& path, const std::string& part, Unpack&& unpack) {
    try {
        return unpack();
    } catch (const Damage& damage) {
        if (std::string_view(damage.what()).starts_with(path.string() + ": ")) throw;
        throw Damage(path, fmt::format("{} is damaged ({})", part, damage.what()),
                     "copy the file again if you can");
    }
}

std::string nameOf(const SegmentInfo& info) {
    return "the segment at event " + formatCount(raw(info.first));
}

std::vector<PageSampleInfo> loadPageSampleRows(Database& database, StreamId stream) {
    std::vector<PageSampleInfo> samples;
    for (Rows row = database.query(
             "SELECT event, end_event, time, anonymous, swapped, lazily_freed, huge FROM page_samples "
             "WHERE stream = ? ORDER BY time",
             stream);
         row.next();) {
        const auto optional = [&](int column) {
            return row.isNull(column) ? std::nullopt : std::optional(Bytes{row.number(column)});
        };
        samples.push_back({EventNumber{row.number(0)}, EventNumber{row.number(1)}, Nanoseconds{row.number(2)},
                           Bytes{row.number(3)}, Bytes{row.number(4)}, optional(5), optional(6)});
    }
    return samples;
}

// The row begins with blocks, packed_births and packed_events.
void appendBaselinePart(const Rows& row, uint64_t part, std::vector<BaselineBlock>& blocks) {
    const auto count = static_cast<uint32_t>(row.number(0));
    std::vector<Event> events;
    unpackEvents(row.blob(2), {.index = part, .events = count, .allocations = count}, events);
    if (blocks.empty()) blocks.reserve(events.size());
    for (const Event& event : events) blocks.push_back({event});
    unpackBirths(row.blob(1), std::span(blocks).last(count));
}

void loadFrames(Database& database, Stacks& stacks) {
    const auto requireNext = [](uint64_t id, size_t count) {
        if (id != count) ByteReader::fail("some rows are missing");
    };
    for (Rows row = database.query("SELECT id, path, build_id FROM modules ORDER BY id"); row.next();) {
        requireNext(row.number(0), stacks.modules.size());
        stacks.modules.push_back({row.text(1), row.text(2)});
    }
    for (Rows row = database.query("SELECT id, module, offset FROM frames ORDER BY id"); row.next();) {
        requireNext(row.number(0), stacks.frames.size());
        if (row.number(1) >= stacks.modules.size()) ByteReader::fail("a frame has no module");
        stacks.frames.push_back({static_cast<ModuleId>(row.number(1)), row.number(2)});
    }
    for (Rows row = database.query(
             "SELECT frame, f.text, p.text, line FROM source_lines LEFT JOIN names f ON f.id = function "
             "LEFT JOIN names p ON p.id = file ORDER BY frame, depth");
         row.next();) {
        if (row.number(0) == 0 || row.number(0) >= stacks.frames.size())
            ByteReader::fail("a line has no frame");
        stacks.frames[row.number(0)].lines.push_back(
            {row.text(1), row.text(2), static_cast<uint32_t>(row.number(3))});
    }
}

}  // namespace

struct TraceReader::State {
    State(const fs::path& file, const fs::path& name)
        : path(name), database(file, Database::Access::Read, name) {}

    Blob fetch(const char* column, StreamId stream, const SegmentInfo& info) {
        const std::lock_guard guard(mutex);
        Rows row = database.query(
            fmt::format("SELECT {} FROM event_blocks WHERE stream = ? AND position = ?", column), stream,
            info.index);
        if (!row.next())
            throw Damage(path, nameOf(info) + " has left the rolling window", "open the trace again");
        return {row.blob(0).begin(), row.blob(0).end()};
    }

    std::vector<SegmentInfo> listSegments(const StreamInfo& stream) {
        std::vector<SegmentInfo> list;
        EventNumber next = stream.firstEvent;
        try {
            for (Rows row = database.query("SELECT position, first_event, events, allocations, time "
                                           "FROM event_blocks WHERE stream = ? ORDER BY position",
                                           stream.id);
                 row.next();) {
                const SegmentInfo info{row.number(0), EventNumber{row.number(1)},
                                       static_cast<uint32_t>(row.number(2)),
                                       static_cast<uint32_t>(row.number(3)), Nanoseconds{row.number(4)}};
                if (info.first != next ||
                    info.events > std::min<uint64_t>(kMaxSegmentEvents, stream.endEvent - next))
                    break;
                list.push_back(info);
                next = info.end();
            }
        } catch (const Damage&) {
            return list;  // It ends short of the stream's end, which is how callers learn of the damage.
        }
        return list;
    }

    const fs::path path;
    Properties properties;
    std::vector<StreamInfo> streams;

    std::mutex mutex;  // guards the rest
    Database database;
    std::optional<Stacks> stacks;
    std::optional<Stacks> foldedStacks;
    InterpreterFrames interpreterFrames = InterpreterFrames::Folded;
    std::map<StreamId, std::vector<SegmentInfo>> segments;
};

TraceReader::TraceReader(const fs::path& path, ReadLock readLock, const fs::path& source) {
    requireDatabase(path);
    state_ = std::make_unique<State>(path, source.empty() ? path : source);
    Database& database = state_->database;
    database.execute("BEGIN");
    schema::requireTrace(database, path);
    state_->properties = schema::loadProperties(database, StreamId::None);
    for (std::optional<StreamInfo>& stream : schema::loadStreams(database)) {
        if (!stream) throw Damage(path, "its list of processes is damaged", "copy the file again if you can");
        stream->properties = schema::loadProperties(database, stream->id);
        state_->streams.push_back(std::move(*stream));
    }
    if (readLock == ReadLock::Hold) return;
    if (isUnfinished()) {
        for (const StreamInfo& stream : streams()) segments(stream.id);
    }
    database.execute("COMMIT");
}

TraceReader::~TraceReader() = default;

bool TraceReader::looksLikeTrace(const fs::path& path) {
    std::error_code ignored;
    if (!fs::is_regular_file(path, ignored)) return false;
    // Read through SQLite: closing a descriptor of our own would drop this process's locks on the file.
    sqlite3* connection = nullptr;
    sqlite3_file* file = nullptr;
    constexpr char kMagic[] = "SQLite format 3";
    char start[sizeof kMagic] = {};
    const bool read =
        sqlite3_open_v2(fs::absolute(path).c_str(), &connection, SQLITE_OPEN_READONLY, nullptr) ==
            SQLITE_OK &&
        sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, &file) == SQLITE_OK &&
        file->pMethods != nullptr && file->pMethods->xRead(file, start, sizeof start, 0) == SQLITE_OK;
    sqlite3_close(connection);
    return read && std::memcmp(start, kMagic, sizeof kMagic) == 0;
}

const fs::path& TraceReader::path() const {
    return state_->path;
}

const Properties& TraceReader::properties() const {
    return state_->properties;
}

const std::vector<StreamInfo>& TraceReader::streams() const {
    return state_->streams;
}

const StreamInfo& TraceReader::stream(StreamId id) const {
    const auto found = std::ranges::lower_bound(streams(), id, {}, &StreamInfo::id);
    if (found == streams().end() || found->id != id) {
        throw Damage(path(), fmt::format("its stream {} is missing", raw(id)),
                     "copy the file again if you can");
    }
    return *found;
}

bool TraceReader::isBeingWritten() const {
    const std::string_view writer = property::text(properties(), property::kWriter).value_or("");
    const auto pid = parseCount(writer.substr(0, writer.find(' ')));
    return pid && schema::processIdentity(*pid) == writer;
}

bool TraceReader::isUnfinished() const {
    return properties().contains(property::kWriter);
}

std::vector<ThreadInfo> TraceReader::threads(StreamId stream) const {
    const std::lock_guard guard(state_->mutex);
    std::vector<ThreadInfo> threads;
    for (Rows row = state_->database.query(
             "SELECT id, system_id, name FROM threads WHERE stream = ? ORDER BY id", stream);
         row.next();) {
        threads.push_back({static_cast<ThreadId>(row.number(0)), row.number(1), row.text(2)});
    }
    return threads;
}

const Stacks& TraceReader::stacks() const {
    const std::lock_guard guard(state_->mutex);
    if (state_->stacks) return *state_->stacks;
    return state_->stacks.emplace(unpacking(path(), "its table of stacks", [&] {
        Stacks stacks;
        // While this is open, a trace that is being written stands still.
        Rows nodes = state_->database.query("SELECT packed_nodes FROM stack_nodes ORDER BY first_id");
        bool more = nodes.next();
        loadFrames(state_->database, stacks);
        for (; more; more = nodes.next()) unpackStackNodes(nodes.blob(0), stacks.nodes);
        for (const StackNode& node : stacks.nodes) {
            if (raw(node.frame) >= stacks.frames.size()) ByteReader::fail("a stack has no frame");
        }
        return stacks;
    }));
}

const Stacks& TraceReader::shownStacks() const {
    const Stacks& stored = stacks();
    if (state_->interpreterFrames == InterpreterFrames::Shown || !hasPythonFrames(stored)) return stored;
    const std::lock_guard guard(state_->mutex);
    if (!state_->foldedStacks) foldInterpreterFrames(state_->foldedStacks.emplace(stored));
    return *state_->foldedStacks;
}

void TraceReader::show(InterpreterFrames frames) {
    state_->interpreterFrames = frames;
}

const std::vector<SegmentInfo>& TraceReader::segments(StreamId id) const {
    const std::lock_guard guard(state_->mutex);
    const auto found = state_->segments.find(id);
    return found != state_->segments.end() ? found->second
                                           : state_->segments[id] = state_->listSegments(stream(id));
}

size_t TraceReader::findSegment(StreamId stream, EventNumber event) const {
    const std::vector<SegmentInfo>& list = segments(stream);
    const auto found = std::ranges::upper_bound(list, event, {}, &SegmentInfo::end);
    return found != list.end() && found->first <= event ? static_cast<size_t>(found - list.begin())
                                                        : list.size();
}

void TraceReader::readSegment(StreamId stream, const SegmentInfo& info, Segment& into) const {
    into.info = info;
    into.notes = readNotes(stream, info);
    unpacking(path(), nameOf(info),
              [&] { unpackEvents(state_->fetch("packed_events", stream, info), info, into.events); });
}

std::vector<Note> TraceReader::readNotes(StreamId stream, const SegmentInfo& info) const {
    return unpacking(path(), nameOf(info),
                     [&] { return unpackNotes(state_->fetch("packed_notes", stream, info), info); });
}

std::vector<BaselineBlock> TraceReader::storedBaseline(StreamId stream) const {
    const std::lock_guard guard(state_->mutex);
    return unpacking(path(), "its baseline", [&] {
        std::vector<BaselineBlock> baseline;
        uint64_t parts = 1;
        uint64_t part = 0;
        for (Rows row = state_->database.query("SELECT blocks, packed_births, packed_events, parts "
                                               "FROM baselines WHERE stream = ? ORDER BY part",
                                               stream);
             row.next(); ++part) {
            parts = row.number(3);
            appendBaselinePart(row, part, baseline);
        }
        if (part != parts) ByteReader::fail("a part is missing");
        return baseline;
    });
}

uint64_t TraceReader::baselineBlocks(StreamId stream) const {
    const std::lock_guard guard(state_->mutex);
    Rows row = state_->database.query("SELECT sum(max(0, min(blocks, ?))) FROM baselines WHERE stream = ?",
                                      kSegmentEvents, stream);
    return row.next() ? row.number(0) : 0;
}

uint64_t TraceReader::baselineParts(StreamId stream) const {
    const std::lock_guard guard(state_->mutex);
    Rows row = state_->database.query("SELECT parts FROM baselines WHERE stream = ? LIMIT 1", stream);
    return row.next() ? row.number(0) : 1;  // Reading a missing part reports it.
}

void TraceReader::readBaselinePart(StreamId stream, uint64_t part, std::vector<BaselineBlock>& into) const {
    const std::lock_guard guard(state_->mutex);
    unpacking(path(), "its baseline", [&] {
        Rows row = state_->database.query(
            "SELECT blocks, packed_births, packed_events FROM baselines WHERE stream = ? AND part = ?",
            stream, part);
        if (!row.next()) ByteReader::fail("a part is missing");
        into.clear();
        appendBaselinePart(row, part, into);
    });
}

std::vector<PageSampleInfo> TraceReader::pageSamples(StreamId id) const {
    std::unique_lock lock(state_->mutex);
    const std::vector<PageSampleInfo> rows = loadPageSampleRows(state_->database, id);
    lock.unlock();
    const StreamInfo& info = stream(id);
    std::vector<PageSampleInfo> samples;
    for (PageSampleInfo sample : rows) {
        if (sample.event < info.firstEvent || sample.event > sample.endEvent ||
            sample.endEvent > info.endEvent) {
            // A writer may store a sample before its events, or after a rolling window has left them behind.
            if (isIntact(id, sample)) continue;
            sample.event = sample.endEvent = samples.empty() ? info.firstEvent : samples.back().endEvent;
        }
        samples.push_back(sample);
    }
    return samples;
}

bool TraceReader::isIntact(StreamId stream, const PageSampleInfo& info) const {
    try {
        readPageSample(stream, info);
        return true;
    } catch (const Damage&) {
        return false;
    }
}

PageSample TraceReader::readPageSample(StreamId stream, const PageSampleInfo& info) const {
    const std::lock_guard guard(state_->mutex);
    return unpacking(path(), "the page sample at " + formatDuration(info.time), [&] {
        Rows row = state_->database.query(
            "SELECT packed_pages FROM page_samples WHERE stream = ? AND time = ?", stream, info.time);
        if (!row.next()) ByteReader::fail("it is missing");
        return unpackPageSample(row.blob(0), info);
    });
}

History TraceReader::history(StreamId id) const {
    const std::lock_guard guard(state_->mutex);
    return unpacking(path(), "its history", [&] {
        History points;
        if (state_->database.number("SELECT count(*) FROM sqlite_master WHERE name = 'history'") == 0)
            return points;
        for (Rows row = state_->database.query(
                 "SELECT time, packed_point FROM history WHERE stream = ? ORDER BY time", id);
             row.next();) {
            HistoryPoint point = unpackHistoryPoint(row.blob(1), Nanoseconds{row.number(0)});
            // Without the read lock, the window may have moved on since the trace was opened.
            if (point.event > stream(id).firstEvent) break;
            if (!points.empty() && (point.event < points.back().event || point.time <= points.back().time))
                ByteReader::fail("its points are out of order");
            points.push_back(std::move(point));
        }
        return points;
    });
}

std::vector<Nanoseconds> TraceReader::pointerScans(StreamId id) const {
    const std::lock_guard guard(state_->mutex);
    std::vector<Nanoseconds> times;
    if (state_->database.number("SELECT count(*) FROM sqlite_master WHERE name = 'pointer_scans'") == 0)
        return times;
    for (Rows row =
             state_->database.query("SELECT time FROM pointer_scans WHERE stream = ? ORDER BY time", id);
         row.next();)
        times.emplace_back(row.number(0));
    return times;
}

PointerScan TraceReader::readPointerScan(StreamId id, Nanoseconds time) const {
    const std::lock_guard guard(state_->mutex);
    return unpacking(path(), "its pointer scan", [&] {
        Rows row = state_->database.query(
            "SELECT packed_scan FROM pointer_scans WHERE stream = ? AND time = ?", id, time);
        if (!row.next()) ByteReader::fail("it is missing");
        return unpackPointerScan(row.blob(0), time);
    });
}

std::vector<std::string> TraceReader::checkStructure() const {
    const std::lock_guard guard(state_->mutex);
    std::vector<std::string> problems;
    try {
        for (Rows row = state_->database.query("PRAGMA integrity_check(10)"); row.next();) {
            if (row.text(0) != "ok") problems.push_back(row.text(0));
        }
    } catch (const Damage& damage) {
        problems.emplace_back(damage.what());
    }
    return problems;
}

}  // namespace heapscape
