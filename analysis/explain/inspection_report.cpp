#include "analysis/explain/inspection_report.h"

#include <nlohmann/json.hpp>

#include "analysis/base/wording.h"
#include "analysis/explain/report.h"
#include "analysis/explain/trend.h"
#include "analysis/sites/site_names.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

std::optional<uint64_t> threadsIn(const Report& report) {
    if (!report.measured) return std::nullopt;
    const std::optional<PageDetail>& detail = report.measured->residency.value().sample.detail;
    return detail ? std::optional(detail->threads) : std::nullopt;
}

void makeNull(nlohmann::ordered_json& object, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
        if (object.contains(key)) object[key] = nullptr;
    }
}

void dropHistory(nlohmann::ordered_json& json, bool knowsGrowth) {
    makeNull(json, {"events", "allocations", "unmatched_frees", "peak_live_bytes", "peak_resident_bytes",
                    "shared_cache_lines"});
    for (auto& site : json["pinning_sites"]) makeNull(site, {"median_age_ns", "median_age_events", "cause"});
    for (auto& arena : json["arenas"]) {
        makeNull(arena, {"allocations"});
        if (!arena.contains("size_classes")) continue;
        for (auto& sizeClass : arena["size_classes"]) makeNull(sizeClass, {"allocations"});
    }
    if (json.contains("ranking")) makeNull(json["ranking"], {"ages_ns", "ages_events"});
    for (auto& process : json["processes"]) {
        makeNull(process, {"allocations"});
        for (auto& heap : process["heaps"]) makeNull(heap, {"allocations"});
    }
    if (knowsGrowth) return;
    for (auto& finding : json["findings"]) makeNull(finding, {"growing"});
    for (auto& process : json["processes"]) {
        for (auto& finding : process["findings"]) makeNull(finding, {"growing"});
    }
}

}  // namespace

std::optional<std::vector<KindGain>> kindsThatGrew(const Sites& sites, const Census& census, size_t top,
                                                   const Progress& progress) {
    const Heap& heap = sites.heap();
    if (!heap.isInspection() || !heap.knowsBlocks() || heap.resolve("start").time >= census.at.time)
        return std::nullopt;
    std::map<SiteId, SiteCost> before;
    for (const BlockSite& site : blockSites(sites, *heap.census(heap.resolve("start"), progress), false))
        before[site.live.site] = site.live;
    std::vector<KindGain> gains;
    for (const BlockSite& site : blockSites(sites, census, false)) {
        const Cost& then = before[site.live.site].cost;
        if (site.live.cost.bytes > then.bytes)
            gains.push_back({site.live, wholeBytes(site.live.cost.bytes - then.bytes),
                             std::llround(site.live.cost.blocks - then.blocks)});
    }
    std::ranges::stable_sort(gains, std::greater(), &KindGain::bytes);
    gains.resize(std::min(gains.size(), top));
    return gains;
}

void printInspections(TextPage& page, const Report& report) {
    const Heap& heap = report.heap();
    const Properties& properties = heap.stream().properties;
    const uint64_t count = property::number(properties, property::kInspections).value_or(1);
    std::string text =
        count == 1 ? "Inspected once"
                   : fmt::format("Inspected {} times in {}", formatCount(count),
                                 formatDuration(timeBetween(heap.summary().begin, heap.summary().end)));
    if (const auto method = property::text(properties, property::kInspectedBy))
        text += ", from " + printable(*method);
    if (const uint64_t pause = property::number(properties, property::kPause).value_or(0); pause != 0)
        text += fmt::format(". It stood still for {}{}", count == 1 ? "" : "at most ",
                            formatDuration(Nanoseconds{pause}));
    if (const std::optional<uint64_t> threads = threadsIn(report))
        text += ". It has " + counted(*threads, "thread");
    text += ".";
    if (heap.knowsBlocks())
        text += " Sizes are those that the allocator gave, since those asked for are not kept.";
    if (const Bytes cached{property::number(properties, property::kCachedBytes).value_or(0)};
        cached >= mebibytes(1))
        text += fmt::format(" {} of freed blocks wait in its caches.", formatBytes(cached));
    page.paragraph(text);
}

void printByMapping(TextPage& page, const Report& report) {
    if (!report.measured) return;
    const Residency& residency = report.measured->residency.value();
    const Bytes total = residency.point.split.total;
    page.print("\nResident memory: {}, by mapping\n", formatBytes(total));
    std::vector<MappingSite> sites = mappingSites(report.sites, residency.own);
    std::ranges::stable_sort(sites, std::greater(), &MappingSite::anonymous);
    std::vector<TextRow> rows = {{"resident", "", "mapped", "count"}};
    Bytes rest = total;
    for (const MappingSite& site : sites) {
        if (rows.size() > std::max<size_t>(report.top, 8) || site.anonymous <= fraction(total, 200)) break;
        rows.push_back({formatBytes(site.anonymous), percent(site.anonymous, total), formatBytes(site.mapped),
                        formatCount(site.mappings), describeSite(report.sites, site.site)});
        rest = excess(rest, site.anonymous);
    }
    if (rest != Bytes{}) rows.push_back({formatBytes(rest), percent(rest, total), "", "", "all others"});
    page.columns("rrrrl", rows);
}

void printGains(TextPage& page, const Report& report) {
    if (!report.gains) return;
    const Heap& heap = report.heap();
    const SplitPoint& first = heap.timeline().splits.front();
    const SplitPoint& now = *heap.timeline().splitNearest(report.census->at);
    page.print("\nSince the first inspection, {} earlier\n", formatDuration(timeBetween(first.at, now.at)));
    std::vector<TextRow> rows = {{"", "then", "now", "change"}};
    for (const auto& [name, part] :
         {std::pair("resident", &ResidentSplit::total), std::pair("live", &ResidentSplit::live),
          std::pair("holes", &ResidentSplit::holes), std::pair("retained", &ResidentSplit::retained),
          std::pair("outside malloc", &ResidentSplit::outsideMalloc)}) {
        const Bytes before = first.split.*part;
        const Bytes after = now.split.*part;
        rows.push_back({name, formatBytes(before), formatBytes(after),
                        (after < before ? "-" : "+") + formatBytes(apart(before, after))});
    }
    page.columns("lrrr", rows);
    rows = {{"grew by", "blocks", "to", "kind"}};
    for (const KindGain& gain : *report.gains) {
        if (gain.bytes < fraction(report.gains->front().bytes, 100)) break;
        rows.push_back(
            {formatBytes(gain.bytes),
             (gain.blocks < 0 ? "-" : "+") + formatCount(static_cast<uint64_t>(std::abs(gain.blocks))),
             formatBytes(wholeBytes(gain.now.cost.bytes)),
             describeSiteWithCallers(report.sites, gain.now.site, gain.now.heaviest)});
    }
    if (rows.size() > 1) page.print("\n").columns("rrrl", rows);
}

void addInspection(const Report& report, nlohmann::ordered_json& json) {
    using Object = nlohmann::ordered_json;
    const Heap& heap = report.heap();
    json["inspection"] = nullptr;
    if (!heap.isInspection()) return;
    const Properties& properties = heap.stream().properties;
    const auto orNull = [](const auto& figure) { return figure ? Object(*figure) : Object(); };
    Object gains = report.gains ? Object::array() : Object();
    for (const KindGain& gain : report.gains.value_or(std::vector<KindGain>())) {
        gains.push_back({{"kind", report.sites.lineOf(gain.now.site).function},
                         {"gained_bytes", raw(gain.bytes)},
                         {"gained_blocks", gain.blocks},
                         {"bytes", raw(wholeBytes(gain.now.cost.bytes))}});
    }
    json["inspection"] = {{"count", orNull(property::number(properties, property::kInspections))},
                          {"pause_ns", orNull(property::number(properties, property::kPause))},
                          {"from", orNull(property::text(properties, property::kInspectedBy))},
                          {"why_no_blocks", orNull(property::text(properties, property::kWhyNoBlocks))},
                          {"cached_bytes", orNull(property::number(properties, property::kCachedBytes))},
                          {"grew", gains}};
    json["threads"] = orNull(threadsIn(report));
    dropHistory(json, showsTrend(heap, report.verdict.at));
    if (heap.knowsBlocks()) return;
    makeNull(json, {"trim", "pinning_sites"});
    makeNull(json["resident"], {"live", "padding", "holes", "retained", "metadata", "outside_malloc"});
    makeNull(json["resident_sample"], {"live_bytes"});
}

}  // namespace heapscape::analysis
