#include "analysis/sites/mapping_history.h"

#include "analysis/resident/heap_layout.h"
#include "formats/properties.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kMostEndedLives = 10'000;

// Calls visit(note, its pages) for each note that can begin or end one of the program's mappings.
template <typename Visit>
void visitMappingNotes(const Heap& heap, Instant until, const Progress& progress, Visit visit) {
    if (!heap.stream().properties.contains(property::kOwnMappings)) return;
    const HeapLayout layout(heap.reader().properties(), heap.stream());
    heap.visitNotes(until, [&](const Note& note) {
        if (progress.cancelled()) throw Cancelled();
        const AddressRange range{note.address, note.address + note.size};
        const bool matters =
            note.kind == NoteKind::OwnMap || note.kind == NoteKind::OwnUnmap || note.kind == NoteKind::Map;
        if (matters && range.begin < range.end) visit(note, layout.pagesAround(range));
        return true;
    });
}

void dropBriefest(std::vector<MappingLife>& ended, uint64_t& leftOut) {
    std::ranges::stable_sort(ended, std::greater(), [](const MappingLife& life) {
        return life.died.value().event - life.born.event;
    });
    leftOut += ended.size() - kMostEndedLives;
    ended.resize(kMostEndedLives);
}

}  // namespace

MappingCosts mappingCosts(const Sites& sites, std::span<const OwnSpan> spans) {
    MappingCosts costs;
    for (const MappingSite& each : mappingSites(sites, spans)) {
        MappingCost& cost = costs.try_emplace(each.site, MappingCost{each.heaviest}).first->second;
        cost.mappings += each.mappings;
        cost.mapped += each.mapped;
        cost.resident += each.kind == OwnMappingKind::File ? each.anonymous : each.resident();
    }
    return costs;
}

std::vector<MappingCosts> mappingCostsAt(const Sites& sites, std::span<const Instant> instants,
                                         const Progress& progress) {
    const Heap& heap = sites.heap();
    std::vector<MappingCosts> costs;
    OwnMappings mappings;
    bool hasAny = false;
    bool hasChanged = false;
    const SplitPoint* point = nullptr;
    PageSample sample;
    const auto accountBefore = [&](std::optional<Instant> limit) {
        while (costs.size() < instants.size() && (!limit || instants[costs.size()] < *limit)) {
            if (progress.cancelled()) throw Cancelled();
            const SplitPoint* nearest =
                hasAny ? heap.timeline().splitNearest(instants[costs.size()]) : nullptr;
            if (std::exchange(point, nearest) != nearest) {
                sample = heap.reader().readPageSample(heap.stream().id, point->sample);
                hasChanged = true;
            }
            costs.push_back(std::exchange(hasChanged, false) || costs.empty()
                                ? mappingCosts(sites, mappings.account(sample))
                                : costs.back());
        }
    };
    if (instants.empty()) return costs;
    visitMappingNotes(heap, instants.back(), progress, [&](const Note& note, AddressRange pages) {
        accountBefore(Instant{note.event, note.time});
        mappings.apply(note, pages);
        hasAny = hasAny || note.kind == NoteKind::OwnMap;
        hasChanged = true;
    });
    accountBefore(std::nullopt);
    return costs;
}

MappingLives mappingLives(const Heap& heap, const Progress& progress) {
    MappingLives found;
    std::map<Address, MappingLife> open;  // by where they end
    visitMappingNotes(heap, heap.summary().end, progress, [&](const Note& note, AddressRange pages) {
        const Instant now{note.event, note.time};
        for (auto hit = open.upper_bound(pages.begin); hit != open.end() && hit->second.range.overlaps(pages);
             hit = open.upper_bound(pages.begin)) {
            MappingLife life = open.extract(hit).mapped();
            for (const AddressRange rest :
                 {AddressRange{life.range.begin, pages.begin}, {pages.end, life.range.end}}) {
                if (rest.begin < rest.end) open[rest.end] = {rest, life.origin, now};
            }
            life.died = now;
            found.lives.push_back(life);
        }
        if (note.kind == NoteKind::OwnMap) open[pages.end] = {pages, {note.caller, note.stack}, now};
        if (found.lives.size() >= 2 * kMostEndedLives) dropBriefest(found.lives, found.leftOut);
    });
    for (const auto& [end, life] : open) found.lives.push_back(life);
    std::ranges::stable_sort(found.lives, {}, &MappingLife::born);
    return found;
}

}  // namespace heapscape::analysis
