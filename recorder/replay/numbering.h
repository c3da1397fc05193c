// Hands out lanes and slots, reusing them so that the player's tables follow what is live at once.
#pragma once

#include <tsl/robin_map.h>

#include <optional>
#include <vector>

#include "formats/hash.h"
#include "recorder/replay/protocol.h"

namespace heapscape::replay {

class LaneNumbering {
public:
    // The first thread that is asked for becomes the main one.
    LaneNumber of(ThreadId thread) {
        if (last_ != thread) lastLane_ = lookUp(thread);
        last_ = thread;
        return lastLane_;
    }

    // The lane that falls vacant, if any.
    std::optional<LaneNumber> exit(ThreadId thread) {
        const auto found = lanes_.find(raw(thread));
        if (found == lanes_.end() || found->second == 0) return std::nullopt;
        vacant_.push_back(found->second);
        lanes_.erase(found);
        last_.reset();
        return vacant_.back();
    }

    uint32_t count() const { return std::max(count_, 1U); }
    uint64_t threadsWithoutLane() const { return threadsWithoutLane_; }

private:
    LaneNumber lookUp(ThreadId thread) {
        if (const auto found = lanes_.find(raw(thread)); found != lanes_.end()) return found->second;
        LaneNumber lane = 0;
        if (!vacant_.empty()) {
            lane = vacant_.back();
            vacant_.pop_back();
        } else if (count_ < kMaxLanes) {
            lane = static_cast<LaneNumber>(count_++);
        } else {
            ++threadsWithoutLane_;
        }
        return lanes_[raw(thread)] = lane;
    }

    tsl::robin_map<uint64_t, LaneNumber, MixedHash> lanes_;
    std::vector<LaneNumber> vacant_;
    std::optional<ThreadId> last_;
    LaneNumber lastLane_ = 0;
    uint32_t count_ = 0;
    uint64_t threadsWithoutLane_ = 0;
};

// A lane reuses its own slots first and takes others in runs. Free-running threads that shared slots, or
// cache lines of them, would wait for each other where the program's threads did not.
class SlotNumbering {
public:
    SlotNumber take(LaneNumber lane) {
        std::vector<SlotNumber>& own = vacant_[lane];
        if (own.empty()) {
            while (common_.size() < kRun) common_.push_back(count_++);
            moveRun(common_, own);
        }
        const SlotNumber slot = own.back();
        own.pop_back();
        return slot;
    }

    void giveBack(LaneNumber lane, SlotNumber slot) {
        std::vector<SlotNumber>& own = vacant_[lane];
        own.push_back(slot);
        if (own.size() >= 8 * kRun) moveRun(own, common_);
    }

    uint32_t count() const { return count_; }

private:
    static constexpr size_t kRun = 128;

    static void moveRun(std::vector<SlotNumber>& from, std::vector<SlotNumber>& to) {
        to.insert(to.end(), from.end() - kRun, from.end());
        from.resize(from.size() - kRun);
    }

    std::vector<std::vector<SlotNumber>> vacant_{kMaxLanes};
    std::vector<SlotNumber> common_;
    uint32_t count_ = 0;
};

}  // namespace heapscape::replay
