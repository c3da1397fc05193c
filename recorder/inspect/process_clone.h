// A stopped child of the inspected process, which keeps its memory as it was while the process runs on.
//
// Each page that the process then writes is copied, and charged to its cgroup. So the clone is killed as soon
// as that runs short of room. The destructor kills it in any case, and has the process collect it.
#pragma once

#include <atomic>

#include "recorder/system/headroom.h"
#include "recorder/system/injection.h"

namespace heapscape::recorder {

class ProcessClone {
public:
    // `reserve` is the room that its cgroup must keep. Throws CannotInject.
    ProcessClone(StoppedProcess& stopped, const InjectionCode& code, Bytes reserve);
    ~ProcessClone();

    int64_t pid() const { return ids_.pid; }
    bool read(Address address, std::span<std::byte> into) const { return readMemory(memory_, address, into); }
    // Whether it was killed for want of room, or by someone else.
    bool isLost() const;

private:
    void reap();

    const ProcessFolder& process_;
    InjectionCode code_;
    std::shared_ptr<Tracer> tracer_;
    int64_t borrowedThread_ = 0;
    Injection::Clone ids_{};
    Descriptor memory_;
    std::optional<HeadroomWatch> watch_;
};

}  // namespace heapscape::recorder
