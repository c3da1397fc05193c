#include "recorder/collector/listener.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <set>
#include <sstream>

#include "formats/error.h"
#include "formats/properties.h"
#include "formats/store/trace_reader.h"
#include "recorder/collector/ring_reader.h"
#include "recorder/probe/hand_over.h"

namespace heapscape::recorder {
namespace {

// Strangers who connect and say nothing can use up no more descriptors than this.
constexpr size_t kMaxSilent = 256;

enum class Outcome { Silent, Rejected, Accepted };

void requireCall(const char* call, bool succeeded) {
    if (succeeded) return;
    throw Error("the collector's socket",
                fmt::format("the system call {} failed ({})", call, std::strerror(errno)), "allow it here");
}

Outcome readMessage(const Descriptor& connection, const probe::Settings& settings, Message& message) {
    iovec contents{&message.hello, sizeof message.hello};
    // Room for one descriptor exactly: the kernel closes any more.
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr header{nullptr, 0, &contents, 1, control, CMSG_LEN(sizeof(int)), 0};
    const ssize_t size = recvmsg(connection.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0) return errno == EAGAIN ? Outcome::Silent : Outcome::Rejected;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&header);
        rights != nullptr && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int))) {
        int memory = -1;
        std::memcpy(&memory, CMSG_DATA(rights), sizeof memory);
        message.memory = Descriptor(memory);
    }
    ucred peer{};
    socklen_t peerSize = sizeof peer;
    const uint64_t* token = message.hello.token;
    const bool knowsToken = ((token[0] ^ settings.token[0]) | (token[1] ^ settings.token[1])) == 0;
    if (size != sizeof message.hello || !knowsToken || message.hello.version != probe::kProtocolVersion ||
        getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &peerSize) != 0) {
        return Outcome::Rejected;
    }
    // gVisor names the one who asks, or nobody once the sender has gone.
    const bool isNamed = peer.pid != 0 && peer.pid != getpid();
    message.pid = isNamed || message.hello.pid == 0 ? peer.pid : static_cast<int64_t>(message.hello.pid);
    return Outcome::Accepted;
}

}  // namespace

Listener::Listener(probe::Settings& settings) {
    requireCall("getrandom", getentropy(&settings.socket, sizeof settings.socket) == 0 &&
                                 getentropy(settings.token, sizeof settings.token) == 0);
    settings.collectorUser = geteuid();
    settings_ = settings;
    listenOn(Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)));

    // A sandbox that would turn every process away says so now, while nothing has been started.
    probe::FailedCall failure;
    probe::handOver(settings, {.request = probe::Request::Failure}, -1, failure);
    errno = static_cast<int>(failure.error);
    requireCall(failure.name, !failure);
    requireCall("accept4", accept());
    Message message{};
    requireCall("recvmsg", readMessage(silent_.back(), settings_, message) == Outcome::Accepted);
    silent_.clear();
}

void Listener::listenOn(Descriptor socket) {
    const probe::SocketAddress name(settings_.socket);
    requireCall("socket", static_cast<bool>(socket));
    requireCall("bind",
                bind(socket.get(), reinterpret_cast<const sockaddr*>(&name.address), name.length) == 0);
    requireCall("listen", listen(socket.get(), SOMAXCONN) == 0);
    sockets_.push_back(std::move(socket));
}

void Listener::adopt(Descriptor socket, uint64_t network) {
    int isListening = 0;
    socklen_t size = sizeof isListening;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_ACCEPTCONN, &isListening, &size) != 0 || isListening == 0 ||
        fcntl(socket.get(), F_SETFL, O_NONBLOCK) != 0)
        return;
    if (network != 0) networks_[socket.get()] = network;
    sockets_.push_back(std::move(socket));
}

void Listener::leaveEmptyNetworks() {
    if (networks_.empty()) return;
    std::set<uint64_t> inUse;
    std::error_code error;
    for (std::filesystem::directory_iterator entry("/proc", error); !error && entry != end(entry);
         entry.increment(error)) {
        if (struct stat network{}; stat((entry->path() / "ns/net").c_str(), &network) == 0)
            inUse.insert(network.st_ino);
    }
    std::erase_if(sockets_, [&](const Descriptor& socket) {
        const auto network = networks_.find(socket.get());
        pollfd waiting{socket.get(), POLLIN, 0};
        return network != networks_.end() && !inUse.contains(network->second) && poll(&waiting, 1, 0) == 0 &&
               networks_.erase(socket.get()) != 0;
    });
}

std::vector<int> Listener::descriptors() const {
    std::vector<int> all;
    for (const Descriptor& socket : sockets_) all.push_back(socket.get());
    for (const Descriptor& connection : silent_) all.push_back(connection.get());
    return all;
}

bool Listener::accept() {
    for (const Descriptor& socket : sockets_) {
        Descriptor connection(accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
        if (!connection) continue;
        silent_.push_back(std::move(connection));
        return true;
    }
    return false;
}

std::vector<Message> Listener::receive() {
    for (size_t i = 0; i < kMaxSilent; ++i) {
        if (!accept()) break;
    }
    std::vector<Message> messages;
    for (Descriptor& connection : std::exchange(silent_, {})) {
        Message message{};
        const Outcome outcome = readMessage(connection, settings_, message);
        if (outcome == Outcome::Accepted) messages.push_back(std::move(message));
        if (outcome == Outcome::Silent) silent_.push_back(std::move(connection));
        if (silent_.size() > kMaxSilent) silent_.pop_front();
    }
    return messages;
}

void Listener::turnAway() {
    // After a shutdown, what is queued can still be read, and whoever comes later gets an error.
    for (const Descriptor& socket : sockets_) shutdown(socket.get(), SHUT_RD);
    for (; !silent_.empty() || accept(); silent_.pop_front()) {
        shutdown(silent_.front().get(), SHUT_RD);
        Message message{};
        if (readMessage(silent_.front(), settings_, message) != Outcome::Accepted) continue;
        try {
            SharedImage(std::move(message.memory)).header().recording = probe::Recording::Off;
        } catch (const std::exception&) {
            continue;  // A request to start or stop has no image.
        }
    }
}

std::string Listener::controlAddress() const {
    return fmt::format("{} {} {} {}", settings_.socket, settings_.token[0], settings_.token[1],
                       settings_.collectorUser);
}

void sendRequest(const std::filesystem::path& trace, probe::Request request) {
    const TraceReader reader(trace);
    probe::Settings settings{};
    std::istringstream address{
        std::string(property::text(reader.properties(), property::kControl).value_or(""))};
    address >> settings.socket >> settings.token[0] >> settings.token[1] >> settings.collectorUser;
    if (!address || !probe::handOver(settings, {.request = request}, -1)) {
        throw Error(trace, "no recording is writing it",
                    "give the file of a running `heapscape record`, from inside its container if it has one");
    }
}

}  // namespace heapscape::recorder
