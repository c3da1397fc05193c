// The vertical axis of the map: the addresses that a stream ever used, with the gaps folded away.
// A place on it is an offset, in bytes from the bottom. Offsets rise with addresses, keep their place
// within a page, and stay the same for the whole stream. No block spans a fold.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/index/zoom_format.h"

namespace heapscape::map {

using Offset = uint64_t;

struct OffsetRange {
    Offset begin = 0;
    Offset end = 0;

    bool operator==(const OffsetRange&) const = default;
    uint64_t size() const { return end - begin; }
};

// Addresses with no fold among them.
struct Stretch {
    AddressRange addresses;
    Offset offset;

    Offset endOffset() const { return offset + raw(addresses.size()); }
};

struct Region {
    OffsetRange offsets;
    ArenaId arena;     // of the first blocks there
    std::string name;  // empty if the trace tells nothing of it
};

class AddressAxis {
public:
    // Gaps up to this size are left as they are.
    static constexpr Bytes kLargestKeptGap{4 * kMapPage};

    AddressAxis() = default;
    // `breakHeap` is where brk has been, if that is known.
    explicit AddressAxis(std::vector<FirstUse> uses, std::optional<AddressRange> breakHeap = {});

    uint64_t size() const { return stretches_.empty() ? 0 : stretches_.back().endOffset(); }
    const std::vector<Stretch>& stretches() const { return stretches_; }
    const std::vector<Region>& regions() const { return regions_; }

    // An address within a fold lies at the fold.
    Offset offsetOf(Address address) const;
    OffsetRange offsetsOf(AddressRange range) const { return {offsetOf(range.begin), offsetOf(range.end)}; }
    Address addressAt(Offset offset) const;
    AddressRange addressesOf(OffsetRange range) const;
    // The stretch that holds the address, else the last one below it, else the first. Needs size() > 0.
    const Stretch& stretchNear(Address address) const;
    const Region* regionAt(Offset offset) const;

private:
    std::vector<Stretch> stretches_;
    std::vector<Region> regions_;
};

}  // namespace heapscape::map
