// How fast `heapscape report` reads real recordings, and how indexing scales.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "formats/store/trace_reader.h"
#include "formats/text.h"
#include "tests/bench/bench.h"
#include "tests/bench/large_trace.h"

namespace heapscape::bench {
namespace {

using testing::Outcome;
using testing::Scratch;
using testing::Words;
using namespace testing;

std::string heapscapePath() {
    return testing::buildPath("bin/heapscape");
}

Outcome report(const std::string& trace, const Scratch& cache, const Words& options = {}) {
    return mustRun(Words{heapscapePath(), "report", trace} + options,
                   {.environment = {"XDG_CACHE_HOME=" + cache.path().string()}, .timeoutSeconds = 900});
}

uint64_t eventsIn(const std::string& trace) {
    const TraceReader reader(trace);
    uint64_t events = 0;
    for (const StreamInfo& stream : reader.streams()) events += stream.events();
    return events;
}

std::string rate(uint64_t events, double seconds) {
    return fmt::format("{:.1f}", static_cast<double>(events) / seconds / 1e6);
}

void reportSpeed(const Settings& settings) {
    std::vector<std::vector<std::string>> rows = {
        {"workload", "events", "first report, s", "its CPU, s", "million events/s", "again, s"}};
    for (const std::string& name : workloadNames()) {
        if (!settings.wants(name)) continue;
        const Scratch scratch;
        const std::string trace = scratch / "trace.heapscape";
        mustRun(workload(name, {heapscapePath(), "record", "-o", trace, "--"}));
        std::vector<double> first;
        std::vector<double> cpu;
        std::vector<double> again;
        for (int round = 0; round < settings.rounds; ++round) {
            const Scratch cache;
            const Outcome outcome = report(trace, cache);
            first.push_back(outcome.seconds);
            cpu.push_back(outcome.cpuSeconds);
            again.push_back(report(trace, cache).seconds);
        }
        const uint64_t events = eventsIn(trace);
        rows.push_back({name, formatCount(events), fmt::format("{:.2f}", median(first)),
                        fmt::format("{:.2f}", median(cpu)), rate(events, median(first)),
                        fmt::format("{:.2f}", median(again))});
    }
    printTable(rows);
}

Bytes sizeOfFolder(const std::filesystem::path& folder) {
    Bytes total;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
        if (entry.is_regular_file()) total += Bytes{entry.file_size()};
    }
    return total;
}

void indexScale(const Settings& settings) {
    // A prime number of instants falls at every distance from the checkpoints.
    constexpr uint64_t kInstants = 11;
    std::vector<std::vector<std::string>> rows = {{"events", "live blocks", "trace", "index",
                                                   "first report, s", "its CPU, s", "million events/s",
                                                   "peak memory", "--at, median s", "--at, worst s"}};
    for (const auto& [name, scale] : {std::pair("tenth", kTenthScale), std::pair("full", kFullScale)}) {
        if (!settings.wants(name)) continue;
        const std::string trace = largeTrace(scale);
        const Scratch cache;
        const Outcome first = report(trace, cache);
        std::vector<double> later;
        for (uint64_t i = 1; i <= kInstants; ++i)
            later.push_back(
                report(trace, cache, {"--at", std::to_string(scale.events * i / kInstants)}).seconds);
        rows.push_back({formatCount(scale.events), formatCount(scale.liveBlocks),
                        formatBytes(Bytes{std::filesystem::file_size(trace)}),
                        formatBytes(sizeOfFolder(cache.path())), fmt::format("{:.1f}", first.seconds),
                        fmt::format("{:.1f}", first.cpuSeconds), rate(scale.events, first.seconds),
                        formatBytes(Bytes{static_cast<uint64_t>(first.peakResidentKiB) << 10}),
                        fmt::format("{:.2f}", median(later)),
                        fmt::format("{:.2f}", *std::max_element(later.begin(), later.end()))});
    }
    printTable(rows);
}

void growingIndex(const Settings& /*settings*/) {
    const Scratch scratch;
    const Scratch cache;
    const std::string trace = scratch / "trace.heapscape";
    std::vector<std::vector<std::string>> rows = {{"events", "new", "report, s", "its CPU, s"}};
    uint64_t seen = 0;
    const auto look = [&](uint64_t length) {
        const Outcome outcome = report(trace, cache, {"--at", "end"});
        rows.push_back({formatCount(length), formatCount(length - std::exchange(seen, length)),
                        fmt::format("{:.2f}", outcome.seconds), fmt::format("{:.2f}", outcome.cpuSeconds)});
    };
    growLargeTrace(trace, kTenthScale, {10'000'000, 11'000'000, 48'000'000, 49'000'000}, look);
    look(kTenthScale.events);
    printTable(rows);
}

const Benchmark kGrowing("growing", "`report` again and again on a trace that is being written",
                         growingIndex);
const Benchmark kReport("report", "`report` on each workload's trace, with and without an index",
                        reportSpeed);
const Benchmark kIndex("index", "Indexing 50 and 500 million events (tenth, full), then `report --at`",
                       indexScale);

}  // namespace
}  // namespace heapscape::bench
