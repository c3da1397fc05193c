#include "recorder/collector/merger.h"

#include <algorithm>

namespace heapscape::recorder {

using namespace probe;

namespace {

// How long the merge waits for a thread that is stuck inside a realloc whose old block is in use again.
constexpr Nanoseconds kMaxWaitForResize = milliseconds(500);
// How long an allocator's notes wait for the event of their call.
constexpr Nanoseconds kMaxWaitForEvent = milliseconds(500);
// A dying process kills all its threads at once, so none of them makes a call this long after the first.
constexpr Nanoseconds kLongestDeath = milliseconds(10);
constexpr uint64_t kAddressLimit = uint64_t{1} << 57;

inline Op opOf(const Record& record, bool wantsFree) {
    const auto op = static_cast<Op>(withoutHeap(record.head.detail));
    if (raw(op) >= kOpCount || isFree(op) != wantsFree) throw BrokenRing();
    return op;
}

bool isShortCall(RecordKind kind) {
    return kind == RecordKind::ShortRelease || kind == RecordKind::ShortAllocation;
}

AddressRange rangeOf(Address block, Bytes size) {
    return {block, block + std::max(size, Bytes{1})};
}

}  // namespace

Merger::Merger(SharedImage& shared, RecordingStore& store, const TraceClock& clock, ImageStreams& streams,
               OwnMappings& mappings, UnseenWatch& unseen, Lineage& lineage)
    : shared_(shared),
      clock_(clock),
      streams_(streams),
      mappings_(mappings),
      unseen_(unseen),
      lineage_(lineage),
      stacks_(store, shared.header(), streams.heap().info()),
      arenaNotes_(streams) {}

void Merger::discardBefore(uint64_t stamp) {
    discardBefore_ = stamp;
    lineage_.stopCounting();
}

bool Merger::writersAreGone() const {
    return !sources_.empty() && sources_.size() == shared_.header().rings &&
           std::ranges::none_of(sources_, [](const Source& source) { return source.ring.hasWriter(); });
}

uint64_t Merger::cutAt(uint64_t now) {
    machine::onceKnown(&shared_.header().gate, now)->exchange(0);
    return now;
}

uint64_t Merger::mergeUpTo(uint64_t now) {
    return merge(now, now);
}

void Merger::mergeRest(uint64_t now) {
    ended_ = true;
    merge(now, UINT64_MAX);
    stacks_.finish();
    resizes_.clear();
    for (auto& fork : forks_) fork.second.returned = true;
    closeForks();
}

uint64_t Merger::merge(uint64_t now, uint64_t limit) {
    while (Ring* ring = shared_.nextRing())
        sources_.push_back({RingReader(*ring, static_cast<uint32_t>(sources_.size()))});

    for (SilentThread& silent : silentThreads_) silent.goneBy = std::min(silent.goneBy, now);

    Turns<Source> turns;
    const uint64_t farFuture = now + clock_.stampsIn(milliseconds(60'000));
    backlog_ = shared_.header().writersWaiting != 0 ? 1 : 0;
    Record record{};
    for (Source& source : sources_) {
        source.writerGone = source.ring.writerIsGone();
        source.ring.setClock(now);
        source.ring.refresh();
        backlog_ = std::max(backlog_, source.ring.fullness());
        if (!source.ring.peek(record)) {
            tidy(source, now);
            continue;
        }
        // The clock has jumped back, as it can over a suspend. Waiting for it would block the ring.
        if (source.ring.stamp() > farFuture) source.ring.lowerStampTo(now);
        turns.add({source.ring.stamp(), &source});
    }
    stacks_.beginTurn();
    const uint64_t merged = takeTurns(turns, now, limit);
    for (Source& source : sources_) source.ring.release();
    if (!silentThreads_.empty()) endSilentThreads(now);
    if (const uint64_t lost = shared_.header().lostWithoutRing; lost > ringlessLossSeen_) {
        streams_.addNote({.kind = NoteKind::Gap, .value = lost - std::exchange(ringlessLossSeen_, lost)},
                         now);
    }
    return merged;
}

// For a ring that has been read to its head: a gap or an exit belongs right after its last event.
void Merger::tidy(Source& source, uint64_t now) {
    if (!source.waitingNotes.empty() &&
        (ended_ || source.writerGone || now > source.lastNoteStamp + clock_.stampsIn(kMaxWaitForEvent)))
        arenaNotes_.settle(source.waitingNotes, ArenaId::None, source.ring.stamp());
    noteLoss(source, source.ring.lost());
    if (!std::exchange(source.writerGone, false)) return;
    const ThreadId thread = std::exchange(source.thread, ThreadId::None);
    // An implant marks a ring only from a thread that lives on.
    source.saidEnding |= shared_.header().description.isImplanted != 0;
    if (std::exchange(source.saidEnding, false) && thread != ThreadId::None) {
        streams_.endThread(thread, source.ring.stamp());
    } else if (thread != ThreadId::None) {
        silentThreads_.push_back({thread});
    }
    source.ring.release();
    source.ring.offerForReuse();
}

// Such a thread left by a bare system call, first called us after its destructors, or was killed with the
// rest.
void Merger::endSilentThreads(uint64_t now) {
    uint64_t latest = 0;
    for (const Source& source : sources_) latest = std::max(latest, source.ring.stamp());
    const uint64_t margin = clock_.stampsIn(kLongestDeath);
    std::erase_if(silentThreads_, [&](const SilentThread& silent) {
        if (latest < margin || latest - margin < silent.goneBy) return false;
        streams_.endThread(silent.thread, std::min(latest, now));
        return true;
    });
}

void Merger::emit(Source& source, HeapNumber heap, Event event) {
    if (source.pool.empty()) innerPointers_.follow(event, std::exchange(source.visited, {}));
    if (!resizes_.empty() && event.allocates() && source.pool.empty()) {
        source.inProgress = true;
        settleResizesOver(heap, rangeOf(event.returned, event.extent()));
        source.inProgress = false;
    }
    const uint64_t stamp = source.ring.stamp();
    if (!source.waitingNotes.empty()) {
        const bool isTheirs = source.pool.empty() && source.waitingNotes.front().first == heap;
        arenaNotes_.settle(source.waitingNotes, isTheirs ? event.arena : ArenaId::None, stamp);
    }
    // The probe's count of calls is of all heaps together.
    if (heap != streams_.mainHeap() && source.pool.empty() && !std::exchange(sawFurtherHeap_, true))
        lineage_.stopCounting();
    if (!source.pool.empty()) {
        if (stamp >= discardBefore_) streams_.addToPool(source.pool, event, stamp);
        source.pool.clear();
    } else if (stamp >= discardBefore_) {
        streams_.addToHeap(heap, event, stamp);
    }
}

void Merger::allocateInFull(Source& source, const Record& record) {
    const uint64_t block = record.wordAt(offsetof(AllocationRecord, block));
    const uint64_t size = record.wordAt(offsetof(AllocationRecord, size));
    const uint64_t usable = record.wordAt(offsetof(AllocationRecord, usable));
    Event event{
        .size = Bytes{size},
        .returned = Address{block},
        .usable = Bytes{usable >= size ? usable : 0},
        .thread = source.thread,
        .caller = stacks_.frameAt(record.wordAt(offsetof(AllocationRecord, caller))),
        .stack = std::exchange(source.stack, StackId::None),
        .arena = static_cast<ArenaId>(record.fullHead().arena),
        .op = opOf(record, false),
        .alignmentLog2 = static_cast<uint8_t>(std::min<unsigned>(record.fullHead().alignmentLog2, 63))};
    if (event.stack != StackId::None) event.stackThinning = source.stackThinning;
    if (event.allocates() && (block | raw(event.extent())) >= kAddressLimit) throw BrokenRing();
    const bool isResize = record.head.kind == RecordKind::Resized;
    if (isResize) {
        const Address old{record.wordAt(sizeof(AllocationRecord))};
        if (event.op != Op::Realloc) throw BrokenRing();
        event.released = source.pool.empty() ? endResize(source, old) : old;
    }
    emit(source, heapIn(record.head.detail), event);
    if (isResize && !forks_.empty()) closeForks();
}

// Field by field: an event that is put together elsewhere and then copied stalls the processor.
[[gnu::always_inline]] inline void Merger::readShort(const Source& source, const Record& record,
                                                     Event& event) {
    const uint64_t word = record.firstWord;
    event = {};
    event.thread = source.thread;
    if (record.head.kind == RecordKind::ShortRelease) {
        event.released = ReleaseWord::block(word);
        event.op = opOf(record, true);
        return;
    }
    const uint64_t block = record.wordAt(sizeof word);
    if (block >= kAddressLimit) throw BrokenRing();
    const Bytes size = AllocationWord::size(word);
    const Bytes usable = AllocationWord::usable(word);
    event.size = size;
    event.returned = Address{block};
    event.usable = usable >= size ? usable : Bytes{};
    event.caller = stacks_.frameAt(record.wordAt(2 * sizeof word));
    event.arena = AllocationWord::arena(word);
    event.op = opOf(record, false);
}

// Whether emit() would do nothing but add the event to the heap.
[[gnu::always_inline]] inline bool Merger::isPlain(const Source& source) const {
    return source.waitingNotes.empty() && source.pool.empty() && resizes_.empty() && innerPointers_.empty() &&
           source.ring.stamp() >= discardBefore_;
}

// This loop is the collector's serial work.
uint64_t Merger::takeTurns(Turns<Source>& turns, uint64_t now, uint64_t limit) {
    StreamWriter& heap = streams_.heap();
    uint64_t merged = 0;
    while (!turns.empty() && turns.first().stamp <= limit) {
        Source& source = *turns.first().owner;
        const uint64_t end = std::min(limit, turns.secondStamp());
        bool plain = isPlain(source);
        bool more = false;
        for (Record record{}; (more = source.ring.peek(record)) && source.ring.stamp() <= end; ++merged) {
            if (plain && isShortCall(record.head.kind) && heapIn(record.head.detail) == streams_.mainHeap())
                [[likely]] {
                streams_.reach(source.ring.stamp());
                readShort(source, record, heap.next());
                heap.commit();
                source.ring.consume(record);
            } else {
                handleNext(source);
                plain = isPlain(source);
            }
        }
        if (more) {
            turns.postponeFirst(source.ring.stamp());
        } else {
            turns.removeFirst();
            tidy(source, now);
        }
    }
    return merged;
}

[[gnu::noinline]] void Merger::handleNext(Source& source) {
    Record record{};
    if (!source.ring.peek(record)) throw BrokenRing();
    handle(source, record);
    source.ring.consume(record);
}

void Merger::handle(Source& source, const Record& record) {
    switch (record.head.kind) {
        case RecordKind::ShortRelease:
        case RecordKind::ShortAllocation: {
            Event event;
            readShort(source, record, event);
            return emit(source, heapIn(record.head.detail), event);
        }
        case RecordKind::Allocation:
        case RecordKind::Resized:
            return allocateInFull(source, record);
        case RecordKind::Release:
            return emit(
                source, heapIn(record.head.detail),
                {.released = Address{record.value()}, .thread = source.thread, .op = opOf(record, true)});
        case RecordKind::Resizing:
            if (resizes_.size() > 2 * kMaxRings) throw BrokenRing();
            resizes_.push_back({&source, source.thread,
                                rangeOf(Address{record.wordAt(offsetof(ResizingRecord, block))},
                                        Bytes{record.wordAt(offsetof(ResizingRecord, usable))})});
            break;
        case RecordKind::Stack:
        case RecordKind::StackCopy:
            source.stack = stacks_.resolve(record, source.lastStack);
            source.stackThinning = record.head.detail & kMostStackThinning;
            break;
        case RecordKind::Pool:
            source.pool = record.textAfter<RecordHead>();
            break;
        case RecordKind::Note:
            return note(source, record);
        case RecordKind::Served:
            return arenaNotes_.settle(source.waitingNotes, static_cast<ArenaId>(record.fullHead().arena),
                                      source.ring.stamp());
        case RecordKind::ThreadStart:
            source.thread =
                streams_.startThread(record.value(), record.textAfter<ValueRecord>(), source.ring.stamp());
            break;
        case RecordKind::Gap:
            return noteLoss(source, record.value());
        case RecordKind::ModuleLoaded:
            return stacks_.load(record, unseen_);
        case RecordKind::ModuleUnloaded:
            return stacks_.unload(Address{record.value()});
        case RecordKind::PythonCode:
            return stacks_.learnCode(record);
        case RecordKind::MayBeInner:
            return innerPointers_.add(Address{record.as<RangeRecord>().address});
        case RecordKind::Visited: {
            const auto block = record.as<RangeRecord>();
            if (!innerPointers_.empty()) source.visited = rangeOf(Address{block.address}, Bytes{block.size});
            break;
        }
        case RecordKind::PatchQuestion:
        case RecordKind::Patched:
        case RecordKind::LibcHeap:
            if (linked_ == nullptr) throw BrokenRing();
            return linked_->handle(record, stacks_.modules());
        case RecordKind::Forking:
            if (forks_.size() > kMaxRings) forks_.erase(forks_.begin());
            forks_[record.value()] = {streams_.heap().nextEvent(), mappings_.bequest()};
            break;
        case RecordKind::Forked:
            // A realloc that is under way may have released its block before the child's copy was made.
            if (const auto fork = forks_.find(record.value()); fork != forks_.end())
                fork->second.returned = true;
            for (Resize& resize : resizes_) resize.holdsForks = !resize.released;
            return closeForks();
        default:
            return mapping(source, record);
    }
}

void Merger::mapping(Source& source, const Record& record) {
    const RecordKind kind = record.head.kind;
    if (kind < RecordKind::Mapped || kind > RecordKind::ThreadEnding) throw BrokenRing();
    source.saidEnding |= kind == RecordKind::ThreadEnding;
    OwnMappings::Call call{source.thread, source.ring.stamp()};
    if (kind == RecordKind::Mapped || kind == RecordKind::Remapped || kind == RecordKind::ThreadMade) {
        call.caller = stacks_.frameAt(record.wordAt(offsetof(MappingRecord, caller)));
        call.stack = std::exchange(source.stack, StackId::None);
    }
    mappings_.handle(record, call);
}

void Merger::note(Source& source, const Record& record) {
    const auto fields = record.as<NoteRecord>();
    const auto kind = static_cast<NoteKind>(withoutHeap(record.head.detail));
    if (kind < NoteKind::Gap || kind > NoteKind::Tuning) throw BrokenRing();
    const HeapNumber heap = kind == NoteKind::Mark ? streams_.mainHeap() : heapIn(record.head.detail);
    sawLazyPurge_ |= kind == NoteKind::Purge && fields.value != 0;
    source.lastNoteStamp = source.ring.stamp();
    const AddressRange range = rangeOf(Address{fields.address}, Bytes{fields.size});
    if (kind == NoteKind::Map) mappings_.allocatorTook(range, source.ring.stamp());
    if (heap != streams_.mainHeap())
        mappings_.followOtherHeap(kind, range, streams_.nameOf(heap, source.ring.stamp()),
                                  source.ring.stamp());
    arenaNotes_.add(source.waitingNotes, heap,
                    {.kind = kind,
                     .thread = source.thread,
                     .arena = static_cast<ArenaId>(record.fullHead().arena),
                     .address = Address{fields.address},
                     .size = Bytes{fields.size},
                     .value = fields.value,
                     .text = record.textAfter<NoteRecord>()},
                    source.ring.stamp());
}

void Merger::noteLoss(Source& source, uint64_t total) {
    if (total <= source.lossSeen) return;
    streams_.addNote({.kind = NoteKind::Gap,
                      .thread = source.thread,
                      .value = total - std::exchange(source.lossSeen, total)},
                     source.ring.stamp());
    // The end of a realloc may be among the lost, but a signal handler's loss leaves it to come.
    for (Resize& resize : resizes_) resize.holdsForks &= resize.source != &source;
    closeForks();
}

// Returns the block that the realloc's event must release.
Address Merger::endResize(Source& source, Address oldBlock) {
    for (size_t i = resizes_.size(); i-- > 0;) {
        if (resizes_[i].source != &source || resizes_[i].oldBlock.begin != oldBlock) continue;
        const bool released = resizes_[i].released;
        resizes_.erase(resizes_.begin() + static_cast<ptrdiff_t>(i));
        return released ? Address{} : oldBlock;
    }
    // Its beginning came before the recording did, or was dropped. The address may be someone else's by now.
    if (discardBefore_ == 0)
        streams_.addNote({.kind = NoteKind::Gap, .thread = source.thread, .value = 1}, source.ring.stamp());
    return {};
}

void Merger::settleResizesOver(HeapNumber heap, AddressRange block) {
    const auto conflicts = [&](const Resize& resize) {
        return !resize.released && resize.oldBlock.overlaps(block);
    };
    for (auto found = resizes_.begin();
         (found = std::ranges::find_if(resizes_, conflicts)) != resizes_.end();) {
        const Resize resize = *found;
        if (hurry(resize)) continue;
        // The thread died or is stuck in the call. That its old block is gone is certain all the same.
        found->released = true;
        found->holdsForks = false;
        const uint64_t stamp = resize.source->ring.stamp();
        if (stamp >= discardBefore_)
            streams_.addToHeap(
                heap, {.released = resize.oldBlock.begin, .thread = resize.thread, .op = Op::Free}, stamp);
    }
}

// Handles the next record of the resizing thread, ahead of its turn. False, with nothing changed, if none
// comes.
bool Merger::hurry(const Resize& resize) {
    Source& source = *resize.source;
    if (source.inProgress || source.thread != resize.thread) return false;
    const Nanoseconds deadline = monotonicTime() + kMaxWaitForResize;
    Record record{};
    while (!source.ring.peek(record)) {
        const bool hopeless = ended_ || source.ring.writerIsGone() || source.ring.lost() > source.lossSeen ||
                              monotonicTime() > deadline;
        source.ring.refresh();
        if (!source.ring.isEmpty()) continue;
        if (hopeless) return false;
        source.ring.release();
        usleep(50);
    }
    handleNext(source);
    return true;
}

void Merger::closeForks() {
    if (std::ranges::any_of(resizes_, &Resize::holdsForks)) return;
    std::erase_if(forks_, [&](const auto& fork) {
        if (!fork.second.returned) return false;
        // The child must never be in the file without the events that it inherits.
        streams_.flush();
        lineage_.addFork(fork.first, {fork.second.begin, streams_.heap().nextEvent()}, fork.second.mappings);
        return true;
    });
}

}  // namespace heapscape::recorder
