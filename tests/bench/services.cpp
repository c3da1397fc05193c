// Debian's redis, nginx and MariaDB on loopback, at a fixed rate of requests, with and without the recorder.
// Every answer is checked, and each recorded run must lose nothing and pass `heapscape check`.
//
// `services` gives the server and its client one processor, and the collector the others. `services-unpinned`
// leaves that to the scheduler, so that it also measures how a third process changes who wakes whom from
// where.

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "formats/store/trace_reader.h"
#include "formats/text.h"
#include "tests/bench/recorded.h"
#include "tests/bench/servers.h"

namespace heapscape::bench {
namespace {

using namespace testing;
namespace fs = std::filesystem;

double ownSeconds(pid_t pid) {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// With its children, living and reaped.
double treeSeconds(pid_t pid) {
    const std::string status = readFile(fmt::format("/proc/{}/stat", pid));
    const Words fields = split(status.substr(status.rfind(") ") + 2), ' ');
    double seconds = ownSeconds(pid) + (std::stod(fields.at(13)) + std::stod(fields.at(14))) /
                                           static_cast<double>(sysconf(_SC_CLK_TCK));
    for (const pid_t child : childrenOf(pid)) seconds += ownSeconds(child);
    return seconds;
}

// While it lives, this process and those that it starts are kept to one processor.
class OneProcessor {
public:
    OneProcessor() {
        sched_getaffinity(0, sizeof all_, &all_);
        if (CPU_COUNT(&all_) < 2) throw std::runtime_error("this benchmark needs two processors");
        cpu_set_t one{};
        CPU_SET(sched_getcpu(), &one);
        CPU_XOR(&others_, &all_, &one);
        sched_setaffinity(0, sizeof one, &one);
    }
    OneProcessor(const OneProcessor&) = delete;
    OneProcessor& operator=(const OneProcessor&) = delete;
    ~OneProcessor() { sched_setaffinity(0, sizeof all_, &all_); }

    void moveToTheOthers(pid_t process) const {
        for (const auto& thread : fs::directory_iterator(fmt::format("/proc/{}/task", process)))
            sched_setaffinity(std::stoi(thread.path().filename()), sizeof others_, &others_);
    }

private:
    cpu_set_t all_{};
    cpu_set_t others_{};
};

struct Run {
    double server;  // seconds of processor time for each request
    double collector;
    double slow;
    uint64_t events = 0;
};

enum class Placement { Pinned, Free };

Run runOnce(const Service& service, Placement placement, const std::optional<Words>& flags) {
    const bool recorded = flags.has_value();
    const Scratch folder;
    const int port = freePort();
    const std::string trace = folder / "t.heapscape";
    const Words wrapper = recorded ? recordTo(trace, *flags) : Words{};
    std::optional<OneProcessor> processor;
    if (placement == Placement::Pinned) processor.emplace();
    Process process(wrapper + service.prepare(folder, port));
    if (!eventually([&] { return static_cast<bool>(connectTo(port)); }))
        throw std::runtime_error(process.wait().err);
    if (recorded && processor) processor->moveToTheOthers(process.pid());
    service.warmUp(folder, port);
    sleep(1);  // Start-up, and naming its frames, is not what is measured.
    const pid_t server = recorded ? childrenOf(process.pid()).at(0) : process.pid();
    const double serverBefore = treeSeconds(server);
    const double collectorBefore = ownSeconds(process.pid());
    const Load load = service.load(folder, port, server);
    Run result{(treeSeconds(server) - serverBefore) / load.requests,
               (ownSeconds(process.pid()) - collectorBefore) / load.requests, load.slowSeconds};
    kill(process.pid(), SIGTERM);
    if (const Outcome end = process.wait(); end.status != 0) throw std::runtime_error(end.err);
    if (!recorded) return result;
    const TraceReader reader(trace);
    for (const StreamInfo& stream : reader.streams()) {
        if (stream.hasGaps || stream.cutOff() || stream.beginning == Beginning::MidRun)
            throw std::runtime_error("the trace is incomplete");
        result.events += stream.events();
    }
    if (const Outcome check = heapscape({"check", trace}); check.status != 0)
        throw std::runtime_error(check.out);
    return result;
}

template <Placement kPlacement>
void runServices(const Settings& settings) {
    std::vector<Words> rows{{"service", "events", "server CPU a request", "recorded",
                             "collector CPU a request", "99th percentile", "recorded",
                             "server CPU, --regions 16"}};
    for (const Service* service : {&kRedis, &kNginx, &kMariaDb}) {
        if (!settings.wants(service->name)) continue;
        std::vector<double> columns[6];
        uint64_t events = 0;
        for (int round = 0; round < settings.rounds; ++round) {
            const Run sampled = runOnce(*service, kPlacement, Words{"--regions", "16"});
            const Run plain = runOnce(*service, kPlacement, std::nullopt);
            const Run recorded = runOnce(*service, kPlacement, Words{});
            const double values[] = {plain.server,       recorded.server / plain.server,
                                     recorded.collector, plain.slow,
                                     recorded.slow,      sampled.server / plain.server};
            for (size_t i = 0; i < std::size(values); ++i) columns[i].push_back(values[i]);
            events = recorded.events;
        }
        const auto time = [&](size_t column) {
            return formatDuration(Nanoseconds{static_cast<uint64_t>(median(columns[column]) * 1e9)});
        };
        rows.push_back({service->name, formatCount(events), time(0),
                        fmt::format("{:.2f}x", median(columns[1])), time(2), time(3), time(4),
                        fmt::format("{:.2f}x", median(columns[5]))});
    }
    printTable(rows);
}

const Benchmark kServices("services", "redis, nginx and MariaDB under the recorder",
                          runServices<Placement::Pinned>);
const Benchmark kUnpinned("services-unpinned", "the same, placed by the scheduler",
                          runServices<Placement::Free>);

}  // namespace
}  // namespace heapscape::bench
