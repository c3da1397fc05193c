// The program's own mappings and thread stacks, against what the kernel and libc say of them.

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "formats/properties.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

const auto kPageBytes = static_cast<uint64_t>(getpagesize());

// The OwnMap that last covered each page which is still mapped at the end.
std::map<uint64_t, Note> livePages(const LoadedStream& stream) {
    std::map<uint64_t, Note> pages;
    for (const Note& note : stream.notes) {
        if (note.kind != NoteKind::OwnMap && note.kind != NoteKind::OwnUnmap) continue;
        for (uint64_t at = raw(note.address); at < raw(note.address + note.size); at += kPageBytes) {
            if (note.kind == NoteKind::OwnMap) {
                pages[at] = note;
            } else {
                EXPECT_EQ(pages.erase(at), 1) << "an OwnUnmap of what was not mapped";
            }
        }
    }
    return pages;
}

// The innermost of the program's functions that says what the mapping is for.
std::string makerOf(const LoadedTrace& trace, const Note& note) {
    std::istringstream names(trace.functionsOf({.stack = note.stack}));
    std::string name;
    while (std::getline(names, name, ';') && name == "map_file") continue;
    return name;
}

// How many pages are live, by maker and kind.
using Census = std::map<std::pair<std::string, OwnMappingKind>, uint64_t>;
Census censusOf(const LoadedTrace& trace, const LoadedStream& stream) {
    Census census;
    for (const auto& [page, note] : livePages(stream))
        ++census[{makerOf(trace, note), static_cast<OwnMappingKind>(note.value)}];
    return census;
}

std::string lineAbout(uint64_t address, const std::string& maps) {
    std::istringstream lines(maps);
    for (std::string line; std::getline(lines, line);) {
        if (std::stoul(line, nullptr, 16) <= address &&
            address < std::stoul(line.substr(line.find('-') + 1), nullptr, 16))
            return line;
    }
    return "";
}

using OwnMappings = Recorded;
HEAPSCAPE_ON(OwnMappings, "glibc", "hsmalloc", "jemalloc", "tcmalloc", "mimalloc", "tbb", "conda_jemalloc",
             "conda_tcmalloc", "conda_mimalloc");

TEST_P(OwnMappings, AreThoseOfTheKernelAndNoneOfTheAllocators) {
    Process process(recordCommand({program("own_mappings"), go}));
    waitUntilReady(process);
    const std::string maps =
        run({"cat", fmt::format("/proc/{}/maps", TraceReader(path).streams()[0].pid)}).out;
    letGo();
    ASSERT_EQ(process.wait().status, 0) << process.outputSoFar();
    const LoadedTrace& trace = load();
    using enum OwnMappingKind;
    const Census expected{{{"private_pages", Private}, 11}, {{"shared_pages", Shared}, 13},
                          {{"grow_memfd", Shared}, 17},     {{"posix_pages", Shared}, 19},
                          {{"system_v_pages", Shared}, 23}, {{"file_pages", File}, 2},
                          {{"cut_in_two", Private}, 60},    {{"move_break", Break}, 37}};
    EXPECT_EQ(censusOf(trace, trace.first()), expected);
    EXPECT_EQ(censusOf(trace, trace.streams.at(1)), expected) << "the forked child";
    EXPECT_EQ(property::text(trace.first().info.properties, property::kOwnMappings), "seen");

    for (const auto& [page, note] : livePages(trace.first())) {
        const std::string line = lineAbout(page, maps);
        ASSERT_NE(line, "");
        EXPECT_EQ(contains(line, " rw-s "), note.value == raw(Shared)) << line;
        EXPECT_TRUE(contains(line, note.text)) << note.text << " in " << line;
        const bool isNamed = contains(line, " /") && !contains(line, "/dev/zero");
        EXPECT_EQ(!note.text.empty(), isNamed) << line;
        EXPECT_NE(note.caller, FrameId::None);
        if (note.value != raw(Break)) continue;
        bool isTheAllocators = false;
        for (const Note& each : trace.first().notes) {
            if ((each.kind == NoteKind::Map || each.kind == NoteKind::Unmap) &&
                AddressRange{each.address, each.address + each.size}.contains(Address{page}))
                isTheAllocators = each.kind == NoteKind::Map;
        }
        EXPECT_FALSE(isTheAllocators);
    }
}

TEST_P(OwnMappings, HaveOnlyTheirCallerWithoutStacks) {
    const LoadedTrace& trace = recordUnchanged({program("own_mappings")}, {"--stacks", "none"});
    const std::vector<Note> maps = trace.first().notesOf(NoteKind::OwnMap);
    ASSERT_FALSE(maps.empty());
    EXPECT_EQ(trace.reader.stacks().linesOf(maps[0].caller)[0].function, "private_pages");
    for (const Note& note : maps) EXPECT_EQ(note.stack, StackId::None);
}

TEST_P(OwnMappings, ThreadStacksStayUntilJoinedOrEndedDetached) {
    const LoadedTrace& trace = record({program("thread_ends"), "exit"}, {"--stacks", "all"});
    std::map<uint64_t, std::set<uint64_t>> live;  // addresses, by size in pages
    for (const auto& [page, note] : livePages(trace.first())) {
        EXPECT_EQ(note.value, raw(OwnMappingKind::ThreadStack));
        EXPECT_TRUE(trace.functionsOf({.stack = note.stack}).starts_with("spawn;main;"));
        live[raw(note.size) / kPageBytes].insert(raw(note.address));
    }
    std::set<uint64_t> parked;
    std::istringstream reported(outcome.out);
    for (uint64_t address = 0, size = 0; reported >> address >> size; parked.insert(address))
        EXPECT_EQ(size, 101 * kPageBytes);
    EXPECT_EQ(live[101], parked);
    EXPECT_EQ(live[103].size(), 1) << "ended, and never joined";
    EXPECT_EQ(live.size(), 2);
    EXPECT_EQ(trace.first().notesOf(NoteKind::OwnMap).size(), 10);

    // What libc allocates for a thread has no frame of our wrapper's.
    const Stacks& stacks = trace.reader.stacks();
    for (const Event& event : trace.first().events) {
        for (const FrameId frame : stacks.framesOf(event.stack))
            ASSERT_FALSE(
                contains(stacks.modules[raw(stacks.frames[raw(frame)].module)].path, "lib/heapscape/"));
    }
}

HEAPSCAPE_ON_BOTH(ThreadEnds);

TEST_P(ThreadEnds, OnlyThreadsThatExitedAreRecordedSo) {
    for (const char* how : {"exit", "kill", "exec"}) {
        for (const Words& prefix : {Words{}, Words{"taskset", "-c", std::to_string(sched_getcpu())}}) {
            run(prefix + recordCommand({program("thread_ends"), how}));
            const LoadedStream& heap = load().first();
            std::set<ThreadId> expected;
            for (const uint64_t size : {5103, 5105, 5107, 5109})
                expected.insert(heap.made(size).at(0).thread);
            std::set<ThreadId> exited;
            for (const Note& note : heap.notesOf(NoteKind::ThreadExit)) exited.insert(note.thread);
            EXPECT_EQ(exited, expected) << how;
            EXPECT_EQ(heap.made(5101).size(), 6);
        }
    }
}

TEST_P(ThreadEnds, AreNoticedForThreadsThatSayNothing) {
    Process process(recordCommand({program("silent_threads"), go}));
    EXPECT_TRUE(eventually([&] {
        if (!TraceReader::looksLikeTrace(path)) return false;
        const LoadedTrace trace(path);
        if (trace.streams.empty() || trace.made(5003) == 0) return false;
        const ThreadId bare = trace.first().made(5003)[0].thread;
        // One is joined, and of the eight others one can stay in libc's cache.
        return std::ranges::count(trace.first().notesOf(NoteKind::ThreadExit), bare, &Note::thread) == 1 &&
               trace.first().notesOf(NoteKind::OwnUnmap).size() >= 8;
    }));
    letGo();
    EXPECT_EQ(process.wait().status, 0);
}

using ThreadKeys = Recorded;
HEAPSCAPE_ON(ThreadKeys, "glibc");

TEST_P(ThreadKeys, HaveTheNumbersThatTheyWouldWithoutUs) {
    EXPECT_EQ(run(recordCommand({program("many_keys")})).out, run({program("many_keys")}).out);
}

using MappingChurn = Recorded;
HEAPSCAPE_ON(MappingChurn, "glibc");

TEST_P(MappingChurn, LosesNothingAndIsPassedOverByAReplay) {
    const LoadedStream& heap = recordUnchanged({program("mapping_churn"), "20000"}, {}).first();
    EXPECT_EQ(heap.notesOf(NoteKind::OwnMap).size(), 20001);
    EXPECT_EQ(heap.notesOf(NoteKind::OwnUnmap).size(), 20001);
    const Outcome replay = heapscape({"replay", path, "--allocator", "glibc", "-o", scratch / "r.heapscape"});
    ASSERT_EQ(replay.status, 0) << replay.err;
    const LoadedTrace replayed(scratch / "r.heapscape");
    EXPECT_EQ(replayed.first().events.size(), heap.events.size());
    for (const NoteKind kind : {NoteKind::OwnMap, NoteKind::OwnUnmap, NoteKind::Proportional})
        EXPECT_EQ(replayed.first().notesOf(kind).size(), 0);
}

TEST_P(MappingChurn, AWindowKeepsTheMappingsThatAreLiveAtItsCut) {
    const LoadedTrace& trace = record({program("mapping_churn"), "200000"}, {"--keep", "1M"});
    ASSERT_EQ(trace.first().info.beginning, Beginning::Baseline) << outcome.err;
    const auto kept = std::ranges::find(trace.first().notes, Bytes{1000 * kPageBytes}, &Note::size);
    ASSERT_NE(kept, trace.first().notes.end());
    EXPECT_EQ(kept->kind, NoteKind::OwnMap);
    EXPECT_EQ(kept->event, trace.first().info.firstEvent);
    EXPECT_TRUE(trace.functionsOf({.stack = kept->stack}).starts_with("map;keep;main;"));
}

using ArenaNotes = Recorded;
HEAPSCAPE_ON(ArenaNotes, "jemalloc");

TEST_P(ArenaNotes, HaveTheArenaThatJemallocGivesForTheirBlocks) {
    const LoadedStream& heap =
        record({program("jemalloc_arenas")}, {}, {.environment = {"MALLOC_CONF=narenas:4,dirty_decay_ms:0"}})
            .first();
    std::istringstream reported(outcome.out);
    std::set<ArenaId> arenas;
    for (uint64_t block = 0, arena = 0; reported >> block >> arena;) {
        arenas.insert(static_cast<ArenaId>(arena));
        for (const NoteKind kind : {NoteKind::Map, NoteKind::Purge}) {
            std::set<ArenaId> noted;
            for (const Note& note : heap.notesOf(kind)) {
                if (AddressRange{note.address, note.address + note.size}.contains(
                        Address{block + kPageBytes}))
                    noted.insert(note.arena);
            }
            EXPECT_EQ(noted, std::set{static_cast<ArenaId>(arena)});
        }
    }
    EXPECT_EQ(arenas.size(), 4) << "three threads' and that of huge blocks";
}

}  // namespace
}  // namespace heapscape::testing
