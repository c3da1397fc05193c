// Puts one image's resident memory on its event time line: the kernel's total as notes, often, and page
// samples when the policy asks and the schedule allows. Walks run on another thread, so the rings are drained
// meanwhile.
//
// Readers add up the latest Proportional notes of a tree. So that this sum does not overshoot while a round
// of walks is half done, a share that has fallen is noted at once, and one that has risen when the round is
// over.
#pragma once

#include <future>

#include "recorder/collector/high_water.h"
#include "recorder/collector/own_mappings.h"
#include "recorder/collector/walk_schedule.h"
#include "recorder/system/process_memory.h"

namespace heapscape::recorder {

class ResidencySampler {
public:
    ResidencySampler(ProcessMemory& memory, const SharedImage& shared, WalkSchedule& schedule,
                     RecordingStore& store, ImageStreams& streams, OwnMappings& mappings,
                     StreamId forkedFrom);
    ~ResidencySampler();

    // Around each merge: the readings are taken at its limit, and belong after its events.
    void beforeMerge(Nanoseconds now, bool expectsLazyFrees);
    void afterMerge(uint64_t stamp);
    // For the last sample, outside any round. Follow it with a merge and afterMerge().
    void walkLast(Nanoseconds now, bool whateverItCosts);
    // Waits for a walk that is under way, and stores it.
    void finish();

    // When the process last had any memory; 0 if it was never seen.
    Nanoseconds lastSeen() const { return lastSeen_; }

private:
    void readCounters(Nanoseconds now);
    void beginWalk(Nanoseconds now, ProcessMemory::Detail detail);
    void store();
    void noteShare();

    ProcessMemory& memory_;
    const SharedImage& shared_;
    WalkSchedule& schedule_;
    RecordingStore& store_;
    ImageStreams& streams_;
    OwnMappings& mappings_;
    const StreamId process_;
    SamplePolicy policy_;
    Nanoseconds now_;
    uint64_t stamp_ = 0;  // of the last merge

    Nanoseconds nextReading_;
    Nanoseconds lastSeen_;
    SamplePolicy::Moment reading_;
    bool readingIsNew_ = false;
    bool wantsWalk_ = false;
    Bytes noted_;
    Bytes notedShared_;
    Bytes swapped_;
    HighWater highWater_;

    std::future<std::optional<PageWalk>> walk_;
    std::atomic<bool> walkHasEnded_{false};
    bool walkIsOver_ = false;  // it had ended before the merge began
    bool walkIsInRound_ = false;
    Nanoseconds walkTime_;
    std::optional<EventNumber> walkEvent_;
    std::map<StreamId, EventNumber> furtherWalkEvents_;

    bool parentCountsItsPages_;       // it was forked, and has been in no round
    std::optional<Footprint> share_;  // not yet noted
    Bytes notedShare_;
};

}  // namespace heapscape::recorder
