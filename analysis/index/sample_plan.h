// Where the pass stops for a stream's page samples, and which of them it splits.
//
// It stops at both ends of every sample's walk, so that the batches do not depend on the choice. It splits
// all samples if that takes no longer than reading the events does, else an even choice with the highest and
// the last. Invariant: a sample that is left out now is also left out when the stream is longer.
#pragma once

#include "analysis/state/clock.h"
#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

class SamplePlan {
public:
    // `start` is the instant at which the stream begins.
    SamplePlan(const TraceReader& reader, const StreamInfo& stream, Instant start, Bytes pageSize);

    // In order, one or two for each sample.
    const std::vector<Instant>& cuts() const { return cuts_; }
    size_t sampleOf(size_t cut) const { return owners_[cut]; }
    bool isLastOfSample(size_t cut) const {
        return cut + 1 == owners_.size() || owners_[cut + 1] != owners_[cut];
    }

    const std::vector<PageSampleInfo>& samples() const { return samples_; }
    bool splits(size_t sample) const {
        return sample % stride_ == 0 || sample == highest_ || sample + 1 == samples_.size();
    }
    bool lostAny() const { return lostAny_; }

    // While the stream grows, the first instant whose treatment may still change: the last sample will not
    // stay the last, and a sample can be stored later than the events around it.
    Instant unsettledFrom(const StreamInfo& stream) const;

private:
    void dropThoseOutOfOrder(const TraceReader& reader, StreamId stream);
    void choose(EventNumber first, Bytes pageSize);

    std::vector<PageSampleInfo> samples_;
    std::vector<Instant> cuts_;
    std::vector<size_t> owners_;  // by cut
    size_t stride_ = 1;
    size_t highest_ = 0;
    bool lostAny_ = false;
};

}  // namespace heapscape::analysis
