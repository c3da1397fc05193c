// A pointer scan (formats/pointer_scan.h) arranged for reading: who holds most, by way of what, and whose
// blocks those are.
#pragma once

#include "analysis/sites/sites.h"
#include "formats/pointer_scan.h"

namespace heapscape::analysis {

bool hasPointerScan(const Heap& heap);
// The time of the last scan at or before the instant, if there is one.
std::optional<Nanoseconds> lastScanAt(const Heap& heap, Instant at);
// The same, or else of the first. A recording has its only one at the end.
std::optional<Nanoseconds> scanShownAt(const Heap& heap, Instant at);

// A holder, with the chain below it in which most of its bytes lie, and then the heavy branches of that.
struct HolderBranch {
    std::vector<HolderId> chain;  // never empty; the amounts are those of the first
    std::vector<HolderBranch> branches{};
};

class HolderTree {
public:
    // Throws Damage.
    HolderTree(const Sites& sites, Nanoseconds time);

    const PointerScan& scan() const { return scan_; }
    const HolderNode& operator[](HolderId id) const { return scan_.holders[raw(id)]; }
    // Whether the blocks were recorded, and so have sites of their own besides their kinds.
    bool isOfRecording() const { return isOfRecording_; }

    // Most bytes first. The roots are the children of HolderId::None.
    const std::vector<HolderId>& childrenOf(HolderId id) const;
    HolderId noPointer() const { return noPointer_; }  // None if every block was reached
    std::vector<HolderId> pathTo(HolderId id) const;   // from its root
    // Branches that hold less than `least` are left out.
    HolderBranch outline(HolderId id, Bytes least) const;
    // One for each site, most bytes first. In an inspection, the sites are the kinds.
    std::vector<HeldSite> sitesOf(HolderId root) const;
    const std::vector<HeldSite>& sites() const { return sites_; }

    // "sessions > pointer table > Session". These are safe for a terminal.
    std::string describe(std::span<const HolderId> chain) const;
    // Why a block without a pointer may be no leak, a sentence each.
    std::vector<std::string> doubts() const;

private:
    PointerScan scan_;
    bool isOfRecording_ = true;
    bool wasExiting_ = false;
    bool isOfCore_ = false;
    HolderId noPointer_ = HolderId::None;
    std::vector<std::vector<HolderId>> children_;  // the roots come last
    std::vector<HeldSite> sites_;
};

// As in `report --json`.
std::string_view nameOf(HolderRole role);
// Text in quotes if most of the bytes are that, and else words in hex. Safe for a terminal.
std::string describeContents(std::string_view bytes);

}  // namespace heapscape::analysis
