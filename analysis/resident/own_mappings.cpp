#include "analysis/resident/own_mappings.h"

#include <span>

#include "analysis/base/amounts.h"
#include "analysis/resident/heap_layout.h"

namespace heapscape::analysis {

void OwnMappings::apply(const Note& note, AddressRange pages) {
    if (note.kind == NoteKind::OwnMap) {
        const bool isKnown = note.value <= raw(OwnMappingKind::OtherHeap);
        mappings_.assign(pages,
                         {pages.begin, note.caller, note.stack,
                          isKnown ? static_cast<OwnMappingKind>(note.value) : OwnMappingKind::Private});
    } else if (note.kind == NoteKind::OwnUnmap || note.kind == NoteKind::Map) {
        mappings_.erase(pages);
    }
}

std::vector<OwnSpan> OwnMappings::account(const PageSample& sample) const {
    std::vector<OwnSpan> spans;
    ResidentCursor resident(sample.resident);
    std::span<const BackedMapping> backed;
    if (sample.detail) backed = sample.detail->backed;
    for (const auto& [range, mapping] : mappings_.entries()) {
        OwnSpan& span = spans.emplace_back(OwnSpan{range, mapping, resident.bytesIn(range)});
        while (!backed.empty() && backed.front().range.end <= range.begin) backed = backed.subspan(1);
        // The kernel has one figure for neighbouring mappings of a file, which they share by size.
        for (auto other = backed.begin(); other != backed.end() && other->range.overlaps(range); ++other) {
            const Bytes common =
                std::min(range.end, other->range.end) - std::max(range.begin, other->range.begin);
            span.backed += wholeBytes(real(other->resident) * share(common, other->range.size()));
        }
    }
    return spans;
}

Bytes residentIn(const PageDetail& detail, Backing backing) {
    Bytes total;
    for (const BackedMapping& mapping : detail.backed)
        total += mapping.backing == backing ? mapping.resident : Bytes{};
    return total;
}

}  // namespace heapscape::analysis
