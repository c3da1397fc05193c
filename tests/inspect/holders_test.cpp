// Who holds the blocks of a real program, as `inspect` and `record --scan` tell it.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/support/process.h"

namespace heapscape::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr uint64_t kRequests = 20'000;
constexpr uint64_t kPlanted = 2 * kRequests;

Words plantedLeaks(const std::string& program = "planted_leaks") {
    return {buildPath("tests/inspected/" + program), std::to_string(kRequests)};
}

class Holders : public ::testing::Test {
protected:
    void inspect(const Words& command, const Words& options = {}, const Words& environment = {}) {
        const Process program(command, {.environment = environment});
        ASSERT_TRUE(eventually([&] { return program.outputSoFar().ends_with("blocks\n"); }));
        const Outcome outcome = heapscape(
            Words{"inspect", std::to_string(program.pid()), "--max-pause", "60s", "--force", "-o", trace_} +
            options);
        ASSERT_EQ(outcome.status, 0) << outcome.err;
        readReport();
    }

    Outcome record(const Words& options, const Words& command) {
        Outcome outcome =
            heapscape(Words{"record", "--force", "-o", trace_} + options + Words{"--"} + command);
        readReport();
        return outcome;
    }

    void readReport() {
        text_ = heapscape({"report", trace_}).out;
        json_ = nlohmann::json::parse(heapscape({"report", trace_, "--json"}).out);
    }

    std::string ask(const std::string& query) const {
        const Outcome outcome = heapscape({"sql", trace_, "--csv", query});
        EXPECT_EQ(outcome.status, 0) << outcome.err;
        const std::string rows = outcome.out.substr(outcome.out.find('\n') + 1);
        return rows.substr(0, rows.find_last_not_of("\r\n") + 1);
    }

    void expectPlantedLeaksFound() const {
        const std::string planted =
            ask("select sum(own_blocks) from holders where path in ('no pointer found > shop::Receipt', "
                "'no pointer found > shop::Receipt > string')");
        EXPECT_GE(std::stoull(planted), kPlanted * 95 / 100);
        // The runtime may have dropped a block or two of its own.
        EXPECT_LE(json_["unreachable"]["blocks"], kPlanted + 5);
    }

    nlohmann::json findingOf(const std::string& cause) const {
        for (const nlohmann::json& finding : json_["findings"]) {
            if (finding["cause"] == cause) return finding;
        }
        ADD_FAILURE() << "no " << cause << " in\n" << text_;
        return {};
    }

    Scratch scratch_;
    const std::string trace_ = scratch_ / "holders.heapscape";
    std::string text_;
    nlohmann::json json_;
};

TEST_F(Holders, PlantedLeaksAreFoundAndTheCacheIsNamed) {
    inspect(plantedLeaks());
    expectPlantedLeaksFound();
    EXPECT_EQ(findingOf("unreachable")["function"], "shop::Receipt, no pointer found");

    const nlohmann::json& first = json_["holders"][0];
    EXPECT_EQ(first["name"], "shop::sessions");
    EXPECT_EQ(first["role"], "global");
    EXPECT_EQ(first["module"], "planted_leaks");
    EXPECT_GE(first["blocks"], 3 * kRequests * 95 / 100);  // stale pointers lead to a few
    EXPECT_THAT(first["path"].get<Words>(), Contains("shop::Session"));
    EXPECT_THAT(text_, HasSubstr("thread mailer-# > 40-byte block > shared shop::Job"));
    EXPECT_EQ(ask("select count(*) from live_blocks where site = 'shop::Session'"),
              std::to_string(kRequests));
    EXPECT_EQ(ask("select sum(held_bytes) from holders where parent is null"), json_["live_bytes"].dump());
    EXPECT_EQ(heapscape({"check", trace_}).status, 0);
}

TEST_F(Holders, WithoutSymbolsClassesAreStillNamedAndVariablesHaveOffsets) {
    inspect(plantedLeaks("stripped_leaks"));
    expectPlantedLeaksFound();
    EXPECT_THAT(json_["holders"][0]["name"].get<std::string>(), StartsWith("stripped_leaks+0x"));
    EXPECT_THAT(json_["holders"][0]["path"].get<Words>(), Contains("shop::Session"));
}

TEST_F(Holders, TwoRunsAgreeInTheirNames) {
    const std::string query = "select path from holders where held_bytes > 500000 order by path";
    inspect(plantedLeaks());
    const std::string first = ask(query);
    inspect(plantedLeaks(), {"--method", "copy"});
    EXPECT_THAT(first, HasSubstr("shop::Session > string"));
    EXPECT_EQ(ask(query), first);
}

TEST_F(Holders, ContentsAreStoredAndShownOnlyOnRequest) {
    inspect(plantedLeaks());
    EXPECT_EQ(ask("select count(contents) from holders"), "0");
    EXPECT_THAT(text_ + json_.dump(), Not(HasSubstr("secret-token")));
    inspect(plantedLeaks(), {"--contents"});
    EXPECT_THAT(text_, HasSubstr("\"secret-token-xxx"));
    EXPECT_THAT(json_["holders"][0]["contents"][0].get<std::string>(), HasSubstr("secret-token"));
}

TEST_F(Holders, WithoutAScanNothingIsClaimed) {
    inspect(plantedLeaks(), {"--no-scan"});
    EXPECT_TRUE(json_["unreachable"].is_null());
    EXPECT_TRUE(json_["holders"].is_null());
    EXPECT_THAT(text_, Not(HasSubstr("pointer")));
    record({}, {"true"});
    EXPECT_TRUE(json_["unreachable"].is_null());
}

TEST_F(Holders, AScanAtTheExitOfARecordingTellsALeakFromACache) {
    const Outcome outcome = record({"--scan", "--stacks", "all"}, plantedLeaks() + Words{"exit"});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr("scanned 1 process"));
    expectPlantedLeaksFound();
    const nlohmann::json& lost = json_["pointer_scan"]["unreachable_sites"][0];
    EXPECT_EQ(lost["function"], "printReceipt(long)");
    EXPECT_GE(lost["blocks"], kRequests * 95 / 100);
    EXPECT_EQ(json_["holders"][0]["name"], "shop::sessions");
    EXPECT_THAT(json_["holders"][0]["sites"][0]["stack"].get<Words>(), Contains("openSession(long)"));

    std::map<bool, std::string> remedies;
    for (const nlohmann::json& finding : json_["findings"])
        remedies[finding["function"] == "printReceipt(long)"] += finding["remedy"].get<std::string>();
    EXPECT_THAT(remedies[true], HasSubstr("before the last pointer to them is dropped")) << text_;
    EXPECT_THAT(remedies[false], HasSubstr("queue that shop::sessions leads to")) << text_;
}

TEST_F(Holders, AScanKeepsTheExitStatusAndTakesEveryProcess) {
    const Outcome outcome = record({"--scan"}, {"bash", "-c", "ls / >/dev/null; exit 7"});
    EXPECT_EQ(outcome.status, 7);
    EXPECT_THAT(outcome.err, HasSubstr("scanned 2 processes"));
}

TEST_F(Holders, AProcessThatOutlivesTheRecordingIsScannedAsItRuns) {
    const Process recorder(Words{buildPath("bin/heapscape"), "record", "--scan", "-o", trace_, "--"} +
                           plantedLeaks());
    ASSERT_TRUE(eventually([&] { return recorder.outputSoFar().ends_with("blocks\n"); }));
    ASSERT_EQ(heapscape({"stop", trace_}).status, 0);
    readReport();
    expectPlantedLeaksFound();
    EXPECT_THAT(text_, Not(HasSubstr("was exiting")));
}

TEST_F(Holders, AProgramThatIsKilledIsSaidToBeUnscanned) {
    const Outcome outcome = record({"--scan"}, {"bash", "-c", "kill -9 $$"});
    EXPECT_THAT(outcome.err, HasSubstr("nothing was scanned"));
    EXPECT_TRUE(json_["unreachable"].is_null());
}

}  // namespace
}  // namespace heapscape::testing
