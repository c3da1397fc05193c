// What is compared between allocators or traces. One table gives each figure its JSON key, its heading
// and its unit, and so feeds the text, the JSON and --fail-if alike. The keys are a promise to scripts.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/state/clock.h"

namespace heapscape::analysis {

enum class Metric : uint8_t {
    TreePeak,
    TreeEnd,
    ProcessPeak,
    ProcessEnd,
    PeakResident,
    MeanResident,
    EndResident,
    PurgedResident,
    LateGrowth,
    PeakChange,
    EndChange,
    Live,
    Padding,
    Holes,
    Retained,
    Metadata,
    AllocatorTime,
    CpuTime,
    OrderedCpuTime,
    MedianLatency,
    TailLatency,
    WorstLatency,
    LatencyTrend,
    PageFaults,
    MmapCalls,
    MunmapCalls,
    MremapCalls,
    MadviseCalls,
    BrkCalls,
    Requested,
    Released,
    SharedCacheLines,
    Locality,
    Allocations,
    PeakLive,
    EndLive,
    OutsideMalloc,
};

enum class Unit : uint8_t { Bytes, Nanoseconds, Count, Ratio, Share };

struct MetricInfo {
    Metric metric;
    const char* key;
    const char* group;
    const char* heading;
    Unit unit;
};

// In the order of Metric.
std::span<const MetricInfo> allMetrics();
// Those up to EndChange: the ones that the trust check vouches for.
constexpr bool isOfResidentSize(Metric metric) {
    return metric <= Metric::EndChange;
}
const MetricInfo& infoOf(Metric metric);
std::string formatAmount(double amount, Unit unit);

// Each figure's replicates: one for what was measured once, and none for what is unknown.
class Figures {
public:
    void add(Metric metric, double value) { values_[raw(metric)].push_back(value); }
    void add(Metric metric, Bytes value) { add(metric, static_cast<double>(raw(value))); }
    void add(const Figures& other);
    void replace(Metric metric, Bytes value) { values_[raw(metric)] = {static_cast<double>(raw(value))}; }

    // Of a figure that is itself an estimate: half the width of its 95% interval.
    void setMargin(Metric metric, Bytes margin) { margins_[raw(metric)] = static_cast<double>(raw(margin)); }
    double marginOf(Metric metric) const { return margins_[raw(metric)]; }

    const std::vector<double>& of(Metric metric) const { return values_[raw(metric)]; }
    std::optional<double> mean(Metric metric) const;

private:
    std::array<std::vector<double>, raw(Metric::OutsideMalloc) + 1> values_;
    std::array<double, raw(Metric::OutsideMalloc) + 1> margins_{};
};

// The part of a stream that figures are of; by default, all.
struct Span {
    Instant from{};
    Instant to{EventNumber{UINT64_MAX}, Nanoseconds{UINT64_MAX}};
};

struct Reading {
    Instant at{};
    Bytes resident{};
    Bytes highest = resident;  // since the reading before
};
using Readings = std::vector<Reading>;  // in order

// Adds the peak, the mean over time (over events, without a clock), the end, and by how much the last
// third of the events raised the peak.
void addResidency(const Readings& readings, Figures& figures);

}  // namespace heapscape::analysis
