#include "recorder/inspect/kind_tree.h"

#include "analysis/sites/kind_titles.h"

namespace heapscape::recorder {
namespace {

constexpr unsigned kLongestChain = 16;
constexpr size_t kMostWholeChains = 30'000;
// Past this, new kinds are only "block held by" their root.
constexpr size_t kMostKinds = 200'000;
constexpr unsigned kFewestVariedSizes = 4;
constexpr size_t kMostRememberedSteps = 1 << 20;

}  // namespace

HolderId KindTree::addRoot(HolderRole role, std::string name, std::string module) {
    const auto id = static_cast<HolderId>(links_.size());
    links_.push_back({id, id});
    kinds_.titles.push_back(name);
    kinds_.holders.push_back({HolderId::None, role, std::move(name), std::move(module)});
    return id;
}

HolderId KindTree::addStep(HolderId from, Shape shape) {
    HolderId kind = from;
    while (kind != HolderId::None && shapeOf(kind) != shape) kind = parentOf(kind);
    const Ancestry source = links_[raw(from)];
    // Blocks of one size may be anything, so they are one structure only within one class's object.
    if (kind != HolderId::None && !shapes::isClass(shape) && links_[raw(kind)].owner != source.owner)
        kind = HolderId::None;
    if (kind == HolderId::None) kind = fellowEntry(from, shape);
    if (kind == HolderId::None) {
        if (links_.size() >= kMostKinds) return gapBelow(source.root);
        if (!source.shape || (source.depth < kLongestChain && links_.size() < kMostWholeChains))
            return steps_[keyOf(from, shape)] = add(from, shape);
        // The title must not change with the limits, so an owner that is part of it stays in the chain.
        kind = below(gapBelow(shapes::isClass(shape) ? source.root : source.owner), shape);
    }
    if (steps_.size() < kMostRememberedSteps) steps_[keyOf(from, shape)] = kind;
    return kind;
}

// The chains of a hash table whose entries vary in size would give a kind for every order of the sizes.
HolderId KindTree::fellowEntry(HolderId from, Shape shape) const {
    const HolderId table = parentOf(from);
    if (table == HolderId::None || shapeOf(table) != shapes::ofTable() || !shapes::isSize(shape) ||
        !shapeOf(from) || !shapes::isSize(*shapeOf(from)) || links_[raw(table)].children < kFewestVariedSizes)
        return HolderId::None;
    const auto fellow = steps_.find(keyOf(table, shape));
    return fellow == steps_.end() ? HolderId::None : fellow->second;
}

HolderId KindTree::gapBelow(HolderId kind) {
    const auto known = gaps_.find(kind);
    return known != gaps_.end() ? known->second : gaps_[kind] = add(kind, std::nullopt);
}

HolderId KindTree::add(HolderId parent, std::optional<Shape> shape) {
    const auto id = static_cast<HolderId>(links_.size());
    ++links_[raw(parent)].children;
    const Ancestry above = links_[raw(parent)];
    const bool isClass = shape && shapes::isClass(*shape);
    links_.push_back({above.root, isClass ? id : above.owner, shape, above.depth + 1});
    std::string name = shape ? shapes_.nameOf(*shape) : "…";
    std::string title = shape ? name : "block";
    if (kinds_.holders[raw(above.root)].role == HolderRole::NoPointer) {
        title += analysis::kNoPointerFound;
    } else if (!isClass) {
        title.append(analysis::kHeldBy).append(kinds_.holders[raw(above.owner)].name);
    }
    kinds_.titles.push_back(std::move(title));
    kinds_.holders.push_back({parent, HolderRole::Blocks, std::move(name)});
    return id;
}

}  // namespace heapscape::recorder
