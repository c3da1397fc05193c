#include "recorder/inspect/kind_store.h"

#include <algorithm>

namespace heapscape::recorder {

FrameId frameNamed(const std::string& name, StackInterner& stacks) {
    uint64_t hash = 0;
    for (const char letter : name) hash = mix(hash + static_cast<uint8_t>(letter));
    return stacks.frame({stacks.module({kKindsModule}), hash >> 1, {{name}}});
}

std::vector<BlockOrigin> internKinds(const BlockKinds& kinds, StackInterner& stacks) {
    std::vector<BlockOrigin> origins(kinds.holders.size());
    std::vector<StackId> chains(kinds.holders.size());  // for what each holder holds
    for (size_t i = 0; i < kinds.holders.size(); ++i) {
        const HolderNode& holder = kinds.holders[i];
        const StackId above = holder.parent == HolderId::None ? StackId::None : chains[raw(holder.parent)];
        if (holder.held != holder.own) chains[i] = stacks.stack(above, frameNamed(holder.name, stacks));
        if (holder.own.blocks == 0) continue;
        const FrameId title = frameNamed(kinds.titles[i], stacks);
        origins[i] = {title, stacks.stack(above, title)};
    }
    return origins;
}

PointerScan summariseKinds(const BlockKinds& kinds, std::span<const BlockOrigin> origins) {
    PointerScan scan{.unreadable = kinds.unreadable, .sharedMemory = kinds.sharedMemory};
    for (const HolderNode& holder : kinds.holders) {
        scan.scanned += holder.own;
        if (holder.role == HolderRole::NoPointer) scan.unreachable = holder.held;
    }
    const std::vector<HolderId> kept = kinds.heaviest();
    for (const HolderId id : kept) {
        HolderNode& holder = scan.holders.emplace_back(kinds.holders[raw(id)]);
        if (holder.parent != HolderId::None)
            holder.parent =
                static_cast<HolderId>(std::ranges::lower_bound(kept, holder.parent) - kept.begin());
        if (origins.empty()) continue;
        holder.caller = origins[raw(id)].caller;
        holder.stack = origins[raw(id)].stack;
    }
    return scan;
}

}  // namespace heapscape::recorder
