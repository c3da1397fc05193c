#include "allocator/slab/zone_class.h"

#include <cstring>

namespace heapscape::allocator {

void ZoneClass::start(SizeClass sizeClass, void** depotStorage) {
    sizeClass_ = sizeClass;
    rounds_ = static_cast<uint32_t>(magazineRounds(sizeClass));
    depot_ = depotStorage;
}

bool ZoneClass::withdraw(void** magazine) {
    const Locked locked(mutex_);
    ++fills_;
    if (depotBlocks_ < rounds_) return false;
    depotBlocks_ -= rounds_;
    memcpy(magazine, depot_ + depotBlocks_, rounds_ * sizeof(void*));
    return true;
}

bool ZoneClass::deposit(void* const* magazine) {
    const Locked locked(mutex_);
    ++flushes_;
    if (depotBlocks_ + rounds_ > kDepotMagazines * rounds_) return false;
    memcpy(depot_ + depotBlocks_, magazine, rounds_ * sizeof(void*));
    depotBlocks_ += rounds_;
    return true;
}

void* ZoneClass::takeFromDepot() {
    const Locked locked(mutex_);
    return depotBlocks_ > 0 ? depot_[--depotBlocks_] : nullptr;
}

size_t ZoneClass::take(void** end, size_t count, Zone* fresh) {
    const Locked locked(mutex_);
    if (fresh != nullptr) {
        withRoom_.push(*fresh);
        freeBlocks_.store(freeBlocks_.load() + fresh->freeBlocks());
        ++zones_;
    }
    size_t taken = 0;
    for (Zone* zone = withRoom_.first(); zone != nullptr && taken < count; zone = withRoom_.first()) {
        taken += zone->take(end - taken, count - taken);
        if (zone->freeBlocks() == 0) withRoom_.remove(*zone);
    }
    freeBlocks_.store(freeBlocks_.load() - taken);
    return taken;
}

ZoneClass::Returned ZoneClass::give(const Arena& arena, void** blocks, size_t count) {
    Returned returned{0, nullptr};
    const Locked locked(mutex_);
    size_t freeBlocks = freeBlocks_.load();
    for (size_t i = 0; i < count; ++i) {
        Zone& zone = Zone::of(blocks[i]);
        if (zone.arena != &arena) {
            blocks[returned.others++] = blocks[i];
            continue;
        }
        if (classOfBlock(blocks[i]) != sizeClass_) dieOfDoubleFree(blocks[i]);
        if (zone.freeBlocks() == 0) withRoom_.push(zone);
        zone.give(blocks[i]);
        ++freeBlocks;
        if (zone.isEmpty()) {
            withRoom_.remove(zone);
            zone.next = returned.emptied;
            returned.emptied = &zone;
            freeBlocks -= zone.freeBlocks();
            --zones_;
        }
    }
    freeBlocks_.store(freeBlocks);
    return returned;
}

bool ZoneClass::isFree(const void* block) {
    const Locked locked(mutex_);
    return Zone::of(block).isFree(block);
}

bool ZoneClass::isInDepot(const void* block) {
    const Locked locked(mutex_);
    for (size_t i = 0; i < depotBlocks_; ++i) {
        if (depot_[i] == block) return true;
    }
    return false;
}

ClassUsage ZoneClass::usage() {
    const Locked locked(mutex_);
    return {zones_ * heap::slabShape(sizeClass_).blocks - freeBlocks_.load(), zones_};
}

void ZoneClass::addUsage(ArenaUsage& total) {
    const ClassUsage own = usage();
    const size_t header = Zone::headerBytes(sizeClasses.size(sizeClass_));
    total.smallBytes += own.blocks * sizeClasses.size(sizeClass_);
    total.activeBytes += own.slabs * (geometry.spanSize() - header);
    total.metadataBytes += own.slabs * header;
    const Locked locked(mutex_);
    total.fills += fills_;
    total.flushes += flushes_;
    total.lockWaits += mutex_.waits();
}

void ZoneClass::verify() {
    const Locked locked(mutex_);
    size_t freeBlocks = 0;
    for (Zone* zone = withRoom_.first(); zone != nullptr; zone = zone->next) {
        zone->verify(sizeClass_);
        HS_VERIFY(zone->freeBlocks() > 0 && (zone->next == nullptr || zone->next->previous == zone));
        freeBlocks += zone->freeBlocks();
    }
    HS_VERIFY(freeBlocks == freeBlocks_.load());
    for (size_t i = 0; i < depotBlocks_; ++i) HS_VERIFY(classOfBlock(depot_[i]) == sizeClass_);
}

}  // namespace heapscape::allocator
