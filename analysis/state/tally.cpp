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

[[gnu::always_inline]] inline void Tally::count(const Event& event, uint64_t weight) {
    const GroupId id = groupOf(summary_.grouping, event.arena, event.thread);
    if (lastJoin_ != std::pair(event.thread, id)) join(event.thread, id);
    Use& use = threads_[joinedThread_].uses[joinedUse_];
    GroupTally& owner = groups_[use.group];
    const size_t index = sizeClassIndex(event.extent());
    GroupTally::SizeClass& sizeClass = sizeClassIn(owner, index);
    ++owner.totals.allocations;
    ++sizeClass.allocations;
    if (!use.sizeClasses[index]) [[unlikely]] {
        use.sizeClasses[index] = true;
        ++sizeClass.threads;
    }
    add(LiveBlock::madeBy(event, {}), weight, owner.totals);
}

void Tally::apply(const Batch& batch, const Sampler* sampler) {
    summary_.sample.isWhole() ? applyBatch<false>(batch, sampler) : applyBatch<true>(batch, sampler);
}

template <bool Sampled>
void Tally::applyBatch(const Batch& batch, const Sampler* sampler) {
    // A stretch is short enough for its events to stay in the cache through its three loops.
    constexpr uint32_t kStretch = 2048;
    std::array<Bytes, kStretch> changes;
    Endings endings(batch);
    auto allocation = batch.allocations.begin();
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
    for (uint32_t begin = 0; begin < batch.events.size();) {
        uint64_t length = std::min<uint64_t>(kStretch, batch.events.size() - begin);
        if (note != batch.notes.end()) length = std::min(length, note->event - summary_.end.event);
        if (sampler != nullptr)
            length = std::min(length, sampler->interval - summary_.events() % sampler->interval);
        const auto end = static_cast<uint32_t>(begin + length);
        std::fill_n(changes.begin(), length, Bytes{});
        for (; allocation != batch.allocations.end() && *allocation < end; ++allocation) {
            const Event& event = batch.events[*allocation];
            const uint64_t weight = Sampled ? summary_.sample.weightOf(event.returned, event.size) : 1;
            count(event, weight);
            changes[*allocation - begin] = times(weight, event.size);
        }
        endings.before(end, [&](const LiveBlock& block, uint32_t at) {
            const uint64_t weight = Sampled ? summary_.sample.weightOf(block.address, block.size) : 1;
            remove(block, weight, batch.events[at].thread);
            changes[at - begin] -= times(weight, block.size);
        });
        follow(batch.events.subspan(begin, length), changes.data());
        applyNotes();
        if (sampler != nullptr && sampler->isDue(summary_.events())) sampler->receive(takePoint(), std::nullopt);
        begin = end;
    }
    if (!batch.allocations.empty() && batch.events[batch.allocations.front()].usable != Bytes{})
        summary_.knowsUsable = true;
    summary_.allocations += batch.allocations.size();
    summary_.unmatchedFrees += batch.unmatched.size();
    summary_.displacedBlocks += batch.displaced.size();
    summary_.threads = threads_.size() - threadPositions_.count(raw(ThreadId::None));
}

// `changes` has what each event does to the live bytes, modulo 2^64.
void Tally::follow(std::span<const Event> events, const Bytes* changes) {
    uint64_t live = raw(live_);
    uint64_t lowest = raw(lowest_);
    uint64_t highest = 0;
    size_t highestAt = 0;
    for (size_t i = 0; i < events.size(); ++i) {
        if (lastThread_ != events[i].thread) thread(events[i].thread);
        live += raw(changes[i]);
        lowest = std::min(lowest, live);
        highestAt = live > highest ? i : highestAt;
        highest = std::max(highest, live);
    }
    if (Bytes{highest} > summary_.peakLive) {
        summary_.peakLive = Bytes{highest};
        summary_.peakLiveAt = {summary_.end.event + highestAt + 1, summary_.end.time};
    }
    live_ = Bytes{live};
    lowest_ = Bytes{lowest};
    highest_ = std::max(highest_, Bytes{highest});
    summary_.end.event += events.size();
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
