#include "analysis/compare/figures.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr const char* kProcess = "Whole process";
constexpr const char* kResident = "Resident heap";
constexpr const char* kChange = "Change in the heap";
constexpr const char* kSplit = "Split at the peak";
constexpr const char* kTime = "Time";
constexpr const char* kCalls = "System calls";
constexpr const char* kLayout = "Layout";
constexpr const char* kProgram = "Program";

constexpr MetricInfo kMetrics[] = {
    {Metric::TreePeak, "tree_peak_bytes", "All processes", "at their peak", Unit::Bytes},
    {Metric::TreeEnd, "tree_end_bytes", "All processes", "at the end", Unit::Bytes},
    {Metric::ProcessPeak, "process_peak_bytes", kProcess, "at its peak", Unit::Bytes},
    {Metric::ProcessEnd, "process_end_bytes", kProcess, "at its end", Unit::Bytes},
    {Metric::PeakResident, "peak_resident_bytes", kResident, "peak", Unit::Bytes},
    {Metric::MeanResident, "mean_resident_bytes", kResident, "mean", Unit::Bytes},
    {Metric::EndResident, "end_resident_bytes", kResident, "final", Unit::Bytes},
    {Metric::PurgedResident, "purged_resident_bytes", kResident, "after a purge", Unit::Bytes},
    {Metric::LateGrowth, "late_growth_bytes", kResident, "rise in last third", Unit::Bytes},
    {Metric::PeakChange, "peak_change_bytes", kChange, "to the peak", Unit::Bytes},
    {Metric::EndChange, "end_change_bytes", kChange, "to the end", Unit::Bytes},
    {Metric::Live, "live_bytes", kSplit, "live", Unit::Bytes},
    {Metric::Padding, "padding_bytes", kSplit, "padding", Unit::Bytes},
    {Metric::Holes, "holes_bytes", kSplit, "holes", Unit::Bytes},
    {Metric::Retained, "retained_bytes", kSplit, "retained", Unit::Bytes},
    {Metric::Metadata, "metadata_bytes", kSplit, "metadata", Unit::Bytes},
    {Metric::AllocatorTime, "allocator_time_ns", kTime, "in the allocator", Unit::Nanoseconds},
    {Metric::CpuTime, "replay_cpu_ns", kTime, "replay CPU", Unit::Nanoseconds},
    {Metric::OrderedCpuTime, "ordered_cpu_ns", kTime, "CPU in recorded order", Unit::Nanoseconds},
    {Metric::MedianLatency, "median_latency_ns", kTime, "median call", Unit::Nanoseconds},
    {Metric::TailLatency, "p99_latency_ns", kTime, "99th percentile", Unit::Nanoseconds},
    {Metric::WorstLatency, "worst_latency_ns", kTime, "worst call", Unit::Nanoseconds},
    {Metric::LatencyTrend, "latency_trend", kTime, "late calls / early", Unit::Ratio},
    {Metric::PageFaults, "page_faults", kTime, "page faults", Unit::Count},
    {Metric::MmapCalls, "mmap_calls", kCalls, "mmap", Unit::Count},
    {Metric::MunmapCalls, "munmap_calls", kCalls, "munmap", Unit::Count},
    {Metric::MremapCalls, "mremap_calls", kCalls, "mremap", Unit::Count},
    {Metric::MadviseCalls, "madvise_calls", kCalls, "madvise", Unit::Count},
    {Metric::BrkCalls, "brk_calls", kCalls, "brk", Unit::Count},
    {Metric::Requested, "requested_bytes", kCalls, "requested", Unit::Bytes},
    {Metric::Released, "released_bytes", kCalls, "released", Unit::Bytes},
    {Metric::SharedCacheLines, "shared_cache_lines", kLayout, "shared cache lines", Unit::Count},
    {Metric::Locality, "locality", kLayout, "locality", Unit::Share},
    {Metric::Allocations, "allocations", kProgram, "allocations", Unit::Count},
    {Metric::PeakLive, "peak_live_bytes", kProgram, "peak live", Unit::Bytes},
    {Metric::EndLive, "end_live_bytes", kProgram, "final live", Unit::Bytes},
    {Metric::OutsideMalloc, "outside_malloc_bytes", kProgram, "outside malloc", Unit::Bytes},
};
static_assert(std::size(kMetrics) == raw(Metric::OutsideMalloc) + 1);

}  // namespace

std::span<const MetricInfo> allMetrics() {
    return kMetrics;
}

const MetricInfo& infoOf(Metric metric) {
    return kMetrics[raw(metric)];
}

std::string formatAmount(double amount, Unit unit) {
    if (amount < 0) return "-" + formatAmount(-amount, unit);
    const auto whole = static_cast<uint64_t>(std::llround(amount));
    return unit == Unit::Bytes         ? formatBytes(Bytes{whole})
           : unit == Unit::Nanoseconds ? formatDuration(Nanoseconds{whole})
           : unit == Unit::Count       ? formatCount(whole)
           : unit == Unit::Ratio       ? fmt::format("{:.2f}x", amount)
                                       : fmt::format("{:.0f}%", 100 * amount);
}

void Figures::add(const Figures& other) {
    for (size_t i = 0; i < values_.size(); ++i)
        values_[i].insert(values_[i].end(), other.values_[i].begin(), other.values_[i].end());
}

std::optional<double> Figures::mean(Metric metric) const {
    const std::vector<double>& values = of(metric);
    if (values.empty()) return std::nullopt;
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

void addResidency(const Readings& readings, Figures& figures) {
    if (readings.empty()) return;
    const Instant first = readings.front().at;
    const Instant last = readings.back().at;
    const EventNumber lateFrom = last.event - (last.event - first.event) / 3;
    Bytes peak;
    Bytes earlyPeak;
    double area = 0;
    double length = 0;
    Instant before = first;
    for (const Reading& reading : readings) {
        peak = std::max(peak, reading.highest);
        if (before.event <= lateFrom) earlyPeak = peak;
        const auto weight = static_cast<double>(last.time != first.time ? raw(reading.at.time - before.time)
                                                                        : reading.at.event - before.event);
        area += weight * static_cast<double>(raw(reading.resident));
        length += weight;
        before = reading.at;
    }
    figures.add(Metric::PeakResident, peak);
    figures.add(Metric::MeanResident, length > 0 ? area / length : static_cast<double>(raw(peak)));
    figures.add(Metric::EndResident, readings.back().resident);
    if (readings.size() > 1) figures.add(Metric::LateGrowth, peak - earlyPeak);
}

}  // namespace heapscape::analysis
