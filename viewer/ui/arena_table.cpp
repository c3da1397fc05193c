// The table of arenas at the cursor, the most wasteful first. Choosing one, or a size class, filters all
// else.
#include <set>

#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {
namespace {

using analysis::GroupId;
using analysis::GroupRow;

constexpr size_t kMostGroups = 500;

Entry useOf(Bytes live, std::optional<Bytes> resident) {
    if (!resident || *resident == Bytes{}) return Entry::unknown();
    const double share = static_cast<double>(raw(live)) / static_cast<double>(raw(*resident));
    return {percentLabel(share), share};
}

// Padding, holes and free pages.
std::optional<Bytes> wasteOf(Bytes live, std::optional<Bytes> resident) {
    return resident ? std::optional(analysis::excess(*resident, live)) : std::nullopt;
}

Entry countOf(uint64_t count, bool known = true) {
    if (!known) return Entry::unknown();
    return Entry::count(static_cast<double>(count));
}

// A row's key is its group, above one more than the index of its size class, if it has one.
qulonglong keyOfGroup(GroupId group, std::optional<Bytes> sizeClass = {}) {
    return qulonglong{raw(group)} << 32 | (sizeClass ? analysis::sizeClassIndex(*sizeClass) + 1 : 0);
}

class ArenaTable : public Table {
public:
    ArenaTable(Session& session, Findings& findings)
        : Table("arenas", "Arenas at the cursor"), session_(session), findings_(findings) {
        setTextElideMode(Qt::ElideRight);
        setEmptyText("No block is known at the cursor's instant.");
        setColumns({"Arena", "Wasted"});
        sortByColumn(1, Qt::DescendingOrder);
        findings.watch(Findings::kArenas, [this] { fill(); });
        session.watch(this, kLook, [this] { fill(); });
        session.watch(this, kFilter, [this] { markChosen(); });
        connect(this, &QTreeWidget::itemExpanded, this, [this](QTreeWidgetItem* row) { unfold(row); });
        connect(this, &QTreeWidget::itemCollapsed, this,
                [this](QTreeWidgetItem* row) { unfolded_.erase(keyOf(row)); });
        onChoice([this](qulonglong key) { session_.setFilter(filterOf(key)); });
    }

private:
    bool byArena() const { return session_.map().heap().summary().grouping == analysis::Grouping::ByArena; }

    analysis::BlockFilter filterOf(qulonglong key) const {
        analysis::BlockFilter filter = session_.filter();
        const auto group = static_cast<uint32_t>(key >> 32);
        const bool isNone = GroupId{group} == GroupId::None;
        if (byArena()) {
            filter.arena = isNone ? ArenaId::None : static_cast<ArenaId>(group);
        } else {
            filter.thread = isNone ? ThreadId::None : static_cast<ThreadId>(group);
        }
        const auto sizeClass = static_cast<uint32_t>(key);
        filter.sizeClass =
            sizeClass == 0 ? std::nullopt : std::optional(analysis::sizeClassAt(sizeClass - 1));
        return filter;
    }

    void markChosen() {
        markRows([this](qulonglong key) {
            return !session_.traces().empty() && filterOf(key) == session_.filter();
        });
    }

    void fill() {
        refill([this] { addGroups(); });
        markChosen();
    }

    Entry threadsOf(const GroupRow& group) const {
        if (group.id == GroupId::None && group.totals.threads == 0 && byArena()) return Entry::unknown();
        const auto names = findings_.arenaThreads.find(group.id);
        if (names == findings_.arenaThreads.end() || names->second.empty()) {
            return group.abandoned
                       ? Entry{byArena() ? "abandoned" : "exited"}
                       : countOf(group.totals.threads, session_.map().heap().summary().knowsThreads());
        }
        return {(group.abandoned ? "exited: " : "") + label(names->second),
                static_cast<double>(group.totals.threads)};
    }

    void addGroups() {
        if (session_.traces().empty()) return;
        const analysis::Heap& heap = session_.map().heap();
        setColumns({byArena() ? "Arena" : "Thread", "Wasted", "Live", "Use", "Threads", "Resident", "Blocks",
                    "Remote frees", "Maps", "Purges"});
        const bool isScaled = !heap.summary().sample.isWhole();
        const Instant at = session_.instant(session_.active());
        const analysis::SplitPoint* sample = heap.timeline().splitNearest(at);
        const bool isSampled = sample != nullptr && sample->at.event == at.event;
        std::vector<GroupRow>& groups = findings_.arenas;
        // Of very many threads, those that take most.
        if (groups.size() > kMostGroups) {
            std::ranges::stable_sort(groups, std::greater(), [](const GroupRow& group) {
                return group.resident.value_or(group.totals.live);
            });
            headerItem()->setText(0, QString("Top %1 of %2").arg(kMostGroups).arg(groups.size()));
        }
        for (const GroupRow& group : std::span(groups).first(std::min(groups.size(), kMostGroups))) {
            const analysis::GroupTotals& totals = group.totals;
            const QString name = label(describeGroup(heap, group.id));
            QTreeWidgetItem* row = addRow(
                nullptr,
                {{group.id == GroupId::None ? name.section(", ", -1) : name,
                  static_cast<double>(raw(group.id))},
                 Entry::bytes(wasteOf(group.residentLive, group.resident)).roughly(isScaled || !isSampled),
                 Entry::bytes(totals.live).roughly(isScaled),
                 useOf(group.residentLive, group.resident),
                 threadsOf(group),
                 Entry::bytes(group.resident),
                 countOf(totals.blocks),
                 countOf(totals.remoteFrees, heap.summary().knowsThreads()),
                 countOf(totals.maps, heap.knowsMaps()),
                 countOf(totals.purges, heap.seesSystemCalls())},
                keyOfGroup(group.id));
            row->setIcon(0, swatch(session_.theme().hues[map::hueOfGroup(heap, group.id)]));
            if (totals.blocks != 0) row->setChildIndicatorPolicy(QTreeWidgetItem::ShowIndicator);
            if (!unfolded_.contains(keyOf(row))) continue;
            unfold(row);
            row->setExpanded(true);
        }
    }

    void unfold(QTreeWidgetItem* row) {
        unfolded_.insert(keyOf(row));
        const bool knowsThreads = session_.map().heap().summary().knowsThreads();
        for (const GroupRow& group : findings_.arenas) {
            if (keyOfGroup(group.id) != keyOf(row) || row->childCount() != 0) continue;
            for (const analysis::SizeClassRow& each : group.sizeClasses) {
                if (each.blocks == 0) continue;
                addRow(row,
                       {Entry::bytes(each.sizeClass), Entry::bytes(wasteOf(each.residentLive, each.resident)),
                        Entry::bytes(each.live), useOf(each.residentLive, each.resident),
                        countOf(each.threads, knowsThreads), Entry::bytes(each.resident),
                        countOf(each.blocks), countOf(each.remoteFrees, knowsThreads)},
                       keyOfGroup(group.id, each.sizeClass));
            }
        }
        fitColumns();
    }

    Session& session_;
    Findings& findings_;
    std::set<qulonglong> unfolded_;
};

}  // namespace

QWidget* makeArenaTable(Session& session, Findings& findings) {
    return new ArenaTable(session, findings);
}

}  // namespace heapscape::viewer
