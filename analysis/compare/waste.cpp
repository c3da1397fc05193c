#include "analysis/compare/waste.h"

#include "analysis/compare/traces.h"
#include "analysis/sites/listing.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

std::vector<WasteRow> mostChangedFirst(const std::map<std::string, WasteRow>& rows) {
    std::vector<WasteRow> ranked;
    for (const auto& [name, row] : rows) ranked.emplace_back(row).name = name;
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const WasteRow& row) { return std::abs(row.change()); });
    return ranked;
}

}  // namespace

bool haveSameCalls(const Heap& first, const Heap& second) {
    const auto isReplay = [](const Heap& heap) {
        return property::text(heap.reader().properties(), property::kOrigin) == "replay";
    };
    return (isReplay(first) || isReplay(second)) && first.stream().pid == second.stream().pid &&
           first.stream().command == second.stream().command;
}

WasteTables compareWaste(std::array<const Sites*, 2> sites, std::array<Instant, 2> at,
                         const BlockFilter& filter, const Progress& progress) {
    WasteTables tables;
    std::map<std::string, WasteRow> functions;
    std::map<std::string, WasteRow> sizes;
    for (size_t side = 0; side < 2; ++side) {
        const Heap& heap = sites[side]->heap();
        const auto census = heap.census(at[side], progress);
        const auto add = [&](std::array<double, 2> WasteRow::*part, std::span<const float> weights) {
            for (const auto& [function, each] :
                 byFunction(*sites[side], answerBy(*sites[side], *census, weights, filter))) {
                (functions[function].*part)[side] = each.cost.bytes;
                functions[function].estimated |= each.estimated;
            }
            BlockMatcher matcher(*sites[side], filter);
            std::vector<double> classes(kSizeClassCount);
            for (size_t i = 0; i < weights.size(); ++i) {
                if (matcher.matchesBlock(census->blocks[i], census->at))
                    classes[sizeClassIndex(census->blocks[i].size)] += weights[i];
            }
            for (size_t i = 0; i < classes.size(); ++i) {
                if (classes[i] > 0) (sizes["up to " + formatBytes(sizeClassAt(i))].*part)[side] = classes[i];
            }
        };
        tables.knowsPadding[side] = heap.summary().knowsUsable;
        tables.knowsPinned[side] = census->residency.has_value();
        if (tables.knowsPadding[side]) add(&WasteRow::padding, paddingOfBlocks(heap, *census));
        if (census->residency) add(&WasteRow::pinned, census->residency->pinned);
    }
    tables.byFunction = mostChangedFirst(functions);
    tables.bySize = mostChangedFirst(sizes);
    return tables;
}

}  // namespace heapscape::analysis
