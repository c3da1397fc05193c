// A pointer scan as a tree of rows: the roots, and under each its sites in a recording, and its kinds.
#pragma once

#include "analysis/map/heap_map.h"
#include "analysis/sites/holder_tree.h"
#include "viewer/paint/sheet.h"

namespace heapscape::viewer {

struct HolderRow {
    Sheet::Row row;  // its name, bytes, blocks and exclusive bytes; its key is that of its site, or 0
    bool isLost = false;
    bool isUnfolded = false;  // on the way to a large part of the heap
    std::vector<HolderRow> below{};
};

std::vector<HolderRow> holderRows(const analysis::Sites& sites, const analysis::HolderTree& holders);
// "No pointer was found to 12 MiB in 300 blocks, at 3 s."
QString describeScan(const map::HeapMap& map, const analysis::HolderTree& holders);

}  // namespace heapscape::viewer
