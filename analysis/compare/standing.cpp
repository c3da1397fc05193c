#include "analysis/compare/standing.h"

#include <fmt/format.h>

#include "analysis/compare/traces.h"
#include "analysis/compare/waste.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

std::string nameOfRow(const Row& row) {
    constexpr size_t kLongestLabel = 70;
    return printable(row.label, kLongestLabel);
}

// "12% ± 1% less"
std::string lessOrMore(const Difference& difference, Unit unit) {
    const char* direction = difference.change < 0 ? "less" : "more";
    if (difference.base <= 0)
        return fmt::format("{} {}", formatAmount(std::abs(difference.change), unit), direction);
    const double margin = 100 * difference.margin.value_or(0) / difference.base;
    return fmt::format("{:.0f}%{} {}", 100 * std::abs(difference.change) / difference.base,
                       margin >= 0.5 ? fmt::format(" ± {:.0f}%", margin) : "", direction);
}

std::string amountsOf(const Difference& difference, Unit unit) {
    return fmt::format("({} against {})", formatAmount(difference.base + difference.change, unit),
                       formatAmount(difference.base, unit));
}

std::string describeGap(const Difference& size) {
    return size.isShown() ? lessOrMore(size, Unit::Bytes) : "about as much";
}

Gap gapBetween(const Comparison& comparison, const Row& row, const Row& base) {
    const auto gapIn = [&](Metric metric) {
        const std::optional<Difference> difference = differenceIn(metric, base, row, comparison);
        return difference ? describeGap(*difference) : "";
    };
    return {nameOfRow(row) + " against " + nameOfRow(base), gapIn(Metric::PeakResident),
            gapIn(Metric::EndResident)};
}

std::string describeSizes(const Comparison& comparison, const Row& row, const Row& base) {
    std::vector<std::string> parts;
    for (const auto& [metric, when] :
         {std::pair{Metric::PeakResident, "at the peak"}, {Metric::EndResident, "at the end"}}) {
        const std::optional<Difference> difference = differenceIn(metric, base, row, comparison);
        if (!difference) return "Their sizes cannot be compared: a trace does not say what was resident.";
        parts.push_back(
            fmt::format("{} {} {}", describeGap(*difference), when, amountsOf(*difference, Unit::Bytes)));
    }
    return fmt::format("Against {}, {} needs {}.", nameOfRow(base), nameOfRow(row), joined(parts, ", and "));
}

constexpr std::array kPartNames = {"live data", "padding", "holes", "retained pages", "metadata"};
using SplitParts = std::array<std::optional<double>, kPartNames.size()>;

SplitParts partsOf(const Row& row, Metric decisive) {
    const Figures& figures = row.figures;
    if (decisive == Metric::PeakResident) {
        return {figures.mean(Metric::Live), figures.mean(Metric::Padding), figures.mean(Metric::Holes),
                figures.mean(Metric::Retained), figures.mean(Metric::Metadata)};
    }
    if (!row.splitAtEnd) return {};
    const ResidentSplit& split = *row.splitAtEnd;
    return {real(split.live), real(split.padding), real(split.holes), real(split.retained),
            split.metadata ? std::optional(real(*split.metadata)) : std::nullopt};
}

std::string describeCause(const Row& winner, const Row& loser, Metric decisive) {
    const SplitParts less = partsOf(winner, decisive);
    const SplitParts more = partsOf(loser, decisive);
    std::multimap<double, size_t, std::greater<>> savings;
    // Replays of one trace hold the same data. It differs at their peaks only as those fall at other
    // instants.
    const bool holdTheSame = winner.figures.mean(Metric::PeakLive) == loser.figures.mean(Metric::PeakLive);
    for (size_t part = holdTheSame ? 1 : 0; part < less.size(); ++part) {
        if (less[part] && more[part] > less[part]) savings.emplace(*more[part] - *less[part], part);
    }
    std::vector<std::string> causes;
    for (const auto& [saved, part] : savings) {
        if (causes.size() == 2 || saved < savings.begin()->first / 3) break;
        causes.push_back(fmt::format("{} ({} against {})", kPartNames[part],
                                     formatAmount(less[part].value(), Unit::Bytes),
                                     formatAmount(more[part].value(), Unit::Bytes)));
    }
    if (causes.empty()) return "";
    return fmt::format("It saves most {} in {}.",
                       decisive == Metric::PeakResident ? "at the peak" : "at the end",
                       joined(causes, ", then in "));
}

std::string describeTime(const Comparison& comparison, const Row& row, const Row& base) {
    const std::optional<Difference> difference = differenceIn(Metric::AllocatorTime, base, row, comparison);
    if (!difference) return "Time in the allocator was not measured.";
    return fmt::format("{} {}.",
                       difference->isShown() ? fmt::format("It takes {} time in the allocator",
                                                           lessOrMore(*difference, Unit::Nanoseconds))
                                             : "No difference is shown in the time in the allocator",
                       amountsOf(*difference, Unit::Nanoseconds));
}

// The lowest but for the first; 0 if there is none.
size_t challengerIn(Metric metric, const Comparison& comparison) {
    size_t best = 0;
    for (size_t row = 1; row < comparison.rows.size(); ++row) {
        const std::optional<double> size = comparison.rows[row].figures.mean(metric);
        if (size && (best == 0 || size < comparison.rows[best].figures.mean(metric))) best = row;
    }
    return best;
}

// Where the winner is not shown to be lower than all.
std::string describeTies(const Comparison& comparison, size_t winner, Metric metric) {
    std::vector<std::string> names;
    for (size_t row = 0; row < comparison.rows.size(); ++row) {
        const auto difference =
            differenceIn(metric, comparison.rows[row], comparison.rows[winner], comparison);
        if (row != winner && difference && !difference->isShown())
            names.push_back(nameOfRow(comparison.rows[row]));
    }
    return names.empty() ? "" : fmt::format(" It cannot be told from {}.", joined(names, " or "));
}

Row rowOfTimeline(const Heap& heap, const std::string& label) {
    Row row{label, label, {}, timelineFigures(heap)};
    const SplitPoint* peak = largestHeap(heap);
    if (peak == nullptr) return row;
    row.figures.add(Metric::Live, peak->split.live);
    row.figures.add(Metric::Padding, peak->split.padding);
    row.figures.add(Metric::Holes, peak->split.holes);
    row.figures.add(Metric::Retained, peak->split.retained);
    row.splitAtEnd = heap.timeline().splits.back().split;
    return row;
}

}  // namespace

std::string describeAgainstFirst(const Comparison& comparison, size_t row) {
    return describeSizes(comparison, comparison.rows.at(row), comparison.rows.front());
}

Gap gapToFirst(const Comparison& comparison, size_t row) {
    return gapBetween(comparison, comparison.rows.at(row), comparison.rows.front());
}

Standing standingOf(const Comparison& comparison) {
    const std::vector<Row>& rows = comparison.rows;
    Standing standing{std::nullopt, challengerIn(Metric::PeakResident, comparison), "no winner"};
    standing.trust = comparison.trust ? comparison.trust->line()
                                      : "Each trace is one run, so these differences have no interval.";
    if (rows.size() < 2) {
        standing.margin = "There is no other allocator to compare with.";
        return standing;
    }
    for (const Metric metric : {Metric::PeakResident, Metric::EndResident}) {
        const size_t challenger = challengerIn(metric, comparison);
        const auto difference = differenceIn(metric, rows.front(), rows[challenger], comparison);
        if (comparison.isRefuted() || !difference || !difference->isShown()) continue;
        standing.challenger = challenger;
        standing.winner = difference->change < 0 ? challenger : 0;
        const Row& winner = rows[*standing.winner];
        const Row& loser = rows[difference->change < 0 ? 0 : challenger];
        const std::string ties = describeTies(comparison, *standing.winner, metric);
        standing.title = nameOfRow(winner) + (ties.empty() ? " wins" : " leads");
        standing.margin = describeSizes(comparison, winner, loser) + ties;
        standing.gap = gapBetween(comparison, winner, loser);
        standing.cause = describeCause(winner, loser, metric);
        standing.time = describeTime(comparison, winner, loser);
        return standing;
    }
    const size_t other = std::max<size_t>(standing.challenger, 1);
    standing.margin = rows[other].failure.empty() ? describeAgainstFirst(comparison, other)
                                                  : printable(rows[other].failure);
    standing.gap = gapToFirst(comparison, other);
    standing.time = describeTime(comparison, rows[other], rows.front());
    return standing;
}

void adoptRecordedSplit(Comparison& comparison, const Heap& recorded) {
    const SplitPoint* peak = largestHeap(recorded);
    const bool isConfirmed =
        comparison.trust && comparison.trust->level == TrustLevel::Confirmed && !comparison.trust->isOfChange;
    if (!isConfirmed || peak == nullptr || !peak->split.metadata || !comparison.rows.front().failure.empty())
        return;
    Row& row = comparison.rows.front();
    row.figures.replace(Metric::Live, peak->split.live);
    row.figures.replace(Metric::Padding, peak->split.padding);
    row.figures.replace(Metric::Holes, peak->split.holes);
    row.figures.replace(Metric::Retained, peak->split.retained);
    row.splitAtEnd = recorded.timeline().splits.back().split;
}

Comparison compareTimelines(const Heap& first, const Heap& second) {
    const auto allocatorOf = [](const Heap& heap) {
        return heap.stream().allocator.substr(heap.stream().allocator.rfind('/') + 1);
    };
    const std::string a = allocatorOf(first);
    const std::string b = allocatorOf(second);
    const bool differ = a != b && !a.empty() && !b.empty();
    Comparison comparison{"",
                          {rowOfTimeline(first, differ ? a : "A"), rowOfTimeline(second, differ ? b : "B")}};
    if (haveSameCalls(first, second)) {
        comparison.trust =
            Trust{TrustLevel::Unchecked,
                  "This is one replay, and none on the recorded allocator was held against the recording."};
    }
    return comparison;
}

}  // namespace heapscape::analysis
