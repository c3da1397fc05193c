// Allocators that no preloaded malloc can stand in front of are recorded in place, each as a heap.

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "formats/properties.h"
#include "formats/text.h"
#include "tests/recorder/recorded.h"
#include "tests/support/patching.h"

namespace heapscape::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class LinkedIn : public Recorded {
protected:
    void SetUp() override {
        SKIP_WITHOUT_PATCHING();
        Recorded::SetUp();
    }
    nlohmann::json reportOf(const Words& flags = {}) const {
        const Outcome report = heapscape(Words{"report", path, "--json"} + flags);
        EXPECT_EQ(report.status, 0) << report.err;
        return nlohmann::json::parse(report.out);
    }
    static const LoadedStream& poolNamed(const LoadedTrace& trace, const std::string& name) {
        return trace.streams.at(static_cast<size_t>(
            std::ranges::find(trace.streams, name, [](const LoadedStream& each) { return each.info.pool; }) -
            trace.streams.begin()));
    }
    static void expectMadeAndFreedOnce(const LoadedStream& heap, std::initializer_list<uint64_t> sizes) {
        for (const uint64_t size : sizes) {
            EXPECT_EQ(heap.made(size).size(), 1) << size;
            EXPECT_EQ(heap.released(size), 1) << size;
        }
    }
};
HEAPSCAPE_ON(LinkedIn, "glibc");

TEST_P(LinkedIn, EachCallOfJemallocCountsOnce) {
    const LoadedTrace& trace = recordUnchanged({program("linked_calls")});
    const LoadedStream& heap = trace.first();
    EXPECT_THAT(outcome.err, Not(HasSubstr("warning")));
    EXPECT_EQ(property::warnings(heap.info.properties), Words{});
    EXPECT_EQ(heap.info.allocator, "jemalloc");
    expectMadeAndFreedOnce(
        heap, {5003, 5009, 5011, 50021, 5021, 5023, 5039, 5051, 5059, 5077, 5081, 5087, 5099, 5101});
    EXPECT_EQ(heap.made(5003).at(0).usable, Bytes{5120});
    EXPECT_EQ(heap.made(5003).at(0).arena, ArenaId{0});
    EXPECT_TRUE(trace.functionsOf(heap.made(5003).at(0)).starts_with("main;"));
    EXPECT_EQ(heap.made(5077).at(0).alignmentLog2, 7);
    EXPECT_EQ(heap.made(5081).at(0).op, Op::Calloc);
    EXPECT_EQ(heap.notesOf(NoteKind::Tuning).at(0).text, "mallctl arena.4096.purge");
    EXPECT_FALSE(heap.notesOf(NoteKind::Map).empty());
    EXPECT_FALSE(heap.notesOf(NoteKind::Purge).empty());
    EXPECT_EQ(property::text(heap.info.properties, property::kAllocatorSettings),
              "MALLOC_CONF=dirty_decay_ms:1234\n");
    EXPECT_EQ(property::text(heap.info.properties, property::kUnseenAllocators).value_or(""), "");

    const LoadedStream& child = trace.streams.back();
    EXPECT_EQ(child.info.allocator, "jemalloc");
    EXPECT_EQ(child.info.beginning, Beginning::Forked);
    expectMadeAndFreedOnce(child, {5113});
}

TEST_P(LinkedIn, OperatorsSurviveAHandlerAndAnException) {
    for (const auto& [name, allocator] : {std::pair{"linked_new", "jemalloc"},
                                          {"linked_new_on_malloc", "jemalloc"},
                                          {"linked_new_on_tcmalloc", "tcmalloc"}}) {
        SCOPED_TRACE(name);
        const LoadedStream& heap = recordUnchanged({program(name)}).first();
        EXPECT_EQ(heap.info.allocator, allocator);
        EXPECT_NE(property::text(heap.info.properties, property::kArenas), "seen") << "those are glibc's";
        expectMadeAndFreedOnce(heap, {5003, 5120, 5009, 5011, 5021});
        const Address large = heap.made(20 << 20).at(0).returned;
        EXPECT_TRUE(std::ranges::any_of(heap.notesOf(NoteKind::Map), [&](const Note& map) {
            return AddressRange{map.address, map.address + map.size}.contains(large + Bytes{10 << 20});
        }));
    }
}

TEST_P(LinkedIn, LiveBytesAreTheProgramsOwnCountAndTheLeakIsFound) {
    for (const char* name : {"linked_leak", "linked_leak_without_sizes"}) {
        record({program(name)});
        const nlohmann::json report = reportOf();
        const Words own = split(outcome.out, ' ');
        EXPECT_EQ(report["live_bytes"], std::stoull(own.at(0))) << name;
        EXPECT_EQ(report["usable_bytes"], std::stoull(own.at(1))) << name;
        EXPECT_EQ(report["findings"][0]["cause"], "live-growth");
        EXPECT_EQ(report["findings"][0]["function"], "remember");
        const std::string source = readFile(sourcePath("tests/recorder/programs/linked_leak.c"));
        EXPECT_EQ(report["findings"][0]["line"],
                  1 + std::ranges::count(source.substr(0, source.find("the leak")), '\n'));
    }
}

TEST_P(LinkedIn, ASeparateDebugFileServesForSymbols) {
    const std::string copy = scratch / "program";
    ASSERT_EQ(run({"objcopy", "--only-keep-debug", program("linked_in"), copy + ".debug"}).status, 0);
    ASSERT_EQ(
        run({"objcopy", "-S", "--add-gnu-debuglink", copy + ".debug", program("linked_in"), copy}).status, 0);
    expectMadeAndFreedOnce(record({copy}).first(), {5003});
}

TEST_P(LinkedIn, WhatCannotBeSeenWholeIsRefusedWithTheCommandThatServes) {
    for (const auto& [name, reason] :
         {std::pair{"linked_in_stripped", "because the file is stripped"},
          {"linked_in_inlined", "because the compiler has inlined it into main"}}) {
        const LoadedTrace& trace = record({program(name)});
        EXPECT_EQ(trace.made(5003), 0);
        const Words lines = split(outcome.err, '\n');
        ASSERT_EQ(lines.size(), 2) << outcome.err;
        EXPECT_THAT(lines[0], HasSubstr(reason));
        EXPECT_THAT(lines[0],
                    HasSubstr("heapscape inspect " + std::to_string(trace.first().info.pid) + " --every"));
        EXPECT_THAT(reportOf()["warnings"].dump(), HasSubstr(reason));
        EXPECT_THAT(heapscape({"diff", path, "--allocator", "mimalloc"}).out, HasSubstr("was not recorded"));
    }
}

TEST_P(LinkedIn, TwoAllocatorsAreTwoHeapsWithOneVerdict) {
    record({program("two_heaps")});
    for (const Words& flags : {Words{}, Words{"--pool", "jemalloc"}, Words{"--pool", "glibc"}}) {
        const nlohmann::json report = reportOf(flags);
        EXPECT_EQ(report["heaps"][0]["name"], flags.empty() ? "jemalloc" : flags[1]);
        ASSERT_EQ(report["heaps"].size(), 2);
        for (const nlohmann::json& heap : report["heaps"]) {
            const uint64_t own = heap["name"] == "glibc" ? 16 << 20 : 24 << 20;
            EXPECT_EQ(heap["live_bytes"], own);
            EXPECT_NEAR(heap["resident_bytes"].get<double>(), static_cast<double>(own), 5 << 20);
        }
        ASSERT_EQ(report["findings"].size(), 1) << report["findings"];
        EXPECT_EQ(report["findings"][0]["cause"], "live-growth");
        EXPECT_EQ(report["findings"][0]["function"], "leak_in_library");
    }
    EXPECT_THAT(heapscape({"report", path}).out, HasSubstr("`--pool glibc` shows it"));
    EXPECT_THAT(heapscape({"report", path, "--tree"}).out, HasSubstr("40.0 MiB"));
    EXPECT_EQ(heapscape({"diff", path, "--pool", "glibc", "--allocator", "jemalloc"}).status, 0);
}

TEST_P(LinkedIn, RemediesAreInTheProgramsOwnSpelling) {
    record({program("two_heaps"), "idle"}, {},
           {.environment = {"_RJEM_MALLOC_CONF=narenas:3", "MALLOC_CONF=tcache_max:32768"}});
    const nlohmann::json report = reportOf({"--at", "end"});
    EXPECT_THAT(report["findings"].dump(),
                HasSubstr("Set _RJEM_MALLOC_CONF=narenas:3,background_thread:true"));
    EXPECT_THAT(report["findings"].dump(), HasSubstr("_rjem_mallctl("));

    const std::string replayed = scratch / "replayed";
    const Outcome replay = heapscape(
        {"replay", path, "-o", replayed, "--allocator", "_RJEM_MALLOC_CONF=dirty_decay_ms:0 jemalloc"});
    ASSERT_EQ(replay.status, 0) << replay.err;
    const LoadedTrace again(replayed);
    EXPECT_GT(again.first().notesOf(NoteKind::Purge).size(), 100);
    EXPECT_EQ(property::text(again.first().info.properties, property::kAllocatorSettings),
              "_RJEM_MALLOC_CONF=dirty_decay_ms:0\n");
}

TEST_P(LinkedIn, ALibraryIsPatchedBeforeItsConstructor) {
    const LoadedTrace& trace =
        recordUnchanged({program("opens_module"), program("libprivate_heap.so"), std::to_string(RTLD_LAZY)},
                        {}, {.environment = {"GLIBC_TUNABLES=glibc.rtld.optional_static_tls=8192"}});
    expectMadeAndFreedOnce(trace.first(), {5003});
    expectMadeAndFreedOnce(poolNamed(trace, "jemalloc"), {6007});
    EXPECT_EQ(poolNamed(trace, "jemalloc").made(6011).size(), 1);
}

TEST_P(LinkedIn, ItIsPatchedWhileTheRecordingIsPaused) {
    EXPECT_EQ(record({program("linked_in")}, {"--paused"}).first().info.allocator, "jemalloc");
}

TEST_P(LinkedIn, MimallocsHeapsAreRecordedToTheirEnd) {
    if (condaAllocators().empty()) GTEST_SKIP() << whyNoCondaAllocators();
    const LoadedTrace& trace =
        recordUnchanged({program("mimalloc_heaps"), condaAllocators() + "/without-malloc/libmimalloc.so.3"});
    const LoadedStream& heap = poolNamed(trace, "mimalloc");
    expectMadeAndFreedOnce(heap, {6007, 18, 6011, 6037});
    EXPECT_EQ(heap.made(6007).at(0).op, Op::Malloc);
    EXPECT_EQ(heap.made(60013).at(0).alignmentLog2, 6);
    EXPECT_EQ(heap.released(60013), 0);
    EXPECT_EQ(heap.released(6029), 100);
    EXPECT_EQ(heap.released(37), 100);
}

using DeepBound = Recorded;
HEAPSCAPE_ON(DeepBound, "glibc", "jemalloc");

TEST_P(DeepBound, LibraryIsRecordedOnGlibc) {
    for (const int binding : {RTLD_LAZY, RTLD_NOW}) {
        const LoadedTrace& trace = recordUnchanged(
            {program("opens_module"), program("libdeep.so"), std::to_string(binding | RTLD_DEEPBIND)});
        const LoadedStream& heap = trace.streams.back();
        EXPECT_EQ(heap.info.allocator, "glibc");
        EXPECT_EQ(heap.released(6007), 1);
        EXPECT_EQ(heap.released(6011), 1);
        EXPECT_TRUE(trace.functionsOf(heap.made(6011).at(0)).starts_with("run;main;"));
        EXPECT_EQ(trace.first().made(5003).size(), 1);
        EXPECT_EQ(std::ranges::count(trace.first().notesOf(NoteKind::OwnMap), Bytes{37 << 12}, &Note::size),
                  1);
    }
}

}  // namespace
}  // namespace heapscape::testing
