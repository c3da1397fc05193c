#include "recorder/attach/earlier_heap.h"

#include <fmt/format.h>

#include "formats/certain_stack.h"
#include "formats/properties.h"
#include "recorder/inspect/inspection_writer.h"

namespace heapscape::recorder {
namespace {

// The walker and the implant number glibc's arenas in different orders.
void renumberArenas(FoundHeap& heap, std::span<const GlibcHeap> known) {
    std::map<ArenaId, ArenaId> numbers;
    for (const FoundRegion& region : heap.regions) {
        const auto found = std::ranges::lower_bound(known, region.range.begin, {}, &GlibcHeap::base);
        if (found != known.end() && region.range.contains(found->base)) numbers[region.arena] = found->arena;
    }
    const auto renumbered = [&](ArenaId arena) {
        if (arena == ArenaId{0} || arena == ArenaId::None) return arena;
        const auto number = numbers.find(arena);
        return number != numbers.end() ? number->second : ArenaId::None;
    };
    for (FoundRegion& region : heap.regions) region.arena = renumbered(region.arena);
    for (FoundBlock& block : heap.blocks) block = {block.address, block.usable(), renumbered(block.arena())};
}

void keepSample(NamedHeap& named, RegionSample sample) {
    std::vector<FoundBlock>& blocks = named.heap.blocks;
    size_t kept = 0;
    for (size_t i = 0; i < blocks.size(); ++i) {
        if (!sample.keeps(blocks[i].address, blocks[i].usable())) continue;
        blocks[kept] = blocks[i];
        named.kinds[kept++] = named.kinds[i];
    }
    blocks.resize(kept);
    named.kinds.resize(kept);
}

// Analysis takes an arena's last mapping for the one with its top.
std::vector<Note> mappingNotes(const FoundHeap& heap, const std::vector<NamedMemory>& other) {
    std::vector<Note> notes;
    for (const bool holdsTop : {false, true}) {
        for (const FoundRegion& it : heap.regions) {
            if (it.holdsTop != holdsTop) continue;
            notes.push_back({.kind = NoteKind::Map,
                             .arena = it.arena,
                             .address = it.range.begin,
                             .size = it.range.size()});
        }
    }
    std::ranges::transform(other, std::back_inserter(notes), &NamedMemory::note);
    return notes;
}

}  // namespace

StreamBeginning beginningWithoutBlocks(const std::string& why) {
    StreamBeginning beginning;
    property::addWarning(beginning.properties,
                         "The blocks from before the attach could not be listed. " + why);
    return beginning;
}

StreamBeginning beginningFrom(Inspection inspection, const EarlierHeapRequest& request,
                              RecordingStore& store) {
    std::vector<FoundHeap>& heaps = inspection.survey.heaps;
    const auto recorded = std::ranges::find(heaps, request.allocator, &FoundHeap::allocator);
    if (recorded == heaps.end()) {
        return beginningWithoutBlocks(heaps.empty()
                                          ? inspection.survey.whyNone
                                          : fmt::format("Its {} heap was not found.", request.allocator));
    }
    const auto position = static_cast<size_t>(recorded - heaps.begin());
    if (request.allocator == "glibc") renumberArenas(*recorded, request.glibcHeaps);
    std::erase_if(inspection.other, [&](const OtherMemory& it) {
        return it.range.overlaps(request.implant) || it.file.starts_with("/memfd:heapscape ");
    });

    StreamBeginning beginning;
    for (const auto* warnings : {&inspection.facts.warnings, &recorded->warnings}) {
        for (const std::string& sentence : *warnings) property::addWarning(beginning.properties, sentence);
    }
    for (const FoundHeap& heap : heaps) {
        if (&heap == &*recorded || heap.blocks.empty()) continue;
        property::addWarning(
            beginning.properties,
            fmt::format(
                "Only its {} heap is recorded. It has a {} heap too, whose calls are missed and whose memory "
                "counts as outside malloc; `heapscape inspect {} --every 10s` follows both.",
                request.allocator, heap.allocator, inspection.facts.pid));
    }
    if (!recorded->options.empty())
        beginning.properties[property::kAllocatorSettings] = settingsOf(inspection.facts, *recorded);
    BlockKinds& kinds = inspection.kinds.value();
    std::vector<NamedMemory> other;
    std::vector<BlockOrigin> origins = store.withStacks([&](StackInterner& stacks) {
        other = memoryBeside(*recorded, inspection, stacks);
        return internKinds(kinds, stacks);
    });
    NamedHeap named{std::move(*recorded), std::move(kinds.ofBlocks[position]), std::move(origins),
                    kCertainStack};
    beginning.notes = mappingNotes(named.heap, other);
    if (!request.sample.isWhole()) keepSample(named, request.sample);
    beginning.blocks = packBaseline(named, request.time);
    return beginning;
}

}  // namespace heapscape::recorder
