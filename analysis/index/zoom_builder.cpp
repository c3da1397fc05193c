#include "analysis/index/zoom_builder.h"

#include "analysis/base/amounts.h"
#include "analysis/index/digest.h"
#include "formats/properties.h"

namespace heapscape::map {
namespace {

constexpr uint64_t kFineColumnsAcross = 1024;
constexpr uint64_t kWidestFineStride = 4096;  // closer than this, replaying a screenful is quick enough
constexpr uint64_t kColumnsAcross = 2048;     // of the coarse level, and of either level in time
constexpr uint64_t kLeastCoarseStride = kSegmentEvents;
constexpr Nanoseconds kLeastCoarsePeriod = milliseconds(20);  // a screenful of its columns takes many seconds
constexpr uint64_t kClockPoints = 16'384;
constexpr uint64_t kPagesMarkedSingly = 16;
constexpr unsigned kRecentGroupsLog2 = 14;

static_assert(kGroupPages == 64, "a group's pages are the bits of a word");

}  // namespace

// How far the stretches so far have gone through each of a batch's lists.
struct ZoomBuilder::Cursor {
    size_t allocation = 0;
    size_t paired = 0;
    size_t departure = 0;
    size_t displaced = 0;
};

ZoomBuilder::ZoomBuilder(const StreamInfo& stream, analysis::IndexFile& index)
    : index_(index),
      startTime_(stream.startTime),
      isInspected_(property::isInspection(stream)),
      now_(stream.firstEvent),
      fine_(0, now_),
      coarse_(1, now_),
      recentGroups_(size_t{1} << kRecentGroupsLog2) {
    summary_.first = now_;
}

inline uint32_t ZoomBuilder::slotOf(uint64_t page) {
    const uint64_t group = page / kGroupPages;
    // Neighbours stay neighbours, and arenas that lie a power of two apart do not meet.
    RecentGroup& recent =
        recentGroups_[(group + (group >> kRecentGroupsLog2) * 2531) % (1U << kRecentGroupsLog2)];
    if (recent.group != group) [[unlikely]] {
        recent = {group, firstSlotOf(group)};
    }
    return recent.firstSlot + static_cast<uint32_t>(page % kGroupPages);
}

[[gnu::noinline]] uint32_t ZoomBuilder::firstSlotOf(uint64_t group) {
    const auto [entry, isNew] = groups_.try_emplace(group, static_cast<uint32_t>(totals_.size()));
    if (isNew) {
        summary_.groups.push_back(group * kGroupPages);
        used_.push_back(0);
        totals_.resize(totals_.size() + kGroupPages);
        fine_.setSlots(totals_.size());
        coarse_.setSlots(totals_.size());
    }
    return entry->second;
}

[[gnu::always_inline]] inline void ZoomBuilder::change(AddressRange range, int sign) {
    const uint64_t begin = raw(range.begin);
    const uint64_t size = raw(range.size());
    const uint64_t room = kMapPage - begin % kMapPage;
    const uint32_t slot = slotOf(begin >> kMapPageLog2);
    if (size <= room) return fine_.add(slot, {sign * static_cast<int32_t>(size), 0});
    fine_.add(slot, {sign * static_cast<int32_t>(room), static_cast<int16_t>(sign)});
    const uint64_t last = begin + size - 1;
    const auto beyond = static_cast<int32_t>(kMapPage - 1 - last % kMapPage);
    fine_.add(slotOf(last >> kMapPageLog2), {-sign * beyond, static_cast<int16_t>(-sign)});
}

void ZoomBuilder::begin(std::span<const analysis::LiveBlock> baseline) {
    for (const analysis::LiveBlock& block : baseline) {
        markUsed(rangeOf(block.address, block.size), block.arena, now_);
        change(rangeOf(block.address, block.size), 1);
    }
    closeColumns(true);
}

void ZoomBuilder::apply(const analysis::Batch& batch) {
    if (!batch.events.empty()) summary_.batches.push_back(batch.first);
    Cursor cursor;
    auto note = batch.notes.begin();
    for (;;) {
        for (; note != batch.notes.end() && note->event <= now_; ++note) addNote(*note);
        if (now_ == batch.end()) break;
        const EventNumber due = fine_.lastColumn().event + fine_.level().stride;
        const EventNumber stop = std::min(due, note == batch.notes.end() ? batch.end() : note->event);
        applyStretch(batch, static_cast<uint32_t>(now_ - batch.first),
                     static_cast<uint32_t>(stop - batch.first), cursor);
        now_ = stop;
        // A replay starts from the fine level's state at the edge of a batch.
        if (now_ == due || now_ == batch.end()) closeColumns(false);
    }
}

// Which blocks outlive a stretch is as hard to predict as the program was, so they are listed without a
// branch.
void ZoomBuilder::applyStretch(const analysis::Batch& batch, uint32_t begin, uint32_t end, Cursor& cursor) {
    const std::span<const Event> events = batch.events;
    chosen_.resize(std::max<size_t>(chosen_.size(), end - begin + 1));
    uint32_t* const chosen = chosen_.data();
    const auto changeChosen = [&](size_t count, int sign) {
        for (const uint32_t at : std::span(chosen, count))
            change(rangeOf(events[at].returned, events[at].size), sign);
    };

    size_t count = 0;
    size_t next = cursor.allocation;
    for (; next < batch.allocations.size() && batch.allocations[next] < end; ++next) {
        const uint32_t at = batch.allocations[next];
        const Event& event = events[at];
        const AddressRange range = rangeOf(event.returned, event.size);
        const uint32_t slot = slotOf(raw(range.begin) >> kMapPageLog2);
        const bool onePage = raw(range.begin) % kMapPage + raw(range.size()) <= kMapPage;
        if (!onePage || (used_[slot / kGroupPages] >> slot % kGroupPages & 1) == 0) [[unlikely]] {
            markUsed(range, event.arena, batch.first + at + 1);
        }
        chosen[count] = at;
        count += batch.endedAt[at] >= end ? 1U : 0U;
    }
    cursor.allocation = next;
    changeChosen(count, 1);

    count = 0;
    for (next = cursor.paired; next < batch.paired.size() && batch.paired[next] < end; ++next) {
        const uint32_t at = batch.paired[next];
        const uint32_t made = at - events[at].releasedAgo;
        chosen[count] = made;
        count += static_cast<size_t>(made < begin) & static_cast<size_t>(batch.endedAt[made] == at);
    }
    cursor.paired = next;
    changeChosen(count, -1);

    for (next = cursor.departure; next < batch.departures.size() && batch.departures[next].at < end; ++next) {
        const analysis::LiveBlock& block = batch.departures[next].block;
        change(rangeOf(block.address, block.size), -1);
    }
    cursor.departure = next;
    for (next = cursor.displaced; next < batch.displaced.size() && batch.displaced[next].at < end; ++next) {
        const analysis::LiveBlock& block = batch.displaced[next].block;
        if (batch.madeHere(block) && block.born() < now_) change(rangeOf(block.address, block.size), -1);
    }
    cursor.displaced = next;
}

[[gnu::noinline]] void ZoomBuilder::markUsed(AddressRange range, ArenaId arena, EventNumber instant) {
    const uint64_t first = raw(range.begin) >> kMapPageLog2;
    const uint64_t last = range.size() == Bytes{} ? first : (raw(range.end) - 1) >> kMapPageLog2;
    if (last - first >= kPagesMarkedSingly) return useMany(first, last + 1, instant, arena);
    for (uint64_t page = first; page <= last; ++page) {
        const uint32_t slot = slotOf(page);
        uint64_t& used = used_[slot / kGroupPages];
        const uint64_t bit = uint64_t{1} << slot % kGroupPages;
        if ((used & bit) == 0) use(page, page + 1, instant, arena);
        used |= bit;
    }
}

void ZoomBuilder::use(uint64_t firstPage, uint64_t endPage, EventNumber instant, ArenaId arena) {
    summary_.firstUses.push_back(
        {{Address{firstPage << kMapPageLog2}, Address{endPage << kMapPageLog2}}, instant, raw(arena)});
}

// Notes the pages that no large block has covered before.
void ZoomBuilder::useMany(uint64_t first, uint64_t end, EventNumber instant, ArenaId arena) {
    auto span = largeSpans_.upper_bound(first);
    if (span != largeSpans_.begin() && std::prev(span)->second >= first) --span;
    if (span != largeSpans_.end() && span->first <= first && span->second >= end) return;
    uint64_t reached = first;
    for (; span != largeSpans_.end() && span->first <= end; span = largeSpans_.erase(span)) {
        if (span->first > reached) use(reached, span->first, instant, arena);
        first = std::min(first, span->first);
        reached = std::max(reached, span->second);
    }
    if (reached < end) use(reached, end, instant, arena);
    largeSpans_.emplace(first, std::max(reached, end));
}

Nanoseconds ZoomBuilder::elapsed() const {
    return analysis::excess(time_, startTime_);
}

bool ZoomBuilder::isLate(const LevelWriter& writer, Nanoseconds least) const {
    return now_ != writer.lastColumn().event &&
           raw(time_ - writer.lastColumn().time) > std::max(raw(least), raw(elapsed()) / kColumnsAcross);
}

void ZoomBuilder::closeColumns(bool all) {
    const uint64_t events = now_ - summary_.first;
    fine_.closeColumn({now_, time_}, [&](uint32_t slot, const PageSum& sum) { coarse_.add(slot, sum); });
    fine_.setStride(std::bit_floor(std::clamp<uint64_t>(events / kFineColumnsAcross, 1, kWidestFineStride)));
    const bool full = now_ - coarse_.lastColumn().event + fine_.level().stride > coarse_.level().stride;
    if (all || full || isLate(coarse_, kLeastCoarsePeriod)) {
        coarse_.closeColumn({now_, time_},
                            [&](uint32_t slot, const PageSum& sum) { totals_[slot].add(sum); });
        coarse_.setStride(std::bit_floor(std::max(events / kColumnsAcross, kLeastCoarseStride)));
        if (coarse_.tileIsFull()) putTile(coarse_);
    }
    if (fine_.tileIsFull()) putTile(fine_);
}

// The writer has just closed a column.
void ZoomBuilder::putTile(LevelWriter& writer) {
    writer.putTile(index_);
    if (!writer.keyIsDue()) return;
    std::vector<PageSum> state = totals_;
    for (size_t slot = 0; slot < state.size(); ++slot) state[slot].add(coarse_.pending(slot));
    writer.putKey(index_, state);
}

void ZoomBuilder::flush() {
    if (now_ != coarse_.lastColumn().event) closeColumns(true);
    putTile(fine_);
    putTile(coarse_);
}

void ZoomBuilder::describe(analysis::Digest& digest) const {
    digest.zoom = summary_;
    digest.zoom.end = now_;
    digest.zoom.levels = {fine_.level(), coarse_.level()};
    landmarks_.finish(digest.zoom);
}

void ZoomBuilder::addNote(const Note& note) {
    time_ = std::max(time_, note.time);
    // On a wall-time axis a pause is wide, so the state during it must be exact.
    if (isLate(fine_, {}) || isLate(coarse_, kLeastCoarsePeriod)) closeColumns(false);
    addClockPoint({note.event, time_});
    // An inspection finds the heap's memory, but has not seen it being mapped, nor the blocks that have lain
    // there.
    if (!isInspected_) {
        landmarks_.add(note, time_);
    } else if (note.kind == NoteKind::Map) {
        markUsed(rangeOf(note.address, note.size), note.arena, note.event);
    }
}

// The newest point is always kept; it replaces the one before while that is close to its own forerunner. What
// counts as close grows with the stream, so now and then the earlier points are gone through again.
void ZoomBuilder::addClockPoint(Instant point) {
    std::vector<Instant>& clock = summary_.clock;
    const auto add = [&](Instant next) {
        if (clock.size() >= 2) {
            const Instant& kept = clock[clock.size() - 2];
            const bool close = next.event - kept.event <= (now_ - summary_.first) / kClockPoints + 1 &&
                               raw(next.time - kept.time) <= raw(elapsed()) / kClockPoints;
            if (close) clock.pop_back();
        }
        clock.push_back(next);
    };
    if (clock.size() == 5 * kClockPoints) std::ranges::for_each(std::exchange(clock, {}), add);
    add(point);
}

}  // namespace heapscape::map
