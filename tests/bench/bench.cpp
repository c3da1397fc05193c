#include "tests/bench/bench.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "formats/text.h"
#include "recorder/system/descriptor.h"

namespace heapscape::bench {
namespace {

std::map<std::string, const Benchmark*>& registry() {
    static std::map<std::string, const Benchmark*> benchmarks;
    return benchmarks;
}

// Every name that a benchmark has asked about.
std::set<std::string>& offeredCases() {
    static std::set<std::string> names;
    return names;
}

int usage(int status) {
    fmt::print(
        "usage: ./dev bench [--rounds N] [--minutes N] "
        "[--only CASE,CASE] [--keep FOLDER [--record-only]] [NAME...]\n");
    for (const auto& [name, benchmark] : registry()) fmt::print("  {:12} {}\n", name, benchmark->summary);
    return status;
}

}  // namespace

bool Settings::wants(const std::string& name) const {
    offeredCases().insert(name);
    return only.empty() || std::count(only.begin(), only.end(), name) != 0;
}

bool Settings::wants(const std::string& name, const std::string& part) const {
    const bool wantsPart = wants(part);
    return wants(name) || wantsPart;
}

Benchmark::Benchmark(const char* name, const char* summary, void (*run)(const Settings&), Runs runs)
    : name(name), summary(summary), run(run), runs(runs) {
    registry()[name] = this;
}

const std::vector<std::string>& workloadNames() {
    static const std::vector<std::string> names = {"python", "sqlite", "perl", "cxx", "gs"};
    return names;
}

testing::Words workload(const std::string& name, const testing::Words& wrapper) {
    return testing::operator+({testing::sourcePath("tests/bench/workloads/" + name)}, wrapper);
}

testing::Outcome mustRun(const testing::Words& command, testing::RunOptions options) {
    options.timeoutSeconds = std::max(options.timeoutSeconds, 1200.0);
    testing::Outcome outcome = testing::run(command, options);
    if (outcome.status != 0) {
        throw std::runtime_error(fmt::format("`{}` ended with status {}: {}", fmt::join(command, " "),
                                             outcome.status, outcome.err));
    }
    return outcome;
}

std::vector<pid_t> childrenOf(pid_t pid) {
    std::vector<pid_t> children;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
        const std::string status = recorder::Descriptor::reading(entry.path() / "status").contents();
        if (status.find(fmt::format("\nPPid:\t{}\n", pid)) != std::string::npos)
            children.push_back(std::stoi(entry.path().filename()));
    }
    return children;
}

double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return (values.at(values.size() / 2) + values.at((values.size() - 1) / 2)) / 2;
}

double geometricMean(const std::vector<double>& values) {
    double sum = 0;
    for (const double value : values) sum += std::log(value);
    return std::exp(sum / static_cast<double>(values.size()));
}

void printTable(const std::vector<std::vector<std::string>>& rows) {
    std::vector<size_t> widths(rows.front().size(), 3);
    for (const auto& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), row[i].size());
    }
    for (const auto& row : rows) {
        for (size_t i = 0; i < widths.size(); ++i)
            fmt::print("| {:{}} ", i < row.size() ? row[i] : "", widths[i]);
        fmt::print("|\n");
        if (&row != &rows.front()) continue;
        for (const size_t width : widths) fmt::print("|{:-<{}}", "", width + 2);
        fmt::print("|\n");
    }
    fmt::print("\n");
    std::fflush(stdout);
}

}  // namespace heapscape::bench

int main(int argc, char** argv) {
    using namespace heapscape::bench;
    Settings settings;
    std::vector<const Benchmark*> chosen;
    for (int i = 1; i < argc; ++i) {
        const std::string word = argv[i];
        if (word == "--rounds" && i + 1 < argc) {
            settings.rounds = std::max(1, std::atoi(argv[++i]));
        } else if (word == "--minutes" && i + 1 < argc) {
            settings.minutes = std::max(1, std::atoi(argv[++i]));
        } else if (word == "--only" && i + 1 < argc) {
            settings.only = heapscape::split(argv[++i], ',');
        } else if (word == "--keep" && i + 1 < argc) {
            settings.keep = std::filesystem::absolute(argv[++i]);
        } else if (word == "--record-only") {
            settings.recordOnly = true;
        } else if (registry().contains(word)) {
            chosen.push_back(registry()[word]);
        } else {
            return usage(word == "--list" || word == "--help" ? 0 : 2);
        }
    }
    if (settings.recordOnly && settings.keep.empty()) return usage(2);
    if (chosen.empty()) {
        for (const auto& [name, benchmark] : registry()) {
            if (benchmark->runs == Benchmark::Runs::ByDefault) chosen.push_back(benchmark);
        }
    }
    int status = 0;
    for (const Benchmark* benchmark : chosen) {
        fmt::print("## {}: {}\n\n", benchmark->name, benchmark->summary);
        std::fflush(stdout);
        try {
            benchmark->run(settings);
        } catch (const std::exception& error) {
            fmt::print(stderr, "{} failed: {}\n", benchmark->name, error.what());
            status = 1;
        }
    }
    // A mistyped name would otherwise pass for a case that holds.
    for (const std::string& name : settings.only) {
        if (status != 0 || offeredCases().empty() || offeredCases().contains(name)) continue;
        fmt::print(stderr, "there is no case {}; there are: {}\n", name, fmt::join(offeredCases(), ", "));
        status = 2;
    }
    return status;
}
