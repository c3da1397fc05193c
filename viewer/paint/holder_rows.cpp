#include "viewer/paint/holder_rows.h"

#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

using analysis::HolderTree;

constexpr uint64_t kLeastUnfoldedShare = 5;

qulonglong keyOfSite(const analysis::Sites& sites, analysis::Origin origin) {
    return origin.caller == FrameId::None ? 0 : keyOf(analysis::Holder{sites.siteOf(origin)});
}

HolderRow rowOfSite(const analysis::Sites& sites, const HeldSite& held) {
    const analysis::Origin origin{held.caller, held.stack};
    const bool estimated = held.margin != Bytes{};
    return {{{{"from " + label(sites, sites.siteOf(origin))},
              Entry::bytes(held.bytes).roughly(estimated),
              Entry::count(static_cast<double>(held.blocks)).roughly(estimated)},
             keyOfSite(sites, origin),
             "Where these blocks were allocated. They also count in the kinds below."}};
}

HolderRow rowOfHolder(const analysis::Sites& sites, const HolderTree& holders, HolderId id) {
    const HolderNode& holder = holders[id];
    const std::vector<HolderId> path = holders.pathTo(id);
    const bool isLost = path.front() == holders.noPointer();
    QString remark = path.size() > 1 ? label(holders.describe(path)) + ". " : "";
    if (!holder.module.empty()) remark += "A variable of " + label(holder.module) + ". ";
    if (holder.own.blocks != 0 && holder.own != holder.held)
        remark += "Its own " + countLabel(holder.own.blocks, "block") + ": " + label(holder.own.bytes) + ". ";
    if (!isLost) remark += "“Alone” is the part to which no other variable leads.";

    HolderRow row{{{{label(holder.name)},
                    Entry::bytes(holder.held.bytes),
                    Entry::count(static_cast<double>(holder.held.blocks)),
                    isLost ? Entry::unknown() : Entry::bytes(holder.exclusive)},
                   keyOfSite(sites, {holder.caller, holder.stack}),
                   remark},
                  id == holders.noPointer(),
                  holder.held.bytes >= analysis::fraction(holders.scan().scanned.bytes, kLeastUnfoldedShare)};
    if (holders.isOfRecording()) {
        for (const HeldSite& held : holders.sitesOf(id)) {
            if (held.bytes >= analysis::fraction(holder.held.bytes, 100))
                row.below.push_back(rowOfSite(sites, held));
        }
    }
    for (const std::string& bytes : holder.contents)
        row.below.push_back(
            {{{{label(analysis::describeContents(bytes))}}, 0, "How one of these blocks begins."}});
    for (const HolderId child : holders.childrenOf(id))
        row.below.push_back(rowOfHolder(sites, holders, child));
    return row;
}

}  // namespace

std::vector<HolderRow> holderRows(const analysis::Sites& sites, const HolderTree& holders) {
    std::vector<HolderRow> rows;
    for (const HolderId root : holders.childrenOf(HolderId::None))
        rows.push_back(rowOfHolder(sites, holders, root));
    return rows;
}

QString describeScan(const map::HeapMap& map, const HolderTree& holders) {
    const PointerScan& scan = holders.scan();
    QString text = scan.unreachable.blocks == 0 ? "A pointer was found to every block"
                                                : "No pointer was found to " + label(scan.unreachable.bytes) +
                                                      " in " + countLabel(scan.unreachable.blocks, "block");
    if (holders.isOfRecording()) {
        text += " at the end";
    } else if (map.heap().reader().pointerScans(map.heap().stream().id).size() > 1) {
        text += " at " + label(scan.time);
    }
    text += ".";
    if (scan.unreachable.blocks == 0) return text;
    for (const std::string& doubt : holders.doubts()) text += " " + label(doubt);
    return text;
}

}  // namespace heapscape::viewer
