#include "tests/bench/bench.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "formats/text.h"

namespace heapscape::bench {
namespace {

std::map<std::string, const Benchmark*>& registry() {
    static std::map<std::string, const Benchmark*> benchmarks;
    return benchmarks;
}

int usage(int status) {
    fmt::print("usage: ./dev bench [--rounds N] [--only CASE,CASE] [NAME...]\n");
    for (const auto& [name, benchmark] : registry()) fmt::print("  {:12} {}\n", name, benchmark->summary);
    return status;
}

}  // namespace

bool Settings::wants(const std::string& name) const {
    return only.empty() || std::count(only.begin(), only.end(), name) != 0;
}

Benchmark::Benchmark(const char* name, const char* summary, void (*run)(const Settings&))
    : name(name), summary(summary), run(run) {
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
        } else if (word == "--only" && i + 1 < argc) {
            settings.only = heapscape::split(argv[++i], ',');
        } else if (registry().contains(word)) {
            chosen.push_back(registry()[word]);
        } else {
            return usage(word == "--list" || word == "--help" ? 0 : 2);
        }
    }
    if (chosen.empty()) {
        for (const auto& entry : registry()) chosen.push_back(entry.second);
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
    return status;
}
