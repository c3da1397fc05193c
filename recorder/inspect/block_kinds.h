// Who holds the blocks of an image. There are no stacks, so a block is known by its kind: its shape
// (block_shapes.h), and the shapes along the shortest chain of pointers that leads to it from a root.
//
//     sessions > pointer table > Session > string
//
// Kinds form a forest. A chain that comes back to a shape is folded there, so a list or a tree is one kind
// however long it is. Past a limit on their depth and number, new kinds leave out the middle of their chain.
#pragma once

#include "formats/pointer_scan.h"
#include "recorder/inspect/found_heap.h"

namespace heapscape::recorder {

struct ScanOptions {
    bool keepsContents = false;  // of a few blocks of each heavy kind; they may be secrets
};

struct BlockKinds {
    // Every root and every kind, parents first.
    std::vector<HolderNode> holders;
    // For each: the name under which its blocks are listed, such as "string held by Session". It depends only
    // on the shape, and on the nearest class or else the root, so two inspections of a program agree in it.
    std::vector<std::string> titles;
    std::vector<std::vector<HolderId>> ofBlocks;  // for each heap, for each of its blocks
    Bytes unreadable;
    Bytes sharedMemory;

    HolderId rootOf(HolderId kind) const;
    // The holders that are worth storing, in order. With each is its parent.
    std::vector<HolderId> heaviest() const;
};

// Pointers may lead from one heap into another. It reads the heaps once, in order of address and on all
// cores, and takes about 20 bytes for each block.
BlockKinds findBlockKinds(const ProcessImage& image, std::span<const FoundHeap> heaps,
                          const ScanOptions& options);

}  // namespace heapscape::recorder
