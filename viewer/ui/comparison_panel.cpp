// Two traces against each other: their totals, their splits at the cursor, and what differs by function and
// by size.
#include <QSplitter>
#include <QTabWidget>

#include "viewer/ui/panels.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {

QWidget* makeComparisonPanel(Session& session, Findings& findings) {
    auto* totals = new Table("comparison", "Totals of the two traces");
    auto* functions = new Table("differences", "Difference by function");
    auto* sizes = new Table("sizeDifferences", "Difference by size");
    for (Table* table : {totals, functions, sizes}) table->setRootIsDecorated(false);
    auto* tabs = new QTabWidget;
    tabs->setObjectName("differenceViews");
    tabs->setAccessibleName("Views of the difference");
    tabs->setDocumentMode(true);
    tabs->setTabPosition(QTabWidget::South);
    tabs->setTabBarAutoHide(true);
    tabs->addTab(functions, "Waste by function");
    tabs->addTab(sizes, "Waste by size");
    findings.watch(Findings::kFigures, [totals, &session, &findings] {
        const std::vector<Trace>& traces = session.traces();
        if (traces.size() != 2) return totals->clear();
        totals->showSheet(totalsSheet({&traces[0].map->heap(), &traces[1].map->heap()},
                                      {findings.figuresAtCursor(0), findings.figuresAtCursor(1)}));
    });
    findings.watch(Findings::kDifferences, [functions, sizes, tabs, &findings] {
        const Differences& found = findings.differences;
        if (found.byFunction.headings.isEmpty()) return functions->clear();
        functions->showSheet(found.byFunction);
        sizes->showSheet(found.bySize.value_or(Sheet{}));
        tabs->tabBar()->setVisible(found.bySize.has_value());
        if (!found.bySize) tabs->setCurrentIndex(0);
    });
    auto* splitter = new QSplitter;
    splitter->addWidget(totals);
    splitter->addWidget(tabs);
    splitter->setSizes({4500, 5500});
    return splitter;
}

}  // namespace heapscape::viewer
