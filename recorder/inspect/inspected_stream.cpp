#include "recorder/inspect/inspected_stream.h"

#include "analysis/base/parallel.h"

namespace heapscape::recorder {

Event NamedHeap::allocationOf(size_t block) const {
    const FoundBlock& found = heap.blocks[block];
    return {.size = found.usable(),
            .returned = found.address,
            .usable = found.usable(),
            .caller = originOf(block).caller,
            .stack = originOf(block).stack,
            .arena = found.arena(),
            .stackThinning = stackThinning};
}

Note NamedMemory::note() const {
    return {.kind = NoteKind::OwnMap,
            .address = memory.range.begin,
            .size = memory.range.size(),
            .value = raw(memory.kind),
            .text = memory.file,
            .caller = origin.caller,
            .stack = origin.stack};
}

std::vector<BaselinePart> packBaseline(const NamedHeap& heap, Nanoseconds time) {
    constexpr size_t kThreads = 4;  // each holds a part unpacked
    const size_t count = heap.heap.blocks.size();
    std::vector<BaselinePart> parts(baselinePartsFor(count));
    std::atomic<size_t> next = 0;
    analysis::inParallel(std::min(kThreads, parts.size()), [&](size_t) {
        std::vector<BaselineBlock> blocks;
        for (size_t part = next++; part < parts.size(); part = next++) {
            blocks.clear();
            for (size_t i = part * kSegmentEvents; i < std::min(count, (part + 1) * kSegmentEvents); ++i)
                blocks.push_back({heap.allocationOf(i), time});
            parts[part] = packBaselinePart(part, blocks);
        }
    });
    return parts;
}

void InspectedStream::note(Note note) {
    note.time = time_;
    writer_.add(std::move(note));
}

void InspectedStream::noteMappings(const FoundHeap& heap, const std::vector<NamedMemory>& other) {
    const auto has = [](const std::vector<NamedMemory>& all, const NamedMemory& it) {
        const auto found = std::ranges::lower_bound(
            all, it.memory.range.begin, {}, [](const NamedMemory& each) { return each.memory.range.begin; });
        return found != all.end() && found->memory == it.memory;
    };
    for (const NamedMemory& old : other_) {
        if (!has(other, old))
            note({.kind = NoteKind::OwnUnmap,
                  .address = old.memory.range.begin,
                  .size = old.memory.range.size()});
    }
    RangeMap<ArenaId> regions;
    for (const FoundRegion& region : heap.regions) regions.assign(region.range, region.arena);
    const auto noteUnlessIn = [&](const RangeMap<ArenaId>& map, NoteKind kind, AddressRange range,
                                  ArenaId arena) {
        map.cover(range, [&](AddressRange piece, const ArenaId* there) {
            if (there == nullptr || *there != arena)
                note({.kind = kind, .arena = arena, .address = piece.begin, .size = piece.size()});
        });
    };
    for (const auto& old : regions_.entries()) noteUnlessIn(regions, NoteKind::Unmap, old.range, old.value);
    // Analysis takes an arena's last mapping for the one with its top.
    for (const bool holdsTop : {false, true}) {
        for (const FoundRegion& region : heap.regions) {
            if (region.holdsTop == holdsTop)
                noteUnlessIn(regions_, NoteKind::Map, region.range, region.arena);
        }
    }
    for (const NamedMemory& it : other) {
        if (!has(other_, it)) note(it.note());
    }
    regions_ = std::move(regions);
}

// A block that has the address, size and kind of an old one is taken for that one.
void InspectedStream::addDifference(const NamedHeap& now) {
    const NamedHeap& last = last_.value();
    const std::vector<FoundBlock>& before = last.heap.blocks;
    size_t old = 0;
    const auto freeBelow = [&](Address end) {
        for (; old < before.size() && before[old].address < end; ++old)
            writer_.add(Event{.released = before[old].address, .op = Op::Free});
    };
    for (size_t i = 0; i < now.heap.blocks.size(); ++i) {
        const FoundBlock& block = now.heap.blocks[i];
        freeBelow(block.address);
        if (old < before.size() && before[old] == block &&
            last.originOf(old).stack == now.originOf(i).stack) {
            ++old;
            continue;
        }
        freeBelow(block.range().end);
        writer_.add(now.allocationOf(i));
    }
    freeBelow(Address{UINT64_MAX});
}

void InspectedStream::add(Nanoseconds time, NamedHeap heap, std::vector<NamedMemory> other, PageSample pages,
                          std::vector<Note> totals) {
    time_ = time;
    note({.kind = NoteKind::Tick});
    last_ ? addDifference(heap) : trace_.replaceBaselineParts(info().id, packBaseline(heap, time));
    noteMappings(heap.heap, other);
    for (Note& total : totals) note(std::move(total));
    pages.info.event = pages.info.endEvent = writer_.nextEvent();
    pages.info.time = info().endTime = time;
    writer_.flush();
    trace_.addPageSample(info().id, pages);
    last_ = std::move(heap);
    other_ = std::move(other);
}

void InspectedStream::addScan(PointerScan scan) {
    scan.time = time_;
    scan.event = writer_.nextEvent();
    trace_.addPointerScan(info().id, scan);
}

void InspectedStream::finish(Ending ending, Nanoseconds time) {
    info().endTime = std::max(info().endTime, time);
    writer_.finish(ending);
    last_.reset();
}

}  // namespace heapscape::recorder
