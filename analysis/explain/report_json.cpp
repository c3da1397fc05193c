// The keys are a promise to outside scripts, and docs/report.md lists them. Unknown is null, never 0.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "analysis/explain/report.h"
#include "analysis/explain/unseen.h"
#include "analysis/heap/open.h"
#include "analysis/heap/sample_fit.h"
#include "analysis/heap/sampling.h"
#include "formats/properties.h"

namespace heapscape::analysis {
namespace {

using Json = nlohmann::ordered_json;

Json value(Bytes bytes) {
    return raw(bytes);
}

Json value(Nanoseconds time) {
    return raw(time);
}

Json value(std::string_view text) {
    return text.empty() ? Json() : Json(text);
}

template <typename T>
Json value(const std::optional<T>& figure) {
    return figure ? value(*figure) : Json();
}

template <typename Rows, typename Describe>
Json listOf(const Rows& rows, Describe describe) {
    Json list = Json::array();
    for (const auto& row : rows) list.push_back(describe(row));
    return list;
}

Json known(bool isKnown, const Json& figure) {
    return isKnown ? figure : Json();
}

Json instant(const Heap& heap, Instant at) {
    return {{"event", raw(at.event)}, {"time_ns", heap.hasClock() ? value(at.time) : Json()}};
}

Json site(const Sites& sites, SiteId id) {
    const SourceLine line = sites.lineOf(id);
    return {{"function", id.frame == FrameId::None ? Json() : Json(line.function)},
            {"file", value(line.file)},
            {"line", line.line == 0 ? Json() : Json(line.line)}};
}

Json siteWithStack(const Sites& sites, SiteId id, Origin origin) {
    Json row = site(sites, id);
    row["stack"] = Json::array();
    if (id.frame != FrameId::None)
        row["stack"] =
            listOf(sites.linesFromSite(origin), [](const SourceLine& line) { return line.function; });
    return row;
}

Json siteCost(const Sites& sites, const SiteCost& each) {
    Json row = siteWithStack(sites, each.site, each.heaviest);
    row["bytes"] = value(wholeBytes(each.cost.bytes));
    row["blocks"] = wholeBlocks(each.cost);
    row["estimated"] = each.estimated;
    row["margin_bytes"] = value(wholeBytes(each.margin));
    return row;
}

Json blockSite(const Sites& sites, const BlockSite& each) {
    Json row = siteCost(sites, each.live);
    row["resident_bytes"] = value(each.resident);
    return row;
}

Json mappingSite(const Sites& sites, const MappingSite& each) {
    Json row = siteWithStack(sites, each.site, each.heaviest);
    row["kind"] = nameOf(each.kind);
    row["mappings"] = each.mappings;
    row["mapped_bytes"] = value(each.mapped);
    row["resident_bytes"] = value(each.resident());
    return row;
}

Json backedFile(const BackedFile& file) {
    return {{"name", file.name},
            {"shared_memory", file.backing == Backing::SharedMemory},
            {"resident_bytes", value(file.resident)},
            {"proportional_bytes", value(file.proportional)}};
}

Json finding(const Sites& sites, const Finding& each) {
    Json row = {{"cause", nameOf(each.cause)}, {"bytes", value(each.bytes)}, {"growing", each.growing}};
    row.update(siteWithStack(sites, each.origin ? sites.siteOf(*each.origin) : SiteId{},
                             each.origin.value_or(Origin{})));
    row["at"] = instant(sites.heap(), each.at);
    row["bytes_per_hour"] = each.rate ? value(wholeBytes(each.rate->bytesPerHour)) : Json();
    row["margin_bytes_per_hour"] = each.rate ? value(wholeBytes(each.rate->margin)) : Json();
    row["explanation"] = each.explanation;
    row["remedy"] = each.remedy;
    row["margin_bytes"] = value(each.margin);
    return row;
}

Json pinningSite(const Sites& sites, const PinningSite& each) {
    Json row = siteWithStack(sites, each.site, each.heaviest);
    row["pinned_bytes"] = value(each.pinned);
    row["live_bytes"] = value(each.live);
    row["live_blocks"] = each.blocks;
    row["estimated"] = each.estimated;
    row["margin_bytes"] = value(each.margin);
    row["median_age_ns"] = value(each.medianAge);
    row["median_age_events"] = each.medianAgeInEvents;
    row["size_classes"] = listOf(each.sizeClasses, [](Bytes size) { return raw(size); });
    row["cause"] = known(each.cause != PinningCause::Unknown, nameOf(each.cause));
    row["compacted_bytes"] = value(each.compacted);
    return row;
}

void addResidency(const Report& report, Json& json) {
    for (const char* key : {"resident", "resident_sample", "trim", "pinning_sites", "mapping_sites", "files"})
        json[key] = nullptr;
    if (!report.measured) return;
    const Residency& residency = report.measured->residency.value();
    const ResidentSplit& split = residency.point.split;
    json["resident"] = {{"total", value(split.total)},
                        {"live", value(split.live)},
                        {"padding", value(split.padding)},
                        {"holes", value(split.holes)},
                        {"retained", value(split.retained)},
                        {"metadata", value(split.metadata)},
                        {"outside_malloc", value(split.outsideMalloc)}};
    Json& sample = json["resident_sample"] = instant(report.heap(), residency.point.at);
    sample["stale"] =
        isStale(report.heap(), *report.heap().timeline().splitNearest(report.census->at), report.census->at);
    sample["live_bytes"] = value(report.measured->live);
    const KernelPoint* reading = readingAt(report.heap(), report.measured->at);
    sample["shared_bytes"] = reading != nullptr ? value(reading->shared) : Json();
    const std::optional<PageDetail>& detail = residency.sample.detail;
    sample["shared_memory_bytes"] = detail ? value(residentIn(*detail, Backing::SharedMemory)) : Json();
    sample["file_bytes"] = detail ? value(residentIn(*detail, Backing::File)) : Json();
    if (detail) json["files"] = listOf(report.files, backedFile);
    if (report.heap().stream().properties.contains(property::kOwnMappings))
        json["mapping_sites"] =
            listOf(report.mappings, [&](const MappingSite& each) { return mappingSite(report.sites, each); });
    sample["huge_bytes"] = value(residency.point.sample.huge);
    sample["lazily_freed_bytes"] = value(residency.point.sample.lazilyFreed);
    sample["swapped_bytes"] = value(residency.point.sample.swapped);
    json["trim"] = {{"bytes", value(residency.trim.bytes)}, {"upper_bound", residency.trim.upperBound}};
    json["pinning_sites"] =
        listOf(report.pinning, [&](const PinningSite& each) { return pinningSite(report.sites, each); });
}

Json usable(const Heap& heap, Bytes bytes) {
    return heap.summary().knowsUsable ? value(bytes) : Json();
}

Json sizeClass(const Heap& heap, const SizeClassRow& row, bool measured) {
    return {{"size", value(row.sizeClass)},
            {"live_bytes", value(row.live)},
            {"usable_bytes", usable(heap, row.usable)},
            {"live_blocks", row.blocks},
            {"resident_bytes", known(measured, value(row.resident))},
            {"allocations", row.allocations},
            {"remote_frees", known(heap.summary().knowsThreads(), row.remoteFrees)},
            {"threads", known(heap.summary().knowsThreads(), row.threads)},
            {"live_margin_bytes", value(row.liveMargin)}};
}

Json group(const Heap& heap, const GroupRow& group, bool measured) {
    const bool knowsThreads = heap.summary().knowsThreads();
    const GroupTotals& totals = group.totals;
    Json row = {{"id", group.id == GroupId::None ? Json() : Json(raw(group.id))},
                {"name", heap.groupName(group.id)},
                {"live_bytes", value(totals.live)},
                {"usable_bytes", usable(heap, totals.usable)},
                {"live_blocks", totals.blocks},
                {"resident_bytes", known(measured, value(group.resident))},
                {"allocations", totals.allocations},
                {"remote_frees", known(knowsThreads, totals.remoteFrees)},
                {"threads", known(knowsThreads, totals.threads)},
                {"abandoned", known(knowsThreads, group.abandoned)},
                {"live_margin_bytes", value(group.liveMargin)},
                {"resident_margin_bytes", known(measured, value(group.residentMargin))}};
    const bool knowsCalls = heap.knowsCallsOf(group.id);
    row["maps"] = knowsCalls && heap.knowsMaps() ? Json(totals.maps) : Json();
    row["unmaps"] = knowsCalls && heap.knowsMaps() ? Json(totals.unmaps) : Json();
    row["purges"] = knowsCalls && heap.seesSystemCalls() ? Json(totals.purges) : Json();
    constexpr std::array<const char*, kArenaCounterCount> kCounters = {
        "mapped_bytes", "active_bytes", "dirty_bytes",   "metadata_bytes",
        "threads",      "cache_fills",  "cache_flushes", "lock_waits"};
    Json& counters = row["counters"];
    for (size_t i = 0; i < kCounters.size(); ++i) {
        if (group.counters[i]) counters[kCounters[i]] = *group.counters[i];
    }
    row["size_classes"] =
        listOf(group.sizeClasses, [&](const SizeClassRow& each) { return sizeClass(heap, each, measured); });
    return row;
}

void addGroups(const Report& report, Json& json) {
    const Heap& heap = report.heap();
    const Json groups = listOf(report.census->groups, [&](const GroupRow& row) {
        return group(heap, row, report.measured == report.census);
    });
    const bool byArena = heap.summary().grouping == Grouping::ByArena;
    json["arenas"] =
        byArena ? groups
                : Json::array({Json{{"id", nullptr},
                                    {"live_bytes", known(heap.knowsBlocks(), value(report.census->live))}}});
    json["by_thread"] = byArena ? Json() : groups;
    json["arena_source"] = value(property::text(heap.stream().properties, property::kArenas));
    json["map_source"] = value(property::text(heap.stream().properties, property::kMaps));
}

Json histogram(const Histogram& counts) {
    Json list = Json::array();
    for (size_t i = 0; i < counts.buckets.size(); ++i) {
        const Histogram::Bucket& bucket = counts.buckets[i];
        if (bucket.blocks != 0)
            list.push_back(
                {{"from", Histogram::leastIn(i)}, {"blocks", bucket.blocks}, {"bytes", value(bucket.bytes)}});
    }
    return list;
}

Json ranking(const Report& report, const Report::Ranking& asked) {
    const Answer& answer = asked.answer;
    return {
        {"by", asked.measure},
        {"scope", value(asked.scope)},
        {"live_at", answer.liveAt ? instant(report.heap(), *answer.liveAt) : Json()},
        {"bytes", value(wholeBytes(answer.total.bytes))},
        {"blocks", wholeBlocks(answer.total)},
        {"margin_bytes",
         known(answer.sample.isWhole() || answer.isOfLiveBlocks, value(marginOfRegions(answer)))},
        {"sites", listOf(asked.sites, [&](const SiteCost& each) { return siteCost(report.sites, each); })},
        {"sizes", histogram(answer.sizes)},
        {"ages_ns", report.heap().hasClock() ? histogram(answer.ages) : Json()},
        {"ages_events", histogram(answer.agesInEvents)}};
}

Json locality(const Sites& sites, const LocalityTable& table) {
    const auto withFigures = [](Json row, const Locality& figures) {
        row["pairs"] = figures.pairs;
        row["within_page"] = figures.withinPage;
        row["median_distance_bytes"] = figures.pairs == 0 ? Json() : value(figures.medianDistance);
        return row;
    };
    Json json = withFigures({}, table.overall);
    json["sites"] =
        listOf(table.sites, [&](const Locality& row) { return withFigures(site(sites, row.site), row); });
    return json;
}

// `margins` has the shape of the report itself. Null there stands for a figure that has no margin.
void addSample(const Report& report, Json& json) {
    const RegionSample sample = report.heap().summary().sample;
    json["regions"] = json["margins"] = nullptr;
    if (sample.isWhole()) return;
    json["regions"] = {{"one_in", sample.oneIn()},
                       {"region_bytes", value(RegionSample::kRegion)},
                       {"large_block_bytes", value(RegionSample::kLarge)},
                       {"note", value(describeSample(sample))}};
    const Census& census = *report.census;
    const double usableRatio = census.live == Bytes{} ? 1 : share(census.usable, census.live);
    Json margins = {
        {"events", nullptr},
        {"allocations", nullptr},
        {"threads", nullptr},
        {"peak_live_bytes", value(report.peakLiveMargin)},
        {"live_blocks", census.liveBlocksMargin},
        {"live_bytes", value(census.liveMargin)},
        {"usable_bytes", usable(report.heap(), wholeBytes(real(census.liveMargin) * usableRatio))}};
    if (report.measured) {
        const ResidentSplit& split = report.measured->residency.value().point.split;
        margins["resident"] = {{"total", 0},
                               {"live", value(split.margins.live)},
                               {"padding", value(split.margins.padding)},
                               {"holes", value(split.margins.holes)},
                               {"retained", value(split.margins.retained)},
                               {"metadata", known(split.metadata.has_value(), value(split.margins.metadata))},
                               {"outside_malloc", value(split.margins.outsideMalloc)}};
        margins["resident_sample"] = {{"live_bytes", value(report.measured->liveMargin)}};
        margins["trim"] = {{"bytes", value(split.margins.retained)}};
    }
    if (report.ranking)
        margins["ranking"] = {{"bytes", json["ranking"]["margin_bytes"]}, {"blocks", nullptr}};
    json["margins"] = std::move(margins);
}

}  // namespace

std::string jsonText(std::string_view text) {
    return Json(text).dump(-1, ' ', true, Json::error_handler_t::replace);
}

std::string reportJson(const Report& report) {
    const Heap& heap = report.heap();
    const Summary& summary = heap.summary();
    const StreamInfo& stream = heap.stream();
    Json json;
    json["pid"] = stream.pid == 0 ? Json() : Json(stream.pid);
    json["image"] = imageNumber(heap.reader(), stream.id);
    json["pool"] = value(stream.pool);
    json["allocator"] = value(stream.allocator);
    json["events"] = summary.events();
    json["allocations"] = summary.allocations;
    json["unmatched_frees"] = summary.unmatchedFrees;
    json["lost_events"] = stream.hasGaps && stream.lostEvents == 0 ? Json() : Json(stream.lostEvents);
    json["unreadable_events"] = heap.unreadableEvents();
    json["complete"] = heap.complete();
    json["warnings"] = heap.warnings();
    json["threads"] = summary.threads == 0 && summary.events() != 0 ? Json() : Json(summary.threads);
    json["peak_live_bytes"] = value(summary.peakLive);
    json["peak_resident_bytes"] = value(summary.peakResident);
    json["at"] = instant(heap, report.census->at);
    json["live_blocks"] = report.census->liveBlocks;
    json["live_bytes"] = value(report.census->live);
    json["usable_bytes"] = usable(heap, report.census->usable);
    json["verdict"] = report.verdict.kind ? Json(nameOf(*report.verdict.kind)) : Json();
    json["verdict_at"] = instant(heap, report.verdict.at);
    json["explanation"] = report.verdict.sentences();
    json["findings"] = listOf(report.verdict.findings,
                              [&](const Finding& each) { return finding(each.sitesOr(report.sites), each); });
    json["heaps"] = listOf(report.verdict.heaps, [](const HeapSize& each) {
        return Json{{"name", each.name},
                    {"allocator", each.allocator},
                    {"shown", each.isShown},
                    {"live_bytes", value(each.live)},
                    {"resident_bytes", value(each.resident)},
                    {"live_margin_bytes", raw(each.liveMargin)},
                    {"resident_margin_bytes", raw(each.residentMargin)}};
    });
    addResidency(report, json);
    json["live_sites"] =
        listOf(report.largest, [&](const BlockSite& each) { return blockSite(report.sites, each); });
    json["unseen_allocators"] = listOf(unseenHeaps(stream), [](const UnseenHeap& each) {
        return Json{{"name", each.allocator->name}, {"module", each.module}};
    });
    addGroups(report, json);
    json["shared_cache_lines"] = report.sharedCacheLines ? Json(*report.sharedCacheLines) : Json();
    if (!heap.knowsBlocks()) {
        for (const char* key : {"allocations", "unmatched_frees", "threads", "peak_live_bytes", "live_blocks",
                                "live_bytes", "usable_bytes", "live_sites", "shared_cache_lines"})
            json[key] = nullptr;
    }
    if (report.locality) json["locality"] = locality(report.sites, *report.locality);
    if (report.ranking) json["ranking"] = ranking(report, *report.ranking);
    addHistory(report.sites, report.history, json);
    addHolders(report.sites, report.holders, json);
    addSample(report, json);
    addTree(report.tree, json);
    addInspection(report, json);
    return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace heapscape::analysis
