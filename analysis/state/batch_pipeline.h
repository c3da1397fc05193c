// Feeds a stream's segments to a HeapState and to the consumers of its batches, on all cores.
//
// Segments are decoded and paired side by side. The live set then completes them in order, and each consumer
// follows at its own pace. A batch is a whole segment, unless a *cut* falls within it: an instant at which
// the consumers want to look at their state. So the batches depend on nothing but the segments and the cuts.
#pragma once

#include <atomic>

#include "analysis/base/pipeline.h"
#include "analysis/state/clock.h"
#include "analysis/state/heap_state.h"
#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

// How many of the segments lie wholly before a cut. The last one never does, since more notes may follow.
size_t segmentsBefore(std::span<const SegmentInfo> segments, Instant cut);

class BatchPipeline {
public:
    struct Consumer {
        std::function<void(const Batch&)> apply;
        std::function<void(size_t cut)> reach{};
        bool inOrder = true;            // if not, it keeps no state and gets several batches at once
        std::optional<size_t> after{};  // an earlier consumer that must have seen a segment first
    };
    struct Route {
        size_t firstSegment = 0;          // a position in reader.segments(stream)
        std::span<const Instant> cuts{};  // in order; those before the first segment are passed over
        bool endsAtLastCut = false;
    };

    BatchPipeline(const TraceReader& reader, StreamId stream, Route route, HeapState& state,
                  std::vector<Consumer> consumers);

    // Goes on until the segments below position `end` are applied, or one is damaged. The state and the
    // consumers then stand still. `onProgress` gets the event that was reached, and may throw.
    void advanceTo(size_t end, const std::function<void(EventNumber)>& onProgress);

    size_t nextSegment() const { return nextSegment_; }
    size_t nextCut() const { return nextCut_; }
    // Why the segment at nextSegment() cannot be read, once that has been tried.
    const std::optional<std::string>& damage() const { return damage_; }

private:
    // A segment on its way. Batch i ends at cut firstCut + i; a further one may hold the rest.
    struct Parcel {
        Segment segment;
        std::optional<std::string> damage;
        std::vector<Batch> batches;  // beyond `count`, only for their memory
        size_t count = 0;
        size_t firstCut = 0;
        size_t endCut = 0;
    };

    std::vector<Pipeline::Stage> stages();
    size_t cutsBefore(size_t position) const;
    Parcel& parcelOf(size_t item) { return parcels_[item % parcels_.size()]; }
    void read(size_t position, Parcel& parcel);
    void complete(Parcel& parcel);
    static void feed(const Consumer& consumer, const Parcel& parcel);

    const TraceReader& reader_;
    const StreamId stream_;
    const std::vector<SegmentInfo>& segments_;
    const Route route_;
    const size_t endSegment_;
    HeapState& state_;
    const std::vector<Consumer> consumers_;
    size_t nextSegment_;
    size_t nextCut_;
    std::optional<std::string> damage_;
    std::atomic<bool> damaged_ = false;
    const size_t threads_;
    std::vector<Parcel> parcels_;
    Pipeline pipeline_;  // last, because its threads use all of the above
};

}  // namespace heapscape::analysis
