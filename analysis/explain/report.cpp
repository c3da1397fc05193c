#include "analysis/explain/report.h"

#include "analysis/base/parallel.h"
#include "analysis/explain/shutdown.h"
#include "analysis/heap/sample_fit.h"
#include "analysis/heap/sampling.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kTextRows = 5;
constexpr size_t kLongListRows = 20;

template <typename Row>
void keepFirst(std::vector<Row>& rows, size_t count) {
    rows.resize(std::min(rows.size(), count));
}

Report::Ranking rankingFor(const Report& report, const ReportRequest& request, const Progress& progress) {
    const std::string& by = request.measure;
    Question question = request.question.value();
    if (question.measure == Measure::Pinned && report.measured) question.to = report.measured->at;
    Report::Ranking ranking{
        by,
        question,
        request.heaps != nullptr ? request.heaps->ask(question) : ask(report.sites, question, progress),
        {}};
    if (request.heaps != nullptr) ranking.scope = request.heaps->describe();
    ranking.sites = bySite(report.sites, ranking.answer);
    if (by == "count" || by == "short-lived") {
        std::stable_sort(ranking.sites.begin(), ranking.sites.end(),
                         [](const SiteCost& a, const SiteCost& b) { return a.cost.blocks > b.cost.blocks; });
    }
    keepFirst(ranking.sites, report.top);
    return ranking;
}

std::shared_ptr<const Census> measuredAt(const Heap& heap, Instant at, const Progress& progress) {
    const SplitPoint* sample = heap.timeline().splitNearest(at);
    if (sample == nullptr || (isBeforeFirstBlock(heap, at) && sample->at.event != at.event)) return nullptr;
    return measuredCensus(heap, at, progress);
}

void listSites(Report& report) {
    inParallel(2, [&](size_t task) {
        if (task == 0)
            report.largest = blockSites(report.sites, *report.census, report.measured == report.census);
        if (task == 1 && report.measured)
            report.pinning = pinningSites(report.sites, *report.measured, report.top);
    });
    keepFirst(report.largest, report.top);
    if (!report.measured) return;
    const Residency& residency = report.measured->residency.value();
    report.mappings = mappingSites(report.sites, residency.own);
    keepFirst(report.mappings, report.top);
    if (residency.sample.detail) report.files = backedFiles(*residency.sample.detail);
    keepFirst(report.files, report.top);
}

}  // namespace

Report assembleReport(const Sites& sites, const ReportRequest& request, const Progress& progress) {
    const Heap& heap = sites.heap();
    const std::optional<Question>& question = request.question;
    const Instant at = request.at.value_or(heap.summary().end);
    if (request.layout)
        requireEveryBlock(heap.reader(), heap.stream(), "--layout needs each block's neighbours in time");
    Report report{.sites = sites,
                  .showSizeClasses = request.sizeClasses,
                  .top = request.top.value_or(request.whole || question ? kLongListRows : kTextRows)};
    // Unless an instant was asked for, a reader is shown the heap that the verdict speaks of.
    const Instant shown =
        !request.at && (!request.whole || request.figuresAreJudged) && !question ? judgedInstant(heap) : at;
    report.precedesShutdown = shown != at;
    report.census = heap.census(shown, progress);
    if (request.whole || !question || question->measure == Measure::Pinned || request.sizeClasses)
        report.measured = measuredAt(heap, shown, progress);
    if (request.whole || !question) {
        report.verdict = judge(sites, request.at, progress);
        listSites(report);
        report.gains = kindsThatGrew(sites, *report.census, report.top, progress);
        report.history = HistoryReport(sites, *report.census, report.top);
        report.holders = HoldersReport(sites, at, report.top);
    }
    report.tree = surveyTree(
        sites, {request.whole || !question ? &report.verdict : nullptr, request.at, report.top}, progress);
    if (!heap.summary().sample.isWhole()) {
        report.peakLiveMargin = heap.census(heap.summary().peakLiveAt, progress)->liveMargin;
    } else if (!heap.isInspection()) {
        report.sharedCacheLines = sharedCacheLines(report.census->blocks);
    }
    if (question) report.ranking = rankingFor(report, request, progress);
    if (request.heaps != nullptr && question && question->measure == Measure::Live) {
        report.mappings = request.heaps->mappings();
        keepFirst(report.mappings, report.top);
    }
    if (request.layout) {
        const Instant from = question && question->from ? *question->from : heap.summary().begin;
        report.locality = measureLocality(sites, from.event, shown.event, progress);
        keepFirst(report.locality->sites, report.top);
    }
    return report;
}

}  // namespace heapscape::analysis
