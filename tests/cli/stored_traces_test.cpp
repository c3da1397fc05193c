// A trace that a release has stored opens, whole, in every later one, and on any processor.
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "tests/support/process.h"

namespace heapscape::testing {
namespace {

std::string storedTrace(const std::string& name) {
    return sourcePath("tests/formats/fixtures/" + name + ".heapscape");
}

nlohmann::json reportOfStored(const std::string& name, const Words& flags = {}) {
    const Outcome outcome = heapscape(Words{"report", storedTrace(name), "--json"} + flags);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
}

TEST(StoredTraces, EachIsSoundAndCanBeRead) {
    for (const char* name : {"version1", "version2", "version2-aarch64", "version2-inspection"}) {
        const std::string trace = storedTrace(name);
        for (const Words& command : {Words{"check", trace}, Words{"report", trace},
                                     Words{"sql", trace, "select count(*) from events"},
                                     Words{"export", trace, "--format", "folded", "-o", "-"}}) {
            const Outcome outcome = heapscape(command);
            EXPECT_EQ(outcome.status, 0) << command[0] << " " << name << ": " << outcome.err;
        }
    }
}

// These two are of Python on AArch64, with pages of 16 KiB. The figures are those that were reported there.
TEST(StoredTraces, ARecordingKeepsItsPagesPythonFramesAndScan) {
    const nlohmann::json end = reportOfStored("version2-aarch64");
    EXPECT_EQ(end["events"], 3592);
    EXPECT_EQ(end["resident"]["total"], 180 * 16384);
    EXPECT_EQ(end["resident"]["retained"], 55 * 16384);
    EXPECT_EQ(end["pointer_scan"]["blocks"], 14);
    EXPECT_EQ(end["unreachable"]["blocks"], 0);

    // That line appends 500 arrays to a list.
    const nlohmann::json site = reportOfStored("version2-aarch64", {"--at", "2707"})["live_sites"][0];
    EXPECT_EQ(site["function"], "remember");
    EXPECT_EQ(site["line"], 6);
    EXPECT_EQ(site["blocks"], 501);
}

TEST(StoredTraces, InspectionsKeepTheirBlocksHoldersAndGrowth) {
    const nlohmann::json last = reportOfStored("version2-inspection");
    EXPECT_EQ(last["inspection"]["count"], 3);
    EXPECT_EQ(last["live_blocks"], 900);
    EXPECT_EQ(last["resident"]["total"], 315 * 16384);
    EXPECT_EQ(last["holders"][0]["blocks"], 828);
    EXPECT_EQ(last["inspection"]["grew"][0]["gained_blocks"], 76);
}

}  // namespace
}  // namespace heapscape::testing
