#include "allocator/arena/bin.h"

namespace heapscape::allocator {
namespace {

SlabShape shapes[kMaxClasses];

// Short slabs drain sooner; long ones need less metadata and fewer trips to the page heap.
constexpr size_t kLeastSlabBytes = 16 * kKiB;
constexpr size_t kWasteShare = 256;

// The shortest slab, of at least the least size, that wastes little at its end.
SlabShape shapeFor(size_t blockSize) {
    const size_t page = geometry.pageSize();
    const size_t longest = Chunk::usablePages() * page / 2;
    size_t bytes = roundUp(larger(blockSize, smaller(kLeastSlabBytes, blockSize * Run::maxBlocks())), page);
    while (bytes % blockSize > bytes / kWasteShare && bytes + page <= longest) bytes += page;
    return {bytes, smaller(bytes / blockSize, Run::maxBlocks())};
}

// Numbers the blocks of one class within their slabs. A local copy stays in registers.
class Numbering {
public:
    explicit Numbering(SizeClass sizeClass)
        : size_(sizeClasses.size(sizeClass)),
          reciprocal_(sizeClasses.reciprocal(sizeClass)),
          usedBytes_(size_ * shapes[indexOf(sizeClass)].blocks) {}

    bool covers(const char* slabStart, const void* block) const {
        return addressOf(block) - addressOf(slabStart) < usedBytes_;
    }

    size_t of(const char* slabStart, const void* block) const {
        const size_t offset = addressOf(block) - addressOf(slabStart);
        const size_t number = offset * reciprocal_ >> 32;
        if (number * size_ != offset || offset >= usedBytes_) dieOfForeignBlock(block);
        return number;
    }

private:
    size_t size_;
    size_t reciprocal_;
    size_t usedBytes_;
};

// Marks the first block as free, and those after it that share its slab, as most do. Gives their number.
HS_INLINE size_t markFree(Run& slab, Numbering numbering, void* const* blocks, size_t count) {
    const char* start = slab.start;
    size_t marked = 0;
    do {
        const size_t number = numbering.of(start, blocks[marked]);
        const uint64_t bit = uint64_t{1} << (number % 64);
        if ((slab.freeBits()[number / 64] & bit) != 0) dieOfDoubleFree(blocks[marked]);
        slab.freeBits()[number / 64] |= bit;
    } while (++marked < count && numbering.covers(start, blocks[marked]));
    return marked;
}

// Takes exactly `count` blocks.
void takeFrom(Run& slab, size_t blockSize, void** end, size_t count) {
    slab.freeBlocks = static_cast<uint16_t>(slab.freeBlocks - count);
    void** const last = end - count;
    for (size_t word = 0; end != last; ++word) {
        char* const base = slab.start + word * 64 * blockSize;
        uint64_t bits = slab.freeBits()[word];
        for (; bits != 0 && end != last; bits &= bits - 1) {
            *--end = base + lowestBit(bits) * blockSize;
            __builtin_prefetch(*end, 1);  // a batch's cache misses overlap; taken singly they would not
        }
        slab.freeBits()[word] = bits;
    }
}

}  // namespace

void chooseSlabShapes() {
    for (size_t index = 1; index < sizeClasses.end(); ++index)
        shapes[index] = shapeFor(sizeClasses.size(classAt(index)));
}

SlabShape heap::slabShape(SizeClass sizeClass) {
    return shapes[indexOf(sizeClass)];
}

void Bin::add(Run& slab, SizeClass sizeClass) {
    size_t blocks = shapes[indexOf(sizeClass)].blocks;
    slab.freeBlocks = static_cast<uint16_t>(blocks);
    freeBlocks_.store(freeBlocks_.load() + blocks);
    for (size_t word = 0; word < Run::maxBlocks() / 64; ++word) {
        slab.freeBits()[word] = blocks >= 64 ? ~uint64_t{0} : (uint64_t{1} << blocks) - 1;
        blocks -= smaller(blocks, 64);
    }
    withRoom_.insert(&slab);
    ++slabs_;
}

size_t Bin::take(SizeClass sizeClass, void** end, size_t count, Run* fresh, Purpose purpose) {
    const Locked locked(mutex_);
    if (fresh != nullptr) add(*fresh, sizeClass);
    size_t taken = 0;
    // A fresh slab goes first even if it is not the lowest: left empty, it would never be given back.
    for (Run* slab = fresh != nullptr ? fresh : withRoom_.lowest(); slab != nullptr && taken < count;
         slab = withRoom_.lowest()) {
        const size_t share = smaller(count - taken, slab->freeBlocks);
        takeFrom(*slab, sizeClasses.size(sizeClass), end - taken, share);
        taken += share;
        if (slab->freeBlocks == 0) withRoom_.remove(slab);
    }
    freeBlocks_.store(freeBlocks_.load() - taken);
    if (purpose == Purpose::Cache && taken != 0) ++fills_;
    return taken;
}

Bin::Returned Bin::give(const Arena& arena, SizeClass sizeClass, void** blocks, size_t count,
                        Purpose purpose) {
    const size_t perSlab = shapes[indexOf(sizeClass)].blocks;
    const Numbering numbering(sizeClass);
    Returned returned{0, nullptr};
    size_t slabsEmptied = 0;
    const Locked locked(mutex_);
    for (size_t i = 0; i < count;) {
        void* block = blocks[i];
        Chunk& chunk = Chunk::of(block);
        if (chunk.arena != &arena) {
            blocks[returned.others++] = blocks[i++];
            continue;
        }
        if (classOfBlock(block) != sizeClass) dieOfDoubleFree(block);
        Run& slab = chunk.runAt(block);
        const size_t marked = markFree(slab, numbering, blocks + i, count - i);
        i += marked;
        if (slab.freeBlocks == 0) withRoom_.insert(&slab);
        slab.freeBlocks = static_cast<uint16_t>(slab.freeBlocks + marked);
        if (slab.freeBlocks == perSlab) {
            withRoom_.remove(&slab);
            slab.next = returned.emptied;
            returned.emptied = &slab;
            ++slabsEmptied;
        }
    }
    slabs_ -= slabsEmptied;
    freeBlocks_.store(freeBlocks_.load() + count - returned.others - slabsEmptied * perSlab);
    if (purpose == Purpose::Cache) ++flushes_;
    return returned;
}

bool Bin::isFree(const void* block, SizeClass sizeClass) {
    const Locked locked(mutex_);
    const Run& slab = Chunk::of(block).runAt(block);
    const size_t index = Numbering(sizeClass).of(slab.start, block);
    return (slab.freeBits()[index / 64] >> (index % 64) & 1) != 0;
}

ClassUsage Bin::usage(SizeClass sizeClass) {
    const Locked locked(mutex_);
    return {slabs_ * shapes[indexOf(sizeClass)].blocks - freeBlocks_.load(), slabs_};
}

void Bin::addUsage(SizeClass sizeClass, ArenaUsage& total) {
    total.smallBytes += usage(sizeClass).blocks * sizeClasses.size(sizeClass);
    const Locked locked(mutex_);
    total.fills += fills_;
    total.flushes += flushes_;
    total.lockWaits += mutex_.waits();
}

void Bin::verify(SizeClass sizeClass) {
    const Locked locked(mutex_);
    size_t freeBlocks = 0;
    withRoom_.forEach([&](const Run& slab) {
        HS_VERIFY(slab.state == Run::State::Slab && classOfBlock(slab.start) == sizeClass);
        HS_VERIFY(slab.start >= withRoom_.lowest()->start);
        int bits = 0;
        for (size_t word = 0; word < Run::maxBlocks() / 64; ++word)
            bits += __builtin_popcountl(slab.freeBits()[word]);
        HS_VERIFY(bits == slab.freeBlocks && bits > 0 && slab.freeBlocks < shapes[indexOf(sizeClass)].blocks);
        freeBlocks += slab.freeBlocks;
    });
    HS_VERIFY(freeBlocks == freeBlocks_.load());
}

}  // namespace heapscape::allocator
