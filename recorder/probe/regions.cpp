#include "recorder/probe/regions.h"

#include <sys/mman.h>

#include <utility>

#include "recorder/probe/image.h"

namespace heapscape::probe {

constinit RegionSample regions;
std::atomic<RegionState> regionStates[RegionSample::kPeriod];
Strays strays;

void chooseRegions(RegionSample sample) {
    if (std::exchange(regions, sample).isWhole() && sample.isWhole()) return;
    for (uint64_t region = 0; region < RegionSample::kPeriod; ++region) {
        const Address start{region << RegionSample::kRegionLog2};
        stateAt(start).store(sample.chooses(start) ? RegionState::Chosen : RegionState::Passed,
                             std::memory_order_relaxed);
    }
}

bool Strays::add(Address block) {
    std::atomic<Slot*>& leaf = leaves_[leafOf(block)];
    if (leaf.load(std::memory_order_acquire) == nullptr) {
        // Neither aligned nor joined to another, so that it gets no huge page.
        const uintptr_t preferred = kPreferredBase + (2 * leafOf(block) + 1) * kLeafBytes + kLeafBytes / 2;
        const long memory = systemCall(SYS_mmap, preferred, kLeafBytes, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory < 0) return false;
        if (Slot* none = nullptr; !leaf.compare_exchange_strong(none, reinterpret_cast<Slot*>(memory)))
            systemCall(SYS_munmap, memory, kLeafBytes);
    }
    if (stateAt(block) == RegionState::Passed) stateAt(block) = RegionState::HasHadStrays;
    leaf.load()[slotOf(block)].store(markOf(block), std::memory_order_relaxed);
    return true;
}

bool Strays::remove(Address block) {
    if (!has(block)) return false;
    leaves_[leafOf(block)].load()[slotOf(block)].store(0, std::memory_order_relaxed);
    return true;
}

void Strays::clear() {
    for (const std::atomic<Slot*>& leaf : leaves_) {
        if (Slot* slots = leaf.load()) systemCall(SYS_madvise, slots, kLeafBytes, MADV_DONTNEED);
    }
}

}  // namespace heapscape::probe
