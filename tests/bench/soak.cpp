// Two of Debian's redis under a rolling window, for half an hour. Both serve the same steady load on a Unix
// socket. One also gains a few keys a second for good, far too few for a window to notice. The collectors'
// memory and the files must stay flat, and the reports must tell the two servers apart.
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <random>

#include "formats/text.h"
#include "recorder/system/descriptor.h"
#include "tests/bench/bench.h"

namespace heapscape::bench {
namespace {

using namespace testing;

constexpr const char* kSoakWindow = "16M";
constexpr unsigned kSteadyKeys = 100'000;
constexpr int kBatchesPerSecond = 10;
constexpr int kCommandsPerBatch = 500;
constexpr int kLeakedKeysPerBatch = 3;
constexpr size_t kSoakParts = 6;

// A line of /proc/PID/status, which is in KiB.
Bytes statusAmount(pid_t pid, const std::string& name) {
    const std::string status = readFile(fmt::format("/proc/{}/status", pid));
    return Bytes{std::stoull(status.substr(status.find(name + ":") + name.size() + 1)) << 10};
}

double processorSecondsOf(pid_t pid) {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

class SoakedRedis {
public:
    SoakedRedis(std::string heapscape, bool leaks, double seconds)
        : heapscape_(std::move(heapscape)),
          leaks_(leaks),
          process_({heapscape_, "record", "--keep", kSoakWindow, "-o", trace_, "--", "redis-server", "--port",
                    "0", "--unixsocket", folder_ / "socket", "--dir", folder_.path(), "--save", ""},
                   {.timeoutSeconds = seconds + 600}) {
        if (!eventually([&] { return connectToServer(); })) throw std::runtime_error("redis did not start");
        server_ = childrenOf(process_.pid()).at(0);
        for (unsigned key = 0; key < kSteadyKeys; ++key) {
            set(key);
            if (key % kCommandsPerBatch == 0) send();
        }
        send();
    }

    void serveBatch() {
        for (int i = 0; i < kCommandsPerBatch; ++i) set(static_cast<unsigned>(random_() % kSteadyKeys));
        for (int i = 0; leaks_ && i < kLeakedKeysPerBatch; ++i)
            commands_ += fmt::format("HSET session:{} token {}\r\n", leaked_++,
                                     std::string(40, 't') + " state " + std::string(60, 's'));
        send();
    }

    // Keeps the highest readings in each part of the run.
    void watch(size_t part) {
        std::error_code missing;
        uint64_t onDisk = 0;
        for (const std::string& file : {trace_, trace_ + "-wal"}) {
            if (const uint64_t size = std::filesystem::file_size(file, missing); !missing) onDisk += size;
        }
        disk_.at(part) = std::max(disk_.at(part), Bytes{onDisk});
        collector_.at(part) = std::max(collector_.at(part), statusAmount(process_.pid(), "VmRSS"));
    }

    // What redis itself counts as allocated, with its allocator's rounding.
    double usedMemory() {
        commands_ = "INFO memory\r\n";
        const std::string answer = send();
        return std::stod(
            answer.substr(answer.find("used_memory:") + std::string_view("used_memory:").size()));
    }

    void addCourse(std::vector<Words>& rows) const {
        for (const auto& [what, readings] :
             {std::pair("on disk", disk_), std::pair("collector", collector_)}) {
            rows.push_back({fmt::format("{}, {}", name(), what)});
            for (const Bytes reading : readings) rows.back().push_back(formatBytes(reading));
        }
    }

    // Ends the recording, and gives a row of the table of results.
    Words finish(double seconds, double ownGainPerHour, const std::filesystem::path& keep) {
        const auto shareOfCore = [&](pid_t pid) {
            return fmt::format("{:.1f}%", 100 * processorSecondsOf(pid) / seconds);
        };
        Words row{name(), shareOfCore(server_), shareOfCore(process_.pid()),
                  formatBytes(statusAmount(process_.pid(), "VmHWM"))};
        kill(process_.pid(), SIGTERM);
        if (const Outcome end = process_.wait(); end.status != 0) throw std::runtime_error(end.err);
        if (!keep.empty()) {
            std::filesystem::create_directories(keep);
            std::filesystem::copy_file(trace_, keep / (name() + ".heapscape"),
                                       std::filesystem::copy_options::overwrite_existing);
        }
        const RunOptions options{.environment = {"XDG_CACHE_HOME=" + std::string(folder_.path())}};
        mustRun({heapscape_, "check", trace_}, options);
        const auto report =
            nlohmann::json::parse(mustRun({heapscape_, "report", "--json", trace_}, options).out);
        const nlohmann::json& history = report.at("history");
        if (history.is_null()) throw std::runtime_error("the window never moved; give more --minutes");
        const uint64_t begin = history.at("window_begin").at("time_ns");
        const nlohmann::json first =
            report.at("findings").empty() ? nlohmann::json::object() : report.at("findings")[0];
        const auto amount = [](const nlohmann::json& bytes) {
            return bytes.is_number() ? formatBytes(Bytes{bytes.get<uint64_t>()}) : "-";
        };
        wasJudgedRight_ = report.at("verdict") == (leaks_ ? "growth" : "healthy");
        return row + Words{formatDuration(Nanoseconds{report.at("at").at("time_ns").get<uint64_t>() - begin}),
                           std::to_string(history.at("points").size()),
                           report.at("verdict").dump(),
                           first.value("function", nlohmann::json()).dump(),
                           amount(first.value("bytes_per_hour", nlohmann::json())),
                           fmt::format("{:.1f} MiB", ownGainPerHour / (1 << 20))};
    }

    bool wasJudgedRight() const { return wasJudgedRight_; }

private:
    std::string name() const { return leaks_ ? "leaking" : "steady"; }

    bool connectToServer() {
        sockaddr_un address{AF_UNIX, {}};
        std::string(folder_ / "socket").copy(address.sun_path, sizeof address.sun_path - 1);
        connection_ = recorder::Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
        const timeval patience{60, 0};
        setsockopt(connection_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
        return connect(connection_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
    }

    void set(unsigned key) {
        commands_ += fmt::format("SET key:{} {}\r\n", key, std::string(50 + random_() % 400, 'v'));
    }

    // Sends the commands that have gathered, and returns their answers.
    std::string send() {
        const std::string request = std::exchange(commands_, {}) + "PING\r\n";
        if (::send(connection_.get(), request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request))
            throw std::runtime_error("redis takes no more commands");
        std::string answer;
        while (!answer.ends_with("+PONG\r\n")) {
            char buffer[8192];
            const ssize_t size = recv(connection_.get(), buffer, sizeof buffer, 0);
            if (size <= 0) throw std::runtime_error("redis does not answer");
            answer.append(buffer, static_cast<size_t>(size));
        }
        if (answer.find("-ERR") != std::string::npos)
            throw std::runtime_error("wrong answer: " + printable(answer, 200));
        return answer;
    }

    const Scratch folder_;
    const std::string trace_ = folder_ / "t.heapscape";
    const std::string heapscape_;
    const bool leaks_;
    Process process_;
    pid_t server_ = 0;
    recorder::Descriptor connection_;
    std::mt19937 random_{1};
    std::string commands_;
    uint64_t leaked_ = 0;
    std::array<Bytes, kSoakParts> disk_{};
    std::array<Bytes, kSoakParts> collector_{};
    bool wasJudgedRight_ = false;
};

void runSoak(const Settings& settings) {
    // From a copy, so that the build tree can be rebuilt meanwhile.
    const Scratch programs;
    for (const std::string folder : {"bin", "lib"}) {
        std::filesystem::copy(
            buildPath(folder), programs / folder,
            std::filesystem::copy_options::recursive | std::filesystem::copy_options::copy_symlinks);
    }
    const double seconds = 60.0 * settings.minutes;
    SoakedRedis leaking(programs / "bin/heapscape", true, seconds);
    SoakedRedis steady(programs / "bin/heapscape", false, seconds);
    const std::array servers{&leaking, &steady};

    constexpr int kReadingsPerBatch = 5;
    const size_t batches = static_cast<size_t>(settings.minutes) * 60 * kBatchesPerSecond;
    std::array<double, 2> usedEarly{};
    const double start = secondsNow();
    for (size_t batch = 0; batch < batches; ++batch) {
        for (size_t i = 0; i < servers.size(); ++i) {
            if (batch == batches / 3) usedEarly.at(i) = servers.at(i)->usedMemory();
            servers.at(i)->serveBatch();
        }
        const double next = start + static_cast<double>(batch + 1) / kBatchesPerSecond;
        do {
            for (SoakedRedis* server : servers) server->watch(batch * kSoakParts / batches);
            usleep(static_cast<useconds_t>(
                1e6 * std::clamp(next - secondsNow(), 0.0, 1.0 / kBatchesPerSecond / kReadingsPerBatch)));
        } while (secondsNow() < next);
    }

    std::vector<Words> course{{"highest until minute"}};
    for (size_t part = 1; part <= kSoakParts; ++part)
        course[0].push_back(fmt::format("{:.3g}", seconds / 60 * static_cast<double>(part) / kSoakParts));
    std::vector<Words> results{{"redis", "its CPU", "collector's CPU", "its peak", "window", "points",
                                "verdict", "site", "the site's gain an hour", "by used_memory"}};
    for (size_t i = 0; i < servers.size(); ++i) {
        servers.at(i)->addCourse(course);
        const double gain = (servers.at(i)->usedMemory() - usedEarly.at(i)) * 3600 / (seconds * 2 / 3);
        results.push_back(servers.at(i)->finish(seconds, gain, settings.keep));
    }
    printTable(course);
    printTable(results);
    if (!leaking.wasJudgedRight() || !steady.wasJudgedRight()) throw std::runtime_error("a verdict is wrong");
}

const Benchmark kSoak("soak", "redis with a slow leak under --keep, for --minutes (30); only when named",
                      runSoak, Benchmark::Runs::WhenNamed);

}  // namespace
}  // namespace heapscape::bench
