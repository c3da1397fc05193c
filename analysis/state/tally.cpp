#include "analysis/state/tally.h"

#include <algorithm>

#include "formats/properties.h"

namespace heapscape::analysis {
namespace {

constexpr Bytes times(uint64_t weight, Bytes bytes) {
    return Bytes{weight * raw(bytes)};
}

[[gnu::always_inline]] inline void add(const LiveBlock& block, uint64_t weight, GroupTotals& totals) {
    totals.live += times(weight, block.size);
    totals.usable += times(weight, block.usable());
    totals.blocks += weight;
}

[[gnu::always_inline]] inline GroupTally::SizeClass& sizeClassIn(GroupTally& group, size_t index) {
    if (index >= group.sizeClasses.size()) [[unlikely]] {
        group.sizeClasses.resize(index + 1);
    }
    return group.sizeClasses[index];
}

}  // namespace

Tally::Tally(Grouping grouping, const StreamInfo& stream, Instant begin,
             std::span<const LiveBlock> baseline) {
    learnEnding(stream);
    summary_.grouping = grouping;
    summary_.sample = property::regionSample(stream.properties);
    for (const LiveBlock& block : baseline) {
        const uint64_t weight = summary_.sample.weightOf(block.address, block.size);
        add(block, weight, group(groupOf(grouping, block.arena, block.thread)).totals);
        live_ += times(weight, block.size);
    }
    summary_.knowsUsable = property::isInspection(stream);
    summary_.begin = summary_.end = summary_.peakLiveAt = begin;
    summary_.peakLive = lowest_ = highest_ = live_;
}

void Tally::learnEnding(const StreamInfo& stream) {
    if (stream.ending != Ending::Open && stream.ending != Ending::Stopped) lastEvent_ = stream.endEvent;
    exited_ = stream.ending == Ending::Exited;
}

inline GroupTally& Tally::group(GroupId id) {
    uint32_t& position = recentGroups_[raw(id) % recentGroups_.size()];
    if (position >= groups_.size() || groups_[position].id != id) [[unlikely]] {
        position = positionOf(id);
    }
    return groups_[position];
}

[[gnu::always_inline]] inline void Tally::remove(const LiveBlock& block, uint64_t weight, ThreadId by) {
    GroupTally& owner = group(groupOf(summary_.grouping, block.arena, block.thread));
    owner.totals.live -= times(weight, block.size);
    owner.totals.usable -= times(weight, block.usable());
    owner.totals.blocks -= weight;
    const uint64_t remote = by != block.thread && !block.inherited ? 1 : 0;
    owner.totals.remoteFrees += remote;
    sizeClassIn(owner, sizeClassIndex(block.usable())).remoteFrees += remote;
}

// The events of a batch from `begin` up to `end`. It is short enough for them to stay in the cache through
// its loops. Those have no branch on what an event does, which is as hard to predict as the program was.
struct Tally::Stretch {
    static constexpr uint32_t kLongest = 2048;

    const Batch& batch;
    uint32_t begin = 0;
    uint32_t end = 0;
    size_t allocation = 0;  // the next in each of the batch's lists
    size_t departure = 0;
    size_t displaced = 0;
    // What each event does to the live bytes, modulo 2^64. One more takes what happens after the end.
    std::array<Bytes, kLongest + 1> changes{};
    std::array<ThreadId, kLongest + 1> threads{};
    // The events that name a block from an earlier stretch of the batch.
    std::array<uint32_t, kLongest> releases{};
    size_t releaseCount = 0;
};

// Reads the events in order, which also brings them into the cache.
void Tally::scan(Stretch& stretch) {
    const Event* const events = stretch.batch.events.data();
    size_t count = 0;
    for (uint32_t at = stretch.begin, begin = at, end = stretch.end; at < end;) {
        const ThreadId current = events[at].thread;
        if (lastThread_ != current) thread(current);
        for (; at < end && events[at].thread == current; ++at) {
            stretch.threads[at - begin] = current;
            stretch.releases[count] = at;
            count += at - events[at].releasedAgo < begin ? 1U : 0U;
        }
    }
    stretch.releaseCount = count;
}

// Counts the allocations that come next, for as long as their thread and arena stay the same. Those of their
// blocks that end within the stretch are taken off again at once.
template <bool Sampled>
void Tally::countRun(Stretch& stretch) {
    const Event* const events = stretch.batch.events.data();
    const uint32_t* const endedAt = stretch.batch.endedAt.data();
    const std::span<const uint32_t> allocations = stretch.batch.allocations;
    const uint32_t begin = stretch.begin;
    const uint32_t end = stretch.end;
    const ThreadId thread = events[allocations[stretch.allocation]].thread;
    const ArenaId arena = events[allocations[stretch.allocation]].arena;
    const GroupId id = groupOf(summary_.grouping, arena, thread);
    if (lastJoin_ != std::pair(thread, id)) join(thread, id);
    Use& use = threads_[joinedThread_].uses[joinedUse_];
    GroupTally& owner = groups_[use.group];

    stretch.threads[end - begin] = thread;
    uint64_t live = 0;
    uint64_t usable = 0;
    uint64_t blocks = 0;
    uint64_t remoteFrees = 0;
    size_t next = stretch.allocation;
    for (; next < allocations.size() && allocations[next] < end; ++next) {
        const uint32_t at = allocations[next];
        const Event& event = events[at];
        if (event.thread != thread || event.arena != arena) break;
        const uint64_t weight = Sampled ? summary_.sample.weightOf(event.returned, event.size) : 1;
        const uint32_t ended = std::min(endedAt[at], end);
        const uint64_t outlives = (uint64_t{end - 1} - endedAt[at]) >> 63;
        const uint64_t remote = stretch.threads[ended - begin] != thread ? 1 : 0;
        const Bytes usableBytes = LiveBlock::madeBy(event, {}).usable();
        stretch.changes[at - begin] += times(weight, event.size);
        stretch.changes[ended - begin] -= times(weight, event.size);
        live += outlives * weight * raw(event.size);
        usable += outlives * weight * raw(usableBytes);
        blocks += outlives * weight;
        remoteFrees += remote;

        const size_t index = sizeClassIndex(usableBytes);
        if (!use.sizeClasses[index]) [[unlikely]] {
            use.sizeClasses[index] = true;
            ++sizeClassIn(owner, index).threads;
        }
        ++owner.sizeClasses[index].allocations;
        owner.sizeClasses[index].remoteFrees += remote;
    }
    owner.totals.live += Bytes{live};
    owner.totals.usable += Bytes{usable};
    owner.totals.blocks += blocks;
    owner.totals.remoteFrees += remoteFrees;
    owner.totals.allocations += next - std::exchange(stretch.allocation, next);
}

// Takes off the blocks from before the stretch that end in it.
template <bool Sampled>
void Tally::endOlder(Stretch& stretch) {
    const Batch& batch = stretch.batch;
    const Event* const events = batch.events.data();
    const std::span<const uint32_t> releases(stretch.releases.data(), stretch.releaseCount);
    const auto end = [&](const LiveBlock& block, uint32_t at) __attribute__((always_inline)) {
        const uint64_t weight = Sampled ? summary_.sample.weightOf(block.address, block.size) : 1;
        remove(block, weight, events[at].thread);
        stretch.changes[at - stretch.begin] -= times(weight, block.size);
    };
    for (size_t i = 0; i < releases.size(); ++i) {
        if (i + kEventsAhead < releases.size())
            batch.prefetch(releases[i + kEventsAhead] - events[releases[i + kEventsAhead]].releasedAgo);
        if (const uint32_t made = batch.makerOfEnded(releases[i]); made != Batch::kNoMaker)
            end(batch.blockAt(made), releases[i]);
    }
    for (size_t& next = stretch.departure;
         next < batch.departures.size() && batch.departures[next].at < stretch.end; ++next)
        end(batch.departures[next].block, batch.departures[next].at);
    for (size_t& next = stretch.displaced;
         next < batch.displaced.size() && batch.displaced[next].at < stretch.end; ++next) {
        const auto& [block, at] = batch.displaced[next];
        if (batch.madeHere(block) && block.born() < batch.first + stretch.begin) end(block, at);
    }
}

void Tally::apply(const Batch& batch, const Sampler* sampler) {
    summary_.sample.isWhole() ? applyBatch<false>(batch, sampler) : applyBatch<true>(batch, sampler);
}

template <bool Sampled>
void Tally::applyBatch(const Batch& batch, const Sampler* sampler) {
    Stretch stretch{batch};
    auto note = batch.notes.begin();
    const auto applyNotes = [&] {
        for (; note != batch.notes.end() && note->event <= summary_.end.event; ++note) {
            if (sampler != nullptr && sampler->isDue(summary_.end.time, note->time))
                sampler->receive(takePoint(), note->time);
            apply(*note);
        }
    };
    summary_.end.event = batch.first;
    applyNotes();
    for (; stretch.begin < batch.events.size(); stretch.begin = stretch.end) {
        uint64_t length = std::min<uint64_t>(Stretch::kLongest, batch.events.size() - stretch.begin);
        if (note != batch.notes.end()) length = std::min(length, note->event - summary_.end.event);
        if (sampler != nullptr)
            length = std::min(length, sampler->interval - summary_.events() % sampler->interval);
        stretch.end = static_cast<uint32_t>(stretch.begin + length);
        std::fill_n(stretch.changes.begin(), length, Bytes{});
        scan(stretch);
        while (stretch.allocation < batch.allocations.size() &&
               batch.allocations[stretch.allocation] < stretch.end)
            countRun<Sampled>(stretch);
        endOlder<Sampled>(stretch);
        follow(std::span(stretch.changes).first(length));
        applyNotes();
        if (sampler != nullptr && sampler->isDue(summary_.events()))
            sampler->receive(takePoint(), std::nullopt);
    }
    if (!batch.allocations.empty() && batch.events[batch.allocations.front()].usable != Bytes{})
        summary_.knowsUsable = true;
    summary_.allocations += batch.allocations.size();
    summary_.unmatchedFrees += batch.unmatched.size();
    summary_.displacedBlocks += batch.displaced.size();
    summary_.threads = threads_.size() - threadPositions_.count(raw(ThreadId::None));
}

void Tally::follow(std::span<const Bytes> changes) {
    uint64_t live = raw(live_);
    uint64_t lowest = raw(lowest_);
    uint64_t highest = 0;
    for (const Bytes change : changes) {
        live += raw(change);
        lowest = std::min(lowest, live);
        highest = std::max(highest, live);
    }
    if (Bytes{highest} > summary_.peakLive) {
        size_t events = 1;
        for (Bytes then = live_ + changes[0]; then != Bytes{highest}; ++events) then += changes[events];
        summary_.peakLive = Bytes{highest};
        summary_.peakLiveAt = {summary_.end.event + events, summary_.end.time};
    }
    live_ = Bytes{live};
    lowest_ = Bytes{lowest};
    highest_ = std::max(highest_, Bytes{highest});
    summary_.end.event += changes.size();
}

LivePoint Tally::point() const {
    LivePoint point{summary_.end, live_, {}, 0, 0, lowest_, highest_};
    for (const GroupTally& each : groups_) {
        point.usable += each.totals.usable;
        point.blocks += each.totals.blocks;
        point.allocations += each.totals.allocations;
    }
    return point;
}

LivePoint Tally::takePoint() {
    const LivePoint taken = point();
    lowest_ = highest_ = live_;
    return taken;
}

std::optional<Bytes> Tally::metadata() const {
    std::optional<Bytes> total;
    for (const GroupTally& each : groups_) {
        const auto& bytes = each.counters[raw(ArenaCounter::MetadataBytes)];
        if (bytes) total = total.value_or(Bytes{}) + Bytes{*bytes};
    }
    return total;
}

uint32_t Tally::positionOf(GroupId id) {
    const auto [entry, isNew] = groupPositions_.try_emplace(raw(id), static_cast<uint32_t>(groups_.size()));
    if (isNew) groups_.push_back({.id = id});
    return entry->second;
}

Tally::Thread& Tally::thread(ThreadId id) {
    const auto [entry, isNew] = threadPositions_.try_emplace(raw(id), static_cast<uint32_t>(threads_.size()));
    if (isNew) threads_.push_back({.id = id});
    lastThread_ = id;
    return threads_[entry->second];
}

void Tally::join(ThreadId threadId, GroupId groupId) {
    lastJoin_ = {threadId, groupId};
    GroupTally& joined = group(groupId);
    const auto position = static_cast<size_t>(&joined - groups_.data());
    Thread& user = thread(threadId);
    joinedThread_ = static_cast<size_t>(&user - threads_.data());
    joinedUse_ = static_cast<size_t>(std::ranges::find(user.uses, position, &Use::group) - user.uses.begin());
    if (joinedUse_ < user.uses.size()) return;
    user.uses.push_back({.group = position});
    ++joined.totals.threads;
    joined.abandoned = false;
}

void Tally::apply(const Note& note) {
    summary_.end.time = std::max(summary_.end.time, note.time);
    const auto owner = [&]() -> GroupTally& {
        return group(groupOf(summary_.grouping, note.arena, note.thread));
    };
    switch (note.kind) {
        case NoteKind::Map:
            ++owner().totals.maps;
            break;
        case NoteKind::Unmap:
            ++owner().totals.unmaps;
            break;
        case NoteKind::Purge:
            ++owner().totals.purges;
            break;
        case NoteKind::Counter:
            if (note.value < kArenaCounterCount) owner().counters[note.value] = raw(note.size);
            break;
        case NoteKind::ThreadExit:
            noteExit(note);
            break;
        default:
            break;
    }
}

void Tally::noteExit(const Note& note) {
    const bool isFirstThread = !threads_.empty() && threads_.front().id == note.thread;
    if (note.event != lastEvent_ || (exited_ && !isFirstThread)) leave(note.thread);
}

void Tally::leave(ThreadId id) {
    if (!threadPositions_.contains(raw(id))) return;
    for (const Use& use : std::exchange(thread(id).uses, {})) {
        GroupTally& left = groups_[use.group];
        for (size_t i = 0; i < left.sizeClasses.size(); ++i)
            left.sizeClasses[i].threads -= use.sizeClasses[i] ? 1U : 0U;
        left.abandoned = --left.totals.threads == 0 && left.id != GroupId::None;
    }
    lastJoin_.reset();
}

void Tally::reindex() {
    for (uint32_t i = 0; i < groups_.size(); ++i) groupPositions_[raw(groups_[i].id)] = i;
    for (uint32_t i = 0; i < threads_.size(); ++i) threadPositions_[raw(threads_[i].id)] = i;
}

}  // namespace heapscape::analysis
