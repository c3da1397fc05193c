// The one message that a process sends to the collector. The socket is closed again at once, and no
// answer comes over it.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "recorder/probe/protocol.h"

namespace heapscape::probe {

struct SocketAddress {
    explicit SocketAddress(uint64_t number) {
        std::memcpy(address.sun_path, SocketName(number).bytes, sizeof(SocketName));
    }
    sockaddr_un address{AF_UNIX, {}};
    socklen_t length = sizeof(sa_family_t) + sizeof(SocketName) - 1;
};

// Returns a socket, or a negated errno. Once the collector has gone anyone can take its name, so the
// listener's user is checked.
inline long connectToCollector(const Settings& settings, FailedCall& failure) {
    const long socket = systemCall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (failure.check("socket", socket)) return socket;
    const SocketAddress collector(settings.socket);
    ucred peer{};
    socklen_t size = sizeof peer;
    const long connected = systemCall(SYS_connect, socket, &collector.address, collector.length);
    if (!failure.check("connect", connected) &&
        !failure.check("getsockopt",
                       systemCall(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size)) &&
        (peer.uid == settings.collectorUser || peer.uid == systemCall(SYS_geteuid))) {
        return socket;
    }
    systemCall(SYS_close, socket);
    return connected != 0 ? connected : -ECONNREFUSED;
}

inline long connectToCollector(const Settings& settings) {
    FailedCall ignored;
    return connectToCollector(settings, ignored);
}

// Sends `memory` too, unless it is negative, and closes the connection. Returns a negated errno on failure.
inline long sendHello(long socket, const Settings& settings, Hello hello, int memory) {
    std::memcpy(hello.token, settings.token, sizeof hello.token);
    iovec contents{&hello, sizeof hello};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {};
    const cmsghdr rights{CMSG_LEN(sizeof memory), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(control, &rights, sizeof rights);
    std::memcpy(control + CMSG_LEN(0), &memory, sizeof memory);
    const msghdr message{nullptr, 0, &contents, 1, control, memory < 0 ? 0 : sizeof control, 0};
    const long sent = systemCall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL);
    systemCall(SYS_close, socket);
    return sent;
}

inline bool handOver(const Settings& settings, const Hello& hello, int memory, FailedCall& failure) {
    const long socket = connectToCollector(settings, failure);
    return socket >= 0 && !failure.check("sendmsg", sendHello(socket, settings, hello, memory));
}

inline bool handOver(const Settings& settings, const Hello& hello, int memory) {
    FailedCall ignored;
    return handOver(settings, hello, memory, ignored);
}

}  // namespace heapscape::probe
