#include "recorder/system/tracer.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

namespace heapscape::recorder {

Tracer::Tracer() : thread_([this] { serve(); }) {}

Tracer::~Tracer() {
    {
        const std::lock_guard lock(mutex_);
        isEnding_ = true;
    }
    changed_.notify_all();
    thread_.join();
}

void Tracer::perform(std::function<void()> job) {
    const std::lock_guard turn(oneCaller_);
    std::unique_lock lock(mutex_);
    job_ = std::move(job);
    changed_.notify_all();
    changed_.wait(lock, [&] { return !job_; });
}

void Tracer::serve() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    prctl(PR_SET_TIMERSLACK, 1000);  // nanoseconds: every sleep here is part of a pause
    for (std::unique_lock lock(mutex_);;) {
        changed_.wait(lock, [&] { return job_ || isEnding_; });
        if (!job_) return;
        job_();
        job_ = nullptr;
        changed_.notify_all();
    }
}

std::optional<TraceeStop> awaitStop(int64_t thread, Deadline deadline) {
    using namespace std::chrono_literals;
    using Kind = TraceeStop::Kind;
    // waitid() has no time limit.
    for (auto nap = 10us;; nap = std::min(nap * 3 / 2, 300us)) {
        siginfo_t info{};
        if (waitid(P_PID, static_cast<id_t>(thread), &info,
                   WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0)
            return TraceeStop{};
        if (info.si_pid != 0) {
            if (info.si_code != CLD_TRAPPED) return TraceeStop{};
            if (info.si_status == (SIGTRAP | 0x80)) return TraceeStop{Kind::SystemCall};
            const int event = info.si_status >> 8;
            return TraceeStop{event != 0 ? Kind::Event : Kind::Signal, info.si_status & 0xff, event};
        }
        if (std::chrono::steady_clock::now() > deadline) return std::nullopt;
        std::this_thread::sleep_for(nap);
    }
}

}  // namespace heapscape::recorder
