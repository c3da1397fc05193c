// The callers and callees of the chosen site's function, or of the heaviest site's. A click moves to another.
#include "analysis/sites/calls.h"
#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {
namespace {

class CallsTable : public Table {
public:
    CallsTable(Session& session, Findings& findings)
        : Table("calls", "Callers and callees"), session_(session), findings_(findings) {
        setRootIsDecorated(false);
        setItemsExpandable(false);
        setSortingEnabled(false);
        setEmptyText("No blocks here.");
        findings.watch(Findings::kSites, [this] { fill(); });
        session.watch(this, kFilter | kTraces, [this] {
            centre_.clear();
            fill();
        });
        for (const auto chosen : {&QTreeWidget::itemClicked, &QTreeWidget::itemActivated}) {
            connect(this, chosen, this, [this](const QTreeWidgetItem* row) {
                if (keyOf(row) == 0) return;
                centre_ = functions_.at(keyOf(row) - 1);
                // The row is still in use by whoever told of the click.
                QMetaObject::invokeMethod(
                    this, [this] { fill(); }, Qt::QueuedConnection);
            });
        }
    }

protected:
    void showEvent(QShowEvent*) override { fill(); }

private:
    void fill() {
        clear();
        functions_.clear();
        if (!isVisible() || session_.traces().empty() || !findings_.sites ||
            findings_.sites->found.sites.empty())
            return;
        const SiteFindings& listed = *findings_.sites;
        const analysis::SiteId site = session_.filter().site.value_or(listed.found.sites.front().site);
        const std::string function = centre_.empty() ? session_.map().sites().lineOf(site).function : centre_;
        const analysis::Calls calls = callsOf(listed.topDown, function);
        setColumns({"Function", listed.found.listing == Listing::Pinned ? "Pinned" : "Bytes", "Blocks"});
        addNeighbours("Called by", calls.callers);
        QTreeWidgetItem* centre = addCost(nullptr, label(SourceLine{function}), calls.total, 0);
        QFont bold = font();
        bold.setBold(true);
        centre->setFont(0, bold);
        if (calls.own.bytes >= 0.5 && !calls.callees.empty())
            addCost(centre, "as the site itself", calls.own, 0);
        addNeighbours("Calls", calls.callees);
        expandAll();
        fitColumns();
    }

    QTreeWidgetItem* addCost(QTreeWidgetItem* parent, const QString& name, const analysis::Cost& cost,
                             qulonglong key) {
        const bool estimated = findings_.sites->found.answer.estimated;
        return addRow(parent,
                      {{name},
                       Entry::bytes(cost.bytes).roughly(estimated),
                       Entry::count(cost.blocks).roughly(estimated)},
                      key);
    }

    void addNeighbours(const QString& title, std::span<const analysis::Calls::Neighbour> neighbours) {
        constexpr size_t kMostNeighbours = 100;
        if (neighbours.empty()) return;
        QTreeWidgetItem* group = addRow(nullptr, {{title}});
        group->setFlags(Qt::ItemIsEnabled);
        group->setForeground(0, session_.theme().muted);
        for (const analysis::Calls::Neighbour& each :
             neighbours.first(std::min(neighbours.size(), kMostNeighbours))) {
            functions_.push_back(each.line.function);
            addCost(group, label(each.line), each.cost, functions_.size());
        }
    }

    Session& session_;
    Findings& findings_;
    std::string centre_;                  // empty for the site's own function
    std::vector<std::string> functions_;  // by a row's key, which counts from 1
};

}  // namespace

QWidget* makeCallsTable(Session& session, Findings& findings) {
    return new CallsTable(session, findings);
}

}  // namespace heapscape::viewer
