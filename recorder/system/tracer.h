// The thread from which another process is traced. The kernel takes ptrace requests only from the thread that
// attached, and lets go of all its tracees when that thread ends. That is the only way to be rid of one that
// never stopped, and it is what happens when we die.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <optional>
#include <thread>

namespace heapscape::recorder {

using Deadline = std::chrono::steady_clock::time_point;

class Tracer {
public:
    Tracer();
    ~Tracer();

    // Runs the job on that thread, and passes on its result or exception. A job may call run() itself.
    template <typename Job>
    auto run(Job&& job) {
        if (std::this_thread::get_id() == thread_.get_id()) return job();
        std::packaged_task<decltype(job())()> task(std::ref(job));
        perform(std::ref(task));
        return task.get_future().get();
    }

private:
    void perform(std::function<void()> job);
    void serve();

    std::mutex oneCaller_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::function<void()> job_;
    bool isEnding_ = false;
    std::thread thread_;
};

struct TraceeStop {
    enum class Kind { Gone, Signal, SystemCall, Event };

    Kind kind = Kind::Gone;
    int signal = 0;  // to be delivered; of an Event, SIGTRAP unless the process is suspended
    int event = 0;   // a PTRACE_EVENT_
};

// Nothing if the deadline passes first. The stop is left unclaimed, so a signal is delivered even if we die
// now.
std::optional<TraceeStop> awaitStop(int64_t thread, Deadline deadline);

}  // namespace heapscape::recorder
