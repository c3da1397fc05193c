// Who made the blocks: as a list of sites, a tree of their callers, a function's neighbours or a flame graph.
#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QTabWidget>

#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/prose.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {
namespace {

// In the order of Listing.
constexpr std::array kListingTitles = {"Pinned at the cursor",  "Live at the cursor",     "Gained and lost",
                                       "Padding at the cursor", "Mappings at the cursor", "Live at the peak",
                                       "Never freed",           "Allocation count",       "Short-lived"};

// Each site that has a colour in the chart has it here too.
class SiteList : public Table {
public:
    SiteList(Session& session, Findings& findings, Courses& courses)
        : Table("sites", "Sites"), session_(session), findings_(findings), courses_(courses) {
        setRootIsDecorated(false);
        findings.watch(Findings::kSites, [this] { fill(); });
        courses.watch([this] { colour(); });
        session.watch(this, kLook, [this] { colour(); });
        session.watch(this, kFilter, [this] { markChosen(); });
        onChoice([this](qulonglong key) { chooseSite(session_, holderOf(key).site); });
    }

private:
    void fill() {
        showSheet(findings_.sites ? sheetOf(session_.map().sites(), findings_.sites->found)
                                  : Sheet{{"Site"}});
        colour();
        markChosen();
    }

    void colour() {
        const HolderHues& hues = courses_.of(session_.active()).hues;
        for (QTreeWidgetItemIterator row(this); *row != nullptr; ++row) {
            const auto hue = hues.find(holderOf(keyOf(*row)));
            (*row)->setIcon(0,
                            swatch(hue == hues.end() ? Qt::transparent : session_.theme().hues[hue->second]));
        }
    }

    void markChosen() {
        markRows([this](qulonglong key) { return holderOf(key).site == session_.filter().site; });
    }

    Session& session_;
    Findings& findings_;
    Courses& courses_;
};

// Sites at the top, unfolding into their callers.
class CallerTree : public Table {
public:
    CallerTree(Session& session, Findings& findings)
        : Table("callers", "Sites and their callers"), findings_(findings) {
        setEmptyText("No blocks here.");
        findings.watch(Findings::kSites, [this] {
            clear();
            setColumns({"Function", findings_.listing() == Listing::Pinned ? "Pinned" : "Bytes", "Blocks"});
            if (findings_.sites && !findings_.sites->bottomUp.nodes.empty()) addChildren(nullptr, 0);
        });
        connect(this, &QTreeWidget::itemExpanded, this, [this](QTreeWidgetItem* row) {
            if (row->childCount() == 0) addChildren(row, keyOf(row));
        });
        connect(this, &QTreeWidget::itemSelectionChanged, this, [this, &session] {
            if (selectedItems().size() != 1 || !findings_.sites) return;
            chooseSite(session,
                       session.map().sites().siteOf(
                           findings_.sites->bottomUp.nodes[keyOf(selectedItems().front())].heaviest));
        });
    }

private:
    void addChildren(QTreeWidgetItem* parent, size_t node) {
        constexpr size_t kMostChildren = 300;
        const SiteFindings& listed = *findings_.sites;
        const auto& nodes = listed.bottomUp.nodes;
        std::vector<size_t> children(nodes[node].children.begin(), nodes[node].children.end());
        const auto moreBlocks = [&](size_t a, size_t b) {
            return nodes[a].total.blocks > nodes[b].total.blocks;
        };
        if (countsBlocks(listed.found.listing))
            std::stable_sort(children.begin(), children.end(), moreBlocks);
        children.resize(std::min(children.size(), kMostChildren));
        for (const size_t child : children) {
            const analysis::CallTree::Node& each = nodes[child];
            QTreeWidgetItem* row =
                addRow(parent,
                       {{label(each.line)},
                        Entry::bytes(each.total.bytes).roughly(listed.found.answer.estimated),
                        Entry::count(each.total.blocks).roughly(listed.found.answer.estimated)},
                       child);
            if (!each.children.empty()) row->setChildIndicatorPolicy(QTreeWidgetItem::ShowIndicator);
        }
        fitColumns();
    }

    Findings& findings_;
};

QLayout* makeControls(Session& session, Findings& findings) {
    auto* measures = new QComboBox;
    measures->setObjectName("measure");
    measures->setAccessibleName("Which blocks to count");
    for (const char* title : kListingTitles) measures->addItem(title);
    QObject::connect(measures, &QComboBox::activated,
                     [&findings](int index) { findings.setListing(static_cast<Listing>(index)); });
    findings.watch(Findings::kSites,
                   [measures, &findings] { measures->setCurrentIndex(raw(findings.listing())); });

    auto* search = new QLineEdit;
    search->setObjectName("search");
    search->setAccessibleName("Search for a function");
    search->setPlaceholderText("Search functions  /");
    QObject::connect(search, &QLineEdit::textEdited, [&session](const QString& text) {
        analysis::BlockFilter filter = session.filter();
        filter.function = text.toStdString();
        session.setFilter(filter);
    });
    session.watch(search, kFilter, [search, &session] {
        const QString wanted = QString::fromStdString(session.filter().function);
        if (search->text() != wanted) search->setText(wanted);
    });
    auto* controls = new QHBoxLayout;
    controls->addWidget(measures);
    controls->addWidget(search, 1);
    return controls;
}

}  // namespace

QWidget* makeSitesPanel(Session& session, Findings& findings, Courses& courses) {
    auto* flames = new QScrollArea;
    flames->setWidget(makeFlameGraph(session, findings));
    flames->setWidgetResizable(true);
    flames->setFrameShape(QFrame::NoFrame);
    auto* tabs = new QTabWidget;
    tabs->setObjectName("siteViews");
    tabs->setAccessibleName("Views of the sites");
    tabs->setDocumentMode(true);
    tabs->addTab(new SiteList(session, findings, courses), "Sites");
    tabs->addTab(new CallerTree(session, findings), "Bottom-up");
    tabs->addTab(makeCallsTable(session, findings), "Calls");
    tabs->addTab(flames, "Flame graph");
    QLabel* summary = noteLabel("siteSummary");
    findings.watch(Findings::kSites,
                   [summary, &findings] { summary->setText(findings.sites ? findings.sites->summary : ""); });

    auto* panel = new QWidget;
    auto* layout = new QVBoxLayout(panel);
    layout->setContentsMargins(4, 4, 4, 2);
    layout->setSpacing(4);
    layout->addLayout(makeControls(session, findings));
    layout->addWidget(tabs, 1);
    layout->addWidget(summary);
    return panel;
}

}  // namespace heapscape::viewer
