#include "recorder/collector/work_queue.h"

namespace heapscape::recorder {

WorkQueue::WorkQueue(size_t limit) : limit_(limit), thread_(&WorkQueue::run, this) {}

WorkQueue::~WorkQueue() {
    {
        const std::lock_guard guard(mutex_);
        closing_ = true;
    }
    changed_.notify_all();
    thread_.join();
}

void WorkQueue::post(std::function<void()> job) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return jobs_.size() < limit_; });
    jobs_.push_back(std::move(job));
    changed_.notify_all();
}

void WorkQueue::waitUntilIdle() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return jobs_.empty(); });
}

std::optional<std::string> WorkQueue::failure() {
    const std::lock_guard guard(mutex_);
    return failure_;
}

void WorkQueue::run() {
    std::unique_lock lock(mutex_);
    for (;;) {
        changed_.wait(lock, [&] { return closing_ || !jobs_.empty(); });
        if (jobs_.empty()) return;
        std::function<void()> job = std::move(jobs_.front());
        std::optional<std::string> failure = failure_;
        lock.unlock();
        try {
            if (!failure) job();
        } catch (const std::exception& error) {
            failure = error.what();
        }
        job = nullptr;
        lock.lock();
        failure_ = std::move(failure);
        jobs_.pop_front();
        changed_.notify_all();
    }
}

}  // namespace heapscape::recorder
