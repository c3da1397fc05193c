// The hazard `trace-bigger-than-ram`, in small: with the live heap the same, a longer run takes no more
// memory.
#include <gtest/gtest.h>

#include <map>

#include "tests/support/process.h"

namespace heapscape::testing {
namespace {

// Of each command, in KiB. The program makes about 1.33 events for each call.
std::map<std::string, long> peaksFor(uint64_t calls) {
    const Scratch scratch;
    const std::string trace = scratch / "t.heapscape";
    std::vector<Words> commands = {
        {"record", "-o", trace, "--max-wait", "1m", "--", buildPath("tests/recorded/counting"), "1",
         std::to_string(calls)},
        {"report", trace},
        {"check", trace},
        {"export", trace, "--format", "pprof", "-o", scratch / "out.pb.gz"},
        {"replay", trace, "--allocator", "glibc", "-o", scratch / "out.heapscape"}};
    if (std::filesystem::exists(buildPath("bin/heapscape-viewer")))
        commands.push_back({"graph", trace, "-o", scratch / "out.png"});
    std::map<std::string, long> peaks;
    for (const Words& command : commands) {
        const Outcome outcome = heapscape(command, {.environment = {"XDG_CACHE_HOME=" + scratch / "cache"}});
        EXPECT_EQ(outcome.status, 0) << command[0] << ": " << outcome.err;
        peaks[command[0]] = outcome.peakResidentKiB;
    }
    return peaks;
}

TEST(LongRun, MemoryFollowsTheLiveHeapAndNotTheEvents) {
    constexpr long kShort = 3'000'000;
    constexpr long kLong = 12'000'000;
    // Keeping one word of each further call would take twice this.
    constexpr long kAllowedKiB = (kLong - kShort) * 4 / 1024;
    const auto ofShort = peaksFor(kShort);
    for (const auto& [command, peak] : peaksFor(kLong))
        EXPECT_LT(peak, ofShort.at(command) + kAllowedKiB) << command;
}

}  // namespace
}  // namespace heapscape::testing
