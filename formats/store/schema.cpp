#include "formats/store/schema.h"

#include <fmt/format.h>

#include <fstream>

#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::schema {
namespace {

constexpr const char* kTables = R"(
CREATE TABLE properties(stream INTEGER, key TEXT, value TEXT, PRIMARY KEY(stream, key)) WITHOUT ROWID;
CREATE TABLE streams(id INTEGER PRIMARY KEY, pid INTEGER, parent INTEGER, stacks INTEGER,
    beginning INTEGER, fork_begin INTEGER, fork_end INTEGER, ending INTEGER, first_event INTEGER,
    end_event INTEGER, allocations INTEGER, lost_events INTEGER, has_gaps INTEGER, start_time INTEGER,
    end_time INTEGER, pool TEXT, command TEXT, allocator TEXT, checksum INTEGER);
CREATE TABLE threads(stream INTEGER, id INTEGER, system_id INTEGER, name TEXT,
    PRIMARY KEY(stream, id)) WITHOUT ROWID;
CREATE TABLE event_blocks(stream INTEGER, position INTEGER, first_event INTEGER, events INTEGER,
    allocations INTEGER, time INTEGER, packed_notes BLOB, packed_events BLOB, PRIMARY KEY(stream, position));
CREATE TABLE baselines(stream INTEGER, part INTEGER, parts INTEGER, blocks INTEGER, packed_births BLOB,
    packed_events BLOB, PRIMARY KEY(stream, part));
CREATE TABLE page_samples(stream INTEGER, time INTEGER, event INTEGER, end_event INTEGER, anonymous INTEGER,
    swapped INTEGER, lazily_freed INTEGER, huge INTEGER, packed_pages BLOB, PRIMARY KEY(stream, time));
CREATE TABLE history(stream INTEGER, time INTEGER, packed_point BLOB, PRIMARY KEY(stream, time));
CREATE TABLE pointer_scans(stream INTEGER, time INTEGER, packed_scan BLOB, PRIMARY KEY(stream, time));
CREATE TABLE modules(id INTEGER PRIMARY KEY, path TEXT, build_id TEXT);
CREATE TABLE frames(id INTEGER PRIMARY KEY, module INTEGER, offset INTEGER);
CREATE TABLE names(id INTEGER PRIMARY KEY, text TEXT);
CREATE TABLE source_lines(frame INTEGER, depth INTEGER, function INTEGER, file INTEGER, line INTEGER,
    PRIMARY KEY(frame, depth)) WITHOUT ROWID;
CREATE TABLE stack_nodes(first_id INTEGER PRIMARY KEY, packed_nodes BLOB);
)";

std::string terminated(const std::vector<std::string>& command) {
    std::string words;
    for (const std::string& word : command) words += word + '\0';
    return words;
}

// FNV-1a of the row's integers in decimal, each followed by a space. SQLite has no checksums of its own.
uint64_t checksumOf(const StreamInfo& s) {
    const std::string row = fmt::format(
        "{} {} {} {} {} {} {} {} {} {} {} {} {:d} {} {} ", raw(s.id), s.pid, raw(s.parent), raw(s.stacks),
        raw(s.beginning), raw(s.fork.begin), raw(s.fork.end), raw(s.ending), raw(s.firstEvent),
        raw(s.endEvent), s.allocations, s.lostEvents, s.hasGaps, raw(s.startTime), raw(s.endTime));
    uint32_t hash = 2166136261U;
    for (const char letter : row) hash = (hash ^ static_cast<uint8_t>(letter)) * 16777619U;
    return hash;
}

bool makesSense(const StreamInfo& s) {
    return s.parent < s.id && s.stacks <= StackMode::All && s.beginning <= Beginning::MidRun &&
           s.ending <= Ending::Stopped && s.firstEvent <= s.endEvent && s.fork.begin <= s.fork.end;
}

}  // namespace

void create(Database& database) {
    database.executeScript(
        fmt::format("BEGIN; PRAGMA application_id = {}; PRAGMA user_version = {}; {} COMMIT;", kApplicationId,
                    kFormatVersion, kTables));
}

void requireTrace(Database& database, const std::string& name) {
    if (database.number("PRAGMA application_id") != kApplicationId) {
        throw Error(name, "it is a SQLite database but not a Heapscape trace",
                    "give a file made by `heapscape record` or `heapscape import`");
    }
    if (const uint64_t version = database.number("PRAGMA user_version");
        version == 0 || version > kFormatVersion) {
        throw Error(
            name,
            fmt::format("it has format version {}, and this release reads up to {}", version, kFormatVersion),
            "use a newer Heapscape");
    }
}

void saveStream(Database& database, const StreamInfo& s) {
    database.execute("REPLACE INTO streams VALUES(?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)", s.id,
                     static_cast<uint64_t>(s.pid), s.parent, s.stacks, s.beginning, s.fork.begin, s.fork.end,
                     s.ending, s.firstEvent, s.endEvent, s.allocations, s.lostEvents, uint64_t{s.hasGaps},
                     s.startTime, s.endTime, s.pool, terminated(s.command), s.allocator, checksumOf(s));
}

std::vector<std::optional<StreamInfo>> loadStreams(Database& database) {
    std::vector<std::optional<StreamInfo>> streams;
    for (Rows row = database.query("SELECT * FROM streams ORDER BY id"); row.next();) {
        StreamInfo stream{.id = static_cast<StreamId>(row.number(0)),
                          .pid = static_cast<int64_t>(row.number(1)),
                          .parent = static_cast<StreamId>(row.number(2)),
                          .pool = row.text(15),
                          .command = split(row.text(16), '\0'),
                          .allocator = row.text(17),
                          .stacks = static_cast<StackMode>(row.number(3)),
                          .beginning = static_cast<Beginning>(row.number(4)),
                          .fork = {EventNumber{row.number(5)}, EventNumber{row.number(6)}},
                          .ending = static_cast<Ending>(row.number(7)),
                          .firstEvent = EventNumber{row.number(8)},
                          .endEvent = EventNumber{row.number(9)},
                          .allocations = row.number(10),
                          .lostEvents = row.number(11),
                          .hasGaps = row.number(12) != 0,
                          .startTime = Nanoseconds{row.number(13)},
                          .endTime = Nanoseconds{row.number(14)}};
        const bool intact = checksumOf(stream) == row.number(18) && makesSense(stream);
        streams.push_back(intact ? std::optional(std::move(stream)) : std::nullopt);
    }
    return streams;
}

void saveProperties(Database& database, StreamId stream, const Properties& properties) {
    for (const auto& [key, value] : properties) {
        database.execute(
            "INSERT INTO properties VALUES(?,?,?) ON CONFLICT DO UPDATE SET value = excluded.value "
            "WHERE value != excluded.value",
            stream, key, value);
    }
}

Properties loadProperties(Database& database, StreamId stream) {
    Properties properties;
    for (Rows row = database.query("SELECT key, value FROM properties WHERE stream = ?", stream);
         row.next();) {
        properties[row.text(0)] = row.text(1);
    }
    return properties;
}

std::string processIdentity(uint64_t pid) {
    std::string boot;
    std::string status;
    std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot);
    std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), status, '\0');
    // The fields after the command's name: the state first, the start time twentieth.
    const size_t nameEnd = status.rfind(") ");
    const auto fields = split(nameEnd == std::string::npos ? "" : status.substr(nameEnd + 2), ' ');
    if (fields.size() < 20 || fields[0] == "Z") return "";
    return fmt::format("{} {} {}", pid, fields[19], boot);
}

}  // namespace heapscape::schema
