// Two traces against each other: the banner's answer, their totals, their splits at the cursor, and what
// differs by function and by size.
#include <QBoxLayout>
#include <QHeaderView>
#include <QSplitter>
#include <QTabWidget>

#include "viewer/ui/panels.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {

QWidget* makeComparisonPanel(Session& session, Findings& findings, Replays& replays) {
    auto* standing = new Table("standing", "Who wins, and by how much");
    auto* totals = new Table("comparison", "Totals of the two traces");
    auto* functions = new Table("differences", "Difference by function");
    auto* sizes = new Table("sizeDifferences", "Difference by size");
    for (Table* table : {standing, totals, functions, sizes}) table->setRootIsDecorated(false);
    standing->setSortingEnabled(false);
    standing->setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    auto* tabs = new QTabWidget;
    tabs->setObjectName("differenceViews");
    tabs->setAccessibleName("Views of the difference");
    tabs->setDocumentMode(true);
    tabs->setTabPosition(QTabWidget::South);
    tabs->setTabBarAutoHide(true);
    tabs->addTab(functions, "Waste by function");
    tabs->addTab(sizes, "Waste by size");
    const auto fillStanding = [standing, &session, &replays] {
        if (session.traces().size() != 2) return standing->clear();
        standing->showSheet(standingSheet(replays.comparison(), replays.shownRow()));
        standing->setFixedHeight(standing->header()->sizeHint().height() +
                                 standing->topLevelItemCount() * standing->sizeHintForRow(0));
    };
    const auto fillTotals = [totals, &session, &findings, &replays] {
        const std::vector<Trace>& traces = session.traces();
        if (traces.size() != 2) return totals->clear();
        totals->showSheet(totalsSheet({&traces[0].map->heap(), &traces[1].map->heap()},
                                      replays.shownRow().has_value(),
                                      {findings.figuresAtCursor(0), findings.figuresAtCursor(1)}));
    };
    session.watch(standing, kTraces, fillStanding);
    replays.watch(fillStanding);
    findings.watch(Findings::kFigures, fillTotals);
    replays.watch(fillTotals);
    findings.watch(Findings::kDifferences, [functions, sizes, tabs, &findings] {
        const Differences& found = findings.differences;
        if (found.byFunction.headings.isEmpty()) return functions->clear();
        functions->showSheet(found.byFunction);
        sizes->showSheet(found.bySize.value_or(Sheet{}));
        tabs->tabBar()->setVisible(found.bySize.has_value());
        if (!found.bySize) tabs->setCurrentIndex(0);
    });
    auto* figures = new QWidget;
    auto* layout = new QVBoxLayout(figures);
    layout->setContentsMargins(0, 0, 0, 0);
    layout->setSpacing(4);
    layout->addWidget(standing);
    layout->addWidget(totals, 1);
    auto* splitter = new QSplitter;
    splitter->addWidget(figures);
    splitter->addWidget(tabs);
    splitter->setSizes({4500, 5500});
    return splitter;
}

}  // namespace heapscape::viewer
