// One size class of one arena: its zones with room, latest first, and its depot of full magazines.
//
// A magazine is an array of free blocks. Threads trade them with the depot by copying, which for so few
// words costs little more than passing a pointer, and means that no empty magazine has to be allocated
// in order to free. The depot may hold other arenas' blocks; it has a fixed size, and the surplus goes
// back to the zones.
#pragma once

#include "allocator/slab/zone.h"

namespace heapscape::allocator {

// The blocks in a magazine of that class; 0 if it has none.
inline size_t magazineRounds(SizeClass sizeClass) {
    return sizeClasses.cacheCapacity(sizeClass) / 2;
}

class alignas(kCacheLine) ZoneClass {
public:
    static constexpr size_t kDepotMagazines = 8;

    // The storage has room for kDepotMagazines.
    void start(SizeClass sizeClass, void** depotStorage);

    bool withdraw(void** magazine);
    bool deposit(void* const* magazine);
    void* takeFromDepot();  // to empty it; null when it is

    // Without the lock, and so only a hint.
    bool hasRoom() const { return freeBlocks_.load() != 0; }
    // As Zone::take, after adding the zone `fresh` unless that is null.
    size_t take(void** end, size_t count, Zone* fresh);

    struct Returned {
        size_t others;  // blocks of other arenas, moved to the front of the array
        Zone* emptied;  // linked by `next`
    };
    Returned give(const Arena& arena, void** blocks, size_t count);

    bool isFree(const void* block);
    bool isInDepot(const void* block);
    ClassUsage usage();
    void addUsage(ArenaUsage& usage);
    void verify();
    Mutex& mutex() { return mutex_; }

private:
    Mutex mutex_;
    SizeClass sizeClass_ = SizeClass::None;
    uint32_t rounds_ = 0;
    uint32_t depotBlocks_ = 0;
    void** depot_ = nullptr;
    ZoneList withRoom_;
    Shared<size_t> freeBlocks_;
    size_t zones_ = 0;
    uint64_t fills_ = 0;
    uint64_t flushes_ = 0;
};

}  // namespace heapscape::allocator
