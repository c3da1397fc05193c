#include "recorder/inspect/process_clone.h"

#include <fmt/format.h>
#include <sys/wait.h>

namespace heapscape::recorder {

ProcessClone::ProcessClone(StoppedProcess& stopped, const InjectionCode& code, Bytes reserve)
    : process_(stopped.process()), code_(code), tracer_(stopped.tracer()) {
    Injection injection(stopped, code);
    borrowedThread_ = injection.thread();
    ids_ = injection.clone();
    memory_ = Descriptor::reading(fmt::format("/proc/{}/mem", ids_.pid));
    offerToOomKiller(ids_.pid);
    // Its number stays its own until we have waited for it.
    watch_.emplace(Headroom(process_), reserve, [this] { kill(static_cast<pid_t>(ids_.pid), SIGKILL); });
}

bool ProcessClone::isLost() const {
    char byte = 0;
    return pread(memory_.get(), &byte, 1, 0) == 0;  // address 0 is an error while there is any memory
}

ProcessClone::~ProcessClone() {
    watch_.reset();
    tracer_->run([&] {
        const auto pid = static_cast<pid_t>(ids_.pid);
        kill(pid, SIGKILL);
        for (int status = 0; waitpid(pid, &status, __WALL) == pid && WIFSTOPPED(status);) {
        }
    });
    reap();
}

// One thread is enough for that. If none can be had, the zombie stays, and holds nothing but its number.
void ProcessClone::reap() {
    constexpr unsigned kAttempts = 5;
    std::optional<int64_t> only = borrowedThread_;
    for (unsigned attempt = 0; attempt < kAttempts; ++attempt) {
        try {
            StoppedProcess stopped(process_, milliseconds(only ? 1000 : 100), only);
            Injection(stopped, code_).reap(ids_);
            return;
        } catch (const Error&) {
            only.reset();
        }
    }
}

}  // namespace heapscape::recorder
