#include "viewer/ui/jobs.h"

#include <sys/resource.h>
#include <unistd.h>

namespace heapscape::viewer {

bool Activity::busy() const {
    return std::any_of(lanes_.begin(), lanes_.end(), [](const Lane* lane) { return lane->busy(); });
}

Activity::Report Activity::report() const {
    Report slowest{"", 2};
    for (const Lane* lane : lanes_) {
        const std::lock_guard lock(lane->mutex_);
        if (!lane->busy() || lane->newest_->report_.task.empty()) continue;
        if (lane->newest_->report_.fraction < slowest.fraction) slowest = lane->newest_->report_;
    }
    return slowest.task.empty() ? Report{} : slowest;
}

void Activity::cancelAll() {
    for (Lane* lane : lanes_) lane->cancel();
    if (onCancel) onCancel();
}

Job::Job(Lane& lane, std::function<void(Job&)> work)
    : lane_(lane), work_(std::move(work)), progress_([this](std::string_view task, double fraction) {
          const std::lock_guard lock(lane_.mutex_);
          report_.task = task;
          report_.fraction = fraction;
      }) {}

void Job::deliver(std::function<void()> show) {
    const auto showUnlessCancelled = [job = lane_.running_, show = std::move(show)] {
        if (!job->progress_.cancelled()) show();
    };
    QMetaObject::invokeMethod(&lane_.receiver_, showUnlessCancelled, Qt::QueuedConnection);
}

std::unique_lock<std::timed_mutex> Job::await(std::timed_mutex& turn) const {
    std::unique_lock lock(turn, std::defer_lock);
    while (!lock.try_lock_for(std::chrono::milliseconds(10))) {
        if (progress_.cancelled()) throw analysis::Cancelled();
    }
    return lock;
}

Lane::Lane(Activity& activity) : activity_(activity), thread_([this] { serve(); }) {
    activity_.lanes_.push_back(this);
}

Lane::~Lane() {
    cancel();
    {
        const std::lock_guard lock(mutex_);
        closing_ = true;
    }
    wake_.notify_one();
    thread_.join();
    std::erase(activity_.lanes_, this);
}

void Lane::start(std::function<void(Job&)> work) {
    cancel();
    newest_ = std::make_shared<Job>(*this, std::move(work));
    const std::lock_guard lock(mutex_);
    waiting_ = newest_;
    wake_.notify_one();
}

void Lane::cancel() {
    if (newest_) newest_->progress_.cancel();
    newest_.reset();
}

void Lane::serve() {
    // Painting comes first when the cores are few. Any lower, and jobs would starve on a busy machine.
    const auto self = static_cast<id_t>(gettid());
    setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + 3);
    for (;;) {
        {
            std::unique_lock lock(mutex_);
            wake_.wait(lock, [this] { return closing_ || waiting_; });
            if (closing_) return;
            running_ = std::exchange(waiting_, nullptr);
        }
        std::string failure;
        try {
            if (!running_->progress_.cancelled()) std::exchange(running_->work_, nullptr)(*running_);
        } catch (const analysis::Cancelled&) {
            // Whoever cancelled the job has stopped waiting for it.
        } catch (const std::bad_alloc&) {
            failure = "out of memory; close other programs, or use a machine with more";
        } catch (const std::exception& error) {
            failure = error.what();
        }
        running_->deliver([this, failure] {
            newest_.reset();
            if (!failure.empty() && activity_.onFailure) activity_.onFailure(failure);
        });
        running_.reset();
    }
}

}  // namespace heapscape::viewer
