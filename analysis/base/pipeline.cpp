#include "analysis/base/pipeline.h"

#include <algorithm>
#include <span>

namespace heapscape::analysis {

Pipeline::Pipeline(std::vector<Stage> stages, size_t items, size_t threads)
    : stages_(std::move(stages)), items_(items), slots_(slotsFor(threads)), steps_(slots_ * stages_.size()) {
    const auto help = [this] {
        std::unique_lock lock(mutex_);
        while (!stopping_) {
            if (!runOneTask(lock)) changed_.wait(lock);
        }
    };
    try {
        while (helpers_.size() + 1 < threads) helpers_.emplace_back(help);
    } catch (const std::system_error&) {
        return;  // Fewer threads only take longer.
    }
}

Pipeline::~Pipeline() {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
}

void Pipeline::runUpTo(size_t end, const std::function<void(size_t)>& onDone) {
    std::unique_lock lock(mutex_);
    end_ = std::min(end, items_);
    changed_.notify_all();
    for (size_t told = done_; told < end_;) {
        if (failure_) std::rethrow_exception(failure_);
        if (told != done_) {
            told = done_;
            lock.unlock();
            onDone(told);
            lock.lock();
        } else if (!runOneTask(lock)) {
            changed_.wait(lock);
        }
    }
}

bool Pipeline::isReady(size_t item, size_t stage) {
    if (stepOf(item, stage) != Step::Waiting) return false;
    if (stages_[stage].inOrder && item != done_ && stepOf(item - 1, stage) != Step::Done) return false;
    return stage == 0 || (item < end_ && stepOf(item, stages_[stage].after) == Step::Done);
}

// The oldest item comes first: it is the likeliest to be in the cache, and it frees a slot.
bool Pipeline::runOneTask(std::unique_lock<std::mutex>& lock) {
    for (size_t item = done_; item < std::min(items_, done_ + slots_) && !failure_; ++item) {
        for (size_t stage = 0; stage < stages_.size(); ++stage) {
            if (!isReady(item, stage)) continue;
            stepOf(item, stage) = Step::Running;
            lock.unlock();
            try {
                stages_[stage].work(item);
                lock.lock();
                stepOf(item, stage) = Step::Done;
            } catch (...) {
                lock.lock();
                failure_ = std::current_exception();
            }
            retireFinishedItems();
            changed_.notify_all();
            return true;
        }
    }
    return false;
}

void Pipeline::retireFinishedItems() {
    for (; done_ < end_; ++done_) {
        const std::span steps(&stepOf(done_, 0), stages_.size());
        if (std::ranges::count(steps, Step::Done) != std::ssize(steps)) return;
        std::ranges::fill(steps, Step::Waiting);
    }
}

}  // namespace heapscape::analysis
