// A sick program for each cause, beside its cured twin. Where the remedy is a setting, the twin has the very
// setting that the finding gives. The sizes follow from the programs' own constants.
#include "tests/cases/troubles.h"

namespace heapscape::testing {
namespace {

// Every job makes a client, which a cache on one of its methods keeps.
Words pythonCache(const std::string& limit) {
    return {"/usr/bin/python3", "-c",
            R"(
import functools, time
class Client:
    def __init__(self, job):
        self.files = [(f"path/{job}/{n}", n * 1000) for n in range(40)]
    @functools.lru_cache(maxsize=)" +
                limit + R"()
    def count(self):
        return len(self.files)
for job in range(20000):
    Client(job).count()
    if job % 20 == 0:
        time.sleep(0.001)
time.sleep(0.1)
)"};
}

const std::string kLazy = "MALLOC_CONF=dirty_decay_ms:1,muzzy_decay_ms:-1,background_thread:true";
const std::string kNotLazy = "MALLOC_CONF=dirty_decay_ms:1,background_thread:true,muzzy_decay_ms:0";
const std::string kPurging = "MALLOC_CONF=background_thread:true,dirty_decay_ms:1000";
const std::string kFixedThreshold = "MALLOC_MMAP_THRESHOLD_=131072";
const std::string kDecommit = "TCMALLOC_AGGRESSIVE_DECOMMIT=1";

// clang-format off
INSTANTIATE_TEST_SUITE_P(Growth, Troubles, eachOf({
    {"LeakInALibrary", {"certificate_leak"}, "glibc", "live-growth", "accept_peer", 12, 30, true, "leak"},
    {"LeakThenIdle", {"certificate_leak", "idle"}, "glibc", "live-growth", "accept_peer", 12, 30, true, "leak"},
    {"LeakMended", {"certificate_leak", "fixed"}, "glibc", ""},
    onConda({"CopiedNames", {"copied_names"}, "mimalloc", "live-growth", "remember_name", 170, 200, true, "leak"}),
    onConda({"CopiedNamesFreed", {"copied_names", "fixed"}, "mimalloc", ""}),
    {"DoublingBuffer", {"doubling_history"}, "glibc", "live-growth", "append_history", 52, 58, true},
    {"DoublingBufferBounded", {"doubling_history", "fixed"}, "glibc", ""},
    {"ManySmallLeaks", {"many_handlers"}, "glibc", "live-growth", "handle_", 7, 8, true, "leak"},
    {"ManyHandlersMended", {"many_handlers", "fixed"}, "glibc", ""},
    {"LingeringSessions", {"lingering_sessions"}, "glibc", "live-growth", "", 40, 85, true, "number of workers"},
    {"SessionsEnd", {"lingering_sessions", "fixed"}, "glibc", ""},
    {"LoadAndWait", {"sound_habits", "load-and-wait"}, "glibc", ""},
    {"Batches", {"sound_habits", "batches"}, "jemalloc", ""},
    {"TrimmedPeak", {"sound_habits", "trim"}, "glibc", ""},
    {"LeakThenSave", {"ways_to_stop", "save"}, "glibc", "live-growth", "open_session", 32, 39, true},
    {"LevelThenSave", {"ways_to_stop", "save", "fixed"}, "glibc", ""},
    {"LeakThenLinger", {"ways_to_stop", "linger"}, "glibc", "live-growth", "open_session", 32, 39, true},
    {"LevelThenLinger", {"ways_to_stop", "linger", "fixed"}, "glibc", ""},
    {"Backlog", {"backlog"}, "glibc", "burst", "read_chunk", 60, 250, false, "limit", "MALLOC_"},
    {"BacklogBounded", {"backlog", "fixed"}, "glibc", ""},
    {"WorkersWrite", {"forked_workers"}, "glibc", "copied-after-fork", "main", 350, 420},
    {"WorkersOnlyRead", {"forked_workers", "fixed"}, "glibc", ""},
}), nameOf);

INSTANTIATE_TEST_SUITE_P(Fragmentation, Troubles, eachOf({
    {"AlignedHeaders", {"spare_pages"}, "glibc", "padding", "make_header", 55, 64, false, "alignment"},
    {"OverwrittenKeys", {"overwritten_keys"}, "jemalloc", "pinned-holes", "set_key", 40, 55, false, "moving them"},
}), nameOf);

INSTANTIATE_TEST_SUITE_P(Retention, Troubles, eachOf({
    {"TopPin", {"top_pin"}, "glibc", "heap-top", "note_statistic", 135, 150, false, "malloc_trim(0)"},
    {"TopPinTrimmed", {"top_pin", "fixed"}, "glibc", ""},
    {"IdleThenShutdown", {"idle_then_shutdown"}, "glibc", "heap-top", "main", 80, 110, {}, "malloc_trim(0)"},
    {"MovingThreshold", {"moving_threshold"}, "glibc", "moved-threshold", "decode_picture", 130, 145, {}, kFixedThreshold, "malloc_trim"},
    {"MovingThresholdFixed", {"moving_threshold"}, kFixedThreshold + " glibc", ""},
    {"AlignedChurn", {"aligned_churn"}, "glibc", "unreusable-gaps", "make_tensor", 36, 1800, {}, kFixedThreshold},
    {"AlignedChurnMapped", {"aligned_churn"}, kFixedThreshold + " glibc", ""},
    {"AlignedChurnPlain", {"aligned_churn", "fixed"}, "glibc", ""},
    {"GrowingBuffer", {"growing_buffer"}, "tcmalloc", "unreusable-gaps", "append", 30, 500, {}, kDecommit},
    {"GrowingBufferDecommitted", {"growing_buffer"}, kDecommit + " tcmalloc", ""},
    {"BlockCache", {"block_cache"}, "glibc", "arena-peaks", "read_block", 90, 160, {}, "MALLOC_ARENA_MAX"},
    {"BlockCacheOneArena", {"block_cache"}, "MALLOC_ARENA_MAX=1 glibc", ""},
    {"RubyThreads", {"ruby", sourcePath("tests/cases/programs/thread_pool.rb")}, "glibc", "arena-peaks", "", 30, 150, {}, "MALLOC_ARENA_MAX=2", "", "burst"},
    {"Unpurged", {"burst_then_idle"}, "jemalloc", "unpurged", "", 60, 220, false, kPurging},
    {"Purged", {"burst_then_idle", "5"}, kPurging + " jemalloc", ""},
    {"ParkedThreads", {"parked_threads"}, "MALLOC_CONF=narenas:8 jemalloc", "unpurged", "", 100, 130, false, "narenas:8,background_thread:true"},
    {"LazilyFreed", {"burst_then_idle"}, kLazy + " jemalloc", "lazily-freed", "", 190, 220, false, "muzzy_decay_ms:0", "muzzy_decay_ms:-1"},
    {"FreedForGood", {"burst_then_idle"}, kNotLazy + " jemalloc", ""},
    {"HugePages", {"huge_pages"}, "MALLOC_CONF=narenas:64,thp:always jemalloc", "huge-pages", "", 100, 270, {}, "narenas:64,thp:never"},
    {"SmallPages", {"huge_pages"}, "MALLOC_CONF=narenas:64,thp:never jemalloc", ""},
}), nameOf);

INSTANTIATE_TEST_SUITE_P(OutsideMalloc, Troubles, eachOf({
    {"SharedBuffers", {"shared_buffers"}, "glibc", "shared-mappings", "redraw", 235, 241, true, "Unmap"},
    {"SharedBuffersUnmapped", {"shared_buffers", "fixed"}, "glibc", ""},
    {"MissedUnmap", {"missed_unmap"}, "glibc", "own-mappings", "look_up", 47, 51, true, "munmap"},
    {"MissedUnmapMended", {"missed_unmap", "fixed"}, "glibc", ""},
    {"FreedLazilyByItself", {"spare_pages", "lazy"}, "glibc", "lazily-freed", "use_scratch", 60, 64, false, "MADV_DONTNEED"},
    {"PythonCache", pythonCache("None"), "glibc", "unseen-allocator", "", 80, 200, true, "PYTHONMALLOC=malloc"},
    {"PythonCacheBounded", pythonCache("16"), "glibc", ""},
}), nameOf);
// clang-format on

TEST(Ranking, PutsResidentBytesBeforeReservedOnes) {
    for (const bool onOneCore : {false, true}) {
        const nlohmann::json sites = reportOn({"untouched_reserve"}, "glibc", onOneCore)["live_sites"];
        EXPECT_EQ(sites[0]["function"], "load_row");
        EXPECT_EQ(sites[0]["resident_bytes"], 100'000'000);
        EXPECT_EQ(sites[1]["function"], "reserve_table");
        EXPECT_EQ(sites[1]["bytes"], 600 << 20);
        EXPECT_LT(sites[1]["resident_bytes"], 5 << 20);
    }
}

TEST(Tree, RanksMappingsOverAllProcessesAndCountsAnInheritedOneOnce) {
    const nlohmann::json pool = reportOn({"buffer_pool"}, "glibc", false, {"--tree"})["mapping_sites"].at(0);
    EXPECT_EQ(pool["mappings"], 1);
    EXPECT_EQ(pool["resident_bytes"], 64 << 20);
}

TEST(Arenas, OfThreadsThatOutliveTheRunAreNotAbandoned) {
    for (const bool onOneCore : {false, true}) {
        const nlohmann::json arenas = reportOn({"parked_threads"}, "glibc", onOneCore)["arenas"];
        EXPECT_GE(arenas.size(), 2);
        for (const nlohmann::json& arena : arenas) EXPECT_EQ(arena["abandoned"], false) << arena["name"];
    }
}

}  // namespace
}  // namespace heapscape::testing
