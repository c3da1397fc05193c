// Two traces against each other: the figures that `heapscape diff` gives, their splits at the cursor, and the
// difference by function.
#include <QSplitter>

#include "analysis/compare/traces.h"
#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {
namespace {

using analysis::Metric;
using analysis::ResidentSplit;
using analysis::Unit;
using Pair = std::array<std::optional<double>, 2>;

constexpr std::pair<Metric, const char*> kHeadlines[] = {{Metric::PeakResident, "resident heap, peak"},
                                                         {Metric::EndResident, "resident heap, final"}};
constexpr Metric kOtherFigures[] = {Metric::PeakLive, Metric::Allocations, Metric::MmapCalls,
                                    Metric::MunmapCalls, Metric::MadviseCalls};

void addPair(Table& table, const QString& name, Pair pair, Unit unit, bool estimated = false) {
    const auto entry = [&](std::optional<double> amount) {
        return amount ? Entry{label(formatAmount(*amount, unit)), *amount}.roughly(estimated)
                      : Entry::unknown();
    };
    Entry difference{"–"};
    if (pair[0] && pair[1]) {
        const double change = std::round(*pair[1] - *pair[0]);
        difference = {(change > 0   ? "+"
                       : change < 0 ? "−"
                                    : "") +
                          label(formatAmount(std::abs(change), unit)),
                      change};
    }
    table.addRow(
        nullptr,
        {{name, static_cast<double>(table.topLevelItemCount())}, entry(pair[0]), entry(pair[1]), difference});
}

void addTotals(Table& table, const Session& session) {
    if (session.traces().size() != 2) return;
    std::array<analysis::Figures, 2> figures;
    std::array<const analysis::SplitPoint*, 2> splits{};
    for (size_t side = 0; side < 2; ++side) {
        const analysis::Heap& heap = session.traces()[side].map->heap();
        figures[side] = timelineFigures(heap);
        splits[side] = heap.timeline().splitNearest(session.instant(side));
    }
    const auto addFigure = [&](Metric metric, const char* name) {
        addPair(table, name, {figures[0].mean(metric), figures[1].mean(metric)}, infoOf(metric).unit);
    };
    const auto addPart = [&](const char* name, auto part) {
        Pair pair;
        for (size_t side = 0; side < 2; ++side) {
            if (splits[side] == nullptr) continue;
            if (const std::optional<Bytes> bytes = std::invoke(part, splits[side]->split))
                pair[side] = static_cast<double>(raw(*bytes));
        }
        addPair(table, name, pair, Unit::Bytes);
    };
    for (const auto& [metric, name] : kHeadlines) addFigure(metric, name);
    addPart("resident heap, at the cursor", &ResidentSplit::heap);
    addPart("    live", &ResidentSplit::live);
    addPart("    padding", &ResidentSplit::padding);
    addPart("    holes", &ResidentSplit::holes);
    addPart("    retained", &ResidentSplit::retained);
    addPart("    metadata", &ResidentSplit::metadata);
    addPart("outside malloc, at the cursor", &ResidentSplit::outsideMalloc);
    for (const Metric metric : kOtherFigures) addFigure(metric, infoOf(metric).heading);
}

void addDifferences(Table& table, const Findings& findings) {
    const bool blocks = countsBlocks(findings.measure());
    const QString amount = findings.measure() == analysis::Measure::Pinned ? "Pinned"
                           : blocks                                        ? "Blocks"
                                                                           : "Bytes";
    table.setColumns({amount + " by function", "A", "B", "B − A"});
    for (const auto& [function, amounts, estimated] : findings.differences)
        addPair(table, label(function), {amounts[0], amounts[1]}, blocks ? Unit::Count : Unit::Bytes,
                estimated);
}

}  // namespace

QWidget* makeComparison(Session& session, Findings& findings) {
    auto* splitter = new QSplitter;
    auto* totals = new Table("comparison", "Totals of the two traces");
    auto* sites = new Table("differences", "Difference by function");
    totals->setColumns({"Figure", "A", "B", "B − A"});
    sites->setEmptyText("No site holds anything here.");
    for (Table* table : {totals, sites}) {
        table->setRootIsDecorated(false);
        splitter->addWidget(table);
    }
    session.watch(totals, kTraces | kCursor,
                  [totals, &session] { totals->refill([&] { addTotals(*totals, session); }); });
    findings.watch(Findings::kDifferences,
                   [sites, &findings] { sites->refill([&] { addDifferences(*sites, findings); }); });
    return splitter;
}

}  // namespace heapscape::viewer
