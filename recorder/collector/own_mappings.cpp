#include "recorder/collector/own_mappings.h"

namespace heapscape::recorder {

using namespace probe;

namespace {

// How long what is heard of a thread is kept for a ThreadMade that may never come.
constexpr Nanoseconds kMaxWaitForCreator = milliseconds(10'000);

constexpr auto kAny = [](const auto& /*origin*/) { return true; };

AddressRange rangeOf(uint64_t address, uint64_t size) {
    return {Address{address}, Address{address + std::min(size, UINT64_MAX - address)}};
}

template <typename Fixed>
AddressRange rangeIn(const Record& record) {
    const auto fields = record.as<Fixed>();
    return rangeOf(fields.address, fields.size);
}

bool isMapped(const PageSample& sample, Address address) {
    const auto after = std::ranges::upper_bound(sample.mappings, address, {},
                                                [](const Mapping& mapping) { return mapping.range.end; });
    return after != sample.mappings.end() && after->range.contains(address);
}

}  // namespace

Note OwnMappings::noteOf(const Piece& piece) {
    return {.kind = NoteKind::OwnMap,
            .address = piece.range.begin,
            .size = piece.range.size(),
            .value = raw(piece.value.kind),
            .text = piece.value.name,
            .caller = piece.value.caller,
            .stack = piece.value.stack};
}

void OwnMappings::map(AddressRange range, Origin origin, const Call& call) {
    if (range.begin == range.end) return;
    origin.serial = ++serials_;
    live_.assign(range, origin);
    bequest_.reset();
    Note note = noteOf({range, std::move(origin)});
    note.thread = call.thread;
    streams_.addNote(std::move(note), call.stamp);
}

template <typename Chosen>
std::vector<OwnMappings::Piece> OwnMappings::unmap(AddressRange range, const Call& call, Chosen&& isChosen) {
    std::vector<Piece> pieces;
    live_.cover(range, [&](AddressRange piece, const Origin* origin) {
        if (origin != nullptr && isChosen(*origin)) pieces.push_back({piece, *origin});
    });
    for (const Piece& piece : pieces) {
        live_.erase(piece.range);
        bequest_.reset();
        streams_.addNote({.kind = NoteKind::OwnUnmap,
                          .thread = call.thread,
                          .address = piece.range.begin,
                          .size = piece.range.size()},
                         call.stamp);
    }
    return pieces;
}

void OwnMappings::handle(const Record& record, const Call& call) {
    switch (record.head.kind) {
        case RecordKind::Mapped: {
            const auto kind = static_cast<OwnMappingKind>(record.head.detail);
            if (kind > OwnMappingKind::ThreadStack) throw BrokenRing();
            return map(rangeIn<MappingRecord>(record),
                       {0, kind, call.caller, call.stack, record.textAfter<MappingRecord>()}, call);
        }
        case RecordKind::Unmapping:
            unmap(rangeIn<RangeRecord>(record), call, kAny);
            return;
        case RecordKind::Detaching: {
            const Address address = rangeIn<RangeRecord>(record).begin;
            const Piece* piece = live_.find(address);
            if (piece != nullptr && piece->range.begin == address && piece->value.name.starts_with("/SYSV"))
                unmap(piece->range, call, kAny);
            return;
        }
        case RecordKind::Remapping:
            return beginRemap(rangeIn<RangeRecord>(record), call);
        case RecordKind::Remapped:
            return endRemap(rangeIn<MappingRecord>(record), call);
        case RecordKind::ThreadMade:
            return threadMade(record.as<MappingRecord>(), call);
        default:
            return threadChanged(record.as<ThreadRecord>(), call);
    }
}

// A range that was mapped before the recording began is taken to be private, as nearly all that move are.
void OwnMappings::beginRemap(AddressRange range, const Call& call) {
    const Piece* source = live_.find(range.begin);
    Remap& remap = remaps_[call.thread];
    remap.source = source != nullptr ? source->value : Origin{};
    remap.givenUp = unmap(range, call, kAny);
}

// The range is empty if the call failed, and then the old one is as it was.
void OwnMappings::endRemap(AddressRange range, const Call& call) {
    auto begun = remaps_.extract(call.thread);
    const Remap remap = begun ? std::move(begun.mapped()) : Remap{};
    if (range.begin != range.end)
        return map(range, {0, remap.source.kind, call.caller, call.stack, remap.source.name}, call);
    for (const Piece& piece : remap.givenUp) map(piece.range, piece.value, call);
}

void OwnMappings::threadMade(const MappingRecord& record, const Call& call) {
    Thread& thread = threads_[record.thread];
    release(thread, call);
    thread.stack = rangeOf(record.address, record.size);
    map(thread.stack, {0, OwnMappingKind::ThreadStack, call.caller, call.stack}, call);
    thread.serial = serials_;
    thread.heardOf = streams_.timeOf(call.stamp);
    thread.made = record.clock;
    if (record.head.detail != 0) thread.detached = record.clock;
    releaseIfDone(record.thread, call);
}

void OwnMappings::threadChanged(const ThreadRecord& record, const Call& call) {
    Thread& thread = threads_[record.thread];
    const RecordKind kind = record.head.kind;
    uint64_t& reading = kind == RecordKind::ThreadJoined     ? thread.joined
                        : kind == RecordKind::ThreadDetached ? thread.detached
                                                             : thread.ended;
    reading = std::max(reading, record.clock);
    thread.heardOf = streams_.timeOf(call.stamp);
    releaseIfDone(record.thread, call);
}

void OwnMappings::releaseIfDone(uint64_t descriptor, const Call& call) {
    const Thread& thread = threads_.at(descriptor);
    if (thread.stack == AddressRange{} ||
        std::max(thread.joined, std::min(thread.detached, thread.ended)) < thread.made)
        return;
    release(thread, call);
    threads_.erase(descriptor);
}

// By now a part of the range may be someone else's.
void OwnMappings::release(const Thread& thread, const Call& call) {
    unmap(thread.stack, call, [&](const Origin& origin) { return origin.serial == thread.serial; });
}

void OwnMappings::allocatorTook(AddressRange range, uint64_t stamp) {
    unmap(range, {.stamp = stamp},
          [](const Origin& origin) { return origin.kind == OwnMappingKind::ThreadStack; });
}

void OwnMappings::followOtherHeap(NoteKind kind, AddressRange range, const std::string& name,
                                  uint64_t stamp) {
    if (kind == NoteKind::Map)
        map(range, {.kind = OwnMappingKind::OtherHeap, .name = name}, {.stamp = stamp});
    if (kind == NoteKind::Unmap)
        unmap(range, {.stamp = stamp},
              [](const Origin& origin) { return origin.kind == OwnMappingKind::OtherHeap; });
}

void OwnMappings::forgetVanishedStacks(const PageSample& sample, uint64_t stamp) {
    std::erase_if(threads_, [&](const auto& entry) {
        const Thread& thread = entry.second;
        if (thread.stack == AddressRange{}) return thread.heardOf + kMaxWaitForCreator < sample.info.time;
        if (thread.detached < thread.made || thread.heardOf >= sample.info.time ||
            isMapped(sample, Address{entry.first}))
            return false;
        release(thread, {.stamp = stamp});
        return true;
    });
}

OwnMappings::List OwnMappings::bequest() {
    if (bequest_) return bequest_;
    std::vector<Note> notes;
    for (const Piece& piece : live_.entries()) {
        if (piece.value.kind != OwnMappingKind::ThreadStack) notes.push_back(noteOf(piece));
    }
    return bequest_ = std::make_shared<const std::vector<Note>>(std::move(notes));
}

void OwnMappings::inherit(const List& mappings, uint64_t stamp) {
    if (!mappings) return;
    for (const Note& note : *mappings) {
        map({note.address, note.address + note.size},
            {0, static_cast<OwnMappingKind>(note.value), note.caller, note.stack, note.text},
            {.stamp = stamp});
    }
}

}  // namespace heapscape::recorder
