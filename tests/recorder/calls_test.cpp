// Every call is in the trace once, in order, with the right fields and the right stack.

#include <fmt/format.h>

#include <set>
#include <sstream>

#include "formats/properties.h"
#include "formats/text.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

constexpr uint64_t kFence = 7777777;

// The thread's events between its two allocations of kFence bytes, without the first one's free.
std::vector<Event> betweenFences(const LoadedStream& stream, ThreadId thread) {
    std::vector<Event> events;
    int fences = 0;
    for (const Event& event : stream.events) {
        if (event.thread != thread) continue;
        if (raw(event.size) == kFence) {
            ++fences;
        } else if (fences == 1) {
            events.push_back(event);
        }
    }
    if (!events.empty()) events.erase(events.begin());
    return events;
}

using EveryAllocator = Recorded;
HEAPSCAPE_ON(EveryAllocator, "glibc", "hsmalloc", "jemalloc", "tcmalloc", "mimalloc", "tbb", "conda_jemalloc",
             "conda_tcmalloc", "conda_mimalloc");

TEST_P(EveryAllocator, ReallocCrossThreadAgreesWithTheProgramsOwnLog) {
    const LoadedTrace& trace =
        record({program("own_log")}, {}, {.environment = {"MALLOC_ARENA_MAX=1", "MALLOC_CONF=narenas:1"}});
    std::map<uint64_t, std::string> logs;
    for (const std::string& line : split(outcome.out, '\n')) logs[std::stoul(line)] += line + '\n';
    ASSERT_EQ(logs.size(), 4);
    for (const ThreadInfo& thread : trace.reader.threads(trace.first().id())) {
        std::string recorded;
        for (const Event& event : betweenFences(trace.first(), thread.id)) {
            recorded += fmt::format("{} {} {} {}\n", thread.systemId, raw(event.released), raw(event.size),
                                    raw(event.returned));
        }
        EXPECT_TRUE(recorded == logs[thread.systemId]) << "thread " << thread.systemId;
        logs.erase(thread.systemId);
    }
    EXPECT_TRUE(logs.empty());
    EXPECT_FALSE(trace.first().info.hasGaps);
}

TEST_P(EveryAllocator, EveryEntryPoint) {
    const LoadedStream& heap = record({program("every_entry_point")}).first();
    std::string recorded;
    int live = 0;
    for (const Event& event : betweenFences(heap, heap.made(kFence).at(0).thread)) {
        live += event.allocates() - event.releases();
        if (!event.allocates()) continue;
        recorded += fmt::format("{} {} {}\n", raw(event.size),
                                event.alignmentLog2 == 0 ? 0 : 1 << event.alignmentLog2, raw(event.returned));
    }
    EXPECT_EQ(recorded, outcome.out);
    EXPECT_EQ(live, 2);
    EXPECT_EQ(heap.made(15).back().op, Op::Calloc);
    EXPECT_EQ(heap.made(103).back().op, Op::NewArray);
    EXPECT_GE(raw(heap.made(5001).back().usable), 5001);
}

TEST_P(EveryAllocator, IsNamedAndLooksTheSameToTheProgram) {
    const LoadedStream& heap =
        recordUnchanged({program("simple")}, {}, {.environment = {"MALLOC_TOP_PAD_=4096", "SECRET=1"}})
            .first();
    EXPECT_EQ(heap.info.allocator, allocator());
    EXPECT_TRUE(
        contains(property::text(heap.info.properties, property::kAllocatorVersion).value_or(""), "."));
    EXPECT_EQ(property::text(heap.info.properties, property::kAllocatorSettings), "MALLOC_TOP_PAD_=4096\n");
    const Address block = heap.made(5003).at(0).returned;
    bool mapped = false;
    for (const Note& map : heap.notesOf(NoteKind::Map))
        mapped |= AddressRange{map.address, map.address + map.size}.contains(block);
    EXPECT_TRUE(mapped);
    ASSERT_FALSE(heap.notesOf(NoteKind::Tuning).empty());
    EXPECT_EQ(heap.notesOf(NoteKind::Tuning).back().text, "malloc_trim");
    EXPECT_EQ(heap.notesOf(NoteKind::Tuning).back().value, 4096);
    EXPECT_FALSE(contains(outcome.err, "warning")) << outcome.err;
}

TEST_P(EveryAllocator, HeapUndisturbed) {
    // tbb's layout depends on where the kernel puts its regions, so it varies without us too.
    const Words command{program("heap_undisturbed")};
    const LoadedStream& heap = record(command).first();
    bool isUsual = false;
    for (int runs = GetParam() == "tbb" ? 1000 : 1; runs > 0 && !isUsual; --runs)
        isUsual = runUnrecorded(command).out == outcome.out;
    EXPECT_TRUE(isUsual) << outcome.out;
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_LE(property::number(heap.info.properties, property::kProbeBytes).value(), 9 << 20);
}

using WithArenas = Recorded;
HEAPSCAPE_ON(WithArenas, "glibc", "hsmalloc", "jemalloc");

TEST_P(WithArenas, ConcurrentThreadsGetTheirOwn) {
    const LoadedTrace& trace =
        record({program("thread_churn"), "0", "3"}, {}, {.environment = {"MALLOC_CONF=narenas:8"}});
    std::set<ArenaId> arenas;
    for (const Event& event : trace.first().made(5003)) arenas.insert(event.arena);
    EXPECT_EQ(arenas.size(), 3);
    EXPECT_FALSE(arenas.contains(ArenaId::None));
}

HEAPSCAPE_ON_BOTH(Calls);

TEST_P(Calls, HugeSizes) {
    const LoadedStream& heap = recordUnchanged({program("huge_sizes")}).first();
    size_t failures = 0;
    for (const Event& event : heap.events) failures += !isFree(event.op) && !event.allocates();
    EXPECT_EQ(failures + heap.made(uint64_t{5} << 30).size(), 10);
    EXPECT_EQ(heap.released(5003), 1);
    EXPECT_EQ(heapscape({"report", path}).status, 0);
}

TEST_P(Calls, ThrowThroughNew) {
    const LoadedStream& heap = recordUnchanged({program("throw_through_new")}).first();
    EXPECT_TRUE(contains(outcome.out, "custom"));
    EXPECT_EQ(heap.released(5003), 1);
    EXPECT_EQ(heap.released(5005), 3);
}

TEST_P(Calls, TheProgramsOwnOperatorsStayInUse) {
    EXPECT_EQ(recordUnchanged({program("replaced_new")}).first().released(5003), 2);
    EXPECT_EQ(outcome.out, "4\n");
}

TEST_P(Calls, UnwinderSymbolClash) {
    EXPECT_EQ(recordUnchanged({program("unwinder_symbol_clash"), program("libcxx_plugin.so")})
                  .first()
                  .released(5003),
              1);
    EXPECT_EQ(outcome.out, "unwinder in scope: 0\ncaught\ndestroyed\n");
}

TEST_P(Calls, JemallocsOwnInterface) {
    const LoadedStream& heap = recordUnchanged({program("jemalloc_user")}).first();
    for (const uint64_t size : {5003, 50005, 50007, 5009}) EXPECT_EQ(heap.released(size), 1) << size;
    EXPECT_EQ(heap.made(5003).at(0).alignmentLog2, 6);
    if (GetParam() != "glibc") return;
    EXPECT_EQ(heap.info.allocator, "jemalloc");
    EXPECT_EQ(heap.notesOf(NoteKind::Tuning).at(0).text, "mallctl arenas.dirty_decay_ms");
    EXPECT_EQ(heap.notesOf(NoteKind::Tuning).at(0).value, 1234);
}

TEST_P(Calls, APoolIsAStreamOfItsOwn) {
    const LoadedTrace& trace = recordUnchanged({program("pool")});
    ASSERT_EQ(trace.streams.size(), 2);
    const LoadedStream& pool = trace.streams[1];
    EXPECT_EQ(pool.info.pool, "nodes");
    EXPECT_EQ(pool.events.size(), 12);
    EXPECT_EQ(pool.released(48), 2);
    EXPECT_EQ(pool.made(48).at(3).arena, ArenaId{1});
    EXPECT_TRUE(trace.functionsOf(pool.events[0]).starts_with("main;"));
    EXPECT_EQ(raw(pool.notesOf(NoteKind::Mark).at(0).event), 10);
    EXPECT_EQ(trace.first().notesOf(NoteKind::Mark).at(0).text, "filled");
    EXPECT_EQ(trace.first().notesOf(NoteKind::Mark).at(1).text, std::string(1021, 'x') + "…");
}

using Purging = Recorded;
HEAPSCAPE_ON(Purging, "glibc", "hsmalloc", "jemalloc");

TEST_P(Purging, MlockPurgeCalloc) {
    const LoadedStream& heap =
        record({program("mlock_purge_calloc")}, {}, {.environment = {"MALLOC_CONF=dirty_decay_ms:0"}})
            .first();
    ASSERT_EQ(outcome.status, 0) << outcome.out;
    const Address locked{std::stoul(outcome.out)};
    for (const Note& purge : heap.notesOf(NoteKind::Purge)) {
        EXPECT_FALSE((AddressRange{purge.address, purge.address + purge.size}.contains(locked)));
    }
}

HEAPSCAPE_ON_BOTH(Unwinding);

TEST_P(Unwinding, AgreesWithTheCLibrarysBacktrace) {
    const LoadedTrace& trace = record({program("stack_shapes")}, {"--stacks", "all"});
    const Stacks& stacks = trace.reader.stacks();
    const Words expected = split(outcome.out, '\n');
    size_t next = 0;
    for (const Event& event : trace.first().events) {
        if (raw(event.size) != 100001 + next) continue;
        std::vector<FrameId> frames = stacks.framesOf(event.stack);
        ASSERT_EQ(frames.at(0), event.caller);
        std::string line = std::to_string(raw(event.size));
        for (size_t i = 1; i < frames.size(); ++i) {
            const Frame& frame = stacks.frame(frames[i]);
            if (frame.module == stacks.frame(event.caller).module) line += " " + std::to_string(frame.offset);
        }
        ASSERT_EQ(line, expected.at(next++));
        ASSERT_FALSE(stacks.isCutShort(event.stack)) << line;
    }
    EXPECT_EQ(next, 6000);
}

TEST_P(Unwinding, NamesInlinedFramesWithFileAndLine) {
    const LoadedTrace& trace = record({program("simple")}, {"--stacks", "none"});
    const Event event = trace.first().made(5003).at(0);
    EXPECT_EQ(event.stack, StackId::None);
    const std::vector<SourceLine> lines = trace.reader.stacks().linesOf(event.caller);
    ASSERT_EQ(lines.size(), 2);
    EXPECT_EQ(lines[0].function, "inlined_helper");
    EXPECT_EQ(lines[1].function, "outer_function");
    EXPECT_TRUE(lines[0].file.ends_with("simple.c"));
    const Words source = split(readFile(sourcePath("tests/recorder/programs/simple.c")), '\n');
    EXPECT_TRUE(contains(source.at(lines[0].line - 1), "the test looks for this line"));
    EXPECT_TRUE(contains(source.at(lines[1].line - 1), "free(inlined_helper())"));
}

TEST_P(Unwinding, SampledStacksWeighBackWithoutBias) {
    const LoadedStream& heap = record({program("counting"), "1", "200000"}).first();
    const StackSampling sampling(heap.info);
    double actual[2] = {};
    double estimate[2] = {};
    for (const Event& event : heap.events) {
        if (!event.allocates()) continue;
        const bool isLarge = raw(event.size) > 4000;
        actual[isLarge] += 1;
        if (event.stack != StackId::None)
            estimate[isLarge] += 1 / sampling.probability(event.size, event.stackThinning);
    }
    // Six standard deviations.
    EXPECT_NEAR(estimate[0] / actual[0], 1, 0.1);
    EXPECT_NEAR(estimate[1] / actual[1], 1, 0.06);
}

TEST_P(Unwinding, JitFrames) {
    const LoadedTrace& trace = recordUnchanged({program("jit_frames")});
    EXPECT_EQ(trace.made(5003), 2);
    for (const Event& event : trace.first().made(5003))
        EXPECT_TRUE(trace.reader.stacks().isCutShort(event.stack));
}

TEST_P(Unwinding, SwapcontextStacks) {
    const LoadedTrace& trace = recordUnchanged({program("swapcontext_stacks")});
    const std::vector<Event> inCoroutine = trace.first().made(5003);
    const std::vector<Event> outside = trace.first().made(5005);
    ASSERT_EQ(inCoroutine.size(), 10);
    for (size_t i = 0; i < 10; ++i) {
        EXPECT_TRUE(trace.functionsOf(inCoroutine[i]).starts_with("touch;coroutine_body;"));
        EXPECT_EQ(inCoroutine[i].thread, outside.at(i / 5).thread);
    }
    for (const Event& event : outside) EXPECT_FALSE(trace.reader.stacks().isCutShort(event.stack));
}

TEST_P(Unwinding, LongSymbol) {
    const LoadedTrace& trace = recordUnchanged({program("long_symbol")});
    const Event event = trace.first().made(5003).at(4);
    const std::string name = trace.reader.stacks().linesOf(event.caller).at(0).function;
    EXPECT_TRUE(name.ends_with("…") && name.size() < 5000);
    EXPECT_TRUE(trace.reader.stacks().isCutShort(event.stack));
    EXPECT_EQ(trace.reader.stacks().framesOf(event.stack).size(), 512);
    EXPECT_EQ(heapscape({"report", path}).status, 0);
}

// Malloc is called before constructors run, so one that initialised a global would undo what had been set.
TEST(Probe, HasNoGlobalsWithConstructors) {
    for (const char* library :
         {"lib/heapscape/libheapscape-shim.so", "lib/heapscape/libhsmalloc-instrumented.so"}) {
        const std::string code = run({"nm", buildPath(library)}).out;
        EXPECT_TRUE(contains(code, " T malloc"));
        EXPECT_FALSE(contains(code, "_GLOBAL__sub_I")) << library;
    }
}

}  // namespace
}  // namespace heapscape::testing
