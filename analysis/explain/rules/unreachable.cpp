// What a pointer scan adds: whether growing data is lost or held, and blocks that nothing points to.
#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/explain/rules/rules.h"
#include "analysis/explain/shutdown.h"
#include "analysis/sites/holder_tree.h"
#include "analysis/sites/resident_sites.h"
#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

// Less could be what a sound program hides by chance, or drops once.
constexpr Bytes kLeastUnreachable = mebibytes(4);
constexpr uint64_t kLeastUnreachableShare = 20;
constexpr const char* kDisguisedPointers =
    "A program that keeps its pointers compressed, encoded or unaligned looks the same.";

// A recording is judged before its shutdown, and scanned after it.
std::optional<HolderTree> holdersFor(const Facts& facts) {
    const Heap& heap = facts.heap;
    try {
        const auto time = lastScanAt(heap, facts.at == judgedInstant(heap) ? heap.summary().end : facts.at);
        return time ? std::optional(HolderTree(facts.sites, *time)) : std::nullopt;
    } catch (const Damage&) {
        return std::nullopt;  // The report says so.
    }
}

// Returns the bytes that it found to be lost.
Bytes tellLeakFromCache(const Facts& facts, const HolderTree& holders, Finding& growth) {
    const SiteId site = facts.sites.siteOf(growth.origin.value());
    const auto held = std::ranges::find_if(holders.sites(), [&](const HeldSite& each) {
        return facts.sites.siteOf({each.caller, each.stack}) == site;
    });
    if (held == holders.sites().end() || held->bytes < fraction(growth.bytes, 2)) return {};
    const std::string amount = withMargin(held->bytes, held->margin);
    if (held->root == holders.noPointer()) {
        growth.explanation += fmt::format(" No pointer to {} of that was found.", amount);
        for (const std::string& doubt : holders.doubts()) growth.explanation += " " + doubt;
        growth.remedy = fmt::format(
            "That is the sign of a leak: free these blocks before the last pointer to them is dropped. {}",
            kDisguisedPointers);
        return held->bytes;
    }
    const std::string holder = holders.describe(std::span(&held->root, 1));
    if (const HolderNode& root = holders[held->root]; root.exclusive < fraction(root.held.bytes, 2)) {
        growth.explanation +=
            fmt::format(" {} of that can be reached from several variables, of which {} is only the nearest.",
                        amount, holder);
        growth.remedy =
            "The program can still reach these blocks, so a leak checker would pass them: limit the cache, "
            "list or queue that holds them.";
        return {};
    }
    growth.explanation += fmt::format(" {} of that can be reached from {}.", amount, holder);
    growth.remedy = fmt::format(
        "The program can still reach these blocks, so a leak checker would pass them: limit the cache, list "
        "or queue that {} leads to.",
        holder);
    return {};
}

// At most that of all the blocks of their sites. A scan keeps only the heavier sites, and the rest count
// whole.
Bytes residentOfLost(const Facts& facts, const HolderTree& holders) {
    std::map<SiteId, Bytes> lost;
    for (const HeldSite& site : holders.sitesOf(holders.noPointer()))
        lost[facts.sites.siteOf({site.caller, site.stack})] += site.bytes;
    Bytes resident = holders.scan().unreachable.bytes;
    for (const BlockSite& site : blockSites(facts.sites, *facts.measured, true))
        resident = excess(resident, excess(std::min(lost[site.live.site], wholeBytes(site.live.cost.bytes)),
                                           site.resident.value_or(Bytes{})));
    return std::min(resident, facts.split().live + facts.split().padding);
}

Finding unreachableBlocks(const Facts& facts, const HolderTree& holders) {
    const BlockTotal lost = holders.scan().unreachable;
    Finding finding{Cause::Unreachable, lost.bytes};
    // Blocks that were never written to take no memory.
    if (facts.measured) finding.bytes = std::min(finding.bytes, residentOfLost(facts, holders));
    finding.explanation = fmt::format(
        "No pointer was found to {} in {}, so the program can probably neither use nor free them.",
        formatBytes(lost.bytes), counted(lost.blocks, "block"));
    if (const std::vector<HeldSite> sites = holders.sitesOf(holders.noPointer()); !sites.empty())
        finding.origin = ifKnown({sites.front().caller, sites.front().stack});
    if (const std::vector<HolderId>& heads = holders.childrenOf(holders.noPointer());
        !holders.isOfRecording() && !heads.empty()) {
        finding.explanation +=
            fmt::format(" The largest part, {}, is: {}.", formatBytes(holders[heads[0]].held.bytes),
                        holders.describe(holders.outline(heads[0], lost.bytes).chain));
    } else if (finding.origin) {
        const HeldSite most = holders.sitesOf(holders.noPointer()).front();
        finding.explanation +=
            fmt::format(" The largest part, {}, is from {}.", withMargin(most.bytes, most.margin),
                        facts.describe(*finding.origin));
    }
    for (const std::string& doubt : holders.doubts()) finding.explanation += " " + doubt;
    finding.remedy =
        fmt::format("Free these blocks before the last pointer to them is dropped. {}{}",
                    holders.isOfRecording() ? ""
                                            : "`--contents` shows what is in them, and `heapscape record "
                                              "--scan` names the line that makes them. ",
                    kDisguisedPointers);
    return finding;
}

}  // namespace

void reviseByPointerScan(const Facts& facts, Findings& findings) {
    const std::optional<HolderTree> holders = holdersFor(facts);
    if (!holders) return;
    Bytes explained;
    for (Finding& finding : findings) {
        if (finding.cause == Cause::LiveGrowth && finding.origin)
            explained += tellLeakFromCache(facts, *holders, finding);
    }
    const PointerScan& scan = holders->scan();
    // The pointer to them may well lie in what could not be read.
    if (holders->noPointer() == HolderId::None || explained >= fraction(scan.unreachable.bytes, 2) ||
        scan.unreadable >= fraction(scan.unreachable.bytes, kLeastUnreachableShare))
        return;
    if (scan.unreachable.bytes < kLeastUnreachable) return;
    Finding finding = unreachableBlocks(facts, *holders);
    const Bytes whole = facts.measured ? facts.split().total : facts.census->live;
    if (finding.bytes >= std::max(kLeastUnreachable, fraction(whole, kLeastUnreachableShare)))
        findings.push_back(std::move(finding));
}

}  // namespace heapscape::analysis
