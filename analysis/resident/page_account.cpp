#include "analysis/resident/page_account.h"

namespace heapscape::analysis {
namespace {

// Moves as much of `wanted` as there is out of `from`.
void takeFrom(Bytes& from, Bytes& wanted) {
    const Bytes taken = std::min(from, wanted);
    from -= taken;
    wanted -= taken;
}

PageEstimate addUp(const PageAccount& account) {
    if (account.estimate) return *account.estimate;
    ResidentSplit split;
    for (const UsedSpan& span : account.used) {
        split.live += span.live;
        split.padding += span.occupied - span.live;
        split.holes += span.holes();
    }
    Bytes neverUsed;
    for (const IdleSpan& span : account.idle)
        (span.everUsed ? split.retained : neverUsed) += span.range.size();
    return {split, neverUsed};
}

}  // namespace

ResidentSplit splitOf(const PageAccount& account, Bytes anonymous, std::optional<Bytes> metadata) {
    const PageEstimate pages = addUp(account);
    ResidentSplit split = pages.parts;
    Bytes neverUsed = pages.neverUsed;
    split.total = anonymous;

    // The pages and the total are read moments apart, so the pages can come to more.
    const Bytes heap = split.live + split.padding + split.holes + split.retained + neverUsed;
    Bytes excess = heap - std::min(heap, anonymous);
    for (Bytes* part : {&neverUsed, &split.retained, &split.holes, &split.padding, &split.live})
        takeFrom(*part, excess);
    split.outsideMalloc = anonymous - std::min(heap, anonymous);

    if (account.tables) {
        metadata = Bytes{};
        for (const IdleSpan& span : *account.tables) *metadata += span.bytes();
    }
    // Tables lie in the allocator's mappings where no block has been, or else in mappings of their own.
    if (metadata) {
        Bytes unplaced = *metadata;
        if (!account.tables) takeFrom(neverUsed, unplaced);
        takeFrom(split.outsideMalloc, unplaced);
        split.metadata = *metadata - unplaced;
    }
    split.retained += neverUsed;
    return split;
}

}  // namespace heapscape::analysis
