// Counts the running totals, and from them and the notes draws the timeline and sets the clock. Its memory
// does not grow with the stream's length.
#pragma once

#include "analysis/index/index_part.h"
#include "analysis/index/series.h"
#include "analysis/index/timeline.h"
#include "analysis/state/tally.h"

namespace heapscape::analysis {

Instant beginningOf(const StreamInfo& stream);

// What splitting a page sample needs of the totals.
struct TotalsAtCut {
    Bytes live{};
    std::optional<Bytes> metadata{};
};

class TotalsPart : public IndexPart {
public:
    // The tally is saved and restored with the model that it belongs to.
    TotalsPart(const StreamInfo& stream, Grouping grouping, Tally& tally, size_t cuts);

    void begin(std::span<const LiveBlock> baseline) override;
    void resume(ArchiveReader& archive) override;
    void apply(const Batch& batch) override;
    void reach(size_t cut) override { atCuts_[cut] = {tally_.live(), tally_.metadata()}; }
    void save(ArchiveWriter& archive) const override { archive(points_, readings_, clock_); }
    void describe(Digest& digest) const override;

    // Another thread may ask, once the cut has been reached.
    const TotalsAtCut& atCut(size_t cut) const { return atCuts_[cut]; }

private:
    class LivePoints {
    public:
        struct Point : LivePoint {
            std::optional<Nanoseconds> nextTime;  // as for Tally::Sampler
        };

        void add(Point point, const std::vector<GroupTally>& groups);
        // The first point stays. Each of the others that goes leaves its range of live bytes to the next.
        void keep(const std::function<bool(const Point&, const Point& lastKept)>& keeps);
        void describe(const std::vector<GroupTally>& groups, Timeline& timeline) const;

        void archive(auto& a) { a(points_, groups_, lowest_, highest_); }

    private:
        std::vector<Point> points_;
        std::vector<Changes<GroupTotals>> groups_;  // by position in Tally::groups()
        Bytes lowest_{UINT64_MAX};                  // of the points that went after the last
        Bytes highest_{};
    };

    // The kernel's readings. Whenever there are too many, the higher of each two stays.
    struct Readings {
        std::vector<KernelPoint> points;  // `shared` still has the recorder's
        uint64_t count = 0;
        uint64_t perPoint = 1;

        void add(const KernelPoint& point);
        void archive(auto& a) { a(points, count, perPoint); }
    };

    const StreamInfo& stream_;
    Grouping grouping_;
    Tally& tally_;
    Tally::Sampler sampler_;
    std::vector<TotalsAtCut> atCuts_;
    LivePoints points_;
    Readings readings_;
    Clock clock_;
};

}  // namespace heapscape::analysis
