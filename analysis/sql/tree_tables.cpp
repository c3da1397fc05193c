#include "analysis/sql/tables.h"

namespace heapscape::analysis {
namespace {

struct Part {
    int64_t pid;
    SqlTable table;
};
using Parts = std::shared_ptr<const std::vector<Part>>;

class UnionCursor : public SqlCursor {
public:
    UnionCursor(Parts parts, SqlTable::Ranges ranges)
        : parts_(std::move(parts)), ranges_(std::move(ranges)) {}

    bool next() override {
        while (!rows_ || !rows_->next()) {
            if (rows_) ++position_;
            if (position_ >= parts_->size()) return false;
            rows_ = part().table.scan(ranges_);
        }
        return true;
    }
    SqlValue column(size_t index) const override {
        if (index < part().table.columns.size()) return rows_->column(index);
        return part().pid == 0 ? SqlValue() : part().pid;
    }
    // The ids of a heap's rows differ within their low 56 bits.
    uint64_t id() const override { return rows_->id() * kMostTreeHeaps + position_; }

private:
    const Part& part() const { return (*parts_)[position_]; }

    Parts parts_;
    SqlTable::Ranges ranges_;
    size_t position_ = 0;
    std::unique_ptr<SqlCursor> rows_;
};

std::vector<SqlTable> tablesOf(const TreeHeaps& tree, const TreeHeaps::Member& member,
                               const Progress& progress) {
    BlockChoice choice{.live = [&](const LiveBlock& block) { return tree.counts(member, block); }};
    // The history of what it inherited is its parent's.
    if (member.heap().stream().beginning == Beginning::Forked)
        choice.ever = [](const LiveBlock& block) { return !block.inherited; };
    std::vector<SqlTable> tables = historyTables(member.sites, member.at, progress, choice);
    std::ranges::move(summaryTables(member.heap(), progress), std::back_inserter(tables));
    std::ranges::move(wholeRunTables(member.sites), std::back_inserter(tables));
    std::ranges::move(holderTables(member.sites), std::back_inserter(tables));
    return tables;
}

}  // namespace

std::vector<SqlTable> treeTables(const TreeHeaps& tree, const Progress& progress) {
    std::map<std::string, std::vector<Part>> byName;
    for (const TreeHeaps::Member& member : tree.members()) {
        for (const SqlTable& table : tablesOf(tree, member, progress))
            byName[table.name].push_back({member.heap().stream().pid, table});
    }
    std::vector<SqlTable> tables;
    for (auto& [name, parts] : byName) {
        SqlTable& table = tables.emplace_back(parts.front().table);
        table.columns.emplace_back("pid INTEGER");
        table.scan = [all = std::make_shared<const std::vector<Part>>(std::move(parts))](
                         const SqlTable::Ranges& ranges) {
            return std::make_unique<UnionCursor>(all, ranges);
        };
    }
    return tables;
}

}  // namespace heapscape::analysis
