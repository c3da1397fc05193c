// Reads memory to which a runtime's own pointers lead, and which may be anywhere or nowhere if its state is
// torn. The kernel is asked about each granule once, and again after anything has been unmapped.
#pragma once

#include "recorder/probe/system.h"

namespace heapscape::probe {

class CheckedMemory {
public:
    // Call this before any range is unmapped.
    static void forget() { era.fetch_add(1, std::memory_order_relaxed); }

    // Whether an object of this size could be at `address`: it is aligned, and can be read.
    [[gnu::always_inline]] bool holds(uintptr_t address, size_t bytes) const {
        if ((address & kImpossibleBits) != 0) return false;
        const uintptr_t last = (address + bytes - 1) / machine::kProtectionGranule;
        for (uintptr_t granule = address / machine::kProtectionGranule; granule <= last; ++granule) {
            if (readable[granule % kSlots].load(std::memory_order_relaxed) != (granule | tag_) &&
                !ask(granule)) [[unlikely]]
                return false;
        }
        return true;
    }

    // Only for what holds() has allowed.
    template <typename Value = uintptr_t>
    [[gnu::always_inline]] static Value at(uintptr_t address) {
        Value value;
        __builtin_memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
        return value;
    }

    // 0 if it cannot be read.
    uintptr_t wordAt(uintptr_t address) const { return holds(address, machine::kWord) ? at(address) : 0; }

private:
    static constexpr size_t kSlots = 2048;
    static constexpr unsigned kGranuleBits = 40;
    static constexpr uintptr_t kImpossibleBits =
        ~uintptr_t{0} << machine::kAddressBits | (machine::kWord - 1);

    [[gnu::noinline]] bool ask(uintptr_t granule) const {
        if (!isReadable(granule * machine::kProtectionGranule)) return false;
        readable[granule % kSlots].store(granule | tag_, std::memory_order_relaxed);
        return true;
    }

    [[gnu::visibility("hidden")]] static inline std::atomic<uint64_t> era;
    [[gnu::visibility("hidden")]] static inline std::atomic<uint64_t> readable[kSlots];

    // Never 0, which is what an empty slot holds.
    const uint64_t tag_ = (era.load(std::memory_order_relaxed) << 1 | 1) << kGranuleBits;
};

}  // namespace heapscape::probe
