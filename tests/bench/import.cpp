// Import speed and memory for each text format, beside awk merely splitting the same lines into fields.
#include <fmt/format.h>
#include <fmt/os.h>

#include <random>

#include "tests/bench/bench.h"

namespace heapscape::bench {
namespace {

// In the patterns, {0} is the address, {1} the size, {2} and {3} the time, and {4} heaptrack's pair.
struct Spelling {
    const char* name;
    const char* allocation;
    const char* release;
    const char* header = "";
};

constexpr Spelling kSpellings[] = {
    {"kdump", "  4242 100123 service  {2}.{3:09} USER  {0:#x} = malloc({1})\n",
     "  4242 100123 service  {2}.{3:09} USER  free({0:#x})\n"},
    {"mtrgraph", "<jemalloc>:utrace: 4242 {0:#x} = malloc({1})\n", "<jemalloc>:utrace: 4242 free({0:#x})\n"},
    {"mtrace", "@ ./service:(make+{4:x})[0x1{4:03x}] + {0:#x} {1:#x}\n",
     "@ ./service:(drop+23)[0x121a] - {0:#x}\n"},
    {"valgrind", "--4242-- malloc({1}) = 0x{0:X}\n", "--4242-- free(0x{0:X})\n"},
    {"heaptrack-raw", "+ {1:x} 1 {0:x}\n", "- {0:x}\n", "v 10500 3\nt 1000 0\n"},
    {"heaptrack-interpreted", "+ {4:x}\n", "- {4:x}\n", "v 10500 3\ni 1000 0\nt 1 0\n"},
    {"logalloc", "4242 4242 malloc({1})={0:#x}\n", "4242 4242 free({0:#x})\n"},
    {"android", "4242: malloc {0:#x} {1}\n", "4242: free {0:#x}\n"},
    {"cmt", "malloc({1}) = {0:#x}\n", "free({0:#x})\n"}};

constexpr uint64_t kLines = 2'000'000;
constexpr uint64_t kSlots = 200'000;  // about half are live, and they die in random order
constexpr uint64_t kSizes = 64;

void writeLog(const std::string& path, const Spelling& spelling, uint64_t lines) {
    auto out = fmt::output_file(path);
    out.print("{}", spelling.header);
    if (spelling.name == std::string("heaptrack-interpreted")) {
        for (uint64_t pair = 0; pair < kSizes; ++pair) out.print("a {:x} 1\n", 16 * (pair + 1));
    }
    std::mt19937_64 random(1);
    std::vector<bool> live(kSlots);
    for (uint64_t line = 0; line < lines; ++line) {
        const uint64_t slot = random() % kSlots;
        const uint64_t pair = slot % kSizes;
        const uint64_t nanoseconds = line * 1000;
        out.print(fmt::runtime(live[slot] ? spelling.release : spelling.allocation),
                  0x801000000 + slot * 16 * kSizes, 16 * (pair + 1),
                  1'700'000'000 + nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000, pair);
        live[slot].flip();
    }
}

void measure(const Settings& settings) {
    const testing::Scratch folder;
    const testing::Words command = {
        testing::buildPath("bin/heapscape"), "import", folder / "log", "-o", folder / "trace", "--force"};
    std::vector<std::vector<std::string>> rows = {
        {"format", "million lines/s", "time / awk's", "MiB, 2M lines", "MiB, 8M lines"}};
    for (const Spelling& spelling : kSpellings) {
        if (!settings.wants(spelling.name)) continue;
        writeLog(folder / "log", spelling, kLines);
        std::vector<double> speeds, ratios;
        long memory = 0;
        for (int round = 0; round < settings.rounds; ++round) {
            const testing::Outcome ours = mustRun(command);
            speeds.push_back(kLines / ours.seconds / 1e6);
            ratios.push_back(ours.seconds /
                             mustRun({"awk", "{ n += NF } END { print n }", folder / "log"}).seconds);
            memory = ours.peakResidentKiB;
        }
        writeLog(folder / "log", spelling, 4 * kLines);
        rows.push_back({spelling.name, fmt::format("{:.1f}", median(speeds)),
                        fmt::format("{:.2f}", median(ratios)), std::to_string(memory / 1024),
                        std::to_string(mustRun(command).peakResidentKiB / 1024)});
    }
    printTable(rows);
}

const Benchmark kImport("import", "lines a second and memory of `heapscape import`, for each text format",
                        measure);

}  // namespace
}  // namespace heapscape::bench
