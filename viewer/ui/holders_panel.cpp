// Who points to the blocks, as of the last pointer scan before the cursor. A click lights a row's blocks.
#include <QBoxLayout>
#include <QLabel>

#include "formats/error.h"
#include "viewer/paint/holder_rows.h"
#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/prose.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {
namespace {

class HolderTable : public Table {
public:
    HolderTable(Session& session, QLabel& summary)
        : Table("holders", "Holders"), session_(session), summary_(summary) {
        setColumns({"Holder", "Holds", "Blocks", "Alone"});
        setTextElideMode(Qt::ElideRight);
        setIndentation(10);
        session.watch(this, kTraces | kCursor, [this] { follow(); });
        session.watch(this, kLook, [this] { fill(); });
        onChoice([this](qulonglong key) {
            if (key != 0) chooseSite(session_, holderOf(key).site);
        });
    }

private:
    void follow() {
        const auto map = session_.traces().empty() ? nullptr : session_.traces()[session_.active()].map;
        std::optional<Nanoseconds> time;
        try {
            if (map) time = analysis::scanShownAt(map->heap(), session_.instant(session_.active()));
            if (map == shownMap_.lock() && holders_ && time == holders_->scan().time) return;
            holders_.reset();
            if (time) holders_.emplace(map->sites(), *time);
            setEmptyText("No blocks were scanned for pointers.");
        } catch (const Error& error) {
            holders_.reset();
            setEmptyText(label(error.what()));
        }
        shownMap_ = map;
        fill();
    }

    void fill() {
        summary_.setText(holders_ ? describeScan(session_.map(), *holders_) : "");
        refill([this] {
            if (holders_) addRows(nullptr, holderRows(session_.map().sites(), *holders_));
        });
    }

    void addRows(QTreeWidgetItem* parent, const std::vector<HolderRow>& rows) {
        for (const HolderRow& each : rows) {
            QTreeWidgetItem* item = addRow(parent, each.row);
            if (each.isLost)
                item->setIcon(0, swatch(session_.theme().colourOf(analysis::VerdictKind::Growth)));
            addRows(item, each.below);
            item->setExpanded(each.isUnfolded);
        }
    }

    Session& session_;
    QLabel& summary_;
    std::weak_ptr<const map::HeapMap> shownMap_;
    std::optional<analysis::HolderTree> holders_;
};

}  // namespace

QWidget* makeHoldersPanel(Session& session) {
    QLabel* summary = noteLabel("holderSummary");
    auto* panel = new QWidget;
    auto* layout = new QVBoxLayout(panel);
    layout->setContentsMargins(0, 0, 0, 2);
    layout->setSpacing(4);
    layout->addWidget(new HolderTable(session, *summary), 1);
    layout->addWidget(summary);
    return panel;
}

}  // namespace heapscape::viewer
