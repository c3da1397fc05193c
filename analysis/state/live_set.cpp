#include "analysis/state/live_set.h"

#include <array>
#include <numeric>
#include <utility>

#include "analysis/base/large_vector.h"

namespace heapscape::analysis {
namespace {

// The recent blocks are merged once they number this many, and a quarter of the sorted ones.
constexpr size_t kLeastMerge = size_t{1} << 19;

struct SortKey {
    uint64_t address;
    size_t slot;
};

// A radix sort that skips the digits in which no two addresses differ.
void sortByAddress(std::vector<SortKey>& keys) {
    constexpr unsigned kDigitBits = 11;
    constexpr uint64_t kDigitMask = (1U << kDigitBits) - 1;
    uint64_t varying = 0;
    for (const SortKey& key : keys) varying |= key.address ^ keys.front().address;
    std::vector<SortKey> spare(keys.size());
    while (varying != 0) {
        const int shift = std::countr_zero(varying);
        varying &= ~(kDigitMask << shift);
        std::array<size_t, kDigitMask + 1> starts{};
        for (const SortKey& key : keys) ++starts[key.address >> shift & kDigitMask];
        std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
        for (const SortKey& key : keys) spare[starts[key.address >> shift & kDigitMask]++] = key;
        keys.swap(spare);
    }
}

std::vector<SortKey> sortedKeysOf(const std::vector<LiveBlock>& slots, auto isVacant) {
    std::vector<SortKey> keys;
    keys.reserve(slots.size());
    for (size_t slot = 0; slot < slots.size(); ++slot) {
        if (!isVacant(slots[slot])) keys.push_back({raw(slots[slot].address), slot});
    }
    sortByAddress(keys);
    return keys;
}

}  // namespace

LiveSet::LiveSet(std::vector<LiveBlock> inAddressOrder)
    : sorted_(std::move(inAddressOrder)), sortedSlots_(sorted_.size()), size_(sorted_.size()) {}

LiveBlock* LiveSet::slotOrAdd(const LiveBlock& block) {
    needTable();
    Entry& entry = table_[probe(block.address)];
    if (!entry.isEmpty()) return const_cast<LiveBlock*>(&slotOf(entry));
    const size_t slots = sortedSlots_ + recent_.size();
    if (slots + 1 >= UINT32_MAX) throw std::bad_alloc();
    entry = {tagOf(block.address), static_cast<uint32_t>(slots)};
    reserveLarge(recent_, recent_.size() + 1);
    recent_.push_back(block);
    ++size_;
    const bool mergeIsDue = recent_.size() >= std::max(kLeastMerge, sortedSlots_ / 4);
    if (mergeIsDue) merge();
    if (mergeIsDue || slots > mask_ / 2) rebuildTable();
    return nullptr;
}

const std::vector<LiveBlock>& LiveSet::sorted() {
    if (!ifSorted()) {
        merge();
        table_.clear();
    }
    return sorted_;
}

std::vector<const LiveBlock*> LiveSet::inOrder() const {
    const std::vector<SortKey> keys = sortedKeysOf(recent_, isVacant);
    std::vector<const LiveBlock*> order;
    reserveLarge(order, size_);
    auto key = keys.begin();
    for (const LiveBlock& block : sorted_) {
        if (isVacant(block)) continue;
        for (; key != keys.end() && key->address < raw(block.address); ++key)
            order.push_back(&recent_[key->slot]);
        order.push_back(&block);
    }
    for (; key != keys.end(); ++key) order.push_back(&recent_[key->slot]);
    return order;
}

std::vector<LiveBlock> LiveSet::release() && {
    table_ = std::vector<Entry>();
    merge();
    std::vector<LiveBlock> blocks = std::move(sorted_);
    *this = LiveSet();
    return blocks;
}

// Leaves the table out of date.
void LiveSet::merge() {
    const std::vector<SortKey> keys = sortedKeysOf(recent_, isVacant);
    std::erase_if(sorted_, isVacant);

    // From the back, so that it needs no second array.
    size_t old = sorted_.size();
    reserveLarge(sorted_, old + keys.size());
    sorted_.resize(old + keys.size());
    for (size_t left = keys.size(); left > 0; --left) {
        constexpr size_t kAhead = 8;
        if (left > kAhead) __builtin_prefetch(&recent_[keys[left - kAhead].slot]);
        const SortKey& key = keys[left - 1];
        for (; old > 0 && raw(sorted_[old - 1].address) > key.address; --old)
            sorted_[old + left - 1] = sorted_[old - 1];
        sorted_[old + left - 1] = recent_[key.slot];
    }
    recent_.clear();
    sortedSlots_ = sorted_.size();
}

void LiveSet::rebuildTable() const {
    constexpr size_t kAhead = 16;
    const size_t slots = sortedSlots_ + recent_.size();
    const size_t entries = std::bit_ceil(slots * 5 / 2 + 64);
    table_.clear();
    reserveLarge(table_, entries);
    table_.resize(entries);
    mask_ = table_.size() - 1;
    uint32_t slot = 0;
    for (const std::vector<LiveBlock>* blocks : {&sorted_, &recent_}) {
        for (size_t i = 0; i < blocks->size(); ++i) {
            if (i + kAhead < blocks->size())
                __builtin_prefetch(&table_[homeOf((*blocks)[i + kAhead].address)]);
            size_t position = homeOf((*blocks)[i].address);
            while (!table_[position].isEmpty()) position = (position + 1) & mask_;
            table_[position] = {tagOf((*blocks)[i].address), slot++};
        }
    }
}

}  // namespace heapscape::analysis
