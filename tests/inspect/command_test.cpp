// `heapscape inspect` as a user meets it: its answers, its trace, and what it says when it cannot have the
// heap.
#include <gmock/gmock.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "formats/text.h"
#include "recorder/system/process_folder.h"
#include "tests/support/process.h"

namespace heapscape::testing {
namespace {

using ::testing::HasSubstr;
using Report = nlohmann::json;

constexpr double kMebibyte = 1 << 20;

class Staged {
public:
    explicit Staged(const std::string& trouble, const Words& environment = {}, const Words& wrapper = {})
        : process_(wrapper + Words{buildPath("tests/inspected/staged"), trouble},
                   {.environment = environment}) {
        EXPECT_TRUE(eventually([&] { return process_.outputSoFar() == "ready\n"; }));
    }

    std::string pid() const { return std::to_string(process_.pid()); }
    // The kernel's figure.
    double anonymous() const {
        return 1024 *
               std::stod(recorder::statusField(readFile("/proc/" + pid() + "/smaps_rollup"), "Anonymous"));
    }
    void trim() const {
        kill(process_.pid(), SIGUSR1);
        EXPECT_TRUE(eventually([&] { return process_.outputSoFar().ends_with("trimmed\n"); }));
    }

private:
    Process process_;
};

Report jsonFrom(const Words& arguments) {
    const Outcome outcome = heapscape(arguments + Words{"--json"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return Report::parse(outcome.out);
}

Report inspected(const std::string& pid, const Words& flags = {}) {
    return jsonFrom(Words{"inspect", pid, "--max-pause", "30s"} + flags);
}

TEST(InspectCommand, NamesEachCauseThatOneLookCanShow) {
    for (const auto& [trouble, cause] :
         {std::pair("holes", "pinned-holes"), std::pair("top", "heap-top"),
          std::pair("arenas", "arena-peaks"), std::pair("mappings", "own-mappings")}) {
        const Staged staged(trouble);
        const Report report = inspected(staged.pid());
        EXPECT_EQ(report["findings"][0]["cause"], cause) << report["explanation"];
        EXPECT_NEAR(report["resident"]["total"], staged.anonymous(), kMebibyte) << trouble;
    }
    EXPECT_EQ(inspected(Staged("none").pid())["verdict"], "healthy");
}

TEST(InspectCommand, ForecastsWhatATrimReturns) {
    for (const char* trouble : {"top", "arenas", "holes"}) {
        const Staged staged(trouble);
        const double forecast = inspected(staged.pid())["trim"]["bytes"];
        const double before = staged.anonymous();
        staged.trim();
        EXPECT_NEAR(before - staged.anonymous(), forecast, kMebibyte) << trouble;
    }
}

TEST(InspectCommand, WhatOnlyHistoryTellsIsNull) {
    const Report report = inspected(Staged("holes").pid());
    for (const char* key :
         {"/events", "/allocations", "/peak_live_bytes", "/peak_resident_bytes", "/findings/0/growing",
          "/pinning_sites/0/median_age_ns", "/arenas/0/allocations", "/arenas/0/remote_frees",
          "/arenas/0/size_classes/0/allocations", "/inspection/grew"})
        EXPECT_TRUE(report.at(Report::json_pointer(key)).is_null()) << key;
    EXPECT_EQ(report["live_blocks"], 100'000 / 6 + 2);
    EXPECT_GT(report["inspection"]["pause_ns"], 0);
}

TEST(InspectCommand, ItsFileIsAnOrdinaryTrace) {
    const Scratch scratch;
    const std::string whole = scratch / "whole";
    const std::string holed = scratch / "holed";
    inspected(Staged("none").pid(), {"-o", whole});
    const Report report = inspected(Staged("holes").pid(), {"-o", holed});
    EXPECT_EQ(jsonFrom({"report", holed}), report);
    EXPECT_EQ(jsonFrom({"sql", holed, "select count(*) n from live_blocks"})[0]["n"], report["live_blocks"]);
    for (const Words& command : {Words{"check", holed}, Words{"diff", whole, holed},
                                 Words{"export", holed, "--format", "folded", "-o", "-"},
                                 Words{"export", holed, "--format", "prometheus", "-o", "-"},
                                 Words{"report", holed, "--by", "pinned"}}) {
        const Outcome outcome = heapscape(command);
        EXPECT_EQ(outcome.status, 0) << command[0] << outcome.err;
        EXPECT_NE(outcome.out, "") << command[0];
    }
    for (const Words& command : {Words{"advise", holed}, Words{"report", holed, "--by", "peak"},
                                 Words{"export", holed, "--format", "utrace", "-o", "-"}})
        EXPECT_THAT(heapscape(command).err, HasSubstr("it is an inspection")) << command[0];
    EXPECT_THAT(heapscape({"inspect", Staged("none").pid(), "-o", holed}).err, HasSubstr("--force"));
}

TEST(InspectCommand, RepeatedInspectionsShowWhatGrew) {
    const Staged growing("growing");
    const Scratch scratch;
    Process inspector({buildPath("bin/heapscape"), "inspect", growing.pid(), "--every", "250ms",
                       "--max-pause", "30s", "-o", scratch / "t", "--json"});
    ASSERT_TRUE(eventually([&] {
        return heapscape({"sql", scratch / "t", "--csv", "select count(*) >= 4 from samples"})
                   .out.find('1') != std::string::npos;
    }));
    kill(inspector.pid(), SIGINT);
    const Report report = Report::parse(inspector.wait().out);
    EXPECT_EQ(report["findings"][0]["cause"], "live-growth") << report["explanation"];
    EXPECT_EQ(report["findings"][0]["growing"], true);
    // Every block that came after the first inspection is one of 2,008 bytes.
    const Report& gain = report["inspection"]["grew"][0];
    EXPECT_EQ(gain["gained_bytes"], 2008 * gain["gained_blocks"].get<int>());
    EXPECT_EQ(jsonFrom({"report", scratch / "t", "--at", "start"})["live_bytes"].get<int>() +
                  gain["gained_bytes"].get<int>(),
              report["live_bytes"]);
    EXPECT_EQ(heapscape({"check", scratch / "t"}).status, 0);

    const Report steady = inspected(Staged("none").pid(), {"--every", "100ms", "--duration", "600ms"});
    EXPECT_EQ(steady["verdict"], "healthy");
    EXPECT_EQ(steady["inspection"]["grew"], Report::array());
}

TEST(InspectCommand, ATreeAddsUpAndShowsItsCopies) {
    const Staged parent("workers");
    const Report report = inspected(parent.pid(), {"--tree"});
    EXPECT_EQ(report["processes"].size(), 3U);
    EXPECT_NEAR(report["tree"]["end_bytes"], 3 * parent.anonymous(), 6 * kMebibyte);
    EXPECT_EQ(report["findings"][0]["cause"], "copied-after-fork");
}

TEST(InspectCommand, FindsTheHeapOfAProcessInAContainer) {
    const Words contained{"unshare", "--user", "--map-root-user", "--pid",       "--mount",
                          "--net",   "--fork", "--kill-child",    "--mount-proc"};
    if (run(contained + Words{"true"}).status != 0) GTEST_SKIP() << "namespaces cannot be made here";
    const Staged outer("holes", {}, contained);
    const std::string pid =
        std::to_string(recorder::ProcessFolder(std::stoi(outer.pid())).descendants().at(0));
    const Report report = inspected(pid);
    EXPECT_EQ(report["inspection"]["from"], "a clone");
    EXPECT_EQ(report["findings"][0]["cause"], "pinned-holes");
    EXPECT_EQ(run({"ps", "-o", "pid=", "--ppid", pid}).out, "");
}

TEST(InspectCommand, HasWhatACloneWouldLack) {
    EXPECT_EQ(inspected(Staged("uninherited").pid(), {"--method", "clone"})["live_blocks"], 100'000);
}

TEST(InspectCommand, FindsAlignedBlocksThatReallocHasRemapped) {
    const Report report = inspected(Staged("realigned").pid());
    EXPECT_NEAR(report["live_bytes"], 36 * kMebibyte + 300'000, 20'000);
    EXPECT_EQ(report["warnings"], Report::array());
}

TEST(InspectCommand, ProtectedMemoryIsListedAndSearchedForPointers) {
    const Report report = inspected(Staged("protected").pid());
    EXPECT_EQ(report["unreachable"]["blocks"], 0);
    EXPECT_NEAR(report["mapping_sites"][0]["resident_bytes"], 100 * kMebibyte, kMebibyte);
}

TEST(InspectCommand, LostBlocksThatTakeNoPagesAreNoFinding) {
    const Report report = inspected(Staged("untouched").pid());
    EXPECT_GT(report["unreachable"]["bytes"], 50 * kMebibyte);
    EXPECT_EQ(report["verdict"], "healthy") << report["explanation"];
}

TEST(InspectCommand, TheFirstThreadMayHaveExited) {
    const Staged staged("headless");
    ASSERT_TRUE(
        eventually([&] { return recorder::ProcessFolder(std::stoi(staged.pid())).threads().size() == 1; }));
    for (const char* method : {"clone", "copy"})
        EXPECT_GE(inspected(staged.pid(), {"--method", method})["live_blocks"], 100'000) << method;
}

TEST(InspectCommand, ChildrenThatWereLeftOutAreMentioned) {
    EXPECT_THAT(inspected(Staged("workers").pid())["warnings"].dump(), HasSubstr("2 more processes"));
}

void expectOnlyMappings(const Report& report, const Staged& staged, const std::string& why) {
    EXPECT_THAT(report["inspection"]["why_no_blocks"].get<std::string>(), HasSubstr(why));
    for (const char* key :
         {"/verdict", "/live_bytes", "/live_blocks", "/resident/live", "/resident/outside_malloc", "/trim"})
        EXPECT_TRUE(report.at(Report::json_pointer(key)).is_null()) << key;
    EXPECT_NEAR(report["resident"]["total"], staged.anonymous(), kMebibyte);
    EXPECT_GT(report["mapping_sites"][0]["resident_bytes"], staged.anonymous() / 2);
}

TEST(InspectCommand, ACorruptHeapGivesTheMappings) {
    const Staged staged("corrupt");
    expectOnlyMappings(inspected(staged.pid()), staged, "impossible size 0x4141414141414141");
}

TEST(InspectCommand, AnUnknownAllocatorGivesTheMappings) {
    const Staged staged("none", {"LD_PRELOAD=libtcmalloc_minimal.so.4"});
    expectOnlyMappings(inspected(staged.pid()), staged, "tcmalloc");
    EXPECT_THAT(heapscape({"inspect", staged.pid(), "--max-pause", "30s"}).out, HasSubstr("by mapping"));
}

TEST(InspectCommand, TooShortAPauseGivesTheMappingsAndALongerOne) {
    const Staged staged("none");
    for (const char* method : {"clone", "copy"})
        expectOnlyMappings(jsonFrom({"inspect", staged.pid(), "--method", method, "--max-pause", "0.2ms"}),
                           staged, "--max-pause");
}

TEST(InspectCommand, BadArgumentsAreNamed) {
    for (const auto& [arguments, said] :
         {std::pair(Words{"4194399"}, "no such process"), std::pair(Words{"/no/core"}, "/no/core"),
          std::pair(Words{"4194399", "--every", "0s"}, "--every"),
          std::pair(Words{"4194399", "--duration", "1s"}, "--every"),
          std::pair(Words{"core", "--tree"}, "running process"),
          std::pair(Words{"4194399", "--top", "x"}, "--top")}) {
        const Outcome outcome = heapscape(Words{"inspect"} + arguments);
        EXPECT_EQ(outcome.status, 1) << said;
        EXPECT_THAT(outcome.err, HasSubstr(said));
    }
}

}  // namespace
}  // namespace heapscape::testing
