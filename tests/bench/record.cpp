// What recording costs, beside Debian's heaptrack and jemalloc's own profiler. Each time is that of the whole
// command, until the trace is closed. Every recorded run must give the program's usual output and lose no
// event.

#include <fmt/format.h>

#include <atomic>
#include <map>
#include <thread>

#include "formats/properties.h"
#include "formats/store/trace_reader.h"
#include "formats/text.h"
#include "recorder/machine/machine.h"
#include "tests/bench/recorded.h"

namespace heapscape::bench {
namespace {

using namespace testing;
namespace fs = std::filesystem;

// Runs one program in many ways. Each must give the output of the first.
class Trials {
public:
    explicit Trials(const CostedProgram& program) : program_(program) {}

    Outcome run(const Words& wrapper) {
        Outcome outcome = mustRun(program_.behind(wrapper));
        if (!usual_) usual_ = outcome.out;
        if (outcome.out != usual_) throw std::runtime_error(program_.name + " gave other output");
        return outcome;
    }
    Outcome record(const Words& flags) {
        Outcome outcome = run(recordTo(trace(), flags));
        stream = losslessStream(trace());
        return outcome;
    }
    double bytesPerEvent(const fs::path& file) const {
        return static_cast<double>(fs::file_size(file)) / static_cast<double>(stream.events());
    }
    std::string trace() const { return scratch / "t.heapscape"; }
    std::string times(const char* key) { return fmt::format("{:.2f}x", median(figures[key])); }
    std::string figure(const char* key) { return fmt::format("{:.2f}", median(figures[key])); }

    const Scratch scratch;
    StreamInfo stream;                                   // of the last recording
    std::map<std::string, std::vector<double>> figures;  // one for each round

private:
    const CostedProgram& program_;
    std::optional<std::string> usual_;
};

void recordWorkloads(const Settings& settings) {
    std::vector<Words> rows{{"workload", "million events", "a second", "default", "its CPU time", "waited",
                             "bytes/event", "--regions 16", "its CPU time"}};
    std::vector<double> defaults;
    std::vector<double> samples;
    for (const CostedProgram& program : costedPrograms()) {
        if (!settings.wants(program.name)) continue;
        Trials trials(program);
        const auto add = [&](const char* key, double value) { trials.figures[key].push_back(value); };
        for (int round = 0; round < settings.rounds; ++round) {
            const Outcome whole = trials.record({});
            const StreamInfo stream = trials.stream;
            add("bytes", trials.bytesPerEvent(trials.trace()));
            const Outcome plain = trials.run({});
            const Outcome sample = trials.record({"--regions", "16"});
            add("events", static_cast<double>(stream.events()) / 1e6);
            add("rate", static_cast<double>(stream.events()) / 1e6 / plain.seconds);
            add("waited",
                static_cast<double>(property::number(stream.properties, property::kWaited).value()) / 1e9);
            add("default", whole.seconds / plain.seconds);
            add("cpu", whole.cpuSeconds / plain.cpuSeconds);
            add("regions", sample.seconds / plain.seconds);
            add("regions cpu", sample.cpuSeconds / plain.cpuSeconds);
        }
        rows.push_back({program.name, trials.figure("events"), trials.figure("rate"), trials.times("default"),
                        trials.times("cpu"), trials.figure("waited") + " s", trials.figure("bytes"),
                        trials.times("regions"), trials.times("regions cpu")});
        if (program.leavesACore) defaults.push_back(median(trials.figures["default"]));
        samples.push_back(median(trials.figures["regions"]));
    }
    printTable(rows);
    fmt::print(
        "Geometric means: {:.3f}x by default, where a core is left; {:.3f}x for all with --regions 16.\n\n",
        geometricMean(defaults), geometricMean(samples));
}

void recordAllStacks(const Settings& settings) {
    std::vector<Words> rows{{"workload", "--stacks all", "heaptrack --raw", "bytes/event", "heaptrack's"}};
    for (const std::string& name : workloadNames()) {
        if (!settings.wants(name)) continue;
        const CostedProgram program{name};
        Trials trials(program);
        const Words heaptrack{"sh", "-c", "ulimit -v 8000000; exec heaptrack --raw -o \"$0\" \"$@\"",
                              trials.scratch / "peer"};
        for (int round = 0; round < settings.rounds; ++round) {
            const double plain = trials.run({}).seconds;
            trials.figures["all"].push_back(trials.record({"--stacks", "all"}).seconds / plain);
            trials.figures["peer"].push_back(mustRun(program.behind(heaptrack)).seconds / plain);
            for (const auto& file : fs::directory_iterator(trials.scratch.path())) {
                const bool isPeers = file.path().filename().string().starts_with("peer");
                if (isPeers || file.path() == trials.trace())
                    trials.figures[isPeers ? "peer bytes" : "bytes"].push_back(trials.bytesPerEvent(file));
            }
        }
        rows.push_back({name, trials.times("all"), trials.times("peer"), trials.figure("bytes"),
                        trials.figure("peer bytes")});
        trials.record({"--allocator", "hsmalloc"});
    }
    printTable(rows);
}

void recordBesideProfiler(const Settings& settings) {
    std::vector<Words> rows{{"workload, on jemalloc", "--regions 16", "prof:true"}};
    const Words jemalloc{"env", "LD_PRELOAD=libjemalloc.so.2"};
    for (const CostedProgram& program : costedPrograms()) {
        if (!settings.wants(program.name)) continue;
        Trials trials(program);
        for (int round = 0; round < settings.rounds; ++round) {
            const double sample = trials.record({"--regions", "16", "--allocator", "jemalloc"}).seconds;
            const double plain = trials.run(jemalloc).seconds;
            const Outcome peer = trials.run(jemalloc + Words{"MALLOC_CONF=prof:true,abort_conf:true"});
            trials.figures["regions"].push_back(sample / plain);
            trials.figures["peer"].push_back(peer.seconds / plain);
        }
        rows.push_back({program.name, trials.times("regions"), trials.times("peer")});
    }
    printTable(rows);
}

void countInstructions(const Settings&) {
    const Scratch scratch;
    const Words command{buildPath("tests/bench-stepped_calls")};
    std::vector<Words> rows{{"a malloc and its free", "unrecorded", "--regions 16"}};
    for (const char* allocator : {"glibc", "jemalloc"}) {
        const Words flags{"--allocator", allocator, "--regions", "16"};
        const Words preload{
            "env", allocator == std::string("glibc") ? "LD_PRELOAD=" : "LD_PRELOAD=libjemalloc.so.2"};
        rows.push_back({allocator, mustRun(preload + command).out,

                        mustRun(recordTo(scratch / "t", flags) + command).out});
    }
    printTable(rows);
}

// Processor time for each call, in a loop of malloc and free with `stamp` beside each.
template <typename Stamp>
std::string nanosecondsPerCall(int threadCount, Stamp stamp) {
    constexpr int kPairs = 8'000'000;
    const clock_t start = clock();
    {
        std::vector<std::jthread> threads;
        for (int i = 0; i < threadCount; ++i) {
            threads.emplace_back([&] {
                for (int pair = 0; pair < kPairs / threadCount; ++pair) {
                    void* block = malloc(40);
                    asm volatile("" : : "r"(block), "r"(stamp()), "r"(stamp()) : "memory");
                    free(block);
                }
            });
        }
    }
    return fmt::format("{:.1f} ns",
                       static_cast<double>(clock() - start) * 1e9 / CLOCKS_PER_SEC / (2 * kPairs));
}

void compareOrderings(const Settings&) {
    alignas(128) static std::atomic<uint64_t> counter;
    std::vector<Words> rows{{"for each call"}, {"no order"}, {"shared counter"}, {"fenced cycle counter"}};
    for (const int threads : {1, 2, 8}) {
        rows[0].push_back(fmt::format("{} busy", threads));
        rows[1].push_back(nanosecondsPerCall(threads, [] { return 0; }));
        rows[2].push_back(nanosecondsPerCall(threads, [] { return counter.fetch_add(1); }));
        rows[3].push_back(nanosecondsPerCall(threads, machine::cycleCounter));
    }
    printTable(rows);
}

void measureMemory(const Settings&) {
    const Scratch scratch;
    const std::string trace = scratch / "t.heapscape";
    const auto program = [](const std::string& name) { return Words{buildPath("tests/recorded/" + name)}; };
    std::vector<Words> rows{{"program", "events", "shared with the program", "peak of the largest process"}};
    const auto add = [&](const std::string& label, const Words& flags, const Words& command) {
        const Outcome outcome = mustRun(recordTo(trace, flags + Words{"--max-wait", "1m"}) + command);
        const StreamInfo stream = losslessStream(trace);
        rows.push_back(
            {label, formatCount(raw(stream.endEvent)),
             formatBytes(Bytes{property::number(stream.properties, property::kProbeBytes).value()}),
             formatBytes(Bytes{static_cast<uint64_t>(outcome.peakResidentKiB) << 10})});
    };
    add("8 busy threads", {}, program("counting") + Words{"8", "200000"});
    add("8 busy threads, ten times as long", {}, program("counting") + Words{"8", "2000000"});
    add("100,000 short threads", {}, program("thread_churn") + Words{"100000", "1"});
    add("2,000 threads at once", {}, program("thread_churn") + Words{"0", "2000"});
    add("1,000,000 live blocks, --keep 8M", {"--keep", "8M"}, program("many_live") + Words{"1000000"});
    printTable(rows);
}

void measureBursts(const Settings& settings) {
    const Scratch scratch;
    const std::string trace = scratch / "t.heapscape";
    std::vector<Words> rows{{"threads", "mallocs of each", "unrecorded", "recorded", "ratio", "events lost"}};
    for (const Words& size : {Words{"500", "1"}, Words{"2000", "1"}, Words{"500", "10000"}}) {
        const Words command = Words{buildPath("tests/recorded/thread_burst")} + size;
        std::vector<double> plain;
        std::vector<double> recorded;
        std::vector<double> ratios;
        uint64_t lost = 0;
        for (int round = 0; round < settings.rounds; ++round) {
            plain.push_back(mustRun(command).seconds);
            recorded.push_back(mustRun(recordTo(trace) + command).seconds);
            ratios.push_back(recorded.back() / plain.back());
            lost += TraceReader(trace).streams().at(0).lostEvents;
        }
        rows.push_back(size + Words{fmt::format("{:.2f} s", median(plain)),
                                    fmt::format("{:.2f} s", median(recorded)),
                                    fmt::format("{:.1f}x", median(ratios)), formatCount(lost)});
    }
    printTable(rows);
}

const Benchmark kRecord("record", "time and file size of recording, whole and with --regions",
                        recordWorkloads);
const Benchmark kAllStacks("stacks", "recording every stack, beside heaptrack", recordAllStacks);
const Benchmark kProfiler("profiler", "--regions beside jemalloc's sampling profiler", recordBesideProfiler);
const Benchmark kInstructions("instructions", "instructions that --regions adds to a call",
                              countInstructions);
const Benchmark kBurst("burst", "recording many threads that make their first malloc together",
                       measureBursts);
const Benchmark kOrdering("ordering", "ways to put calls in order across threads", compareOrderings);
const Benchmark kMemory("memory", "memory that recording adds, to the program and in the collector",
                        measureMemory);

}  // namespace
}  // namespace heapscape::bench
