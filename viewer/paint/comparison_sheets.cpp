// Two traces, or the rows of a contest, as tables.
#include "analysis/compare/traces.h"
#include "analysis/sites/function_names.h"
#include "viewer/paint/labels.h"
#include "viewer/paint/sheet.h"

namespace heapscape::viewer {
namespace {

using analysis::Metric;
using analysis::Unit;
using Pair = std::array<std::optional<double>, 2>;

constexpr size_t kLongestFunction = 100;

Entry amountEntry(std::optional<double> amount, Unit unit) {
    return amount ? Entry{label(formatAmount(*amount, unit)), *amount} : Entry::unknown();
}

Entry percentEntry(double change, double base) {
    const double percent = std::round(100 * change / base);
    if (base <= 0 || percent > 9999) return Entry::unknown();
    return {Entry::change(percent, Unit::Count).text + "%", percent};
}

void addPair(Sheet& sheet, const QString& name, Pair pair, Unit unit, bool estimated = false) {
    const bool both = pair[0] && pair[1];
    sheet.rows.push_back(
        {{{name, static_cast<double>(sheet.rows.size())},
          amountEntry(pair[0], unit).roughly(estimated && pair[0]),
          amountEntry(pair[1], unit).roughly(estimated && pair[1]),
          both ? Entry::change(*pair[1] - *pair[0], unit).roughly(estimated) : Entry::unknown(),
          both ? percentEntry(*pair[1] - *pair[0], *pair[0]) : Entry::unknown()}});
}

void addSplits(Sheet& sheet, std::array<const CursorFigures*, 2> atCursor, bool hasContest) {
    using analysis::ResidentSplit;
    const auto addPart = [&](const char* name, auto part) {
        Pair pair;
        for (size_t side = 0; side < 2; ++side) {
            if (!atCursor[side]->split) continue;
            if (const std::optional<Bytes> bytes = std::invoke(part, atCursor[side]->split.value()))
                pair[side] = analysis::real(*bytes);
        }
        addPair(sheet, name, pair, Unit::Bytes, !atCursor[0]->isSampled || !atCursor[1]->isSampled);
    };
    addPart("heap at the cursor", &ResidentSplit::heap);
    if (hasContest) std::fill_n(sheet.rows.back().entries.rbegin(), 2, Entry{});
    addPair(sheet, "    live", {analysis::real(atCursor[0]->live), analysis::real(atCursor[1]->live)},
            Unit::Bytes, atCursor[0]->isScaled || atCursor[1]->isScaled);
    addPart("    padding", &ResidentSplit::padding);
    addPart("    holes", &ResidentSplit::holes);
    addPart("    retained", &ResidentSplit::retained);
    addPart("    metadata", &ResidentSplit::metadata);
    addPart("outside malloc", &ResidentSplit::outsideMalloc);
}

Sheet wasteSheet(const QString& heading, const analysis::WasteTables& tables,
                 std::span<const analysis::WasteRow> rows, size_t limit) {
    Sheet sheet{
        {heading, "Holes A", "Holes B", "Padding A", "Padding B", "B − A"}, {}, "Nothing is wasted here."};
    const bool isKnown =
        tables.knowsPadding[0] == tables.knowsPadding[1] && tables.knowsPinned[0] == tables.knowsPinned[1];
    for (const analysis::WasteRow& row : rows.first(std::min(rows.size(), limit))) {
        const auto entry = [&](double bytes, bool known) {
            return known ? Entry::bytes(bytes).roughly(row.estimated) : Entry::unknown();
        };
        sheet.rows.push_back(
            {{{label(analysis::shortName(row.name, kLongestFunction))},
              entry(row.pinned[0], tables.knowsPinned[0]),
              entry(row.pinned[1], tables.knowsPinned[1]),
              entry(row.padding[0], tables.knowsPadding[0]),
              entry(row.padding[1], tables.knowsPadding[1]),
              isKnown ? Entry::change(row.change()).roughly(row.estimated) : Entry::unknown()}});
    }
    return sheet;
}

// "−12% ± 1%"
Entry intervalEntry(const std::optional<analysis::Difference>& difference) {
    if (!difference || difference->base <= 0) return Entry::unknown();
    Entry entry = percentEntry(difference->change, difference->base);
    if (difference->margin) {
        const double change = 100 * difference->change / difference->base;
        const double margin = 100 * *difference->margin / difference->base;
        // In whole numbers, a difference that is shown could look as if it lay within its margin.
        if (difference->isShown() && std::abs(std::round(change)) <= std::ceil(margin)) {
            entry.text = QString("%1%2% ± %3%")
                             .arg(change < 0 ? "−" : "+")
                             .arg(std::abs(change), 0, 'f', 1)
                             .arg(std::ceil(10 * margin) / 10, 0, 'f', 1);
        } else {
            entry.text += QString(" ± %1%").arg(std::ceil(margin), 0, 'f', 0);
        }
    }
    if (!difference->isShown()) entry.text = "(" + entry.text + ")";
    return entry;
}

}  // namespace

Sheet standingSheet(const analysis::Comparison& comparison, std::optional<size_t> shown) {
    const analysis::Standing standing = standingOf(comparison);
    Sheet sheet{{label(standing.title), "At the peak", "At the end"}};
    const auto add = [&](const analysis::Gap& gap) {
        const auto entry = [](const std::string& words) {
            return words.empty() ? Entry::unknown() : Entry{label(words)};
        };
        sheet.rows.push_back({{{label(gap.rows)}, entry(gap.peak), entry(gap.end)}});
    };
    if (standing.gap) add(*standing.gap);
    if (shown && *shown != standing.challenger && *shown != 0) add(gapToFirst(comparison, *shown));
    return sheet;
}

Sheet totalsSheet(std::array<const analysis::Heap*, 2> heaps, bool hasContest,
                  std::array<const CursorFigures*, 2> atCursor) {
    Sheet sheet{{hasContest ? "One run of each" : "Figure", "A", "B", "B − A", "%"}};
    const std::array figures = {timelineFigures(*heaps[0]), timelineFigures(*heaps[1])};
    const auto add = [&](Metric metric, const char* name) {
        addPair(sheet, name, {figures[0].mean(metric), figures[1].mean(metric)}, infoOf(metric).unit);
    };
    if (!hasContest) {
        add(Metric::PeakResident, "heap at the peak");
        add(Metric::EndResident, "heap at the end");
    }
    if (atCursor[0] != nullptr && atCursor[1] != nullptr) addSplits(sheet, atCursor, hasContest);
    for (const Metric metric : {Metric::PeakLive, Metric::Allocations, Metric::MmapCalls, Metric::MunmapCalls,
                                Metric::MadviseCalls})
        add(metric, infoOf(metric).heading);
    return sheet;
}

Sheet contestSheet(const analysis::Comparison& comparison) {
    constexpr qsizetype kLongestBase = 10;
    const QString base = label(comparison.rows.at(0).label);
    const QString against = "against " + (base.size() <= kLongestBase ? base : "the first");
    Sheet sheet{{"Replayed on", "Peak heap", against, "Final heap", against, "Time in it", against}};
    for (const analysis::Row& each : comparison.rows) {
        Sheet::Row row{{{label(each.label), static_cast<double>(sheet.rows.size())}},
                       sheet.rows.size(),
                       label(each.failure)};
        for (const Metric metric : {Metric::PeakResident, Metric::EndResident, Metric::AllocatorTime}) {
            row.entries.push_back(each.failure.empty()
                                      ? amountEntry(each.figures.mean(metric), infoOf(metric).unit)
                                      : Entry{"failed", -1});
            row.entries.push_back(
                sheet.rows.empty()
                    ? Entry{}
                    : intervalEntry(differenceIn(metric, comparison.rows.front(), each, comparison)));
        }
        sheet.rows.push_back(row);
    }
    return sheet;
}

Differences differencesOf(std::array<const analysis::Sites*, 2> sites, analysis::Listing listing,
                          const std::array<analysis::Question, 2>& questions, size_t limit,
                          const analysis::Progress& progress) {
    if (haveSameCalls(sites[0]->heap(), sites[1]->heap())) {
        const analysis::WasteTables waste =
            compareWaste(sites, {questions[0].to, questions[1].to}, questions[0].filter, progress);
        return {wasteSheet("Function", waste, waste.byFunction, limit),
                wasteSheet("Size asked for", waste, waste.bySize, limit)};
    }
    struct Amounts {
        std::array<double, 2> sides{};
        bool estimated = false;
    };
    const bool blocks = countsBlocks(listing);
    std::map<std::string, Amounts> matched;
    for (size_t side = 0; side < 2; ++side) {
        const analysis::Answer answer = listSites(*sites[side], listing, questions[side], 0, progress).answer;
        for (const auto& [function, each] : byFunction(*sites[side], answer)) {
            matched[function].sides[side] = blocks ? each.cost.blocks : each.cost.bytes;
            matched[function].estimated |= each.estimated;
        }
    }
    std::vector<std::pair<std::string, Amounts>> ranked(matched.begin(), matched.end());
    std::ranges::stable_sort(ranked, std::greater(), [](const auto& each) {
        return std::abs(each.second.sides[1] - each.second.sides[0]);
    });
    ranked.resize(std::min(ranked.size(), limit));
    constexpr std::array kAmounts = {"Pinned",      "Live",        "Gained",
                                     "Padding",     "Mappings",    "Live at the peak",
                                     "Never freed", "Allocations", "Short-lived"};
    Sheet sheet{{kAmounts.at(raw(listing)), "A", "B", "B − A", "%"}, {}, "No site holds anything here."};
    for (const auto& [function, amounts] : ranked) {
        addPair(sheet, label(analysis::shortName(function, kLongestFunction)),
                {amounts.sides[0], amounts.sides[1]}, blocks ? Unit::Count : Unit::Bytes, amounts.estimated);
    }
    return {sheet, std::nullopt};
}

}  // namespace heapscape::viewer
