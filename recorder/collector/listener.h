// The collector's socket. Its name is public, as every abstract name is, so a message counts only if it
// carries the token, which is in the recorded processes' environment and in the private trace alone.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <vector>

#include "recorder/probe/protocol.h"
#include "recorder/system/descriptor.h"

namespace heapscape::recorder {

struct Message {
    probe::Hello hello;
    int64_t pid;  // as the kernel reports it
    Descriptor memory;
};

class Listener {
public:
    // Fills in the socket, the token and the user.
    explicit Listener(probe::Settings& settings);

    // Gives the same name to a new Unix socket of another network namespace. Throws Error.
    void listenOn(Descriptor socket);

    // Serves a socket that a process has bound to the name, in the network namespace with that inode.
    void adopt(Descriptor socket, uint64_t network);
    // Closes those whose namespace no process is in. They would keep it, and its devices, from going away.
    void leaveEmptyNetworks();

    // What to poll for reading.
    std::vector<int> descriptors() const;
    // Never waits. In order of connection, so a parent comes before its child.
    std::vector<Message> receive();
    // Refuses new messages, and turns off the images of unread ones, which would wait for a reader.
    void turnAway();

    // For property::kControl.
    std::string controlAddress() const;

private:
    // False if nobody is waiting.
    bool accept();

    probe::Settings settings_;
    std::vector<Descriptor> sockets_;
    std::map<int, uint64_t> networks_;  // of the adopted among those
    std::deque<Descriptor> silent_;     // connected, with nothing sent yet
};

// Sends Start or Stop to the collector that is writing a trace. Throws Error if there is none.
void sendRequest(const std::filesystem::path& trace, probe::Request request);

}  // namespace heapscape::recorder
