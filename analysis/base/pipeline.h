// Takes numbered items through a fixed list of stages, on all cores.
//
// A stage that keeps state sees the items one at a time and in order, but different stages work on different
// items at once. A stage without state works on several. So the slowest ordered stage sets the pace, and no
// core waits at the end of an item for the others.
//
// At most slots() items are under way, and item i may use whatever the caller keeps at i % slots().
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace heapscape::analysis {

class Pipeline {
public:
    struct Stage {
        std::function<void(size_t item)> work;
        bool inOrder = true;
        size_t after = 0;  // the earlier stage that must be done with an item; the first stage has none
    };

    // `threads` includes the one that calls runUpTo().
    Pipeline(std::vector<Stage> stages, size_t items, size_t threads);
    ~Pipeline();

    static size_t slotsFor(size_t threads) { return threads == 1 ? 1 : threads + 2; }
    size_t slots() const { return slots_; }

    // Returns when the items below `end` have left every stage. Only the first stage goes beyond them, so the
    // caller may then look at the state of the others. Meanwhile `onDone` is told, on this thread, how many
    // have left. Rethrows what it or a stage throws, after which the pipeline can only be destroyed.
    void runUpTo(size_t end, const std::function<void(size_t done)>& onDone);

private:
    enum class Step : uint8_t { Waiting, Running, Done };

    Step& stepOf(size_t item, size_t stage) { return steps_[item % slots_ * stages_.size() + stage]; }
    bool isReady(size_t item, size_t stage);
    bool runOneTask(std::unique_lock<std::mutex>& lock);
    void retireFinishedItems();

    const std::vector<Stage> stages_;
    const size_t items_;
    const size_t slots_;

    std::mutex mutex_;  // guards what follows
    std::condition_variable changed_;
    std::vector<Step> steps_;
    size_t done_ = 0;
    size_t end_ = 0;
    bool stopping_ = false;
    std::exception_ptr failure_;
    std::vector<std::jthread> helpers_;
};

}  // namespace heapscape::analysis
