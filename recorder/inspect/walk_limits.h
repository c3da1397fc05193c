// What lets a walker be patient with a heap that was stopped in mid-change, and still give up quickly on one
// that is corrupt.
#pragma once

#include <fmt/format.h>

#include "recorder/inspect/found_heap.h"

namespace heapscape::recorder {

// A thread that was stopped inside the allocator leaves a few of its records in disagreement. More than the
// threads can account for means damage, or a layout that is not the one assumed.
class Disagreements {
public:
    explicit Disagreements(const ProcessImage& image)
        : allowed_(kForEachThread * std::max<size_t>(1, image.facts().threads.size())) {}

    // Takes a clause, as BrokenHeap does, and throws that if it is one too many.
    void add(std::string clause) {
        if (count_++ == 0) first_ = std::move(clause);
        if (count_ > allowed_)
            throw BrokenHeap(fmt::format("{}, and {} more checks fail", first_, count_ - 1));
    }

    void warn(FoundHeap& heap) const {
        if (count_ == 0) return;
        heap.warnings.push_back(
            fmt::format("{} of {}'s records {} changing at that instant, or damaged, so a few blocks may be "
                        "miscounted: {}.",
                        count_, heap.allocator, count_ == 1 ? "was" : "were", first_));
    }

private:
    static constexpr size_t kForEachThread = 3;

    size_t allowed_;
    size_t count_ = 0;
    std::string first_;
};

// Steps in proportion to what the process has written, for searches that damage could make repeat themselves.
class StepBudget {
public:
    explicit StepBudget(const ProcessImage& image) {
        for (const AddressRange run : image.facts().written) left_ += raw(run.size());
    }

    void spend(uint64_t steps) {
        if (steps > left_)
            throw BrokenHeap("its tables lead in circles, or describe more than the process has");
        left_ -= steps;
    }

private:
    uint64_t left_ = 16 << 20;
};

// Sorts the regions and the tables. Throws BrokenHeap if any of them overlap.
void orderAndCheck(FoundHeap& heap);

}  // namespace heapscape::recorder
