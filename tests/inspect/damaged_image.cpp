#include "tests/inspect/damaged_image.h"

#include <algorithm>
#include <mutex>
#include <set>

namespace heapscape::testing {
namespace {

using recorder::FoundHeap;

std::optional<std::string> brokenPromiseOf(const FoundHeap& heap) {
    const auto areInOrder = [](const auto& items, auto rangeOf) {
        Address last{};
        return std::ranges::all_of(items, [&](const auto& item) {
            const AddressRange range = std::invoke(rangeOf, item);
            return std::exchange(last, range.end) <= range.begin && range.begin < range.end;
        });
    };
    if (!areInOrder(heap.blocks, &recorder::FoundBlock::range))
        return "blocks overlap, are empty or out of order";
    if (!areInOrder(heap.regions, &recorder::FoundRegion::range))
        return "regions overlap, are empty or out of order";
    if (!areInOrder(heap.tables, std::identity())) return "tables overlap, are empty or out of order";
    auto region = heap.regions.begin();
    for (const recorder::FoundBlock& block : heap.blocks) {
        while (region != heap.regions.end() && region->range.end <= block.address) ++region;
        if (region == heap.regions.end() || block.address < region->range.begin ||
            block.range().end > region->range.end)
            return "a block lies in no region";
    }
    return std::nullopt;
}

}  // namespace

DamagedImage::DamagedImage(const ProcessImage& sound, recorder::Walker walker)
    : sound_(sound), walker_(walker) {
    facts_ = sound.facts();
    std::mutex mutex;
    std::set<Address> pages;
    onRead_ = [&](AddressRange range) {
        const std::lock_guard lock(mutex);
        for (Address page{raw(range.begin) / 4096 * 4096}; page < range.end; page += Bytes{4096})
            pages.insert(page);
    };
    if (!walker(*this)) throw Error("the walker finds no heap in the sound image");
    onRead_ = nullptr;
    recorder::MemoryReader memory(sound);
    for (const Address page : pages) {
        std::vector<Address> words;
        memory.forEachWord({page, page + Bytes{4096}}, [&](Address at, uint64_t value) {
            // The program fills its blocks with x.
            if (value != 0 && (value & 0xffff) != 0x7878) words.push_back(at);
        });
        if (!words.empty()) filledWords_.push_back(std::move(words));
    }
}

Address DamagedImage::placeOf(uint16_t page, uint16_t word) const {
    const std::vector<Address>& words = filledWords_[page % filledWords_.size()];
    return words[word % words.size()] + Bytes{word >= 0xe000 ? 8U : 0U};
}

std::optional<std::string> DamagedImage::walkWith(std::span<const WordChange> changes) {
    changed_.clear();
    recorder::MemoryReader memory(sound_);
    for (const WordChange& change : changes) {
        const Address at = placeOf(change.page, change.word);
        const Address other = placeOf(change.otherPage, static_cast<uint16_t>(change.value));
        const uint64_t old = memory.word(at).value_or(0);
        const auto step = static_cast<uint64_t>(int64_t{static_cast<int8_t>(change.small)});
        const uint64_t values[] = {change.value,
                                   0,
                                   old ^ uint64_t{1} << change.small % 64,
                                   old + step,
                                   old + (step << change.value % 32),
                                   raw(at) + 8 * step,
                                   raw(other),
                                   memory.word(other).value_or(0),
                                   memory.word(at + Bytes{8 * step}).value_or(0),
                                   UINT64_MAX << change.small % 64};
        changed_[at] = values[change.kind % std::size(values)];
    }
    try {
        const std::optional<FoundHeap> heap = walker_(*this);
        if (heap && !heap->warnings.empty()) ++noticed_;
        return heap ? brokenPromiseOf(*heap) : std::nullopt;
    } catch (const recorder::BrokenHeap&) {
        ++noticed_;
        return std::nullopt;
    }
}

bool DamagedImage::read(Address address, std::span<std::byte> into) const {
    if (!sound_.read(address, into)) return false;
    const AddressRange range{address, address + Bytes{into.size()}};
    if (onRead_) onRead_(range);
    for (auto it = changed_.lower_bound(Address{raw(address) / 8 * 8});
         it != changed_.end() && it->first < range.end; ++it) {
        for (uint64_t i = 0; i < 8; ++i) {
            if (const Address at = it->first + Bytes{i}; range.contains(at))
                into[raw(at - address)] = static_cast<std::byte>(it->second >> 8 * i);
        }
    }
    return true;
}

}  // namespace heapscape::testing
