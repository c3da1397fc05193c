// How fast `heapscape graph` draws real recordings, and how the window answers on a very large trace.
#include <fmt/format.h>

#include "formats/store/trace_reader.h"
#include "formats/text.h"
#include "tests/bench/bench.h"
#include "tests/bench/large_trace.h"

namespace heapscape::bench {
namespace {

using testing::buildPath;
using testing::Outcome;
using testing::Scratch;
using testing::Words;

Outcome runCached(const Words& command, const Scratch& cache) {
    return mustRun(command,
                   {.environment = {"XDG_CACHE_HOME=" + cache.path().string()}, .timeoutSeconds = 900});
}

Outcome graph(const std::string& trace, const Scratch& cache) {
    return runCached({buildPath("bin/heapscape"), "graph", trace, "-o", cache / "map.png", "--force"}, cache);
}

void graphSpeed(const Settings& settings) {
    std::vector<Words> rows = {{"workload", "events", "first graph, s", "million events/s", "again, s"}};
    for (const std::string& name : workloadNames()) {
        if (!settings.wants(name)) continue;
        const Scratch scratch;
        const std::string trace = scratch / "trace.heapscape";
        mustRun(workload(name, {buildPath("bin/heapscape"), "record", "-o", trace, "--"}));
        std::vector<double> first;
        std::vector<double> again;
        for (int round = 0; round < settings.rounds; ++round) {
            const Scratch cache;
            first.push_back(graph(trace, cache).seconds);
            again.push_back(graph(trace, cache).seconds);
        }
        const TraceReader reader(trace);
        uint64_t events = 0;
        for (const StreamInfo& stream : reader.streams()) events += stream.events();
        rows.push_back({name, formatCount(events), fmt::format("{:.2f}", median(first)),
                        fmt::format("{:.1f}", static_cast<double>(events) / median(first) / 1e6),
                        fmt::format("{:.2f}", median(again))});
    }
    printTable(rows);
}

std::string peakOf(const Outcome& outcome) {
    return formatBytes(Bytes{static_cast<uint64_t>(outcome.peakResidentKiB) * 1024});
}

void viewerSpeed(const Settings& settings) {
    for (const auto& [name, scale] : {std::pair("tenth", kTenthScale), std::pair("full", kFullScale)}) {
        if (!settings.wants(name)) continue;
        const std::string trace = largeTrace(scale);
        const Scratch cache;
        const Outcome indexing = runCached({buildPath("tests/viewer-bench"), trace, "--only-open"}, cache);
        const Outcome tour = runCached({buildPath("tests/viewer-bench"), trace}, cache);
        std::vector<Words> rows = {{"figure", formatCount(scale.events) + " events"}};
        for (const std::string& line : split(indexing.out, '\n'))
            rows.push_back(split("not indexed: " + line, '\t'));
        rows.push_back({"not indexed: peak memory", peakOf(indexing)});
        for (const std::string& line : split(tour.out, '\n')) rows.push_back(split(line, '\t'));
        rows.push_back({"peak memory with the filter", peakOf(tour)});
        printTable(rows);
    }
}

const Benchmark kGraph("graph", "the first and a later `heapscape graph` of each workload", graphSpeed);
const Benchmark kViewer("viewer", "opening, zooming and panning a large trace (cases: tenth, full)",
                        viewerSpeed);

}  // namespace
}  // namespace heapscape::bench
