#include "recorder/collector/residency_sampler.h"

namespace heapscape::recorder {
namespace {

constexpr Nanoseconds kReadingPeriod = milliseconds(8);
// Looking for lazily freed and huge pages triples a walk's cost, so it is rare until some are found.
constexpr unsigned kWalksBetweenDetail = 7;

}  // namespace

ResidencySampler::ResidencySampler(ProcessMemory& memory, WalkBudget& budget, RecordingStore& store,
                                   ImageStreams& streams, Nanoseconds start)
    : memory_(memory), budget_(budget), store_(store), streams_(streams), policy_(start) {}

void ResidencySampler::beforeMerge(Nanoseconds now, bool expectsLazyFrees) {
    walkIsOver_ = walk_.valid() && walk_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    if (now < nextReading_) return;
    nextReading_ = now + kReadingPeriod;
    reading_ = memory_.anonymous();
    const EventNumber event = streams_.heap().nextEvent();
    if (!reading_ || walk_.valid() || !policy_.wantsWalk(now, *reading_, event) || !budget_.tryBegin(now))
        return;
    policy_.walked(now, *reading_, event);
    walkTime_ = now;
    walkEvent_.reset();
    const auto walk = [this, withDetail = expectsLazyFrees || walksUntilDetail_ == 0] {
        auto sample = memory_.samplePages(withDetail);
        budget_.end(probe::timeOn(CLOCK_THREAD_CPUTIME_ID));
        return sample;
    };
    // With no thread to be had, it is deferred to store().
    walk_ = std::async(std::launch::async | std::launch::deferred, walk);
}

void ResidencySampler::walkNow(Nanoseconds now) {
    finish();
    walkTime_ = now;
    walkEvent_.reset();
    walk_ = std::async(std::launch::deferred, [this] { return memory_.samplePages(true); });
    walk_.wait();
    walkIsOver_ = true;
    reading_ = memory_.anonymous();
}

void ResidencySampler::afterMerge(uint64_t stamp) {
    if (reading_ && (*reading_ != noted_ || memory_.shared() != notedShared_)) {
        noted_ = *reading_;
        notedShared_ = memory_.shared();
        streams_.addNote({.kind = NoteKind::Resident,
                          .address = Address{raw(notedShared_)},
                          .size = noted_,
                          .value = raw(swapped_)},
                         stamp);
    }
    reading_.reset();
    if (!walkEvent_) walkEvent_ = streams_.heap().nextEvent();
    if (std::exchange(walkIsOver_, false)) store();
}

void ResidencySampler::finish() {
    if (walk_.valid()) store();
    walkIsOver_ = false;
}

void ResidencySampler::store() {
    std::optional<PageSample> sample = walk_.get();
    if (!sample) return;
    PageSampleInfo& info = sample->info;
    info.endEvent = streams_.heap().nextEvent();
    info.event = walkEvent_.value_or(info.endEvent);
    info.time = walkTime_;
    swapped_ = info.swapped;
    if (info.lazilyFreed) {
        walksUntilDetail_ =
            *info.lazilyFreed + info.huge.value_or(Bytes{}) != Bytes{} ? 0 : kWalksBetweenDetail;
    } else if (walksUntilDetail_ != 0) {
        --walksUntilDetail_;
    }
    store_.write([stream = streams_.heap().info().id, sample = std::move(*sample)](TraceWriter& trace) {
        trace.addPageSample(stream, sample);
    });
}

}  // namespace heapscape::recorder
