// What differs from one jemalloc 5 to another, and its own memory, from which that is learnt.
//
// jemalloc keeps its state in "base blocks". Each arena has a chain of them, and lies in the first of its
// chain. A block is aligned to 2 MiB, and begins with its size, a link, and the record of an extent that
// describes what is left of the block. That record tells the release and the number of size classes.
#pragma once

#include <map>

#include "recorder/inspect/loaded_modules.h"
#include "recorder/inspect/walk_limits.h"

namespace heapscape::recorder {

// The start of the record that jemalloc has for each run of pages. A slab's bitmap follows, with a bit set
// for each free block.
struct JemallocRecord {
    static constexpr Bytes kBitmapAt{64};

    uint64_t bits;
    Address address;  // a large block starts a little way into its first page
    uint64_t size;    // with a serial number in the bits below a page
};

struct JemallocBuild {
    bool isBefore53 = false;
    bool hasStepsOf8 = false;  // as in redis; usually sizes go 8, 16, 32, 48
    unsigned pageShift = 12;

    Bytes page() const { return Bytes{uint64_t{1} << pageShift}; }
    unsigned classCount() const { return hasStepsOf8 ? 235 : 232; }
    // Those that slabs serve: below four pages.
    unsigned smallClassCount() const { return (hasStepsOf8 ? 7 : 4) + 4 * (pageShift + 2 - 6); }
    Bytes classSize(unsigned sizeClass) const;

    static ArenaId arenaOf(const JemallocRecord& record) { return static_cast<ArenaId>(record.bits & 0xfff); }
    static bool isSlab(const JemallocRecord& record) { return (record.bits >> 12 & 1) != 0; }
    bool isActive(const JemallocRecord& record) const {
        return (record.bits >> (isBefore53 ? 16 : 17) & (isBefore53 ? 3 : 7)) == 0;
    }
    // With opt.hpa, extents are cut from huge pages whose free parts have no record.
    bool isInHugePage(const JemallocRecord& record) const {
        return !isBefore53 && (record.bits >> 14 & 1) != 0;
    }
    // classCount() for an extent that holds no block.
    unsigned classOf(const JemallocRecord& record) const { return record.bits >> classShift() & 0xff; }
    uint64_t freeCountOf(const JemallocRecord& record) const {
        return record.bits >> (classShift() + 8) & (raw(page()) / 4 - 1);
    }
    AddressRange pagesOf(const JemallocRecord& record) const {
        const Address begin{raw(record.address) >> pageShift << pageShift};
        return {begin, begin + Bytes{record.size >> pageShift << pageShift}};
    }

private:
    unsigned classShift() const { return isBefore53 ? 18 : 20; }
};

// The base blocks to which a module's variables lead.
class JemallocBases {
public:
    struct Block {
        AddressRange range;
        Address firstOfChain;
    };
    // A variable that points into a block.
    struct Link {
        Address variable;
        Address target;
    };

    JemallocBases(const ProcessImage& image, const ImageModule& module, StepBudget& budget);

    // Null if none holds the address.
    const Block* at(Address address) const;
    const std::map<Address, Block>& blocks() const { return blocks_; }
    const std::vector<Link>& links() const { return links_; }
    // Without the page size. Throws BrokenHeap for a release that is not known.
    JemallocBuild build(MemoryReader& memory) const;

private:
    void addChain(const ProcessImage& image, MemoryReader& memory, Address first, StepBudget& budget);

    std::map<Address, Block> blocks_;
    std::vector<Link> links_;
};

}  // namespace heapscape::recorder
