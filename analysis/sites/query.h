// The usual questions: which blocks, by what measure, from which stacks.
//
// Totals and histograms count every block. Where stacks were sampled, each caller's exact total is shared
// out among its sampled stacks, so the costs of the stacks are estimates that still add up. Where
// regions were sampled, the totals are estimates too, and all is scaled to the whole heap.
#pragma once

#include "analysis/sites/sites.h"

namespace heapscape::analysis {

enum class Measure : uint8_t {
    Live,        // live at `to`; with `from`, only those made since
    Pinned,      // the same blocks, weighed by the holes that they pin; none without residency
    Peak,        // live when the live bytes were highest between the two
    NeverFreed,  // made between the two, and live at the end of the stream
    Allocated,   // made between the two
    ShortLived,  // made and released between the two, within kShortLife events
};
constexpr uint64_t kShortLife = 1000;

// Both ends are included.
template <typename T>
struct Bounds {
    T least{};
    T most{UINT64_MAX};

    bool operator==(const Bounds&) const = default;
    bool contains(T value) const { return least <= value && value <= most; }
};

// A block must meet every condition. Its age runs to its release, or to the instant if it is live then.
struct BlockFilter {
    std::optional<ThreadId> thread{};
    std::optional<ArenaId> arena{};
    Bounds<Bytes> size{};
    Bounds<Address> address{};  // met by a block that has a byte in there
    Bounds<Nanoseconds> age{};
    Bounds<uint64_t> ageInEvents{};
    // These two look at the stack. A block without one is judged by its caller alone.
    std::string function{};  // part of the name of any function on the stack
    std::optional<SiteId> site{};
    std::optional<Bytes> sizeClass{};  // of the usable size; see sizeClassOf

    bool operator==(const BlockFilter&) const = default;
};

struct Answer;

// Applies a filter, remembering its answer for each stack. For one thread.
class BlockMatcher {
public:
    BlockMatcher(const Sites& sites, BlockFilter filter);

    bool matches(const LiveBlock& block, Instant until) {
        return matchesBlock(block, until) && matchesOrigin({block.caller, block.stack});
    }
    bool matchesBlock(const LiveBlock& block, Instant until) const;
    bool matchesOrigin(Origin origin);
    // Drops the origins that do not match. That must wait until the callers' totals have been shared out.
    void restrict(Answer& answer);

private:
    bool namesFunction(FrameId frame);

    const Sites& sites_;
    BlockFilter filter_;
    tsl::robin_map<uint64_t, bool, MixedHash> origins_;
    tsl::robin_map<uint64_t, bool, MixedHash> frames_;
};

struct Question {
    Measure measure = Measure::Live;
    std::optional<Instant> from{};  // the beginning, if not given
    Instant to{};
    BlockFilter filter{};
    std::function<bool(const LiveBlock&)> admits{};  // if given, only the live blocks that it accepts
};

struct Cost {
    double bytes = 0;  // requested, or pinned for Measure::Pinned
    double blocks = 0;
    double variance = 0;  // of bytes; 0 when exact

    Cost& operator+=(const Cost& other) {
        return *this = {bytes + other.bytes, blocks + other.blocks, variance + other.variance};
    }
};

// The nearest count to an estimate, but never none for some bytes.
uint64_t wholeBlocks(const Cost& cost);

struct RunCost {
    uint64_t run = 0;  // of regions
    double bytes = 0;
};

// How a cost lies among sampled regions; see region_costs.h.
struct CostSpread {
    std::vector<RunCost> runs{};
    double stackVariance = 0;  // of their sum
};

struct OriginCost {
    Origin origin;  // without a stack only if none of that caller's blocks had one
    Cost cost;
    Cost ofCaller{};  // the exact total that this is a share of, with the variance of all its shares
    CostSpread spread{};
};

// Bucket 0 holds the value 0, and bucket n the values from 2^(n-1) up to, but without, 2^n.
struct Histogram {
    struct Bucket {
        uint64_t blocks = 0;
        Bytes bytes{};
    };
    std::array<Bucket, 65> buckets{};

    static constexpr uint64_t leastIn(size_t bucket) { return bucket == 0 ? 0 : uint64_t{1} << (bucket - 1); }
    void add(uint64_t value, Bytes size, uint64_t blocks = 1) {
        Bucket& bucket = buckets[static_cast<size_t>(std::bit_width(value))];
        bucket.blocks += blocks;
        bucket.bytes += Bytes{raw(size) * blocks};
    }
};

struct Answer {
    std::optional<Instant> liveAt;  // if the measure takes the blocks of one instant
    bool isOfLiveBlocks = false;    // likewise, or of one instant in each process
    Cost total;
    std::vector<OriginCost> origins;  // most bytes first
    bool estimated = false;           // the origins' costs come from sampled stacks or regions
    // Under a filter on the stack, these count each sampled block for as many as it stands for.
    Histogram sizes;
    Histogram ages;  // in nanoseconds; empty without a clock
    Histogram agesInEvents;
    RegionSample sample{};
    std::map<FrameId, CostSpread> spreadOfCallers{};  // of what their origins' spreads leave out
};

// Half the width of the 95% interval that sampling regions gives the total; 0 in a whole trace.
Bytes marginOfRegions(const Answer& answer);

// Live, Pinned, Peak and NeverFreed cost a census. The others replay the events between the two instants.
Answer ask(const Sites& sites, const Question& question, const Progress& progress);

struct SiteCost {
    SiteId site;
    Origin heaviest;  // the site's stack that costs most
    Cost cost;
    bool estimated = false;
    double margin = 0;  // half the width of the 95% interval of cost.bytes
};

// Most bytes first.
std::vector<SiteCost> bySite(const Sites& sites, const Answer& answer);

}  // namespace heapscape::analysis
