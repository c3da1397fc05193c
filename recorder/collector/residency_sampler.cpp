#include "recorder/collector/residency_sampler.h"

namespace heapscape::recorder {
namespace {

using Detail = ProcessMemory::Detail;

constexpr Nanoseconds kReadingPeriod = milliseconds(8);
// A process is minor if it is below both of these.
constexpr Bytes kMinorSize{16 << 20};
constexpr Nanoseconds kMinorAge = milliseconds(1000);

// Every process shares some libraries with others, and those hardly move the sum.
bool sharesPages(const Sharing& sharing) {
    constexpr Bytes kSomeMemory{512 << 10};
    constexpr Bytes kManyFiles{8 << 20};
    const Footprint& all = sharing.resident;
    const Footprint& own = sharing.exclusive;
    return all.anonymous + all.sharedMemory >= own.anonymous + own.sharedMemory + kSomeMemory ||
           all.files >= own.files + kManyFiles;
}

Nanoseconds threadTime() {
    return probe::timeOn(CLOCK_THREAD_CPUTIME_ID);
}

}  // namespace

ResidencySampler::ResidencySampler(ProcessMemory& memory, const SharedImage& shared, WalkSchedule& schedule,
                                   RecordingStore& store, ImageStreams& streams, OwnMappings& mappings,
                                   StreamId forkedFrom)
    : memory_(memory),
      shared_(shared),
      schedule_(schedule),
      store_(store),
      streams_(streams),
      mappings_(mappings),
      process_(streams.heap().info().id),
      policy_(streams.heap().info().startTime),
      now_(streams.heap().info().startTime),
      parentCountsItsPages_(forkedFrom != StreamId::None) {
    schedule_.join(process_, forkedFrom, now_, [&shared] { probe::ringDoorbell(shared.header()); });
}

ResidencySampler::~ResidencySampler() {
    if (walk_.valid()) walk_.wait();
    schedule_.leave(process_, now_);
}

void ResidencySampler::readCounters(Nanoseconds now) {
    const std::optional<Bytes> anonymous = memory_.anonymous();
    readingIsNew_ = anonymous.has_value();
    if (!anonymous) return;
    const Bytes rings = std::min(shared_.backedBytes(), memory_.shared());
    reading_ = {now, *anonymous, memory_.shared() - rings, streams_.heap().nextEvent()};
    highWater_.seeBacked(memory_.shared());
    lastSeen_ = now;
}

void ResidencySampler::beforeMerge(Nanoseconds now, bool expectsLazyFrees) {
    now_ = now;
    walkIsOver_ = walk_.valid() && walkHasEnded_;
    if (now >= nextReading_) {
        nextReading_ = now + kReadingPeriod;
        readCounters(now);
        wantsWalk_ = readingIsNew_ && policy_.wantsWalk(reading_, schedule_.relationsOf(process_));
    }
    if (walk_.valid()) return;
    // The next round may have begun before this thread saw the end of the last.
    if (share_ && schedule_.isRoundOver(process_)) noteShare();
    if (!schedule_.tryBegin(process_, now, wantsWalk_)) return;
    const bool isChanging =
        !expectsLazyFrees && !policy_.isQuiet(now) && !schedule_.relationsOf(process_).sharesPages;
    beginWalk(now, isChanging ? Detail::Recent : Detail::Fresh);
}

void ResidencySampler::beginWalk(Nanoseconds now, Detail detail) {
    reading_.time = walkTime_ = now;
    policy_.walked(reading_);
    wantsWalk_ = false;
    walkEvent_.reset();
    walkHasEnded_ = false;
    walkIsInRound_ = true;
    const auto walk = [this, detail] {
        const Nanoseconds began = threadTime();
        // The turn must pass on, even if the walk throws.
        const std::shared_ptr<void> atEnd(nullptr, [&](void*) {
            walkHasEnded_ = true;
            schedule_.end(process_, threadTime() - began);
        });
        return memory_.walk(detail);
    };
    walk_ = std::async(std::launch::async | std::launch::deferred, walk);
    // With no thread to be had, it runs on this one.
    if (walk_.wait_for(std::chrono::seconds(0)) == std::future_status::deferred) walk_.wait();
}

void ResidencySampler::walkLast(Nanoseconds now, bool whateverItCosts) {
    finish();
    now_ = now;
    readCounters(now);
    const bool isMinor = reading_.anonymous + reading_.backed < kMinorSize &&
                         now - std::min(now, streams_.heap().info().startTime) < kMinorAge;
    if (!whateverItCosts && !schedule_.allowsLastWalk(process_, now, isMinor)) return;
    reading_.time = walkTime_ = now;
    policy_.walked(reading_);
    wantsWalk_ = false;
    walkEvent_.reset();
    walkIsInRound_ = false;
    const Nanoseconds began = threadTime();
    walk_ = std::async(std::launch::deferred, [this] { return memory_.walk(Detail::Fresh); });
    walk_.wait();
    walkIsOver_ = true;
    schedule_.payForLastWalk(now, threadTime() - began);
}

void ResidencySampler::afterMerge(uint64_t stamp) {
    stamp_ = stamp;
    if (std::exchange(readingIsNew_, false) &&
        (reading_.anonymous != noted_ || memory_.shared() != notedShared_)) {
        noted_ = reading_.anonymous;
        notedShared_ = memory_.shared();
        streams_.addNote({.kind = NoteKind::Resident,
                          .address = Address{raw(notedShared_)},
                          .size = noted_,
                          .value = raw(swapped_)},
                         stamp);
    }
    if (!walkEvent_) {
        walkEvent_ = streams_.heap().nextEvent();
        furtherWalkEvents_ = streams_.sampledHeaps();
    }
    if (std::exchange(walkIsOver_, false)) store();
}

void ResidencySampler::finish() {
    if (walk_.valid()) store();
    if (share_) noteShare();
    walkIsOver_ = false;
}

void ResidencySampler::noteShare() {
    notedShare_ = share_->total();
    streams_.addNote({.kind = NoteKind::Proportional,
                      .address = Address{raw(share_->anonymous)},
                      .size = notedShare_,
                      .value = raw(share_->sharedMemory)},
                     stamp_);
    share_.reset();
}

void ResidencySampler::store() {
    std::optional<PageWalk> walk = walk_.get();
    const bool hasShare = walk && walk->sharing;
    if (hasShare) {
        // The sum counts what this process shares already, in its parent's reading from before the fork.
        const bool isCounted = parentCountsItsPages_ && !walkIsInRound_;
        share_ = isCounted ? walk->sharing->exclusive : walk->sharing->proportional;
        if (share_->total() <= notedShare_) noteShare();
    }
    if (walkIsInRound_) {
        parentCountsItsPages_ = false;
        schedule_.settle(process_, hasShare && sharesPages(*walk->sharing));
    }
    if (share_ && (!walkIsInRound_ || schedule_.isRoundOver(process_))) noteShare();
    if (!walk) return;
    if (std::optional<Note> note = highWater_.follow(walk->counters))
        streams_.addNote(std::move(*note), stamp_);

    PageSampleInfo& info = walk->sample.info;
    info.endEvent = streams_.heap().nextEvent();
    info.event = walkEvent_.value_or(info.endEvent);
    info.time = walkTime_;
    swapped_ = info.swapped;
    mappings_.forgetVanishedStacks(walk->sample, stamp_);
    for (const auto& [heap, now] : streams_.sampledHeaps()) {
        if (walkEvent_ && !furtherWalkEvents_.contains(heap)) continue;
        PageSample copy = walk->sample;
        copy.info.endEvent = now;
        copy.info.event = walkEvent_ ? furtherWalkEvents_[heap] : now;
        store_.write([stream = heap, sample = std::move(copy)](TraceWriter& trace) {
            trace.addPageSample(stream, sample);
        });
    }
    store_.write([stream = process_, sample = std::move(walk->sample)](TraceWriter& trace) {
        trace.addPageSample(stream, sample);
    });
}

}  // namespace heapscape::recorder
