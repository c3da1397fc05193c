// Follows the heap's pages, and splits the page samples over them. It comes after TotalsPart, both in the
// pass and in filling a digest.
#pragma once

#include "analysis/index/sample_plan.h"
#include "analysis/index/totals_part.h"
#include "analysis/resident/page_ledger.h"

namespace heapscape::analysis {

class PagesPart : public IndexPart {
public:
    // The ranges are saved and restored with the model that they belong to.
    PagesPart(const TraceReader& reader, StreamId stream, const SamplePlan& plan, const TotalsPart& totals,
              PageLedger ledger, HeapRanges& ranges)
        : reader_(reader),
          stream_(stream),
          plan_(plan),
          totals_(totals),
          ranges_(ranges),
          ledger_(std::move(ledger)) {}

    void begin(std::span<const LiveBlock> baseline) override;
    void resume(ArchiveReader& archive) override;
    void apply(const Batch& batch) override;
    void reach(size_t cut) override;
    void save(ArchiveWriter& archive) const override {
        archive(ledger_, splits_, groups_, best_, bestByGroup_);
    }
    void describe(Digest& digest) const override;

private:
    struct Split {
        size_t sample = 0;
        std::optional<SplitPoint> point{};  // none if the sample is damaged
    };

    void trySplit(size_t cut);
    void keepBest(size_t sample);

    const TraceReader& reader_;
    StreamId stream_;
    const SamplePlan& plan_;
    const TotalsPart& totals_;
    HeapRanges& ranges_;
    PageLedger ledger_;
    std::vector<Split> splits_;
    std::map<GroupId, Changes<Bytes>> groups_;  // resident bytes, by position in splits_
    // Of the sample whose first cut has been reached, and whose last has not.
    std::optional<SplitPoint> best_;
    std::map<GroupId, Bytes> bestByGroup_;
};

}  // namespace heapscape::analysis
