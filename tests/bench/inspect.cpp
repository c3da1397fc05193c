// What an inspection costs, beside a core dump by gdb, and whether a busy server survives a thousand of them.
#include <fmt/format.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <random>

#include "formats/text.h"
#include "tests/bench/big_heap.h"
#include "tests/support/witness.h"

namespace heapscape::bench {
namespace {

using namespace testing;

std::vector<std::string> costOf(const std::string& name, const BigHeap& heap, double blocks,
                                const Words& command, int rounds) {
    std::vector<double> pauses;
    std::vector<double> seconds;
    std::vector<double> memory;
    for (int round = 0; round < rounds; ++round) {
        heap.longestStandstill();
        const Outcome outcome = mustRun(command);
        if (outcome.out.find("Verdict: none") != std::string::npos) throw std::runtime_error(outcome.out);
        pauses.push_back(heap.longestStandstill());
        seconds.push_back(outcome.seconds);
        memory.push_back(static_cast<double>(outcome.peakResidentKiB) * 1024 / blocks);
    }
    return {name, fmt::format("{:.0f} ms", median(pauses)), fmt::format("{:.2f} s", median(seconds)),
            fmt::format("{:.0f}", median(memory))};
}

void measureInspection(const Settings& settings) {
    std::vector<std::vector<std::string>> rows = {
        {"heap and method", "pause", "until the report", "bytes of ours for each block"}};
    const int rounds = std::min(settings.rounds, 3);
    for (const auto& [allocator, millions] :
         {std::pair("glibc", "1"), std::pair("glibc", "10"), std::pair("jemalloc", "10")}) {
        if (!settings.wants(allocator)) continue;
        const BigHeap heap(
            millions, allocator == std::string("glibc") ? Words{} : Words{"LD_PRELOAD=libjemalloc.so.2"});
        const double blocks = std::stod(millions) * 1e6;
        const std::string name = fmt::format("{} million on {}, ", millions, allocator);
        const Words inspect{buildPath("bin/heapscape"), "inspect", heap.pid(), "--max-pause", "10s"};
        for (const Words& flags : {Words{"--no-scan"}, Words{}, Words{"--no-scan", "--method", "copy"}})
            rows.push_back(costOf(name + (flags.empty() ? "default" : joined(flags, " ")), heap, blocks,
                                  inspect + flags, rounds));
        const Scratch scratch;
        const Words dump{"gdb", "--nx",     "--batch", "--readnever",
                         "-p",  heap.pid(), "-ex",     "gcore " + scratch / "core"};
        rows.push_back(costOf(name + "gdb's `gcore` alone", heap, blocks, dump, 1));
    }
    printTable(rows);
}

void measureSurvival(const Settings& settings) {
    const int inspections = settings.rounds == Settings().rounds ? 1000 : settings.rounds;
    const Witness witness("", 24);
    const Scratch litter;
    std::mt19937 random(1);
    int killed = 0;
    int walked = 0;
    for (int i = 0; i < inspections; ++i) {
        // Every fourth dies just before one of its requests to the kernel, which is where a death can hurt.
        const Words dying{"LD_PRELOAD=" + buildPath("tests/inspected/dying_library.so"),
                          fmt::format("DIE_AT={}", 1 + random() % 100)};
        const Outcome outcome = heapscape(
            {"inspect", witness.pid(), "--json", "--method", i % 3 == 0 ? "copy" : "clone"},
            {.environment = Words{"TMPDIR=" + litter.path().string()} + (i % 4 == 0 ? dying : Words{})});
        killed += outcome.signal == SIGKILL ? 1 : 0;
        if (outcome.signal != SIGKILL && outcome.status != 0) throw std::runtime_error(outcome.err);
        walked += outcome.status == 0 && !nlohmann::json::parse(outcome.out)["live_blocks"].is_null() ? 1 : 0;
    }
    const Testimony testimony = witness.ask();
    printTable({{"inspections", "killed midway", "walked the heap", "wrong results in the server", "EINTRs",
                 "zombies"},
                {std::to_string(inspections), std::to_string(killed), std::to_string(walked),
                 std::to_string(testimony.faults), std::to_string(testimony.interruptions),
                 std::to_string(witness.children().size())}});
}

const Benchmark kInspection("inspect", "the pause, time and memory of an inspection of 1 GiB",
                            measureInspection);
const Benchmark kSurvival("inspect-survival", "1,000 inspections of a busy server, some of them killed",
                          measureSurvival, Benchmark::Runs::WhenNamed);

}  // namespace
}  // namespace heapscape::bench
