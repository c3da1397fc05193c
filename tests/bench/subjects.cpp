#include "tests/bench/subjects.h"

#include <fmt/format.h>
#include <unistd.h>

#include "tests/bench/bench.h"
#include "tests/bench/mariadb.h"

namespace heapscape::bench {

using namespace testing;

namespace {

constexpr const char* kSharpVersion = "0.34.5";
constexpr int64_t kLoadedRows = 50'000;

Subject plainSubject(const std::string& name, const std::string& allocator, const Words& command) {
    return {name, allocator, [command](const Words& wrapper, const Scratch&) { return wrapper + command; }};
}

Subject caseSubject(const std::string& name, const std::string& allocator = "glibc") {
    return builtSubject(name, allocator, {"tests/case-" + name});
}

Subject tearingDown(Subject subject) {
    subject.finalSize = FinalSize::AtLastRest;
    return subject;
}

// Installs sharp and draws the pictures at the first use.
Words thumbnailsCommand(const Words& wrapper, const Scratch&) {
    const std::string tools = buildPath(fmt::format("tools/sharp-{}", kSharpVersion));
    const Words findSharp{"env", "NODE_PATH=" + tools + "/node_modules"};
    const Words script{"node", sourcePath("tests/bench/programs/thumbnails.js")};
    if (!std::filesystem::exists(tools + "/pictures")) {
        // Not in packages.txt: Debian's npm conflicts with builds of Node that bring their own.
        if (!isInstalled("npm")) throw std::runtime_error("npm is needed to fetch sharp; install it");
        mustRun({"npm", "install", "--prefix", tools, "--ignore-scripts", "--no-audit", "--no-fund",
                 fmt::format("sharp@{}", kSharpVersion)});
        mustRun(findSharp + script + Words{"draw", tools + "/unfinished"});
        std::filesystem::rename(tools + "/unfinished", tools + "/pictures");
    }
    return findSharp + wrapper + script + Words{"serve", tools + "/pictures"};
}

Subject mariaDbSubject() {
    return {.name = "mariadb",
            .allocator = "glibc",
            .command =
                [](const Words& wrapper, const Scratch& folder) {
                    return wrapper + MariaDb(folder, kLoadedRows).prepare() + Words{"--skip-networking"};
                },
            .load =
                [](const Scratch& folder) {
                    const MariaDb server(folder, kLoadedRows);
                    server.fill();
                    // A count and not a time, so that a slower run does the same work.
                    server.load({"--threads=16", "--events=3000", "--time=0", "--rand-seed=1"});
                    sleep(1);
                }};
}

void churnRedis(const Scratch& folder, int keys) {
    const Words client{"redis-cli", "-s", folder / "socket"};
    if (!eventually([&] { return run(client + Words{"ping"}).status == 0; }))
        throw std::runtime_error("redis did not start");
    for (const char* body : {"redis.call('set', 'key' .. i, string.rep('x', 50 + i % 400))",
                             "if i % 10 ~= 0 then redis.call('del', 'key' .. i) end"})
        mustRun(client + Words{"eval", fmt::format("for i = 1, {} do {} end", keys, body), "0"});
    sleep(2);
}

}  // namespace

Subject builtSubject(const std::string& name, const std::string& allocator, const Words& command) {
    Words words = command;
    words.front() = buildPath(words.front());
    return plainSubject(name, allocator, words);
}

Subject workloadSubject(const std::string& name) {
    return {name, "glibc", [name](const Words& wrapper, const Scratch&) { return workload(name, wrapper); }};
}

Subject redisSubject(int keys) {
    return {.name = "redis",
            .allocator = "",
            .command =
                [](const Words& wrapper, const Scratch& folder) {
                    return wrapper + Words{"redis-server",    "--port", "0", "--unixsocket",
                                           folder / "socket", "--save", ""};
                },
            .load = [keys](const Scratch& folder) { churnRedis(folder, keys); }};
}

std::vector<Subject> caseSubjects() {
    return {
        caseSubject("shared_buffers"),
        caseSubject("missed_unmap"),
        caseSubject("forked_workers"),
        caseSubject("huge_pages", "MALLOC_CONF=narenas:64,thp:always jemalloc"),
        builtSubject("burst_then_idle-lazy",
                     "MALLOC_CONF=dirty_decay_ms:1,muzzy_decay_ms:-1,background_thread:true jemalloc",
                     {"tests/case-burst_then_idle"}),
        builtSubject("burst_then_idle-13", "jemalloc", {"tests/case-burst_then_idle", "13"}),
        caseSubject("top_pin"),
        caseSubject("moving_threshold"),
        caseSubject("aligned_churn"),
        caseSubject("growing_buffer", "tcmalloc"),
        caseSubject("block_cache"),
        tearingDown(plainSubject("thread_pool", "glibc",
                                 {"ruby", sourcePath("tests/cases/programs/thread_pool.rb")})),
        caseSubject("parked_threads", "jemalloc"),
        // Each connection makes nearly 3,000 calls.
        builtSubject("certificate_leak", "glibc", {"tests/case-certificate_leak", "busy", "1750"}),
        builtSubject("certificate_leak-idle", "glibc", {"tests/case-certificate_leak", "idle", "1750"}),
        caseSubject("copied_names", "mimalloc"),
        tearingDown(caseSubject("idle_then_shutdown")),
        caseSubject("backlog"),
        caseSubject("untouched_reserve"),
        workloadSubject("method_cache"),
    };
}

std::vector<Subject> serviceSubjects() {
    return {workloadSubject("ruby"), tearingDown({"sharp", "glibc", thumbnailsCommand}), mariaDbSubject()};
}

}  // namespace heapscape::bench
