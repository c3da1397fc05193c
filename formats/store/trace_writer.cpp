#include "formats/store/trace_writer.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <unordered_map>

#include "formats/codec/history_codec.h"
#include "formats/codec/scan_codec.h"
#include "formats/codec/table_codec.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "formats/store/baseline.h"
#include "formats/store/live_file.h"
#include "formats/store/schema.h"
#include "formats/store/trace_reader.h"
#include "formats/version.h"

namespace heapscape {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kPrivateMode = 0600;
// Syncing guards only against the machine going down, and would be much of a short recording's cost.
constexpr std::chrono::seconds kTimeWithoutSyncs{30};
constexpr Bytes kDefaultLog{4 << 20};

void refuseIfBeingWritten(const fs::path& path) {
    bool beingWritten = false;
    try {
        beingWritten = TraceReader::looksLikeTrace(path) && TraceReader(path).isBeingWritten();
    } catch (const Error&) {
        return;  // Nobody is recording into a file that is no readable trace.
    }
    if (beingWritten)
        throw Error(path, "a recording is writing it", "wait for that to end, or use another file");
}

}  // namespace

struct TraceWriter::State {
    fs::path path;
    std::optional<OutputFile> draft;  // until it is published
    std::optional<LiveFile> live;     // from then on, in Mode::Live
    std::optional<Database> database;
    bool inTransaction = false;
    bool amending = false;
    std::optional<std::chrono::steady_clock::time_point> durableFrom;
    std::unordered_map<std::string, uint64_t> names;
    uint64_t lastName = 0;
    uint64_t logPages = INT32_MAX;  // no limit without a log

    Database& writing() {
        if (!inTransaction) database->execute("BEGIN IMMEDIATE");
        inTransaction = true;
        return *database;
    }

    void publish() {
        database.reset();
        draft->publish();
        removeLogs(draft->destination());
    }

    uint64_t nameId(const std::string& name) {
        if (name.empty()) return 0;
        const auto [entry, isNew] = names.try_emplace(name, lastName + 1);
        if (isNew) writing().execute("INSERT INTO names VALUES(?,?)", ++lastName, name);
        return entry->second;
    }
};

TraceWriter::TraceWriter(std::unique_ptr<State> state) : state_(std::move(state)) {}
TraceWriter::TraceWriter(TraceWriter&&) noexcept = default;
TraceWriter::~TraceWriter() = default;

TraceWriter::TraceWriter(const fs::path& path, Overwrite overwrite, Mode mode)
    : state_(std::make_unique<State>()) {
    state_->path = path;
    const OutputFile& draft = state_->draft.emplace(path, overwrite, kPrivateMode);
    refuseIfBeingWritten(path);
    Database& database = state_->database.emplace(draft.draft(), Database::Access::Write, path);
    // Nobody can see the draft, so it needs no journal.
    database.executeScript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL");
    schema::create(database);
    setProperties({{property::kWriterVersion, kVersion},
                   {property::kWriter, schema::processIdentity(static_cast<uint64_t>(getpid()))}});
    if (mode == Mode::WhenClosed) return;

    commit();
    database.executeScript("PRAGMA journal_mode = WAL");
    state_->publish();
    // Some builds of SQLite zero what is deleted, which would send all that a window drops through the log.
    state_->database.emplace(draft.destination(), Database::Access::Write, path)
        .executeScript("PRAGMA synchronous = OFF; PRAGMA secure_delete = FAST");
    limitLog(kDefaultLog);
    state_->live.emplace(draft.destination());
    state_->draft.reset();
    state_->durableFrom = std::chrono::steady_clock::now() + kTimeWithoutSyncs;
}

TraceWriter TraceWriter::amend(const fs::path& path) {
    if (TraceReader(path).isBeingWritten()) {
        throw Error(path, "a recording is writing it",
                    "wait for that to end, or work on a `heapscape snapshot`");
    }
    auto state = std::make_unique<State>();
    state->path = path;
    state->amending = true;
    state->lastName =
        state->database.emplace(path, Database::Access::Write, path).number("SELECT max(id) FROM names");
    return TraceWriter(std::move(state));
}

void TraceWriter::setProperties(const Properties& properties) {
    schema::saveProperties(state_->writing(), StreamId::None, properties);
}

void TraceWriter::saveStream(const StreamInfo& stream) {
    schema::saveStream(state_->writing(), stream);
    // A stream loses some when a linked-in allocator turns out to be its own.
    for (const auto& [key, value] : schema::loadProperties(state_->writing(), stream.id)) {
        if (!stream.properties.contains(key))
            state_->writing().execute("DELETE FROM properties WHERE stream = ? AND key = ?", stream.id, key);
    }
    schema::saveProperties(state_->writing(), stream.id, stream.properties);
}

void TraceWriter::saveThread(StreamId stream, const ThreadInfo& thread) {
    state_->writing().execute("REPLACE INTO threads VALUES(?,?,?,?)", stream, thread.id, thread.systemId,
                              thread.name);
}

void TraceWriter::addSegment(const StreamInfo& stream, const PackedSegment& segment) {
    saveStream(stream);
    if (segment.events.empty()) return;
    const SegmentInfo& info = segment.info;
    state_->writing().execute("INSERT INTO event_blocks VALUES(?,?,?,?,?,?,?,?)", stream.id, info.index,
                              info.first, uint64_t{info.events}, uint64_t{info.allocations}, info.time,
                              segment.notes, segment.events);
}

void TraceWriter::addStacks(const NewStacks& added) {
    for (const auto& [id, module] : added.modules) {
        state_->writing().execute("INSERT INTO modules VALUES(?,?,?)", id, module.path, module.buildId);
    }
    for (const auto& [id, frame] : added.frames) {
        state_->writing().execute("INSERT INTO frames VALUES(?,?,?)", id, frame.module, frame.offset);
        if (!frame.lines.empty()) setSourceLines(id, frame.lines);
    }
    const std::span<const StackNode> nodes = added.nodes;
    for (size_t done = 0; done < nodes.size(); done += kMaxSegmentEvents) {
        const auto first = static_cast<StackId>(raw(added.firstNode) + done);
        const auto part = nodes.subspan(done, std::min<size_t>(kMaxSegmentEvents, nodes.size() - done));
        state_->writing().execute("INSERT INTO stack_nodes VALUES(?,?)", first, packStackNodes(first, part));
    }
}

void TraceWriter::setSourceLines(FrameId frame, std::span<const SourceLine> lines) {
    state_->writing().execute("DELETE FROM source_lines WHERE frame = ?", frame);
    uint64_t depth = 0;
    for (const SourceLine& line : lines) {
        state_->writing().execute("INSERT INTO source_lines VALUES(?,?,?,?,?)", frame, depth++,
                                  state_->nameId(line.function), state_->nameId(line.file),
                                  uint64_t{line.line});
    }
}

void TraceWriter::addPageSample(StreamId stream, const PageSample& sample) {
    const PageSampleInfo& info = sample.info;
    state_->writing().execute("REPLACE INTO page_samples VALUES(?,?,?,?,?,?,?,?,?)", stream, info.time,
                              info.event, info.endEvent, info.anonymous, info.swapped, info.lazilyFreed,
                              info.huge, packPageSample(sample));
}

void TraceWriter::addPointerScan(StreamId stream, const PointerScan& scan) {
    state_->writing().execute("REPLACE INTO pointer_scans VALUES(?,?,?)", stream, scan.time,
                              packPointerScan(scan));
}

void TraceWriter::replaceBaseline(StreamId stream, std::span<const BaselineBlock> blocks) {
    std::vector<BaselinePart> parts;
    for (uint64_t index = 0; index < baselinePartsFor(blocks.size()); ++index) {
        const auto rest = blocks.subspan(index * kSegmentEvents);
        parts.push_back(packBaselinePart(index, rest.first(std::min<size_t>(kSegmentEvents, rest.size()))));
    }
    replaceBaselineParts(stream, parts);
}

void TraceWriter::replaceBaselineParts(StreamId stream, const std::vector<BaselinePart>& parts) {
    state_->writing().execute("DELETE FROM baselines WHERE stream = ?", stream);
    uint64_t index = 0;
    for (const BaselinePart& part : parts) {
        state_->writing().execute("INSERT INTO baselines VALUES(?,?,?,?,?,?)", stream, index++, parts.size(),
                                  part.blocks, part.births, part.events);
    }
}

void TraceWriter::replaceNotes(StreamId stream, uint64_t index, const Blob& packed) {
    state_->writing().execute("UPDATE event_blocks SET packed_notes = ? WHERE stream = ? AND position = ?",
                              packed, stream, index);
}

void TraceWriter::dropBefore(StreamId stream, uint64_t index, EventNumber firstEvent,
                             std::span<const ThreadId> threads) {
    Database& database = state_->writing();
    database.execute("DELETE FROM event_blocks WHERE stream = ? AND position < ?", stream, index);
    database.execute("DELETE FROM page_samples WHERE stream = ? AND event < ?", stream, firstEvent);
    // A process that never calls malloc has all its samples at one event. Its last one is still true.
    database.execute(
        "DELETE FROM page_samples WHERE stream = ?1 AND event = ?2 AND time < min((SELECT max(time) FROM "
        "page_samples WHERE stream = ?1), (SELECT time FROM event_blocks WHERE stream = ?1 AND position = "
        "?3))",
        stream, firstEvent, index);
    for (const ThreadId thread : threads) {
        database.execute("DELETE FROM threads WHERE stream = ? AND id = ?", stream, thread);
    }
}

void TraceWriter::changeHistory(StreamId stream, const HistoryChange& change) {
    for (const Nanoseconds time : change.dropped)
        state_->writing().execute("DELETE FROM history WHERE stream = ? AND time = ?", stream, time);
    for (const HistoryPoint& point : change.stored) {
        state_->writing().execute("REPLACE INTO history VALUES(?,?,?)", stream, point.time,
                                  packHistoryPoint(point));
    }
}

void TraceWriter::dropStream(StreamId stream) {
    for (const char* table :
         {"properties", "threads", "event_blocks", "baselines", "page_samples", "history", "pointer_scans"}) {
        state_->writing().execute(std::string("DELETE FROM ") + table + " WHERE stream = ?", stream);
    }
    state_->writing().execute("DELETE FROM streams WHERE id = ?", stream);
}

Bytes TraceWriter::bytesInUse() const {
    Database& database = *state_->database;
    const uint64_t pages = database.number("PRAGMA page_count") - database.number("PRAGMA freelist_count");
    return Bytes{pages * database.number("PRAGMA page_size")};
}

Bytes TraceWriter::bytesOfBaselines() const {
    return Bytes{
        state_->database->number("SELECT sum(length(packed_births) + length(packed_events)) FROM baselines")};
}

void TraceWriter::limitLog(Bytes size) {
    Database& database = *state_->database;
    state_->logPages = std::max<uint64_t>(raw(size) / database.number("PRAGMA page_size"), 1);
    database.executeScript(fmt::format("PRAGMA wal_autocheckpoint = {}; PRAGMA journal_size_limit = {}",
                                       state_->logPages, raw(size)));
}

// In steps, since each page that moves to the front of the file goes through the log.
void TraceWriter::shrinkTo(Bytes size) {
    commit();
    Database& database = *state_->database;
    const uint64_t wanted = raw(size) / database.number("PRAGMA page_size");
    const uint64_t pages = database.number("PRAGMA page_count");
    uint64_t spare = std::min(pages - std::min(pages, wanted), database.number("PRAGMA freelist_count"));
    if (spare == 0) return;
    while (spare != 0) {
        const uint64_t step = std::min(spare, state_->logPages);
        database.executeScript(fmt::format("PRAGMA incremental_vacuum({})", step));
        spare -= step;
    }
    database.tryExclusive("PRAGMA wal_checkpoint(PASSIVE)");  // Only this cuts the file short.
}

const fs::path& TraceWriter::path() const {
    return state_->live ? state_->live->path() : state_->path;
}

void TraceWriter::commit() {
    if (state_->inTransaction) state_->database->execute("COMMIT");
    state_->inTransaction = false;
    if (state_->live) state_->live->follow();
    if (state_->durableFrom && std::chrono::steady_clock::now() >= *state_->durableFrom) {
        state_->database->executeScript("PRAGMA synchronous = NORMAL");
        state_->durableFrom.reset();
    }
}

void TraceWriter::close() {
    if (!state_->amending) {
        state_->writing().execute("DELETE FROM properties WHERE stream = 0 AND key IN (?,?)",
                                  std::string_view(property::kWriter), std::string_view(property::kControl));
    }
    shrinkTo({});  // A rolling window leaves free pages.
    if (state_->draft) return state_->publish();
    // SQLite can tidy up only under the name by which it opened the file.
    if (state_->live && state_->live->hasMoved()) {
        state_->database->tryExclusive("PRAGMA wal_checkpoint(TRUNCATE)");
        state_->database.emplace(path(), Database::Access::Write, path());
    }
    // While a reader has the file open it must stay in WAL mode, but the file alone can be made whole.
    // Leaving that mode rewrites one page. A journal of that, left by a kill, would shut out every reader.
    if (!state_->database->tryExclusive("PRAGMA journal_mode = OFF")) {
        state_->database->tryExclusive("PRAGMA wal_checkpoint(TRUNCATE)");
    }
    state_->database.reset();
}

}  // namespace heapscape
