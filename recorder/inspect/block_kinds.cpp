#include "recorder/inspect/block_kinds.h"

#include "recorder/inspect/kind_tree.h"
#include "recorder/inspect/scan_roots.h"

namespace heapscape::recorder {
namespace {

// A node's label is its shape until it is reached, and then its kind, with these flags.
constexpr uint32_t kReached = 1U << 31;
constexpr uint32_t kShared = 1U << 30;     // two roots of one role lead to it
constexpr uint32_t kPointedAt = 1U << 29;  // by a block that no root leads to
constexpr uint32_t kLabelValue = kPointedAt - 1;

constexpr size_t kStoredReachable = 1500;
constexpr size_t kStoredUnreachable = 500;
constexpr size_t kSamplesOfKind = 3;
constexpr Bytes kSampleBytes{64};

// Gives each block its kind, breadth first.
class Marker {
public:
    Marker(PointerGraph& graph, const BlockIndex& index, KindTree& tree)
        : graph_(graph), index_(index), tree_(tree) {}

    // The roots compete on equal terms for the blocks that no earlier ones hold.
    void markFrom(std::span<const ScanRoot> roots) {
        std::vector<HolderId> ids;
        for (const ScanRoot& root : roots) {
            const HolderRole role = root.rank == ScanRoot::Rank::Mapping  ? HolderRole::Mapping
                                    : root.rank == ScanRoot::Rank::Thread ? HolderRole::Thread
                                                                          : HolderRole::Global;
            ids.push_back(tree_.addRoot(role, root.name, root.module));
        }
        for (const bool doubtful : {false, true}) {
            for (size_t i = 0; i < roots.size(); ++i) {
                for (const Link link : roots[i].links) {
                    if (link.isDoubtful() == doubtful) reach(link.target(), ids[i]);
                }
            }
            followSureLinks();
        }
        followAllLinks();
    }

    // What a shared block leads to is shared too.
    void spreadSharing() {
        drain(shared_, [&](BlockNumber block) {
            graph_.forEachLink(block, [&](Link link) { share(link.target(), kindOf(block)); });
        });
    }

    // A lost structure is named from its head. A ring has none, so any of its blocks will do.
    void markUnreachable() {
        forEachUnreached([&](BlockNumber block) {
            graph_.forEachLink(block, [&](Link link) { graph_[link.target()].label |= kPointedAt; });
        });
        const HolderId noPointer = tree_.addRoot(HolderRole::NoPointer, "no pointer found", "");
        forEachUnreached([&](BlockNumber block) {
            if ((graph_[block].label & kPointedAt) == 0) reach(block, noPointer);
        });
        followAllLinks();
        forEachUnreached([&](BlockNumber block) {
            reach(block, noPointer);
            followAllLinks();
        });
    }

private:
    HolderId kindOf(BlockNumber block) const { return HolderId{graph_[block].label & kLabelValue}; }

    template <typename Visit>
    void forEachUnreached(Visit visit) {
        for (uint32_t block = 0; block < index_.size(); ++block) {
            if ((graph_[BlockNumber{block}].label & kReached) == 0) visit(BlockNumber{block});
        }
    }

    // Visits the queue's blocks, and those that join it meanwhile.
    template <typename Visit>
    void drain(std::vector<BlockNumber>& queue, Visit visit) {
        while (!queue.empty()) visitLevel(queue, visit);
    }

    template <typename Visit>
    void visitLevel(std::vector<BlockNumber>& queue, Visit visit) {
        constexpr size_t kAhead = 8;
        level_.swap(queue);
        queue.clear();
        for (size_t i = 0; i < level_.size(); ++i) {
            if (i + 2 * kAhead < level_.size()) {
                graph_.prefetchNode(level_[i + 2 * kAhead]);
                graph_.prefetchLinks(level_[i + kAhead]);
            }
            visit(level_[i]);
        }
    }

    // Stacks are full of passing and stale pointers, so only a root of the holder's own sort counts.
    void share(BlockNumber block, HolderId from) {
        uint32_t& label = graph_[block].label;
        if ((label & kShared) != 0 || tree_.roleOfRoot(kindOf(block)) != tree_.roleOfRoot(from)) return;
        shared_.push_back(block);
        label |= kShared;
    }

    void reach(BlockNumber block, HolderId from) {
        uint32_t& label = graph_[block].label;
        if ((label & kReached) == 0) {
            label = kReached | raw(tree_.below(from, static_cast<Shape>(label & kLabelValue)));
            reached_.push_back(block);
        } else if (tree_.rootOf(kindOf(block)) != tree_.rootOf(from)) {
            share(block, from);
        }
    }

    void followSureLinks() {
        drain(reached_, [&](BlockNumber block) {
            bool hasDoubtful = false;
            graph_.forEachLink(block, [&, kind = kindOf(block)](Link link) {
                hasDoubtful |= link.isDoubtful();
                if (!link.isDoubtful()) reach(link.target(), kind);
            });
            if (hasDoubtful) doubters_.push_back(block);
        });
    }

    void followAllLinks() {
        for (followSureLinks(); !doubters_.empty(); followSureLinks()) {
            visitLevel(doubters_, [&](BlockNumber block) {
                graph_.forEachLink(block, [&](Link link) {
                    if (!link.isDoubtful()) return;
                    if ((graph_[link.target()].label & kReached) == 0) renameIfText(block);
                    reach(link.target(), kindOf(block));
                });
            });
        }
    }

    // A block that keeps another alive is no string, but a structure that begins with one.
    void renameIfText(BlockNumber block) {
        const HolderId kind = kindOf(block);
        if (tree_.shapeOf(kind) != shapes::ofText()) return;
        uint32_t& label = graph_[block].label;
        label = (label & ~kLabelValue) |
                raw(tree_.below(tree_.parentOf(kind), shapes::ofSize(index_[block].usable())));
    }

    PointerGraph& graph_;
    const BlockIndex& index_;
    KindTree& tree_;
    std::vector<BlockNumber> reached_;   // whose links are still to be followed
    std::vector<BlockNumber> doubters_;  // the same, for their doubtful links
    std::vector<BlockNumber> shared_;
    std::vector<BlockNumber> level_;
};

void addUpHeld(std::vector<HolderNode>& holders) {
    for (size_t i = holders.size(); i-- > 0;) {
        HolderNode& holder = holders[i];
        holder.held += holder.own;
        if (holder.parent == HolderId::None) continue;
        holders[raw(holder.parent)].held += holder.held;
        holders[raw(holder.parent)].exclusive += holder.exclusive;
    }
}

// From blocks that are evenly spread over the kind's.
void sampleContents(const ProcessImage& image, std::span<const FoundHeap> heaps, BlockKinds& kinds) {
    std::vector<uint64_t> untilSample(kinds.holders.size(), UINT64_MAX);
    const auto strideOf = [&](HolderId kind) { return kinds.holders[raw(kind)].own.blocks / kSamplesOfKind; };
    for (const HolderId kind : kinds.heaviest()) untilSample[raw(kind)] = strideOf(kind) / 2;
    for (size_t heap = 0; heap < heaps.size(); ++heap) {
        for (size_t i = 0; i < heaps[heap].blocks.size(); ++i) {
            const HolderId kind = kinds.ofBlocks[heap][i];
            if (untilSample[raw(kind)]-- != 0) continue;
            std::vector<std::string>& contents = kinds.holders[raw(kind)].contents;
            const FoundBlock& block = heaps[heap].blocks[i];
            std::string bytes(raw(std::min(block.usable(), kSampleBytes)), '\0');
            if (image.read(block.address, std::as_writable_bytes(std::span(bytes))) &&
                std::ranges::count(contents, bytes) == 0)
                contents.push_back(std::move(bytes));
            if (contents.size() < kSamplesOfKind)
                untilSample[raw(kind)] = std::max<uint64_t>(strideOf(kind), 1) - 1;
        }
    }
}

Bytes residentSharedMemory(const PageSample& pages) {
    Bytes total;
    if (!pages.detail) return total;
    for (const BackedMapping& mapping : pages.detail->backed) {
        if (mapping.backing == Backing::SharedMemory) total += mapping.resident;
    }
    return total;
}

}  // namespace

HolderId BlockKinds::rootOf(HolderId kind) const {
    while (holders[raw(kind)].parent != HolderId::None) kind = holders[raw(kind)].parent;
    return kind;
}

// A parent holds at least what its child does and has the lower id, so it is never the one left out.
std::vector<HolderId> BlockKinds::heaviest() const {
    std::vector<HolderId> ranked;
    for (uint32_t id = 0; id < holders.size(); ++id) {
        if (holders[id].held.blocks != 0) ranked.push_back(HolderId{id});
    }
    std::ranges::stable_sort(ranked, std::greater(),
                             [&](HolderId id) { return holders[raw(id)].held.bytes; });
    size_t reachable = 0;
    size_t unreachable = 0;
    std::erase_if(ranked, [&](HolderId id) {
        return holders[raw(rootOf(id))].role == HolderRole::NoPointer ? ++unreachable > kStoredUnreachable
                                                                      : ++reachable > kStoredReachable;
    });
    std::ranges::sort(ranked);
    return ranked;
}

BlockKinds findBlockKinds(const ProcessImage& image, std::span<const FoundHeap> heaps,
                          const ScanOptions& options) {
    const BlockIndex index(heaps);
    const ModuleVariables modules(image);
    ShapeNames shapes;
    PointerGraph graph(image, heaps, index, modules, shapes);
    const ScanRoots roots = findScanRoots(image, heaps, index, modules, graph);

    KindTree tree(shapes);
    {
        Marker marker(graph, index, tree);
        for (auto first = roots.roots.begin(); first != roots.roots.end();) {
            const auto end = std::ranges::upper_bound(roots.roots, first->rank, {}, &ScanRoot::rank);
            marker.markFrom({std::exchange(first, end), end});
        }
        marker.spreadSharing();
        marker.markUnreachable();
    }

    BlockKinds kinds = std::move(tree).take();
    uint32_t number = 0;
    for (const FoundHeap& heap : heaps) {
        std::vector<HolderId>& ofBlocks = kinds.ofBlocks.emplace_back();
        ofBlocks.reserve(heap.blocks.size());
        for (const FoundBlock& block : heap.blocks) {
            const uint32_t label = graph[BlockNumber{number++}].label;
            HolderNode& kind = kinds.holders[raw(ofBlocks.emplace_back(HolderId{label & kLabelValue}))];
            kind.own += {1, block.usable()};
            if ((label & kShared) == 0) kind.exclusive += block.usable();
        }
    }
    addUpHeld(kinds.holders);
    kinds.unreadable = graph.unreadable() + roots.unreadable;
    kinds.sharedMemory = residentSharedMemory(image.facts().pages);
    if (options.keepsContents) sampleContents(image, heaps, kinds);
    return kinds;
}

}  // namespace heapscape::recorder
