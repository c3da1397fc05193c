#include "analysis/explain/holders_report.h"

#include <nlohmann/json.hpp>

#include "analysis/base/wording.h"
#include "analysis/sites/site_names.h"
#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kSitesOfHolder = 2;
// The text leaves out a row that is this many times lighter than the first of its list.
constexpr uint64_t kSlightestRow = 200;

// What a branch's blocks are like is best seen in the kind that has most of their bytes.
const HolderNode& bulkOf(const HolderTree& holders, const HolderBranch& branch) {
    return holders[std::ranges::max(branch.chain, {}, [&](HolderId id) { return holders[id].own.bytes; })];
}

class HoldersText {
public:
    HoldersText(TextPage& page, const Sites& sites, const HoldersReport& report)
        : page_(page), sites_(sites), report_(report), holders_(report.tree.value()) {}

    void printRoots() {
        if (report_.roots.empty()) return;
        page_.print("\nWho holds the blocks{} (\"alone\": no other variable leads to them)\n",
                    holders_.isOfRecording() ? " at the end" : "");
        rows_ = {{"holds", "alone", "blocks", "holder > what it points to"}};
        for (const HolderBranch& root : report_.roots) {
            if (isSlight(bytesOf(root), bytesOf(report_.roots.front()))) break;
            addBranch(root, "");
            if (holders_.isOfRecording()) addSitesOf(root.chain.front());
        }
        page_.columns("rrrl", rows_);
        const HolderNode& first = holders_[report_.roots.front().chain.front()];
        if (first.exclusive < fraction(first.held.bytes, 2))
            page_.print(
                "  Others lead to most of the first one's blocks too; it is only the nearest to them.\n");
    }

    void printUnreachable() {
        const BlockTotal lost = holders_.scan().unreachable;
        if (lost.blocks == 0) {
            page_.print("  A pointer was found to every block.\n");
            return;
        }
        page_.print("\nNo pointer was found to {} in {} ({} of the heap)\n", formatBytes(lost.bytes),
                    counted(lost.blocks, "block"), percent(lost.bytes, holders_.scan().scanned.bytes));
        if (holders_.isOfRecording()) printLostSites();
        rows_ = {{"bytes", "", "blocks", "kind > what it points to"}};
        for (const HolderBranch& head : report_.lost) {
            if (!isSlight(bytesOf(head), bytesOf(report_.lost.front()))) addBranch(head, "");
        }
        for (TextRow& row : rows_) row.erase(row.begin() + 1);
        page_.columns("rrl", rows_);
        if (const std::vector<std::string> doubts = holders_.doubts(); !doubts.empty())
            page_.paragraph(joined(doubts, " "));
    }

private:
    static bool isSlight(Bytes bytes, Bytes first) { return bytes < fraction(first, kSlightestRow); }
    Bytes bytesOf(const HolderBranch& branch) const { return holders_[branch.chain.front()].held.bytes; }

    std::string describeOrigin(const HeldSite& site) const {
        const Origin origin{site.caller, site.stack};
        return describeSiteWithCallers(sites_, sites_.siteOf(origin), origin);
    }

    void addBranch(const HolderBranch& branch, const std::string& indent) {
        const HolderNode& first = holders_[branch.chain.front()];
        rows_.push_back({formatBytes(first.held.bytes), formatBytes(first.exclusive),
                         formatCount(first.held.blocks),
                         indent + (indent.empty() ? "" : "> ") + holders_.describe(branch.chain)});
        for (const std::string& bytes : bulkOf(holders_, branch).contents)
            rows_.push_back({"", "", "", indent + "    " + describeContents(bytes)});
        for (const HolderBranch& below : branch.branches) addBranch(below, indent + "  ");
    }

    void addSitesOf(HolderId root) {
        const std::vector<HeldSite> held = holders_.sitesOf(root);
        for (const HeldSite& site : std::span(held).first(std::min(held.size(), kSitesOfHolder))) {
            if (site.bytes < fraction(held.front().bytes, 10)) break;
            rows_.push_back(
                {"", "", "",
                 fmt::format("  {} from {}", withMargin(site.bytes, site.margin), describeOrigin(site))});
        }
    }

    void printLostSites() {
        const std::vector<HeldSite> lost = holders_.sitesOf(holders_.noPointer());
        rows_ = {{"live", "blocks", "site"}};
        for (const HeldSite& site : lost) {
            if (rows_.size() > report_.top || isSlight(site.bytes, lost.front().bytes)) break;
            rows_.push_back(
                {withMargin(site.bytes, site.margin), formatCount(site.blocks), describeOrigin(site)});
        }
        if (rows_.size() > 1) page_.columns("rrl", rows_).print("\n");
    }

    TextPage& page_;
    const Sites& sites_;
    const HoldersReport& report_;
    const HolderTree& holders_;
    std::vector<TextRow> rows_;
};

nlohmann::ordered_json branchJson(const HolderTree& holders, const HolderBranch& branch) {
    const HolderNode& first = holders[branch.chain.front()];
    nlohmann::ordered_json json = {{"name", first.name},
                                   {"role", nameOf(first.role)},
                                   {"module", nullptr},
                                   {"bytes", raw(first.held.bytes)},
                                   {"blocks", first.held.blocks},
                                   {"exclusive_bytes", raw(first.exclusive)},
                                   {"path", nlohmann::ordered_json::array()},
                                   {"contents", nullptr},
                                   {"branches", nlohmann::ordered_json::array()}};
    if (!first.module.empty()) json["module"] = first.module;
    for (const HolderId id : holders.pathTo(branch.chain.back())) json["path"].push_back(holders[id].name);
    for (const std::string& bytes : bulkOf(holders, branch).contents)
        json["contents"].push_back(describeContents(bytes));
    for (const HolderBranch& below : branch.branches) json["branches"].push_back(branchJson(holders, below));
    return json;
}

// Null where none were looked for.
nlohmann::ordered_json heldSitesJson(const Sites& sites, const HoldersReport& report, HolderId root) {
    nlohmann::ordered_json list;
    for (const HeldSite& site : report.tree->sitesOf(root)) {
        if (list.size() == report.top) break;
        const Origin origin{site.caller, site.stack};
        const SourceLine line = sites.lineOf(sites.siteOf(origin));
        nlohmann::ordered_json json = {{"function", line.function}, {"file", nullptr}, {"line", nullptr}};
        if (!line.file.empty()) json["file"] = line.file;
        if (line.line != 0) json["line"] = line.line;
        for (const SourceLine& each : sites.linesFromSite(origin)) json["stack"].push_back(each.function);
        json["bytes"] = raw(site.bytes);
        json["blocks"] = site.blocks;
        json["margin_bytes"] = raw(site.margin);
        list.push_back(std::move(json));
    }
    return list;
}

}  // namespace

HoldersReport::HoldersReport(const Sites& sites, Instant at, size_t rows) : top(rows) {
    try {
        if (const std::optional<Nanoseconds> time = lastScanAt(sites.heap(), at)) tree.emplace(sites, *time);
    } catch (const Damage&) {
        isDamaged = true;
    }
    if (!tree) return;
    // The more rows are wanted, the finer the branches.
    const auto outlines = [&](HolderId parent, Bytes whole) {
        std::vector<HolderBranch> list;
        for (const HolderId id : tree->childrenOf(parent)) {
            if (id != tree->noPointer() && list.size() < top)
                list.push_back(tree->outline(id, fraction(fraction(whole, 2), top)));
        }
        return list;
    };
    const PointerScan& scan = tree->scan();
    roots = outlines(HolderId::None, scan.scanned.bytes - scan.unreachable.bytes);
    if (tree->noPointer() != HolderId::None) lost = outlines(tree->noPointer(), scan.unreachable.bytes);
}

void printHolders(TextPage& page, const Sites& sites, const HoldersReport& report) {
    if (report.isDamaged)
        page.print("\nWho holds the blocks is unknown: the trace's pointer scan is damaged.\n");
    if (!report.tree) return;
    HoldersText text(page, sites, report);
    text.printRoots();
    text.printUnreachable();
}

void addHolders(const Sites& sites, const HoldersReport& report, nlohmann::ordered_json& json) {
    json["unreachable"] = json["holders"] = json["pointer_scan"] = nullptr;
    if (!report.tree) return;
    const HolderTree& holders = *report.tree;
    const PointerScan& scan = holders.scan();
    json["unreachable"] = {{"blocks", scan.unreachable.blocks}, {"bytes", raw(scan.unreachable.bytes)}};
    json["holders"] = nlohmann::ordered_json::array();
    for (const HolderBranch& root : report.roots) {
        json["holders"].push_back(branchJson(holders, root));
        json["holders"].back()["sites"] = heldSitesJson(sites, report, root.chain.front());
    }
    nlohmann::ordered_json& about = json["pointer_scan"];
    about = {{"at", {{"event", raw(scan.event)}, {"time_ns", raw(scan.time)}}},
             {"blocks", scan.scanned.blocks},
             {"bytes", raw(scan.scanned.bytes)},
             {"unreadable_bytes", raw(scan.unreadable)},
             {"shared_memory_bytes", raw(scan.sharedMemory)},
             {"unreachable_kinds", nlohmann::ordered_json::array()},
             {"unreachable_sites", heldSitesJson(sites, report, holders.noPointer())}};
    if (scan.unreachable.blocks == 0) about["unreachable_sites"] = nlohmann::ordered_json::array();
    for (const HolderBranch& head : report.lost)
        about["unreachable_kinds"].push_back(branchJson(holders, head));
}

}  // namespace heapscape::analysis
