#include "tests/bench/servers.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "formats/text.h"
#include "tests/bench/mariadb.h"

namespace heapscape::bench {

using namespace testing;
using recorder::Descriptor;
namespace fs = std::filesystem;

namespace {

constexpr int kSeconds = 3;

sockaddr_in loopback(int port) {
    return {AF_INET, htons(static_cast<uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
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

double numberAfter(const std::string& text, const std::string& label) {
    return std::stod(text.substr(text.find(label) + label.size()));
}

constexpr int64_t kTableRows = 10'000;

// A thread for each request, and blocks too large for the interpreter's own allocator.
constexpr const char* kPythonServer = R"(
import json, socketserver, sys
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        count = int(self.rfile.readline() or 0)
        numbers = json.loads(json.dumps(list(range(count))))
        self.wfile.write(b"<%d>" % sum(numbers))
socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
)";

}  // namespace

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

const Service kThreadedPython{"python",
                              [](const Scratch&, int port) {
                                  return Words{"/usr/bin/python3", "-c", kPythonServer, std::to_string(port)};
                              },
                              [](const Scratch&, int) {},
                              [](const Scratch&, int port, pid_t) {
                                  return paced(200, [&](int i) {
                                      ask(connectTo(port), fmt::format("{}\n", i),
                                          fmt::format("<{}>", i * (i - 1) / 2));
                                  });
                              }};

}  // namespace heapscape::bench
