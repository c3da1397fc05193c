// The heap's pages at one page sample, and the split that they give.
#pragma once

#include "analysis/resident/heap_ranges.h"
#include "formats/page_sample.h"

namespace heapscape::analysis {

// What sampled regions say of all the heap's pages; see sampled_pages.h.
struct PageEstimate {
    ResidentSplit parts;  // only live, padding, holes, retained and the margins
    Bytes neverUsed{};    // free pages besides those retained
};

// In address order.
struct PageAccount {
    std::vector<UsedSpan> used;
    std::vector<IdleSpan> idle;
    std::optional<std::vector<IdleSpan>> tables{};  // the allocator's own, where its layout tells them apart
    std::optional<PageEstimate> estimate{};
};

// Divides the kernel's figure among the parts. `metadata` is what the allocator says of its own tables.
ResidentSplit splitOf(const PageAccount& account, Bytes anonymous, std::optional<Bytes> metadata);

}  // namespace heapscape::analysis
