// Series that stay short on a stream of any length, and come out the same however the stream was read.
//
// The stride between points is a power of two that never falls as the stream grows. So the points of a longer
// stream are among those that a shorter one had, and a pass that resumes only has to drop some.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace heapscape::analysis {

constexpr uint32_t kNoPoint = UINT32_MAX;

// Drops the points for which keeps(point) is false; it is asked in order. Returns, for each old position, the
// new one of the first point from there on that was kept, or kNoPoint.
template <typename Point, typename Keeps>
std::vector<uint32_t> keepPoints(std::vector<Point>& points, Keeps keeps) {
    std::vector<uint32_t> heirs(points.size(), kNoPoint);
    uint32_t kept = 0;
    for (size_t i = 0, orphan = 0; i < points.size(); ++i) {
        if (!keeps(points[i])) continue;
        for (; orphan <= i; ++orphan) heirs[orphan] = kept;
        points[kept++] = points[i];
    }
    points.resize(kept);
    return heirs;
}

// A value at each point of a series, stored only where it differs from the one before.
template <typename Value>
class Changes {
public:
    struct Change {
        uint32_t point = 0;
        Value value{};
    };

    // Points come in order.
    void set(size_t point, const Value& value) {
        if (value != (changes_.empty() ? Value{} : changes_.back().value))
            changes_.push_back({static_cast<uint32_t>(point), value});
    }
    // After keepPoints().
    void follow(std::span<const uint32_t> heirs) {
        std::vector<Change> old;
        old.swap(changes_);
        for (const Change& change : old) {
            const uint32_t heir = heirs[change.point];
            if (heir == kNoPoint) break;
            if (!changes_.empty() && changes_.back().point == heir) changes_.pop_back();
            set(heir, change.value);
        }
    }
    const std::vector<Change>& all() const { return changes_; }

    void archive(auto& a) { a(changes_); }

private:
    std::vector<Change> changes_;
};

}  // namespace heapscape::analysis
