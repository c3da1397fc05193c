#include "analysis/sites/resident_sites.h"

#include "analysis/sites/pinning.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

template <typename Key, typename Row, typename Weigh>
std::vector<Row> heaviestFirst(std::map<Key, Row> rows, Weigh weigh) {
    std::vector<Row> ranked;
    for (auto& [key, row] : rows) ranked.push_back(std::move(row));
    std::stable_sort(ranked.begin(), ranked.end(),
                     [&](const Row& a, const Row& b) { return weigh(a) > weigh(b); });
    return ranked;
}

}  // namespace

std::vector<BlockSite> blockSites(const Sites& sites, const Census& census, bool isMeasured) {
    std::map<SiteId, BlockSite> rows;
    for (const SiteCost& each : liveSites(sites, census)) rows[each.site] = {each};
    if (isMeasured) {
        ResidentCursor pages(census.residency.value().sample.resident);
        const auto residentBytes = [&](size_t i) {
            const LiveBlock& block = census.blocks[i];
            return real(std::min(pages.bytesIn(block.range()), block.size));
        };
        for (auto& [site, row] : rows) row.resident = Bytes{};
        for (const SiteCost& each : rankSites(sites, census, residentBytes)) {
            // Two estimates from the same stacks need not agree.
            if (const auto row = rows.find(each.site); row != rows.end())
                row->second.resident = wholeBytes(std::min(each.cost.bytes, row->second.live.cost.bytes));
        }
    }
    return heaviestFirst(std::move(rows),
                         [](const BlockSite& row) { return std::pair(row.resident, row.live.cost.bytes); });
}

std::vector<MappingSite> mappingSites(const Sites& sites, std::span<const OwnSpan> spans) {
    std::map<std::pair<Origin, OwnMappingKind>, MappingSite> byOrigin;
    for (const OwnSpan& span : spans) {
        if (span.mapping.kind == OwnMappingKind::OtherHeap) continue;
        const Origin origin{span.mapping.caller, span.mapping.stack};
        MappingSite& row = byOrigin[{origin, span.mapping.kind}];
        row = {{},
               origin,
               span.mapping.kind,
               row.mappings + 1,
               row.mapped + span.range.size(),
               row.anonymous + span.anonymous,
               row.backed + span.backed};
    }
    const auto weigh = [](const MappingSite& row) { return std::pair(row.resident(), row.mapped); };
    std::map<std::pair<SiteId, OwnMappingKind>, MappingSite> bySite;
    for (MappingSite& each : heaviestFirst(std::move(byOrigin), weigh)) {
        each.site = sites.siteOf(each.heaviest);
        const auto [entry, isNew] = bySite.try_emplace({each.site, each.kind}, each);
        if (isNew) continue;
        entry->second.mappings += each.mappings;
        entry->second.mapped += each.mapped;
        entry->second.anonymous += each.anonymous;
        entry->second.backed += each.backed;
    }
    return heaviestFirst(std::move(bySite), weigh);
}

std::string_view nameOf(OwnMappingKind kind) {
    constexpr std::array kNames = {"private", "shared", "file", "break", "thread-stack", "other-heap"};
    return kNames.at(raw(kind));
}

std::vector<BackedFile> backedFiles(const PageDetail& detail) {
    std::map<std::pair<std::string_view, Backing>, BackedFile> files;
    for (const BackedMapping& mapping : detail.backed) {
        BackedFile& file =
            files.try_emplace({mapping.name, mapping.backing}, BackedFile{mapping.name, mapping.backing})
                .first->second;
        file.mapped += mapping.range.size();
        file.resident += mapping.resident;
        file.proportional += mapping.proportional;
    }
    return heaviestFirst(std::move(files), [](const BackedFile& file) { return file.resident; });
}

std::string describeFile(const BackedFile& file) {
    constexpr size_t kLongestName = 100;
    // The kernel's name for what has none.
    return file.name == "/dev/zero (deleted)" ? "anonymous MAP_SHARED memory"
                                              : printable(file.name, kLongestName);
}

}  // namespace heapscape::analysis
