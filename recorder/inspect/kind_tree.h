// The kinds of block_kinds.h, made as the chains of pointers are followed.
#pragma once

#include "recorder/inspect/block_kinds.h"
#include "recorder/inspect/block_shapes.h"

namespace heapscape::recorder {

class KindTree {
public:
    explicit KindTree(const ShapeNames& shapes) : shapes_(shapes) {}

    HolderId addRoot(HolderRole role, std::string name, std::string module);
    // The kind of a block of this shape that was reached from one of that kind.
    HolderId below(HolderId from, Shape shape) {
        const auto known = steps_.find(keyOf(from, shape));
        return known != steps_.end() ? known->second : addStep(from, shape);
    }

    HolderId rootOf(HolderId kind) const { return links_[raw(kind)].root; }
    HolderRole roleOfRoot(HolderId kind) const { return kinds_.holders[raw(rootOf(kind))].role; }
    HolderId parentOf(HolderId kind) const { return kinds_.holders[raw(kind)].parent; }
    std::optional<Shape> shapeOf(HolderId kind) const { return links_[raw(kind)].shape; }

    // The holders and their titles, without any amounts.
    BlockKinds take() && { return std::move(kinds_); }

private:
    struct Ancestry {
        HolderId root = HolderId::None;
        HolderId owner = HolderId::None;  // the nearest class at or above it, or else the root
        std::optional<Shape> shape{};     // none for a root or a gap
        unsigned depth = 0;
        unsigned children = 0;
    };

    static uint64_t keyOf(HolderId from, Shape shape) { return uint64_t{raw(from)} << 16 | raw(shape); }
    HolderId addStep(HolderId from, Shape shape);
    HolderId fellowEntry(HolderId from, Shape shape) const;
    HolderId gapBelow(HolderId kind);
    HolderId add(HolderId parent, std::optional<Shape> shape);

    const ShapeNames& shapes_;
    BlockKinds kinds_;
    std::vector<Ancestry> links_;
    tsl::robin_map<uint64_t, HolderId, MixedHash> steps_;
    std::map<HolderId, HolderId> gaps_;  // by their parents
};

}  // namespace heapscape::recorder
