#include "analysis/index/leavers.h"

#include "analysis/index/block_columns.h"
#include "analysis/index/zoom_format.h"

namespace heapscape::analysis {
namespace {

std::string leaversSection(EventNumber batch) {
    return "leavers/" + std::to_string(raw(batch));
}

std::string touchedSection(EventNumber batch) {
    return "touched/" + std::to_string(raw(batch));
}

// How many pages a range lies on. An empty one lies on the page of its address.
uint64_t pagesUnder(AddressRange range) {
    const uint64_t last = raw(range.begin) + std::max<uint64_t>(raw(range.size()), 1) - 1;
    return (last >> map::kMapPageLog2) - (raw(range.begin) >> map::kMapPageLog2) + 1;
}

// There are a power of two of bits. Neighbouring pages have neighbouring ones, but each 16 MiB starts at
// random, which keeps arenas off one another's.
template <typename Visit>
[[gnu::always_inline]] inline void forEachBit(size_t bytes, AddressRange range, Visit visit) {
    constexpr unsigned kRunPagesLog2 = 12;
    const uint64_t first = raw(range.begin) >> map::kMapPageLog2;
    const uint64_t pages = pagesUnder(range);
    if (pages >= 8 * bytes) {
        for (size_t byte = 0; byte < bytes; ++byte) visit(byte, uint8_t{0xff});
        return;
    }
    for (uint64_t page = first; page < first + pages; ++page) {
        const uint64_t bit = (page + mix(page >> kRunPagesLog2)) & (8 * bytes - 1);
        visit(bit / 8, static_cast<uint8_t>(1U << bit % 8));
    }
}

}  // namespace

TouchedPages::TouchedPages(const Batch& batch) {
    constexpr uint64_t kMostBytes = 64 << 10;
    constexpr uint64_t kBytesPerBlock = 4;
    constexpr uint64_t kLeastBytes = 512;
    const uint64_t blocks = batch.survivors.size() + batch.departures.size();
    bits_.resize(std::bit_ceil(std::clamp(kBytesPerBlock * blocks, kLeastBytes, kMostBytes)));
    uint8_t* const bits = bits_.data();
    const size_t bytes = bits_.size();
    // Once there have been so many pages, nearly every bit is set.
    uint64_t pagesLeft = 32 * bytes + 2 * blocks;
    const auto touch = [&](Address address, Bytes size) {
        const AddressRange range = map::rangeOf(address, size);
        pagesLeft -= std::min(pagesLeft, pagesUnder(range));
        if (pagesLeft != 0) forEachBit(bytes, range, [&](size_t byte, uint8_t mask) { bits[byte] |= mask; });
    };
    for (const LiveBlock& block : batch.arrivals) touch(block.address, block.size);
    for (const auto& [block, at] : batch.departures) touch(block.address, block.size);
    if (pagesLeft == 0) bits_ = {0xff};
}

TouchedPages::TouchedPages(Blob bits) : bits_(std::move(bits)) {
    if (!std::has_single_bit(bits_.size())) map::throwDamagedIndex();
}

bool TouchedPages::mayOverlap(AddressRange range) const {
    bool touched = false;
    forEachBit(bits_.size(), range, [&](size_t byte, uint8_t mask) { touched |= (bits_[byte] & mask) != 0; });
    return touched;
}

void storeLeavers(IndexFile& index, const Batch& batch) {
    if (batch.events.empty()) return;
    index.put(touchedSection(batch.first), TouchedPages(batch).bits(), Packing::Quick);
    if (batch.displaced.empty())
        return index.put(leaversSection(batch.first), packDepartures(batch.departures), Packing::Quick);
    std::vector<Departure> leavers = batch.departures;
    for (const Departure& lost : batch.displaced) {
        if (batch.madeHere(lost.block)) leavers.push_back(lost);
    }
    std::ranges::inplace_merge(leavers, leavers.begin() + std::ssize(batch.departures), {}, &Departure::at);
    index.put(leaversSection(batch.first), packDepartures(leavers), Packing::Quick);
}

void loadLeavers(const IndexFile& index, EventNumber batch, std::vector<Departure>& leavers) {
    unpackDepartures(index.get(leaversSection(batch)), leavers);
}

TouchedPages loadTouchedPages(const IndexFile& index, EventNumber batch) {
    return TouchedPages(index.get(touchedSection(batch)));
}

}  // namespace heapscape::analysis
