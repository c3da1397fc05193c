// A thread that runs jobs in the order they were posted. After a job has thrown, the rest are skipped.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace heapscape::recorder {

class WorkQueue {
public:
    // post() waits while `limit` jobs are queued, which bounds memory behind a slow disk.
    explicit WorkQueue(size_t limit);
    ~WorkQueue();  // runs what is queued

    void post(std::function<void()> job);
    void waitUntilIdle();
    std::optional<std::string> failure();

private:
    void run();

    const size_t limit_;
    std::mutex mutex_;  // guards the rest
    std::condition_variable changed_;
    std::deque<std::function<void()>> jobs_;  // the first one may be running
    std::optional<std::string> failure_;
    bool closing_ = false;
    std::thread thread_;
};

}  // namespace heapscape::recorder
