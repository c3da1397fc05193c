// How near a sample of regions comes to the whole recording. Each program is recorded once with every event,
// and sampled from that with many seeds, so that all differences are the sample's.
#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "formats/hash.h"
#include "tests/bench/bench.h"
#include "tests/bench/scorecard.h"
#include "tests/bench/subjects.h"
#include "tests/support/region_samples.h"

namespace heapscape::bench {
namespace {

using namespace testing;
using nlohmann::json;

constexpr uint64_t kRegionsOneIn = 16;
constexpr int kSeedsPerRound = 5;

constexpr const char* kSparsePerl = R"(
    use POSIX; srand(1);
    $table{"key$_"} = "x" x (100 + rand(700)) for 1 .. 1_000_000;
    for (1 .. 1_000_000) { delete $table{"key$_"} if rand() < 0.85 }
    sleep 3; POSIX::_exit(0);
)";

constexpr const char* kSparsePython = R"(
import os, random, time
random.seed(1)
rows = [{"id": i, "body": b"x" * random.randrange(200, 1500)} for i in range(500_000)]
rows = [row for row in rows if random.random() < 0.12]
for _ in range(500_000):
    reply = b"y" * random.randrange(200, 1500)
time.sleep(3)
os._exit(0)
)";

Subject commandSubject(const std::string& name, const Words& settings, const Words& command) {
    return {name, "glibc", [=](const Words& wrapper, const Scratch&) {
                return Words{"env"} + settings + wrapper + command;
            }};
}

std::vector<Subject> largeSubjects() {
    const auto scaled = [](const std::string& name, const char* allocator) {
        return builtSubject(name, allocator, {"tests/large-" + name});
    };
    return {redisSubject(1'600'000),
            commandSubject("perl", {}, {"perl", "-e", kSparsePerl}),
            commandSubject("python", {"PYTHONMALLOC=malloc"}, {"/usr/bin/python3", "-c", kSparsePython}),
            scaled("expired_keys", "MALLOC_CONF=dirty_decay_ms:0 jemalloc"),
            scaled("copied_names", "glibc"),
            scaled("block_cache", "glibc"),
            scaled("parked_threads", "MALLOC_CONF=narenas:8 jemalloc"),
            scaled("forked_workers", "glibc"),
            scaled("top_pin", "glibc")};
}

json reportOf(const std::string& trace) {
    return json::parse(mustRun(heapscapeCommand({"report", trace, "--json"})).out);
}

json firstFinding(const json& report, const char* key) {
    return report.at("findings").empty() ? json() : report.at("findings").at(0).at(key);
}

struct Coverage {
    int held = 0;
    int all = 0;

    void add(const json& truth, const json& estimate, const json& margin) {
        held += std::abs(truth.get<double>() - estimate.get<double>()) <= margin.get<double>() ? 1 : 0;
        ++all;
    }
    void add(const Coverage& other) { *this = {held + other.held, all + other.all}; }
    std::string text() const { return all == 0 ? "-" : fmt::format("{:.1f}%", 100.0 * held / all); }
};

// Holds samples' reports against the whole trace's.
class Accuracy {
public:
    explicit Accuracy(json whole) : whole_(std::move(whole)) {}

    void add(const json& sample) {
        for (const char* path : {"/live_bytes", "/resident/live", "/resident/padding", "/resident/holes",
                                 "/resident/retained", "/resident/outside_malloc"}) {
            const json::json_pointer figure(path);
            totals.add(whole_.at(figure), sample.at(figure), sample.at("margins").at(figure));
            errors_[path].push_back(
                std::abs(sample.at(figure).get<double>() - whole_.at(figure).get<double>()));
        }
        addRows(sample, "live_sites", "bytes");
        addRows(sample, "pinning_sites", "pinned_bytes");
        sameCause_.add(0, firstFinding(sample, "cause") == firstFinding(whole_, "cause") ? 0 : 1, 0);
        const json site = firstFinding(sample, "function");
        sameSite_.add(0, site == firstFinding(whole_, "function") ? 0 : 1, 0);
        otherSites_ += !site.is_null() && site != firstFinding(whole_, "function") ? 1 : 0;
    }

    Words row(const std::string& name) const {
        const json cause = firstFinding(whole_, "cause");
        return {name,
                mebibytes(whole_.at("resident").at("total")),
                errorIn("/live_bytes"),
                errorIn("/resident/holes"),
                totals.text(),
                sites.text(),
                cause.is_null() ? "none" : cause.get<std::string>(),
                sameCause_.text(),
                sameSite_.text(),
                std::to_string(otherSites_)};
    }

    Coverage totals;
    Coverage sites;

private:
    // The whole trace's first sites, wherever the sample lists them. Namesakes are paired in their order.
    void addRows(const json& sample, const char* list, const char* amount) {
        constexpr size_t kSites = 3;
        json rows = sample.at(list);
        for (size_t i = 0; i < std::min(kSites, whole_.at(list).size()); ++i) {
            const json& truth = whole_.at(list).at(i);
            const auto row = std::find_if(rows.begin(), rows.end(), [&](const json& each) {
                return each.at("function") == truth.at("function") && each.at("line") == truth.at("line");
            });
            if (row == rows.end()) continue;
            sites.add(truth.at(amount), row->at(amount), row->at("margin_bytes"));
            rows.erase(row);
        }
    }

    // The true figure, and the error that 95% of the seeds stay within.
    std::string errorIn(const char* path) const {
        std::vector<double> errors = errors_.at(path);
        std::ranges::sort(errors);
        const double error = errors[(errors.size() * 95 + 99) / 100 - 1];
        const auto truth = whole_.at(json::json_pointer(path)).get<double>();
        if (truth < whole_.at("resident").at("total").get<double>() / 50)
            return fmt::format("{} ± {} MiB", mebibytes(truth), mebibytes(error));
        return fmt::format("{} ± {:.1f}%", mebibytes(truth), 100 * error / truth);
    }

    json whole_;
    std::map<std::string, std::vector<double>> errors_;
    Coverage sameCause_;
    Coverage sameSite_;
    int otherSites_ = 0;
};

void measureRegions(const Settings& settings) {
    const Scratch scratch;
    const int seeds = kSeedsPerRound * settings.rounds;
    std::vector<Words> rows = {{"Program", "Resident, MiB", "Live, MiB", "Holes, MiB", "Totals in margin",
                                "Sites in margin", "Cause", "Same cause", "Same site", "Another site"}};
    Coverage totals;
    Coverage sites;
    for (const Subject& subject : largeSubjects()) {
        if (!settings.wants(subject.name)) continue;
        const std::filesystem::path folder = settings.keep.empty() ? scratch.path() : settings.keep;
        const std::string whole = folder / (subject.name + ".heapscape");
        const std::string sampled = folder / (subject.name + "-sample.heapscape");
        if (!std::filesystem::exists(whole)) recordSubject(subject, whole);
        Accuracy accuracy(reportOf(whole));
        for (int seed = 1; seed <= seeds; ++seed) {
            writeRegionSample(whole, sampled, {kRegionsOneIn, mix(static_cast<uint64_t>(seed))});
            accuracy.add(reportOf(sampled));
        }
        rows.push_back(accuracy.row(subject.name));
        totals.add(accuracy.totals);
        sites.add(accuracy.sites);
    }
    fmt::print("One region in {}, {} seeds. ± is the error that 95% of the seeds stay within.\n\n",
               kRegionsOneIn, seeds);
    printTable(rows);
    fmt::print("\nThe truth lay within the margin for {} of {} totals and {} of {} sites.\n", totals.text(),
               totals.all, sites.text(), sites.all);
}

const Benchmark kRegionAccuracy("regions", "figures from sampled regions, against whole recordings",
                                measureRegions);

}  // namespace
}  // namespace heapscape::bench
