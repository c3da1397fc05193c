// hsmalloc and hsslab beside the allocators that people run today: plain builds, real runs.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "tests/bench/bench.h"
#include "tests/support/system_mimalloc.h"

namespace heapscape::bench {
namespace {

using namespace testing;
using Table = std::vector<std::vector<std::string>>;

struct Allocator {
    std::string name;
    std::string library;
};

const std::vector<Allocator>& allocators() {
    static const std::vector<Allocator> all = {
        {"glibc", ""},
        {"jemalloc", "libjemalloc.so.2"},
        {"tcmalloc", "libtcmalloc_minimal.so.4"},
        {"mimalloc", testing::systemMimalloc()},
        {"hsmalloc", buildPath("lib/libhsmalloc.so")},
        {"hsslab", buildPath("lib/libhsslab.so")},
    };
    return all;
}

const Words kSamples = {"groups", "loop",          "factor",         "producer-consumer", "swiss-cheese",
                        "grid",   "false-sharing", "abandoned-pool", "large-blocks"};

struct Cost {
    double seconds;
    double peakMiB;
};

// GNU time measures the peak: one taken here would start from this process's own size.
Words wrapperFor(const Allocator& allocator) {
    return {"/usr/bin/time", "-f", "%M", "env", "LD_PRELOAD=" + allocator.library};
}

Cost costOf(const Words& command) {
    const Outcome outcome = mustRun(command);
    // The loader only warns of a missing library, and the figures would then be glibc's.
    if (outcome.err.find_first_not_of("0123456789\n") != std::string::npos)
        throw std::runtime_error(outcome.err);
    return {outcome.seconds, std::stod(outcome.err) / 1024};
}

Words commandFor(const std::string& name, const Allocator& allocator) {
    if (std::count(kSamples.begin(), kSamples.end(), name) == 0) return workload(name, wrapperFor(allocator));
    return wrapperFor(allocator) + Words{buildPath("samples/" + name)};
}

std::vector<std::string> heading(const std::string& first) {
    std::vector<std::string> row = {first};
    for (const Allocator& allocator : allocators()) row.push_back(allocator.name);
    return row;
}

// By allocator: the medians of its time relative to jemalloc's in the same round, and of its peak.
std::map<std::string, Cost> measure(const std::string& name, int rounds, double& jemallocSeconds) {
    std::map<std::string, std::vector<double>> seconds;
    std::map<std::string, std::vector<double>> peaks;
    for (int round = 0; round < rounds; ++round) {
        for (size_t turn = 0; turn < allocators().size(); ++turn) {
            const Allocator& allocator = allocators()[(turn + round) % allocators().size()];
            const Cost cost = costOf(commandFor(name, allocator));
            seconds[allocator.name].push_back(cost.seconds);
            peaks[allocator.name].push_back(cost.peakMiB);
        }
    }
    std::map<std::string, Cost> medians;
    for (auto [allocator, ratios] : seconds) {
        for (int round = 0; round < rounds; ++round) ratios[round] /= seconds["jemalloc"][round];
        medians[allocator] = {median(ratios), median(peaks[allocator])};
    }
    jemallocSeconds = median(seconds["jemalloc"]);
    return medians;
}

void compare(const Settings& settings) {
    Table times = {heading("time / jemalloc's")};
    Table peaks = {heading("peak resident MiB")};
    times[0].push_back("jemalloc, s");
    peaks[0].push_back("hsmalloc / best other");
    std::map<std::string, std::vector<double>> allTimes;
    std::map<std::string, std::vector<double>> allPeaks;
    for (const std::string& name : workloadNames() + kSamples) {
        if (!settings.wants(name)) continue;
        double jemallocSeconds = 0;
        auto costs = measure(name, settings.rounds, jemallocSeconds);
        times.push_back({name});
        peaks.push_back({name});
        for (const Allocator& allocator : allocators()) {
            const Cost cost = costs[allocator.name];
            times.back().push_back(fmt::format("{:.2f}", cost.seconds));
            peaks.back().push_back(fmt::format("{:.1f}", cost.peakMiB));
            allTimes[allocator.name].push_back(cost.seconds);
            allPeaks[allocator.name].push_back(cost.peakMiB);
        }
        const double best = std::min({costs["glibc"].peakMiB, costs["jemalloc"].peakMiB,
                                      costs["tcmalloc"].peakMiB, costs["mimalloc"].peakMiB});
        times.back().push_back(fmt::format("{:.2f}", jemallocSeconds));
        peaks.back().push_back(fmt::format("{:.2f}", costs["hsmalloc"].peakMiB / best));
    }
    if (allTimes.empty()) return;
    times.push_back({"geometric mean"});
    peaks.push_back({"geometric mean"});
    for (const Allocator& allocator : allocators()) {
        times.back().push_back(fmt::format("{:.2f}", geometricMean(allTimes[allocator.name])));
        peaks.back().push_back(fmt::format("{:.1f}", geometricMean(allPeaks[allocator.name])));
    }
    printTable(times);
    printTable(peaks);
}

// Each thread does the same work, so perfect scaling doubles the throughput.
void scale(const Settings& settings) {
    std::map<std::string, std::vector<double>> gains;
    for (int round = 0; round < settings.rounds; ++round) {
        for (const Allocator& allocator : allocators()) {
            const Words loop = commandFor("loop", allocator);
            gains[allocator.name].push_back(2 * costOf(loop + Words{"1"}).seconds /
                                            costOf(loop + Words{"2"}).seconds);
        }
    }
    Table table = {heading("loop, pinned"), {"throughput, 2 threads / 1"}, {"that / mimalloc's"}};
    for (const Allocator& allocator : allocators()) {
        table[1].push_back(fmt::format("{:.2f}", median(gains[allocator.name])));
        table[2].push_back(fmt::format("{:.2f}", median(gains[allocator.name]) / median(gains["mimalloc"])));
    }
    printTable(table);
}

const Benchmark kCompare("allocators", "time and peak memory of six allocators", compare);
const Benchmark kScale("scaling", "six allocators, from one thread to two", scale);

}  // namespace
}  // namespace heapscape::bench
