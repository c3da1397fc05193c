// Allocators that are linked in: what a patched entry costs beside the shim, and whether the trace of a Rust
// program agrees with that program.

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tests/bench/recorded.h"

namespace heapscape::bench {
namespace {

using namespace testing;

void costPatchedEntries(const Settings& settings) {
    const Scratch scratch;
    const std::string trace = scratch / "t.heapscape";
    std::vector<Words> rows{
        {"ns a call", "shared", "through the shim", "linked in", "patched", "more than the shim"}};
    for (const std::string allocator : {"jemalloc", "tcmalloc"}) {
        const Words shared{buildPath("tests/bench-shared-" + allocator)};
        const Words linked{buildPath("tests/bench-linked-" + allocator)};
        const Words ways[] = {shared, recordTo(trace) + shared, linked, recordTo(trace) + linked};
        std::vector<double> times[std::size(ways)];
        for (int round = 0; round < settings.rounds; ++round) {
            for (size_t way = 0; way < std::size(ways); ++way)
                times[way].push_back(std::stod(mustRun(ways[way]).out));
            if (losslessStream(trace).allocator != allocator)
                throw std::runtime_error(allocator + " was not patched");
        }
        rows.push_back({allocator});
        for (const std::vector<double>& each : times)
            rows.back().push_back(fmt::format("{:.1f}", median(each)));
        rows.back().push_back(fmt::format("{:+.1f}", median(times[3]) - median(times[1])));
    }
    printTable(rows);
}

void recordRustPrograms(const Settings& /*settings*/) {
    const Scratch scratch;
    const std::string trace = scratch / "t.heapscape";
    // A copy, because cargo writes beside the manifest.
    const std::string project = buildPath("tests/rust_sessions");
    using Copying = std::filesystem::copy_options;
    std::filesystem::copy(sourcePath("tests/bench/programs/rust_sessions"), project,
                          Copying::recursive | Copying::update_existing);
    const std::string source = readFile(project + "/src/main.rs");
    const auto line = 1 + std::ranges::count(source.substr(0, source.find("// the leak")), '\n');
    std::vector<Words> rows{{"crate", "its own count", "live bytes", "first finding", "at the leak's line"}};
    for (const std::string crate : {"tikv-jemallocator", "mimalloc"}) {
        mustRun({"cargo", "build", "--release", "--features", crate},
                {.directory = project, .timeoutSeconds = 1800});
        const Outcome own = mustRun(recordTo(trace) + Words{project + "/target/release/sessions"});
        const auto report = nlohmann::json::parse(heapscape({"report", trace, "--json"}).out);
        const nlohmann::json& finding = report.at("findings").at(0);
        rows.push_back(
            {crate, std::to_string(std::stoull(own.out)), report["live_bytes"].dump(),
             fmt::format("{} in {}", finding["cause"].get<std::string>(), finding["function"].dump()),
             finding["line"] == line ? "yes" : "no"});
    }
    printTable(rows);
}

const Benchmark kLinked("linked", "what a patched allocator costs, beside the shim", costPatchedEntries);
const Benchmark kRust("rust", "Rust programs on jemalloc and mimalloc, against their own count; needs cargo",
                      recordRustPrograms, Benchmark::Runs::WhenNamed);

}  // namespace
}  // namespace heapscape::bench
