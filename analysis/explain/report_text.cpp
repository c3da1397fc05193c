#include <fmt/format.h>

#include "analysis/base/text_page.h"
#include "analysis/base/wording.h"
#include "analysis/explain/report.h"
#include "analysis/heap/open.h"
#include "analysis/heap/process_heaps.h"
#include "analysis/heap/sample_fit.h"
#include "analysis/heap/sampling.h"
#include "analysis/sites/site_names.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kLeastTableRows = 8;  // for arenas and processes

std::string orDash(const std::optional<Bytes>& bytes) {
    return bytes ? formatBytes(*bytes) : "-";
}

std::string estimate(Bytes bytes, bool estimated, Bytes margin) {
    return withMargin(bytes, estimated ? std::max(margin, Bytes{1}) : Bytes{});
}

// "1.50 MiB live in 300 blocks"
std::string describeLive(const Census& census) {
    return fmt::format("{} live in {}{}", withMargin(census.live, census.liveMargin),
                       census.liveMargin == Bytes{} ? "" : "~", counted(census.liveBlocks, "block"));
}

const char* sitesOrKinds(const Heap& heap) {
    return heap.isInspection() ? "Kinds of block" : "Sites";
}

void printSample(TextPage& page, RegionSample sample) {
    if (const std::optional<std::string> sentences = describeSample(sample))
        page.paragraph(*sentences + " ± gives a 95% margin.", "").print("\n");
}

bool namesAnySite(const std::vector<SiteCost>& ranked) {
    return std::any_of(ranked.begin(), ranked.end(),
                       [](const SiteCost& each) { return each.site.frame != FrameId::None; });
}

void printVerdict(TextPage& page, const Verdict& verdict) {
    page.print("Verdict: {}\n", verdict.kind ? nameOf(*verdict.kind) : "none");
    if (!verdict.remarks.empty()) page.paragraph(joined(verdict.remarks, " "));
    for (const Finding& finding : verdict.findings) {
        page.print("\n{}. {}: {}{}\n", &finding - verdict.findings.data() + 1, nameOf(finding.cause),
                   withMargin(finding.bytes, finding.margin), finding.growing ? ", growing" : "");
        page.paragraph(finding.explanation, "   ").paragraph("What to do: " + finding.remedy, "   ");
    }
    if (verdict.onNames) page.print("\n").paragraph(*verdict.onNames, "");
    page.print("\n");
}

void printWarnings(TextPage& page, const Heap& heap) {
    for (const std::string& warning : heap.warnings()) {
        page.paragraph("Warning: " + warning, "");
        page.print("\n");
    }
}

void printRun(TextPage& page, const Report& report) {
    const Heap& heap = report.heap();
    const Summary& summary = heap.summary();
    const std::string& allocator = heap.stream().allocator;
    page.print("{}{}\n", describeStream(heap.reader(), heap.stream().id),
               allocator.empty() ? "" : " on " + printable(allocator));
    if (heap.isInspection()) return printInspections(page, report);
    std::vector<TextRow> rows = {
        {heap.unreadableEvents() != 0 ? "readable"
         : summary.sample.isWhole()   ? "in all"
                                      : "in the sample",
         fmt::format("{}, {}{}", counted(summary.events(), "event"),
                     counted(summary.allocations, "allocation"),
                     summary.knowsThreads() ? ", " + counted(summary.threads, "thread") : "")},
        {"peak live", fmt::format("{} at {}", withMargin(summary.peakLive, report.peakLiveMargin),
                                  describeInstant(heap, summary.peakLiveAt))}};
    const std::vector<KernelPoint>& readings = heap.timeline().kernel;
    const auto lower = [](const KernelPoint& a, const KernelPoint& b) { return a.anonymous < b.anonymous; };
    if (const auto peak = std::max_element(readings.begin(), readings.end(), lower); peak != readings.end()) {
        rows.push_back({"peak resident", fmt::format("{} at {}", formatBytes(peak->anonymous),
                                                     describeInstant(heap, peak->at))});
    }
    if (report.precedesShutdown) {
        const LivePoint& last = heap.timeline().live.back();
        rows.push_back({"live at exit",
                        fmt::format("{}{} in {}; `--at end` shows them", summary.sample.isWhole() ? "" : "~",
                                    formatBytes(last.live), counted(last.blocks, "block"))});
    }
    page.columns("ll", rows);
}

void printHeaps(TextPage& page, const std::vector<HeapSize>& heaps) {
    if (heaps.empty()) return;
    std::vector<TextRow> rows = {{"", "live", "resident", ""}};
    for (const HeapSize& heap : heaps) {
        const std::string name = printable(heap.name);
        rows.push_back(
            {name, heap.live ? withMargin(*heap.live, heap.liveMargin) : "-",
             heap.resident ? withMargin(*heap.resident, heap.residentMargin) : "-",
             heap.isShown ? "the rest is about this one" : fmt::format("`--pool {}` shows it", name)});
    }
    page.print("Heaps (one for each allocator in the process)\n").columns("lrrl", rows).print("\n");
}

void printInstant(TextPage& page, const Report& report) {
    const Heap& heap = report.heap();
    const Census& census = *report.census;
    const char* meaning = report.precedesShutdown ? ", before the program shut down"
                          : census.at != heap.summary().end || heap.isInspection() ? ""
                          : heap.unreadableEvents() != 0 ? ", where the damage begins"
                                                         : ", the end";
    page.print("\nAt {}{}: {}{}\n", describeInstant(heap, census.at), meaning, describeLive(census),
               heap.summary().knowsUsable && !heap.isInspection()
                   ? " (" + formatBytes(census.usable) + " usable)"
                   : "");
}

void printSampleInstant(TextPage& page, const Report& report) {
    const Census& measured = *report.measured;
    page.print("\nAt {}, the nearest page sample: {}\n", describeInstant(report.heap(), measured.at),
               describeLive(measured));
}

std::string sampleAge(Instant sample, Instant asked) {
    const Nanoseconds apart = std::max(sample.time, asked.time) - std::min(sample.time, asked.time);
    const uint64_t events = std::max(sample.event, asked.event) - std::min(sample.event, asked.event);
    if (events == 0 && apart <= milliseconds(100)) return "";
    return fmt::format(", from a sample {}{} {}", formatDuration(apart),
                       events == 0 ? "" : " and " + counted(events, "event"),
                       sample < asked ? "earlier" : "later");
}

void printResident(TextPage& page, const Heap& heap, const Census& measured) {
    const Residency& residency = measured.residency.value();
    const ResidentSplit& split = residency.point.split;
    const PageSampleInfo& sample = residency.point.sample;
    page.print("\nResident memory: {}{}\n", formatBytes(split.total),
               sampleAge(residency.point.at, measured.at));
    const bool isSample = !heap.summary().sample.isWhole();
    const SplitMargins& margins = split.margins;
    std::vector<TextRow> rows;
    const auto add = [&](const char* name, Bytes part, Bytes margin, const std::string& meaning) {
        rows.push_back({name, formatBytes(part), percent(part, split.total), meaning});
        if (isSample) rows.back().insert(rows.back().begin() + 2, "±" + formatBytes(margin));
    };
    add("live", split.live, margins.live,
        formatBytes(split.live) == formatBytes(measured.live) ||
                apart(split.live, measured.live) < margins.live
            ? "the live data"
            : "the part of the live data that is on resident pages");
    add("padding", split.padding, margins.padding, "what the allocator adds to each block");
    add("holes", split.holes, margins.holes, "free, but on pages that live blocks need");
    const TrimForecast& trim = residency.trim;
    add("retained", split.retained, margins.retained,
        "wholly free pages; asking for them back would return " +
            (trim.bytes == Bytes{} ? "none"
                                   : (trim.upperBound ? "at most " : "about ") + formatBytes(trim.bytes)));
    if (split.metadata) add("metadata", *split.metadata, margins.metadata, "the allocator's tables");
    add("outside malloc", split.outsideMalloc, margins.outsideMalloc,
        heapsBeside(heap.reader(), heap.stream()).empty()
            ? "stacks, data, the program's own mappings"
            : "the other heaps, stacks, data, the program's own mappings");
    page.columns(isSample ? "lrrrl" : "lrrl", rows);
    if (sample.huge > Bytes{})
        page.print("  {} of it is in huge pages, which are resident whole.\n", formatBytes(*sample.huge));
    if (sample.lazilyFreed > Bytes{})
        page.print("  {} of it is lazily freed: the kernel takes it when memory is short.\n",
                   formatBytes(*sample.lazilyFreed));
    if (sample.swapped > Bytes{}) page.print("  A further {} is in swap.\n", formatBytes(sample.swapped));
    if (const std::optional<PageDetail>& detail = residency.sample.detail) {
        if (const Bytes shared = residentIn(*detail, Backing::SharedMemory); shared != Bytes{})
            page.print("  A further {} is shared memory.\n", formatBytes(shared));
        page.print("  A further {} is pages of files, such as code, which the kernel can drop.\n",
                   formatBytes(residentIn(*detail, Backing::File)));
    } else if (const KernelPoint* reading = readingAt(heap, measured.at);
               reading != nullptr && reading->shared > Bytes{})
        page.print("  A further {} is in shared and file-backed mappings, code included.\n",
                   orDash(reading->shared));
}

// Without line numbers, all the calls in one function have the same name. The rows, after their heading,
// are those of `ranked` and end in the site.
template <typename Ranked>
void tellNamesakesApart(const Sites& sites, const std::vector<Ranked>& ranked, std::vector<TextRow>& rows) {
    std::map<std::string, int> uses;
    for (const TextRow& row : rows) ++uses[row.back()];
    for (size_t i = 1; i < rows.size(); ++i) {
        const FrameId frame = ranked[i - 1].site.frame;
        if (uses[rows[i].back()] > 1 && frame != FrameId::None)
            rows[i].back() += fmt::format(" [at +{:#x}]", sites.heap().stacks().frame(frame).offset);
    }
}

void printPinning(TextPage& page, const Report& report) {
    if (report.pinning.empty() || report.pinning.front().site.frame == FrameId::None) return;
    const ResidentSplit& split = report.measured->residency.value().point.split;
    if (raw(split.holes) < raw(split.total) / 20) return;  // `--by pinned` still lists them
    page.print("\n{} that pin holes (their blocks keep nearly empty pages resident)\n",
               sitesOrKinds(report.heap()));
    std::vector<TextRow> rows = {{"pinned", "live", "age", "blocks of", "lie among", "site"}};
    for (const PinningSite& site : report.pinning) {
        if (raw(site.pinned) < raw(report.pinning.front().pinned) / 100) break;
        std::vector<std::string> classes;
        for (const Bytes size : site.sizeClasses) classes.push_back(formatBytes(size));
        rows.push_back(
            {estimate(site.pinned, site.estimated, site.margin), formatBytes(site.live),
             site.medianAge ? formatDuration(*site.medianAge) : counted(site.medianAgeInEvents, "event"),
             joined(classes, " / "), describeNeighbours(site.cause),
             describeSiteWithCallers(report.sites, site.site, site.heaviest)});
    }
    tellNamesakesApart(report.sites, report.pinning, rows);
    if (!report.heap().isInspection()) {
        page.columns("rrrlll", rows);
        return;
    }
    rows[0].back() = "kind";
    for (TextRow& row : rows) row = {row[0], row[1], row[3], row[5]};
    page.columns("rrll", rows);
}

std::vector<TextRow> siteRows(const Sites& sites, const std::string& heading,
                              const std::vector<SiteCost>& ranked) {
    std::vector<TextRow> rows = {{heading, "blocks", sites.heap().isInspection() ? "kind" : "site"}};
    for (const SiteCost& each : ranked) {
        rows.push_back({estimate(wholeBytes(each.cost.bytes), each.estimated, wholeBytes(each.margin)),
                        formatCount(wholeBlocks(each.cost)),
                        describeSiteWithCallers(sites, each.site, each.heaviest)});
    }
    tellNamesakesApart(sites, ranked, rows);
    return rows;
}

void printEstimateKey(TextPage& page, const Heap& heap, const std::vector<SiteCost>& ranked,
                      const std::vector<PinningSite>& pinning) {
    if (!heap.summary().sample.isWhole()) return;  // the report opens with that
    const auto isEstimated = [](const auto& row) { return row.estimated; };
    if (std::any_of(ranked.begin(), ranked.end(), isEstimated) ||
        std::any_of(pinning.begin(), pinning.end(), isEstimated)) {
        page.print(
            "  ~ is an estimate from sampled stacks, with its 95% interval; `record --stacks all` is "
            "exact.\n");
    }
}

std::string groupHeading(const Heap& heap) {
    if (heap.summary().grouping == Grouping::ByThread) return "Threads (the trace names no arenas)";
    const Properties& properties = heap.stream().properties;
    std::vector<std::string> notes = {"the allocator's separate heaps"};
    if (property::text(properties, property::kArenas) == "inferred")
        notes.emplace_back("a block's arena is inferred from its thread");
    if (property::text(properties, property::kMaps) == "inferred")
        notes.emplace_back("maps are inferred, and purges unseen");
    if (!heap.summary().sample.isWhole()) notes.emplace_back("threads and frees are those sampled");
    return fmt::format("Arenas ({})", joined(notes, "; "));
}

std::string ofThreads(const Heap& heap, uint64_t count) {
    return heap.summary().knowsThreads() ? formatCount(count) : "-";
}

void addSizeClasses(const Heap& heap, const GroupRow& group, std::vector<TextRow>& rows) {
    for (const SizeClassRow& row : group.sizeClasses) {
        if (row.blocks == 0) continue;
        rows.push_back({"  up to " + formatBytes(row.sizeClass), withMargin(row.live, row.liveMargin),
                        formatCount(row.blocks), orDash(row.resident),
                        percent(row.residentLive, row.resident.value_or(Bytes{})),
                        ofThreads(heap, row.threads), ofThreads(heap, row.remoteFrees)});
    }
}

void printGroups(TextPage& page, const Report& report) {
    const Heap& heap = report.heap();
    std::vector<const GroupRow*> groups;
    for (const GroupRow& group : (report.measured ? report.measured : report.census)->groups) {
        const bool wasUsed = group.id != GroupId::None && group.totals.allocations != 0;
        if (wasUsed || group.totals.purges != 0 || group.totals.blocks != 0 || group.resident > Bytes{})
            groups.push_back(&group);
    }
    if (groups.empty() || (groups.size() == 1 && groups[0]->id == GroupId::None && !report.showSizeClasses))
        return;
    std::stable_sort(groups.begin(), groups.end(), [](const GroupRow* a, const GroupRow* b) {
        return a->resident.value_or(a->totals.live) > b->resident.value_or(b->totals.live);
    });
    const size_t shown = std::min(groups.size(), std::max(report.top, kLeastTableRows));
    const bool byArena = heap.summary().grouping == Grouping::ByArena;
    std::vector<TextRow> rows = {
        {"", "live", "blocks", "resident", "use", "threads", "remote frees", "maps", "purges"}};
    for (const GroupRow* group : std::span(groups).first(shown)) {
        const GroupTotals& totals = group->totals;
        rows.push_back(
            {describeGroup(heap, group->id), withMargin(totals.live, group->liveMargin),
             formatCount(totals.blocks),
             group->resident ? withMargin(*group->resident, group->residentMargin) : "-",
             percent(group->residentLive, group->resident.value_or(Bytes{})), ofThreads(heap, totals.threads),
             ofThreads(heap, totals.remoteFrees),
             heap.knowsMaps() && heap.knowsCallsOf(group->id) ? formatCount(totals.maps) : "-",
             heap.seesSystemCalls() && heap.knowsCallsOf(group->id) ? formatCount(totals.purges) : "-",
             !group->abandoned ? ""
             : byArena         ? "abandoned"
                               : "exited"});
        if (report.showSizeClasses) addSizeClasses(heap, *group, rows);
    }
    constexpr size_t kColumnsWithoutHistory = 5;
    for (TextRow& row : rows) row.resize(heap.isInspection() ? kColumnsWithoutHistory : row.size());
    page.print("\n{}\n", groupHeading(heap));
    page.columns("lrrrrrrrrl", rows);
    if (shown < groups.size()) page.print("  and {} more; --top shows them\n", groups.size() - shown);
}

void printLayout(TextPage& page, const Report& report) {
    if (report.sharedCacheLines.value_or(0) == 0 && !report.locality) return;
    page.print("\nLayout\n  {} live blocks of different threads.\n",
               counted(report.sharedCacheLines.value_or(0), "cache line holds", "cache lines hold"));
    if (!report.locality) return;
    std::vector<TextRow> rows = {
        {"blocks", "median distance", "within a page", "from the previous block of"}};
    const auto add = [&](const Locality& row, const std::string& name) {
        rows.push_back({formatCount(row.pairs), formatBytes(row.medianDistance),
                        percent(Bytes{row.withinPage}, Bytes{row.pairs}), name});
    };
    add(report.locality->overall, "the same site");
    for (const Locality& row : report.locality->sites) add(row, describeSite(report.sites, row.site));
    page.columns("rrrl", rows);
}

template <typename Format>
void printHistogram(TextPage& page, const std::string& heading, const Histogram& histogram, Format format) {
    constexpr uint64_t kBarWidth = 30;
    uint64_t most = 0;
    for (const Histogram::Bucket& bucket : histogram.buckets) most = std::max(most, bucket.blocks);
    if (most == 0) return;
    std::vector<TextRow> rows = {{heading, "blocks", "bytes"}};
    for (size_t i = 0; i < histogram.buckets.size(); ++i) {
        const Histogram::Bucket& bucket = histogram.buckets[i];
        if (bucket.blocks == 0) continue;
        rows.push_back({format(Histogram::leastIn(i)), formatCount(bucket.blocks), formatBytes(bucket.bytes),
                        std::string(bucket.blocks * kBarWidth / most, '#')});
    }
    page.print("\n");
    page.columns("rrrl", rows);
}

void printRanking(TextPage& page, const Report& report, const Report::Ranking& ranking) {
    const Answer& answer = ranking.answer;
    const bool estimated = answer.total.variance > 0;
    const Heap& heap = report.heap();
    std::string when;
    if (ranking.question.from) when = ", from " + describeInstant(heap, *ranking.question.from);
    if (answer.liveAt && answer.liveAt != report.census->at)
        when += ", at " + describeInstant(heap, *answer.liveAt);
    page.print("\nBy {}{}: {}{} in {}\n", ranking.measure, when,
               estimated && answer.sample.isWhole() ? "about " : "",
               withMargin(wholeBytes(answer.total.bytes), marginOfRegions(answer)),
               counted(wholeBlocks(answer.total), "block"));
    if (namesAnySite(ranking.sites)) page.columns("rrl", siteRows(report.sites, "bytes", ranking.sites));
    printEstimateKey(page, heap, ranking.sites, {});
    if (!answer.sample.isWhole() && !answer.isOfLiveBlocks) {
        page.paragraph(
            "Blocks that are freed soon are made again and again in a few regions. The sample has missed "
            "those, or counts them many times over, so these figures can be far off, whatever their "
            "margins.");
    }
    printHistogram(page, "size from", answer.sizes, [](uint64_t size) { return formatBytes(Bytes{size}); });
    if (heap.isInspection()) return;
    if (report.heap().hasClock()) {
        printHistogram(page, "age from", answer.ages,
                       [](uint64_t age) { return formatDuration(Nanoseconds{age}); });
    } else {
        printHistogram(page, "age from", answer.agesInEvents,
                       [](uint64_t age) { return counted(age, "event"); });
    }
}

std::string markIfReserved(Bytes size, Bytes resident) {
    return isMostlyReserved(size, resident) ? " [mostly reserved, not resident]" : "";
}

void printLargest(TextPage& page, const Report& report) {
    std::vector<SiteCost> ranked;
    for (const BlockSite& site : report.largest) ranked.push_back(site.live);
    if (namesAnySite(ranked)) {
        const bool isMeasured = report.largest.front().resident.has_value();
        page.print("\n{} with the most {} bytes\n", sitesOrKinds(report.heap()),
                   isMeasured ? "resident" : "live");
        std::vector<TextRow> rows = siteRows(report.sites, "live", ranked);
        for (size_t i = 0; isMeasured && i < rows.size(); ++i) {
            rows[i].insert(rows[i].begin(), i == 0 ? "resident" : orDash(report.largest[i - 1].resident));
            if (i != 0)
                rows[i].back() +=
                    markIfReserved(wholeBytes(ranked[i - 1].cost.bytes), *report.largest[i - 1].resident);
        }
        page.columns(isMeasured ? "rrrl" : "rrl", rows);
    }
    printEstimateKey(page, report.heap(), ranked, report.pinning);
    if (report.verdict.onNames || report.heap().isInspection() || !namesAnySite(ranked)) return;
    if (const std::optional<std::string> advice = adviceOnNames(report.sites, ranked.front().heaviest))
        page.paragraph(*advice);
}

// Every program has some mappings and files, so only those that count for something are listed.
void printMappings(TextPage& page, const Report& report, Bytes least) {
    std::vector<TextRow> rows = {
        {"resident", "mapped", "count", "kind", report.heap().isInspection() ? "" : "site"}};
    for (const MappingSite& site : report.mappings) {
        if (site.resident() < least) break;
        rows.push_back({formatBytes(site.resident()), formatBytes(site.mapped), formatCount(site.mappings),
                        std::string(nameOf(site.kind)),
                        describeSiteWithCallers(report.sites, site.site, site.heaviest) +
                            markIfReserved(site.mapped, site.resident())});
    }
    if (rows.size() > 1) page.print("\nMappings made outside malloc\n").columns("rrrll", rows);
}

void printFiles(TextPage& page, const Report& report, Bytes least) {
    std::vector<TextRow> rows = {{"resident", "kind", "name"}};
    for (const BackedFile& file : report.files) {
        if (file.resident < std::max(least, mebibytes(4))) break;
        rows.push_back({formatBytes(file.resident), file.backing == Backing::File ? "file" : "shared memory",
                        describeFile(file)});
    }
    if (rows.size() > 1) page.print("\nShared memory and files\n").columns("rll", rows);
}

void printPages(TextPage& page, const Report& report) {
    if (!report.measured) return;
    printResident(page, report.heap(), *report.measured);
    printPinning(page, report);
    const Bytes least =
        std::max(mebibytes(1), fraction(report.measured->residency.value().point.split.total, 100));
    printMappings(page, report, least);
    printFiles(page, report, least);
}

// What stands under an instant's heading is of that instant.
void printHeap(TextPage& page, const Report& report) {
    const bool isSampledApart = report.measured && report.measured != report.census;
    printRun(page, report);
    printInstant(page, report);
    if (!report.ranking && isBeforeFirstBlock(report.heap(), report.census->at) && !report.measured) return;
    if (report.ranking) {
        printRanking(page, report, *report.ranking);
    } else {
        if (!isSampledApart) printPages(page, report);
        printGains(page, report);
        printLargest(page, report);
    }
    if (!report.ranking || report.locality) printLayout(page, report);
    if (report.ranking && !report.showSizeClasses) return;
    if (isSampledApart) printSampleInstant(page, report);
    if (isSampledApart && !report.ranking) printPages(page, report);
    printGroups(page, report);
}

}  // namespace

std::string reportText(const Report& report) {
    TextPage page;
    printSample(page, report.heap().summary().sample);
    if (report.ranking && !report.ranking->scope.empty()) {
        page.print("{}\n", report.ranking->scope);
        printRanking(page, report, *report.ranking);
        printMappings(page, report, mebibytes(1));
        return page.text();
    }
    if (!report.ranking) printTree(page, report.tree, report.top);
    if (!report.ranking) printVerdict(page, report.verdict);
    printWarnings(page, report.heap());
    if (!report.ranking) printHeaps(page, report.verdict.heaps);
    if (report.heap().knowsBlocks()) {
        printHeap(page, report);
    } else if (report.heap().isInspection()) {
        printRun(page, report);
        printByMapping(page, report);
        printFiles(page, report, {});
    }
    printHolders(page, report.sites, report.holders);
    printHistory(page, report.sites, report.history);
    printOtherHeaps(page, report.tree, report.top);
    return page.text();
}

}  // namespace heapscape::analysis
