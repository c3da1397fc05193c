#include "analysis/explain/tree_gauges.h"

#include <cmath>

#include "formats/export/tables.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

using exporting::Gauge;

void add(Gauge& gauge, Gauge::Labels labels, std::optional<Bytes> bytes) {
    if (bytes) gauge.samples.push_back({std::move(labels), static_cast<double>(raw(*bytes))});
}

Gauge::Labels with(Gauge::Labels labels, const char* name, std::string_view value) {
    labels.emplace_back(name, value);
    return labels;
}

struct ProcessGauges {
    Gauge proportional{"heapscape_process_proportional_bytes",
                       "A process's share of the pages that it maps."};
    Gauge live{"heapscape_live_bytes", "Bytes that the program has asked malloc for and not freed."};
    Gauge resident{"heapscape_resident_bytes", "Anonymous resident memory, by what it is made of."};
    Gauge verdicts{"heapscape_verdict", "1 for the verdict on a process, and 0 for the others."};
    Gauge findings{"heapscape_finding_bytes", "Memory that one cause accounts for."};
    Gauge growing{"heapscape_finding_growing", "1 if that memory is still growing."};

    // Only for a process of which regions were sampled.
    Gauge regions{"heapscape_regions_one_in",
                  "The heap's figures are estimates from one region in this many."};
    Gauge liveMargin{"heapscape_live_margin_bytes", "The 95% margin of heapscape_live_bytes."};
    Gauge residentMargin{"heapscape_resident_margin_bytes", "The 95% margin of heapscape_resident_bytes."};

    void addSample(const Gauge::Labels& labels, const JudgedProcess& judged) {
        regions.samples.push_back({labels, static_cast<double>(judged.sample.oneIn())});
        add(liveMargin, labels, judged.liveMargin);
        if (!judged.split) return;
        const auto& [ofLive, padding, holes, retained, metadata, outside] = judged.split->margins;
        addSplit(residentMargin, labels,
                 {{},
                  ofLive,
                  padding,
                  holes,
                  retained,
                  judged.split->metadata ? std::optional(metadata) : std::nullopt,
                  outside});
    }

    static void addSplit(Gauge& gauge, const Gauge::Labels& labels, const ResidentSplit& split) {
        const std::pair<const char*, std::optional<Bytes>> parts[] = {
            {"live", split.live},         {"padding", split.padding},
            {"holes", split.holes},       {"retained", split.retained},
            {"metadata", split.metadata}, {"outside_malloc", split.outsideMalloc}};
        for (const auto& [part, bytes] : parts) add(gauge, with(labels, "part", part), bytes);
    }

    void addFindings(const Gauge::Labels& labels, const JudgedProcess& judged) {
        constexpr size_t kLongestName = 200;
        std::map<std::pair<Cause, std::string>, std::pair<Bytes, bool>> distinct;
        for (size_t i = 0; i < judged.sites.size(); ++i) {
            const Finding& finding = judged.verdict.findings[i];
            auto& [bytes, grows] = distinct[{
                finding.cause, judged.sites[i] ? printable(judged.sites[i]->function, kLongestName) : ""}];
            bytes += finding.bytes;
            grows = grows || finding.growing;
        }
        for (const auto& [key, sum] : distinct) {
            const Gauge::Labels own = with(with(labels, "cause", nameOf(key.first)), "function", key.second);
            add(findings, own, sum.first);
            if (judged.knowsGrowth) growing.samples.push_back({own, sum.second ? 1.0 : 0.0});
        }
    }

    void addProcess(const Gauge::Labels& trace, const TreeProcess& process) {
        const Gauge::Labels labels = with(with(trace, "pid", std::to_string(process.pid)), "program",
                                          exporting::programName(*process.image));
        add(proportional, labels, process.lastProportional);
        add(live, labels, process.judged->live);
        if (process.judged->split) addSplit(resident, labels, *process.judged->split);
        if (!process.judged->sample.isWhole()) addSample(labels, *process.judged);
        for (uint8_t kind = 0; process.verdict() && kind <= raw(VerdictKind::OutsideMalloc); ++kind) {
            verdicts.samples.push_back({with(labels, "verdict", nameOf(VerdictKind{kind})),
                                        process.verdict() == VerdictKind{kind} ? 1.0 : 0.0});
        }
        addFindings(labels, *process.judged);
    }
};

}  // namespace

std::vector<Gauge> gaugesOf(const Tree& tree) {
    // A collector merges the files of all recordings on its host, and refuses a series that comes twice.
    const Gauge::Labels trace = {{"trace", tree.reader->path().stem().string()}};
    Gauge total{"heapscape_tree_bytes", "The proportional set size of all the recorded processes."};
    Gauge peak{"heapscape_tree_peak_bytes", "The highest that it has been."};
    Gauge limit{"heapscape_cgroup_limit_bytes", "The memory limit of their control group."};
    Gauge lost{"heapscape_streams_with_gaps", "Heaps of which the recorder has lost events."};
    Gauge damaged{"heapscape_damaged_streams", "Heaps of which a part cannot be read."};
    Gauge newest{"heapscape_trace_end_time_seconds", "Unix time of the newest data in the trace."};
    add(total, trace, tree.endBytes());
    if (tree.peak) add(peak, trace, tree.peak->bytes);
    add(limit, trace, tree.limit);

    const std::vector<StreamInfo>& streams = tree.reader->streams();
    lost.samples.push_back(
        {trace, static_cast<double>(std::ranges::count_if(streams, &StreamInfo::lostAny))});
    const auto isDamaged = [](const TreeProcess& process) {
        return process.judged && process.judged->isDamaged;
    };
    damaged.samples.push_back({trace, static_cast<double>(std::ranges::count_if(tree.processes, isDamaged))});
    const Nanoseconds end = std::ranges::max_element(streams, {}, &StreamInfo::endTime)->endTime;
    if (const auto started = property::number(tree.reader->properties(), property::kStartedAt))
        newest.samples.push_back({trace, std::floor(static_cast<double>(*started + raw(end)) / 1e6) / 1000});

    // While a service runs, its dead workers would keep an alert firing for ever.
    const auto runsOn = [](const TreeProcess& process) { return process.image->ending == Ending::Open; };
    const bool isRunning = std::ranges::any_of(tree.processes, runsOn);
    ProcessGauges each;
    for (const TreeProcess& process : tree.processes) {
        if (process.judged && (!isRunning || runsOn(process))) each.addProcess(trace, process);
    }
    return {total,
            peak,
            limit,
            lost,
            damaged,
            newest,
            each.proportional,
            each.live,
            each.resident,
            each.verdicts,
            each.findings,
            each.growing,
            each.regions,
            each.liveMargin,
            each.residentMargin};
}

}  // namespace heapscape::analysis
