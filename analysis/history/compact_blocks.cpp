#include "analysis/history/compact_blocks.h"

#include <utility>

namespace heapscape::analysis {
namespace {

// The table of a large heap is far larger than the cache.
constexpr size_t kFetchAhead = 16;

}  // namespace

size_t CompactBlocks::KindHash::operator()(const Kind& kind) const {
    return mix(mix(uint64_t{raw(kind.caller)} << 32 | raw(kind.stack)) ^
               (uint64_t{raw(kind.thread)} << 32 | uint64_t{raw(kind.arena)} << 8 | kind.stackThinning));
}

size_t CompactBlocks::Shard::home(Address address) const {
    return (mix(raw(address)) >> 32) * slots.size() >> 32;
}

size_t CompactBlocks::Shard::find(Address address) const {
    size_t at = home(address);
    while (slots[at].address != address && slots[at].address != Address{}) at = next(at);
    return at;
}

bool CompactBlocks::Shard::put(const Slot& slot) {
    if (std::exchange(slots[find(slot.address)], slot).address != Address{}) return false;
    if (++used * 5 <= slots.size() * 4) return true;
    for (const Slot& old : std::exchange(slots, std::vector<Slot>(slots.size() * 3 / 2))) {
        if (old.address != Address{}) slots[find(old.address)] = old;
    }
    return true;
}

bool CompactBlocks::Shard::erase(Address address) {
    size_t gap = find(address);
    if (slots[gap].address == Address{}) return false;
    const auto distance = [&](size_t from, size_t to) { return to - from + (to < from ? slots.size() : 0); };
    for (size_t at = next(gap); slots[at].address != Address{}; at = next(at)) {
        if (distance(home(slots[at].address), at) >= distance(gap, at))
            slots[std::exchange(gap, at)] = slots[at];
    }
    slots[gap] = {};
    --used;
    return true;
}

CompactBlocks::Shard& CompactBlocks::shardOf(Address address) {
    constexpr unsigned kNeighbourhoodLog2 = 16;
    return shards_[mix(raw(address) >> kNeighbourhoodLog2) % kShards];
}

// Forced inline, or GCC takes it for a function without effect and drops the call.
[[gnu::always_inline]] inline void CompactBlocks::prefetch(Address address) {
    const Shard& shard = shardOf(address);
    __builtin_prefetch(&shard.slots[shard.home(address)]);
}

uint32_t CompactBlocks::kindOf(const LiveBlock& block) {
    const Kind kind{block.caller, block.stack,
                    grouping_ == Grouping::ByThread ? block.thread : ThreadId::None, block.arena,
                    block.stackThinning};
    const auto [entry, isNew] = kindNumbers_.try_emplace(kind, static_cast<uint32_t>(kinds_.size()));
    if (isNew) kinds_.push_back(kind);
    return entry->second;
}

void CompactBlocks::insert(std::span<const LiveBlock> blocks) {
    for (size_t i = 0; i < blocks.size(); ++i) {
        if (i + kFetchAhead < blocks.size()) prefetch(blocks[i + kFetchAhead].address);
        const LiveBlock& block = blocks[i];
        Shard& shard = shardOf(block.address);
        if (raw(block.size) > UINT16_MAX || block.slack > UINT16_MAX) {
            if (shard.erase(block.address)) --small_;
            large_[block.address] = block;
        } else if (shard.put({block.address, kindOf(block), static_cast<uint16_t>(raw(block.size)),
                              static_cast<uint16_t>(block.slack)})) {
            ++small_;
            large_.erase(block.address);
        }
    }
}

void CompactBlocks::erase(std::span<const Address> addresses) {
    for (size_t i = 0; i < addresses.size(); ++i) {
        if (i + kFetchAhead < addresses.size()) prefetch(addresses[i + kFetchAhead]);
        if (shardOf(addresses[i]).erase(addresses[i])) {
            --small_;
        } else {
            large_.erase(addresses[i]);
        }
    }
}

void CompactBlocks::visit(const std::function<void(std::span<const LiveBlock>)>& onBlocks) const {
    constexpr size_t kAtATime = 1024;
    std::vector<LiveBlock> some;
    const auto add = [&](const LiveBlock& block) {
        some.push_back(block);
        if (some.size() < kAtATime) return;
        onBlocks(some);
        some.clear();
    };
    for (const Shard& shard : shards_) {
        for (const Slot& slot : shard.slots) {
            if (slot.address == Address{}) continue;
            const Kind& kind = kinds_[slot.kind];
            add({.address = slot.address,
                 .size = Bytes{slot.size},
                 .slack = slot.slack,
                 .thread = kind.thread,
                 .caller = kind.caller,
                 .stack = kind.stack,
                 .arena = kind.arena,
                 .stackThinning = kind.stackThinning});
        }
    }
    for (const auto& [address, block] : large_) add(block);
    onBlocks(some);
}

}  // namespace heapscape::analysis
