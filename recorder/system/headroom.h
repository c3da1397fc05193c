// How much more memory a process can take before the kernel kills something: the least of what the machine
// has available and what its cgroups allow. An OOM kill can take a whole group, so we stop well before it.
#pragma once

#include <condition_variable>
#include <functional>
#include <thread>

#include "recorder/system/host.h"
#include "recorder/system/process_folder.h"

namespace heapscape::recorder {

// Ours.
std::optional<Bytes> availableMemory();

// That of another process, as the host or the process's own container shows it.
CgroupWatch cgroupOf(const ProcessFolder& process);

class Headroom {
public:
    Headroom();
    explicit Headroom(const ProcessFolder& process) : cgroup_(cgroupOf(process)) {}

    std::optional<Bytes> now() const;
    bool isBelow(Bytes bytes) const { return now().value_or(bytes) < bytes; }

private:
    CgroupWatch cgroup_;
};

// While it lives, a thread looks every few milliseconds, and calls `giveUp` once if less than `reserve` is
// left.
class HeadroomWatch {
public:
    HeadroomWatch(Headroom headroom, Bytes reserve, std::function<void()> giveUp);

private:
    std::jthread thread_;
};

// Asks the kernel to kill this process before any other, should memory run out all the same.
void offerToOomKiller(int64_t pid);

}  // namespace heapscape::recorder
