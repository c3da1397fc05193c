// The trace's processes as a tree, under their total. A click shows one.
#include "analysis/explain/lead.h"
#include "analysis/explain/tree.h"
#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {
namespace {

struct ProcessRow {
    Sheet::Row row;  // its key is the stream
    std::optional<int64_t> pid;
    std::optional<int64_t> parent;
    std::optional<analysis::VerdictKind> verdict;
};

ProcessRow rowOf(const analysis::Tree& tree, const analysis::TreeProcess& process) {
    const size_t folderEnd = process.title.rfind('/', process.title.find(' '));
    const QString title = QString::number(process.pid) + " " + label(process.title.substr(folderEnd + 1));
    QString remark = tree.peak && !process.countsAtPeak
                         ? "It did not run at the peak, so its share is not in the total."
                         : "";
    if (process.judged) {
        for (const analysis::Finding& finding : process.judged->verdict.findings)
            remark += " " + label(titleOf(finding.cause)) + ": " + label(finding.bytes) + ".";
    }
    Entry share = Entry::bytes(process.proportional);
    if (tree.peak && !process.countsAtPeak && process.proportional) share.text = "(" + share.text + ")";
    const auto verdict = process.verdict();
    return {{{{title, static_cast<double>(process.pid)},
              verdict ? Entry{label(nameOf(*verdict))} : Entry::unknown(),
              share,
              Entry::bytes(process.resident)},
             raw(process.image->id),
             remark},
            process.pid,
            process.parent,
            verdict};
}

// The total comes first, and a parent before its children. Of very many, the largest are listed.
std::vector<ProcessRow> rowsOf(analysis::Tree tree) {
    constexpr size_t kMostProcesses = 1000;
    const size_t count = tree.processes.size();
    if (count > kMostProcesses) {
        std::ranges::stable_sort(tree.processes, std::greater(), &analysis::TreeProcess::peakResident);
        tree.processes.resize(kMostProcesses);
        std::ranges::stable_sort(tree.processes, {},
                                 [](const analysis::TreeProcess& each) { return each.heaps.front()->id; });
    }
    QString remark =
        "Sizes are those at the peak of the total. Shares add up to it: a page that n processes map counts "
        "1/n in each. They take in mapped files, which the plots leave out.";
    if (tree.limit) remark += " The control group's limit is " + label(*tree.limit) + ".";
    if (count > kMostProcesses) remark += " The largest " + countLabel(kMostProcesses) + " are listed.";
    std::vector<ProcessRow> rows;
    rows.push_back({{{{count == 1 ? "Total" : "Total of " + countLabel(count)},
                      {tree.peak ? "peak at " + label(tree.peak->time) : ""},
                      tree.peak ? Entry::bytes(tree.peak->bytes) : Entry::unknown()},
                     raw(StreamId::None),
                     remark},
                    {},
                    {},
                    {}});
    for (const analysis::TreeProcess& process : tree.processes) rows.push_back(rowOf(tree, process));
    return rows;
}

class ProcessTable : public Table {
public:
    ProcessTable(Session& session, Findings& findings)
        : Table("processes", "Processes"), session_(session), findings_(findings), lane_(session.activity()) {
        setColumns({"Process", "Verdict", "Share", "Resident"});
        setRootIsDecorated(false);
        setTextElideMode(Qt::ElideRight);
        setSelectionMode(QAbstractItemView::SingleSelection);
        sortByColumn(2, Qt::DescendingOrder);
        findings.watch(Findings::kVerdict, [this] { request(); });
        session.watch(this, kTraces | kLook, [this] { fill(); });
        for (const auto chosen : {&QTreeWidget::itemClicked, &QTreeWidget::itemActivated}) {
            connect(this, chosen, this, [this](const QTreeWidgetItem* row) {
                std::vector<TraceSource> sources = session_.sources();
                const auto stream = static_cast<StreamId>(keyOf(row));
                if (stream != StreamId::None &&
                    std::exchange(sources[session_.active()].stream, stream) != stream)
                    session_.open(sources);
            });
        }
    }

protected:
    // Judging a process takes a pass over its events, so it waits until someone looks.
    void paintEvent(QPaintEvent* event) override {
        if (!lane_.busy() && !wasCancelled_) request();
        Table::paintEvent(event);
    }

private:
    void request() {
        if (session_.traces().empty() || !findings_.verdict || viewport()->visibleRegion().isEmpty()) return;
        const Trace trace = session_.traces()[session_.active()];
        if (trace.source.path == path_ && (isFinal_ || surveyed_.lock() == trace.map)) return;
        wasCancelled_ = true;
        askedOf_ = trace.source.path;
        lane_.start([this, trace, verdict = *findings_.verdict](Job& job) {
            const auto deliver = [&](const analysis::Verdict* shown, bool isLast) {
                job.deliver([this, trace, isLast,
                             rows = rowsOf(surveyTree(trace.map->sites(), {shown}, job.progress()))] {
                    rows_ = rows;
                    path_ = trace.source.path;
                    surveyed_ = trace.map;
                    isFinal_ = isLast && !trace.growing;
                    wasCancelled_ = false;
                    fill();
                });
            };
            // The sizes come at once. A recording is judged when it is over.
            deliver(nullptr, false);
            if (!trace.growing) deliver(&verdict, true);
        });
    }

    void fill() {
        const std::string shown = session_.traces().empty() ? "" : session_.sources()[session_.active()].path;
        if (shown != askedOf_) lane_.cancel();
        if (shown.empty() || shown != path_) {
            rows_.clear();
            path_.clear();
            wasCancelled_ = false;
        }
        refill([this] {
            std::map<std::optional<int64_t>, QTreeWidgetItem*> items;
            for (const ProcessRow& each : rows_) {
                const auto parent = items.find(items.contains(each.parent) ? each.parent : std::nullopt);
                QTreeWidgetItem* item = addRow(parent == items.end() ? nullptr : parent->second, each.row);
                if (each.verdict) item->setIcon(0, swatch(session_.theme().colourOf(*each.verdict)));
                items[each.pid] = item;
            }
            expandAll();
        });
        markRows([this](qulonglong key) { return key == raw(session_.map().heap().stream().id); });
    }

    Session& session_;
    Findings& findings_;
    std::vector<ProcessRow> rows_;
    std::string path_;     // of the trace that the rows are of
    std::string askedOf_;  // and of the one that the lane works on
    std::weak_ptr<const map::HeapMap> surveyed_;
    bool isFinal_ = false;
    bool wasCancelled_ = false;  // so it is not begun again at each painting
    Lane lane_;
};

}  // namespace

QWidget* makeProcessTable(Session& session, Findings& findings) {
    return new ProcessTable(session, findings);
}

}  // namespace heapscape::viewer
