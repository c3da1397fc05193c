// The split of a trace that has only some regions (formats/region_sample.h).
//
// Two kinds of page are known: those of chosen regions, and those inside large blocks. The kernel also tells
// how many other pages of the heap are resident, and those are divided as the chosen ones are. So each span
// in a chosen region gets a weight near N, with which the spans add up to the whole heap.
#pragma once

#include <functional>

#include "analysis/resident/page_account.h"

namespace heapscape::analysis {

// Drops what lies outside the chosen regions, and gives the rest the weight N.
void keepChosen(std::vector<IdleSpan>& idle, RegionSample sample);

struct SampledHeap {
    const HeapLayout& layout;
    const HeapRanges& ranges;
    const PageSample& pages;
    Bytes live{};  // the estimate from the blocks, which the resident part must not exceed
    std::function<bool(Address page)> holdsBlock;
};

// The account's spans in chosen regions have the weight N. This settles their weights, and adds the estimate.
void estimateUnseenPages(PageAccount& account, const SampledHeap& heap);

}  // namespace heapscape::analysis
