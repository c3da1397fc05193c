// The allocators of a contest, with their intervals. A row opens its map beside the recording.
#include <QBoxLayout>

#include "viewer/ui/panels.h"
#include "viewer/ui/plain_words.h"
#include "viewer/ui/prose.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {

QWidget* makeContestPanel(Session& session, Replays& replays) {
    auto* table = new Table("contest", "Replays on each allocator");
    auto* notes = new Prose("contestNotes", "Notes on the replays");
    table->setRootIsDecorated(false);
    table->setSelectionMode(QAbstractItemView::SingleSelection);
    table->viewport()->setCursor(Qt::PointingHandCursor);
    notes->setFont(labelFont());
    for (const auto chosen : {&QTreeWidget::itemClicked, &QTreeWidget::itemActivated})
        QObject::connect(table, chosen,
                         [&replays](const QTreeWidgetItem* row) { replays.showRow(Table::keyOf(row)); });
    const auto fill = [table, notes, &session, &replays] {
        const analysis::Comparison* contest = replays.contest();
        if (contest == nullptr) return table->clear();
        Sheet sheet = contestSheet(*contest);
        for (Sheet::Row& row : sheet.rows) row.remark = plainWords(row.remark);
        table->showSheet(sheet);
        table->markRows([&](qulonglong key) { return key == replays.shownRow(); });
        const QColor& muted = session.theme().muted;
        notes->coloured(
            "Click a row to see its map. Intervals are of 95%; a difference in brackets is within its "
            "margin.",
            muted);
        for (const std::string& note : contest->notes) notes->newLine().coloured(plainWords(note), muted);
        notes->publish();
    };
    replays.watch(fill);
    session.watch(table, kTraces | kLook, fill);

    auto* panel = new QWidget;
    auto* layout = new QHBoxLayout(panel);
    layout->setContentsMargins(0, 2, 0, 0);
    layout->addWidget(table, 4);
    layout->addWidget(notes, 1);
    // Beside a single trace the panel is narrow.
    session.watch(panel, kTraces, [layout, &session] {
        layout->setDirection(session.traces().size() == 2 ? QBoxLayout::LeftToRight
                                                          : QBoxLayout::TopToBottom);
    });
    return panel;
}

}  // namespace heapscape::viewer
