// Debian's redis, nginx and MariaDB on loopback, at a fixed rate of requests, with and without the recorder.
// Every answer is checked, and each recorded run must lose nothing and pass `heapscape check`.
//
// `services` gives the server and its client one processor, and the collector the others. `services-unpinned`
// leaves that to the scheduler, so that it also measures how a third process changes who wakes whom from
// where.

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "formats/store/trace_reader.h"
#include "formats/text.h"
#include "recorder/system/descriptor.h"
#include "tests/bench/mariadb.h"
#include "tests/bench/recorded.h"

namespace heapscape::bench {
namespace {

using namespace testing;
using recorder::Descriptor;
namespace fs = std::filesystem;

constexpr int kSeconds = 3;

struct Load {
    double requests;
    double slowSeconds;  // the 99th percentile
};

struct Service {
    const char* name;
    std::function<Words(const Scratch&, int port)> prepare;  // returns the server's command
    std::function<void(const Scratch&, int port)> warmUp;
    std::function<Load(const Scratch&, int port, pid_t server)> load;
};

sockaddr_in loopback(int port) {
    return {AF_INET, htons(static_cast<uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
}

int freePort() {
    const Descriptor probe(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    if (bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size) != 0)
        throw std::runtime_error("no free port");
    getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size);
    return ntohs(address.sin_port);
}

Descriptor connectTo(int port) {
    Descriptor connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address = loopback(port);
    const timeval patience{20, 0};
    setsockopt(connection.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    return connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0
               ? std::move(connection)
               : Descriptor();
}

void ask(const Descriptor& connection, const std::string& request, const std::string& answerEnd) {
    send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL);
    for (std::string answer; !answer.ends_with(answerEnd);) {
        char buffer[4096];
        const ssize_t size = recv(connection.get(), buffer, sizeof buffer, 0);
        if (size <= 0) throw std::runtime_error("wrong answer: " + printable(answer, 200));
        answer.append(buffer, static_cast<size_t>(size));
    }
}

Load paced(int perSecond, const std::function<void(int)>& request) {
    std::vector<double> latencies;
    const double start = secondsNow();
    for (int i = 0; i < perSecond * kSeconds; ++i) {
        if (const double early = start + static_cast<double>(i) / perSecond - secondsNow(); early > 0)
            usleep(static_cast<useconds_t>(early * 1e6));
        const double sent = secondsNow();
        request(i);
        latencies.push_back(secondsNow() - sent);
    }
    std::ranges::sort(latencies);
    return {static_cast<double>(latencies.size()), latencies[latencies.size() * 99 / 100]};
}

const Service kRedis{
    "redis",
    [](const Scratch& folder, int port) {
        return Words{"redis-server", "--bind",      "127.0.0.1", "--port", std::to_string(port),
                     "--dir",        folder.path(), "--save",    ""};
    },
    [](const Scratch&, int) {},
    [](const Scratch& folder, int port, pid_t) {
        const Descriptor connection = connectTo(port);
        const Load load = paced(5000, [&](int i) {
            const std::string value = std::to_string(i) + std::string(static_cast<size_t>(i % 300), 'v');
            ask(connection, fmt::format("SET k{0} {1}\r\nGET k{0}\r\n", i % 4000, value),
                fmt::format("+OK\r\n${}\r\n{}\r\n", value.size(), value));
            if (i == 5000) ask(connection, "BGSAVE\r\n", "started\r\n");
        });
        if (!eventually([&] { return fs::exists(folder / "dump.rdb"); }))
            throw std::runtime_error("BGSAVE wrote nothing");
        return load;
    }};

const Service kNginx{
    "nginx",
    [](const Scratch& folder, int port) {
        writeFile(folder / "nginx.conf",
                  fmt::format("daemon off; worker_processes 2; pid nginx.pid; events {{}} http {{ access_log "
                              "off; server {{ "
                              "listen 127.0.0.1:{}; location / {{ return 200 \"<$request_uri>\"; }} }} }}",
                              port));
        return Words{"/usr/sbin/nginx", "-p", folder.path(), "-c", "nginx.conf", "-e", "stderr"};
    },
    [](const Scratch&, int) {},
    [](const Scratch&, int port, pid_t server) {
        return paced(2000, [&](int i) {
            ask(connectTo(port), fmt::format("GET /{} HTTP/1.0\r\n\r\n", i), fmt::format("</{}>", i));
            if (i == 2000) kill(server, SIGHUP);
        });
    }};

double numberAfter(const std::string& text, const std::string& label) {
    return std::stod(text.substr(text.find(label) + label.size()));
}

constexpr int64_t kTableRows = 10'000;

const Service kMariaDb{
    "mariadb",
    [](const Scratch& folder, int port) {
        return MariaDb(folder, kTableRows).prepare() +
               Words{"--bind-address=127.0.0.1", fmt::format("--port={}", port)};
    },
    [](const Scratch& folder, int) { MariaDb(folder, kTableRows).fill(); },
    [](const Scratch& folder, int, pid_t) {
        const std::string report =
            MariaDb(folder, kTableRows)
                .load({"--threads=4", "--rate=200", "--percentile=99", fmt::format("--time={}", kSeconds)});
        return Load{numberAfter(report, "transactions:"), numberAfter(report, "99th percentile:") / 1000};
    }};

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
