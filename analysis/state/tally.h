// The running totals of a stream: overall, per arena or thread, and per size class. A checkpoint stores
// one, so that it need not be counted again from the beginning.
#pragma once

#include <array>
#include <bitset>
#include <functional>
#include <utility>

#include "analysis/state/heap_state.h"
#include "analysis/state/totals.h"

namespace heapscape::analysis {

struct GroupTally {
    struct SizeClass {
        uint64_t allocations = 0;
        uint64_t remoteFrees = 0;
        uint64_t threads = 0;
    };

    GroupId id = GroupId::None;
    GroupTotals totals{};
    bool abandoned = false;
    std::array<std::optional<uint64_t>, kArenaCounterCount> counters{};
    std::vector<SizeClass> sizeClasses{};  // by sizeClassIndex

    void archive(auto& a) { a(id, totals, abandoned, counters, sizeClasses); }
};

class Tally {
public:
    // Receives a point at each multiple of `interval` events, and before the clock passes a multiple of
    // `period`; such a one comes with the time that the clock moves to. groups() is then as of that point.
    struct Sampler {
        uint64_t interval = 1;
        Nanoseconds period{};
        std::function<void(const LivePoint&, std::optional<Nanoseconds> nextTime)> receive;

        bool isDue(uint64_t events) const { return events % interval == 0; }
        bool isDue(Nanoseconds time, Nanoseconds next) const {
            return raw(next) / raw(period) > raw(time) / raw(period);
        }
    };

    Tally() = default;
    Tally(Grouping grouping, const StreamInfo& stream, Instant begin, std::span<const LiveBlock> baseline);

    void apply(const Batch& batch, const Sampler* sampler = nullptr);
    // For a tally that was stored while the stream went on.
    void learnEnding(const StreamInfo& stream);
    // The totals now, with the range of live bytes since the sampler's last point.
    LivePoint point() const;

    Bytes live() const { return live_; }
    // Its end is the present instant. It has no peakResident.
    const Summary& summary() const { return summary_; }
    const std::vector<GroupTally>& groups() const { return groups_; }  // in order of appearance
    // The allocator's own tables, if it tells.
    std::optional<Bytes> metadata() const;

    void archive(auto& a) {
        a(summary_, live_, lowest_, highest_, groups_, threads_, lastEvent_, exited_);
        reindex();
    }

private:
    // What one thread has allocated from one group.
    struct Use {
        size_t group = 0;  // a position in groups_
        std::bitset<kSizeClassCount> sizeClasses{};
    };
    struct Thread {
        ThreadId id = ThreadId::None;
        std::vector<Use> uses{};

        void archive(auto& a) { a(id, uses); }
    };

    struct Stretch;

    GroupTally& group(GroupId id);
    uint32_t positionOf(GroupId id);
    Thread& thread(ThreadId id);
    // `Sampled` is whether regions were, which a whole trace must not pay for.
    template <bool Sampled>
    void applyBatch(const Batch& batch, const Sampler* sampler);
    void scan(Stretch& stretch);
    template <bool Sampled>
    void countRun(Stretch& stretch);
    template <bool Sampled>
    void endOlder(Stretch& stretch);
    void join(ThreadId threadId, GroupId groupId);
    void follow(std::span<const Bytes> changes);
    void remove(const LiveBlock& block, uint64_t weight, ThreadId by);
    LivePoint takePoint();
    void apply(const Note& note);
    void noteExit(const Note& note);
    void leave(ThreadId id);
    void reindex();

    Summary summary_;
    Bytes live_{};
    Bytes lowest_{};
    Bytes highest_{};
    std::vector<GroupTally> groups_;
    std::vector<Thread> threads_;
    // Threads that end with the process have not left their arenas. Exits are noticed late, so after a normal
    // exit only the first thread is taken for one of those.
    std::optional<EventNumber> lastEvent_;
    bool exited_ = false;

    tsl::robin_map<uint64_t, uint32_t, MixedHash> groupPositions_;
    tsl::robin_map<uint64_t, uint32_t, MixedHash> threadPositions_;
    // Events come in runs, and from few groups, so most need no lookup.
    std::array<uint32_t, 64> recentGroups_{};
    std::optional<ThreadId> lastThread_;
    std::optional<std::pair<ThreadId, GroupId>> lastJoin_;
    size_t joinedThread_ = 0;  // where lastJoin_ is in threads_, and in that thread's uses
    size_t joinedUse_ = 0;
};

}  // namespace heapscape::analysis
