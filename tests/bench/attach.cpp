// What attaching costs a process, and whether real servers survive it a thousand times.

#include <fmt/format.h>

#include <atomic>
#include <future>
#include <random>

#include "formats/properties.h"
#include "formats/store/trace_reader.h"
#include "formats/text.h"
#include "tests/bench/big_heap.h"
#include "tests/bench/recorded.h"
#include "tests/bench/servers.h"

namespace heapscape::bench {
namespace {

using namespace testing;

Words attachTo(const std::string& pid, const std::string& trace, const Words& flags) {
    return Words{buildPath("bin/heapscape"),
                 "record",
                 "--force",
                 "-o",
                 trace,
                 "--max-pause",
                 "20s",
                 "--attach",
                 pid} +
           flags;
}

void measureAttachPause(const Settings& settings) {
    std::vector<Words> rows{{"1 GiB in 10 million blocks", "longest pause", "until detached"}};
    const Scratch scratch;
    for (const std::string allocator : {"glibc", "jemalloc"}) {
        if (!settings.wants(allocator, "pause")) continue;
        const BigHeap heap("10", allocator == "glibc" ? Words{} : Words{"LD_PRELOAD=libjemalloc.so.2"});
        std::vector<double> pauses;
        std::vector<double> seconds;
        for (int round = 0; round < std::min(settings.rounds, 3); ++round) {
            heap.longestStandstill();
            const Outcome outcome = mustRun(attachTo(heap.pid(), scratch / "t", {"--duration", "100ms"}));
            if (TraceReader(scratch / "t").streams().at(0).beginning != Beginning::Baseline)
                throw std::runtime_error(outcome.err);
            pauses.push_back(heap.longestStandstill());
            seconds.push_back(outcome.seconds);
        }
        rows.push_back(
            {allocator, fmt::format("{:.0f} ms", median(pauses)), fmt::format("{:.1f} s", median(seconds))});
    }
    if (rows.size() > 1) printTable(rows);
}

class TimedCalls {
public:
    TimedCalls(const Words& wrapper, const Words& environment)
        : process_(wrapper + Words{buildPath("tests/bench-calls_on_demand")}, {.environment = environment}) {
        pid = nextLine();
    }
    double nanoseconds() {
        kill(std::stoi(pid), SIGUSR1);
        return std::stod(nextLine());
    }

    std::string pid;

private:
    std::string nextLine() {
        if (!eventually([&] { return split(process_.outputSoFar(), '\n').size() > lines_; }))
            throw std::runtime_error("the timed program is silent");
        return split(process_.outputSoFar(), '\n').at(lines_++);
    }

    Process process_;
    size_t lines_ = 0;
};

// Returns what a call took meanwhile.
double whileAttached(TimedCalls& calls, const std::string& trace, int endingSignal) {
    std::filesystem::remove(trace);
    Process recorder(attachTo(calls.pid, trace, {"--max-wait", "2s"}));
    eventually([&] {
        if (!TraceReader::looksLikeTrace(trace)) return false;
        const TraceReader reader(trace);
        return !reader.streams().empty() && reader.streams()[0].properties.contains(property::kPause);
    });
    const double nanoseconds = calls.nanoseconds();
    kill(recorder.pid(), endingSignal);
    recorder.wait();
    if (endingSignal == SIGKILL) return nanoseconds;
    const StreamInfo stream = TraceReader(trace).streams().at(0);
    if (stream.lostAny() || stream.events() == 0) throw std::runtime_error("calls were lost");
    return nanoseconds;
}

void measureAttachedCalls(const Settings& settings) {
    std::vector<Words> rows{
        {"a call, in ns", "plain", "under the shim", "attached", "detached", "recorder killed"}};
    const Scratch scratch;
    for (const std::string allocator : {"glibc", "jemalloc"}) {
        if (!settings.wants(allocator, "calls")) continue;
        const Words environment = allocator == "glibc" ? Words{} : Words{"LD_PRELOAD=libjemalloc.so.2"};
        std::vector<double> columns[5];
        for (int round = 0; round < std::min(settings.rounds, 5); ++round) {
            TimedCalls calls({}, environment);
            columns[0].push_back(calls.nanoseconds());
            columns[1].push_back(
                TimedCalls(recordTo(scratch / fmt::format("{}{}", allocator, round)), environment)
                    .nanoseconds());
            columns[2].push_back(whileAttached(calls, scratch / "t", SIGINT));
            columns[3].push_back(calls.nanoseconds());
            whileAttached(calls, scratch / "t", SIGKILL);
            columns[4].push_back(calls.nanoseconds());
        }
        rows.push_back({allocator});
        for (const std::vector<double>& column : columns)
            rows.back().push_back(fmt::format("{:.1f}", median(column)));
    }
    if (rows.size() > 1) printTable(rows);
}

void measureAttach(const Settings& settings) {
    measureAttachPause(settings);
    measureAttachedCalls(settings);
}

// Every other recorder is killed, at a time within that which the last whole round took.
Words attachRepeatedly(const Service& service, int rounds) {
    const Scratch folder;
    const int port = freePort();
    Process server(service.prepare(folder, port), {.timeoutSeconds = 86'400});
    if (!eventually([&] { return static_cast<bool>(connectTo(port)); }))
        throw std::runtime_error(server.wait().err);
    service.warmUp(folder, port);
    std::atomic<bool> isOver = false;
    std::future<double> requests = std::async(std::launch::async, [&] {
        double count = 0;
        // The last load begins after the last round.
        for (bool isLast = false; !std::exchange(isLast, isOver.load());)
            count += service.load(folder, port, server.pid()).requests;
        return count;
    });
    const std::string trace = folder / "t.heapscape";
    std::mt19937 random(1);
    double lastSeconds = 0;
    uint64_t events = 0;
    int kills = 0;
    int withHeap = 0;
    std::string failure;
    for (int round = 0; round < rounds && failure.empty(); ++round) {
        for (const char* suffix : {"", "-wal", "-shm"}) std::filesystem::remove(trace + suffix);
        const Words sample = round % 8 == 6 ? Words{"--regions", "4"} : Words{};
        Process recorder(
            attachTo(std::to_string(server.pid()), trace, sample + Words{"--duration", "250ms"}));
        if (round % 2 == 1) {
            usleep(static_cast<useconds_t>(std::uniform_real_distribution(0.0, lastSeconds)(random) * 1e6));
            kill(recorder.pid(), SIGKILL);
        }
        const Outcome outcome = recorder.wait();
        if (outcome.signal == SIGKILL && !outcome.timedOut) {
            ++kills;
        } else if (outcome.status != 0) {
            failure = fmt::format("{}, round {}: {}", service.name, round, outcome.err);
        } else {
            const TraceReader reader(trace);
            for (const StreamInfo& stream : reader.streams()) events += stream.events();
            withHeap += reader.streams().at(0).beginning == Beginning::Baseline ? 1 : 0;
            lastSeconds = outcome.seconds;
        }
    }
    isOver = true;
    const double answered = requests.get();
    if (!failure.empty()) throw std::runtime_error(failure);
    if (events == 0) throw std::runtime_error("the load was never recorded");
    kill(server.pid(), SIGTERM);
    if (const Outcome end = server.wait(); end.status != 0 && end.signal != SIGTERM)
        throw std::runtime_error(end.err);
    return {service.name,          std::to_string(rounds),
            std::to_string(kills), std::to_string(withHeap),
            formatCount(events),   formatCount(static_cast<uint64_t>(answered))};
}

void runAttachRounds(const Settings& settings) {
    std::vector<Words> rows{{"server", "rounds", "recorder killed", "others that began with the heap",
                             "their events", "right answers"}};
    for (const Service* service : {&kRedis, &kNginx, &kMariaDb, &kThreadedPython}) {
        if (settings.wants(service->name)) rows.push_back(attachRepeatedly(*service, settings.rounds));
    }
    if (rows.size() > 1) printTable(rows);
}

const Benchmark attach("attach", "the pause of attaching, and the cost of a call during and after it",
                       measureAttach);
const Benchmark attachRounds("attach-rounds",
                             "four servers under load, attached to --rounds times each, with kills",
                             runAttachRounds, Benchmark::Runs::WhenNamed);

}  // namespace
}  // namespace heapscape::bench
