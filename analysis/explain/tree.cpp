#include "analysis/explain/tree.h"

#include "analysis/explain/trend.h"
#include "analysis/heap/sample_fit.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

std::optional<int64_t> parentOf(const TraceReader& reader, const StreamInfo& first) {
    if (first.parent != StreamId::None && first.parent < first.id &&
        reader.stream(first.parent).pid != first.pid)
        return reader.stream(first.parent).pid;
    const std::optional<uint64_t> pid = property::number(first.properties, property::kParentPid);
    return pid ? std::optional(static_cast<int64_t>(*pid)) : std::nullopt;
}

std::string titleOf(const StreamInfo& image) {
    const std::optional<std::string_view> title = property::text(image.properties, property::kTitle);
    return title ? std::string(*title) : joined(image.command, " ");
}

void addSizes(TreeProcess& process, const std::vector<const ImageSizes*>& images, const TreeSizes& sizes,
              const Tree& tree) {
    const ShareReading* reading = nullptr;
    const ShareReading* atPeak = nullptr;
    for (const ImageSizes* image : images) {
        if (image->peakResident >= process.peakResident) process.image = image->stream;
        process.peakResident = std::max(process.peakResident, image->peakResident);
        for (const ShareReading& each : image->readings) {
            if (reading == nullptr || each.proportional > reading->proportional) reading = &each;
        }
        if (!tree.peak) continue;
        if (const ShareReading* then = sizes.readingAt(*image, tree.peak->time)) atPeak = then;
        if (const ShareReading* last = sizes.readingAt(*image, tree.totals.back().time))
            process.lastProportional = last->proportional;
    }
    for (const ImageSizes* image : images) {
        if (image->stream->id == tree.shown) process.image = image->stream;
    }
    process.countsAtPeak = atPeak != nullptr;
    if (atPeak != nullptr) reading = atPeak;
    process.resident = reading != nullptr ? reading->resident : process.peakResident;
    if (reading == nullptr) return;
    process.proportional = reading->proportional;
    process.inherited = inheritedPages(*tree.reader, *process.image, reading->time);
}

void addProcesses(Tree& tree, const TreeSizes& sizes) {
    std::map<int64_t, size_t> positions;
    for (const StreamInfo& stream : tree.reader->streams()) {
        const auto [position, isNew] = positions.try_emplace(stream.pid, tree.processes.size());
        if (isNew) tree.processes.push_back({stream.pid, parentOf(*tree.reader, stream), {}, &stream});
        tree.processes[position->second].heaps.push_back(&stream);
    }
    std::vector<std::vector<const ImageSizes*>> images(tree.processes.size());
    for (const ImageSizes& image : sizes.images()) images[positions.at(image.stream->pid)].push_back(&image);
    for (size_t i = 0; i < images.size(); ++i) {
        addSizes(tree.processes[i], images[i], sizes, tree);
        tree.processes[i].title = titleOf(*tree.processes[i].image);
    }
}

JudgedProcess describe(const Sites& sites, Verdict verdict, const Progress& progress) {
    const Heap& heap = sites.heap();
    JudgedProcess judged{std::move(verdict)};
    const Instant at = judged.verdict.at;
    judged.isDamaged = heap.isDamaged();
    judged.knowsGrowth = showsTrend(heap, at);
    judged.sample = heap.summary().sample;
    if (!judged.sample.isWhole()) judged.liveMargin = heap.census(at, progress)->liveMargin;
    for (const Finding& finding : judged.verdict.findings) {
        const Sites& its = finding.sitesOr(sites);
        const SiteId site = its.siteOf(finding.origin.value_or(Origin{}));
        judged.sites.push_back(site.frame == FrameId::None ? std::nullopt : std::optional(its.lineOf(site)));
    }
    if (heap.knowsBlocks()) judged.live = heap.timeline().pointBefore(at.event).live;
    for (const HeapSize& other : judged.verdict.heaps) {
        if (other.isShown || !judged.live) continue;
        *judged.live += other.live.value_or(Bytes{});
        judged.liveMargin += other.liveMargin;
    }
    if (const SplitPoint* sample = heap.timeline().splitNearest(at);
        sample != nullptr && !isStale(heap, *sample, at))
        judged.split = heap.knowsParts() ? std::optional(sample->split) : std::nullopt;
    return judged;
}

std::optional<JudgedProcess> judgeImage(const StreamInfo& image, const Sites& shown,
                                        const TreeRequest& request, const Progress& progress) try {
    if (image.id == shown.heap().stream().id) return describe(shown, *request.verdict, progress);
    if (request.at && image.startTime > request.at->time) return std::nullopt;
    const Heap heap = openBeside(shown.heap(), image.id, progress);
    const Sites sites(heap, shown.skipFrames());
    std::optional<Instant> at;
    if (request.at && request.at->time < heap.summary().end.time) at = heap.atTime(request.at->time);
    return describe(sites, judge(sites, at, progress), progress);
} catch (const Damage&) {
    return std::nullopt;
}

}  // namespace

const TreeProcess* sickerThanShown(const Tree& tree) {
    const auto troubleOf = [](const TreeProcess& process) {
        return process.judged && !process.judged->sites.empty()
                   ? process.judged->verdict.findings.front().bytes
                   : Bytes{};
    };
    Bytes all;
    for (const TreeProcess& process : tree.processes) {
        if (process.image->id == tree.shown && troubleOf(process) != Bytes{}) return nullptr;
        // One that came and went is not what makes the service large.
        if (process.countsAtPeak) all += troubleOf(process);
    }
    if (!tree.peak || all <= fraction(tree.peak->bytes, 10)) return nullptr;
    return &*std::ranges::max_element(tree.processes, {}, [&](const TreeProcess& process) {
        return process.countsAtPeak ? troubleOf(process) : Bytes{};
    });
}

Tree surveyTree(const Sites& shown, const TreeRequest& request, const Progress& progress) {
    const Heap& heap = shown.heap();
    const TreeSizes sizes(heap.reader(), progress);
    Tree tree{&heap.reader(), heap.stream().id, {}, sizes.totals(), sizes.peak()};
    if (const auto limit = property::number(heap.reader().properties(), property::kCgroupLimit))
        tree.limit = Bytes{*limit};
    addProcesses(tree, sizes);
    if (request.verdict == nullptr) return tree;

    std::vector<TreeProcess*> largest;
    for (TreeProcess& process : tree.processes) largest.push_back(&process);
    std::ranges::stable_sort(largest, std::greater(), [&](const TreeProcess* process) {
        return std::tuple(process->image->id == tree.shown, process->image->ending == Ending::Open,
                          process->peakResident, process->image->allocations);
    });
    largest.resize(std::min(largest.size(), std::max(request.top, kMostProcessesJudged)));
    for (TreeProcess* process : largest)
        process->judged = judgeImage(*process->image, shown, request, progress);
    return tree;
}

}  // namespace heapscape::analysis
