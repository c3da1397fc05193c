#include "analysis/index/level_writer.h"

#include <cstring>
#include <numeric>

namespace heapscape::map {
namespace {

constexpr size_t kTileBytes = size_t{1} << 20;
constexpr size_t kChangesPerKeyPage = 8;  // keys take about an eighth of a level
constexpr int kMostBytesOfChange = 32767;

PageChange changeOf(uint32_t slot, int bytes, int edges) {
    return {slot * 4 + static_cast<uint32_t>(edges + 1), static_cast<int16_t>(bytes)};
}

}  // namespace

bool LevelWriter::tileIsFull() const {
    return tile_.size() >= kTileBytes;
}

bool LevelWriter::keyIsDue() const {
    return changesSinceKey_ >=
           std::max(kChangesPerKeyPage * pending_.size(), kTileBytes / sizeof(PageChange));
}

void LevelWriter::writeColumn(EventNumber instant, std::span<const uint32_t> slots,
                              std::span<const PageSum> sums) {
    const size_t start = tile_.size();
    tile_.resize(start + sizeof(ColumnHeader) + slots.size() * sizeof(PageChange));
    uint8_t* next = tile_.data() + start + sizeof(ColumnHeader);
    // Only blocks that overlap one another, in a faulty trace, need more than one change.
    std::vector<PageChange> rest;
    for (const uint32_t slot : slots) {
        PageSum sum = sums[slot];
        while (std::abs(int64_t{sum.bytes}) > kMostBytesOfChange || std::abs(sum.edges) > 1) [[unlikely]] {
                const int bytes = std::clamp(sum.bytes, -kMostBytesOfChange, kMostBytesOfChange);
                const int edges = std::clamp<int>(sum.edges, -1, 1);
                rest.push_back(changeOf(slot, bytes, edges));
                sum.add({-bytes, static_cast<int16_t>(-edges)});
            }
        const PageChange change = changeOf(slot, sum.bytes, sum.edges);
        std::memcpy(next, &change, sizeof change);
        next += sizeof change * static_cast<size_t>((sum.bytes | sum.edges) != 0);
    }
    tile_.resize(static_cast<size_t>(next - tile_.data()));
    const auto* restBytes = reinterpret_cast<const uint8_t*>(rest.data());
    tile_.insert(tile_.end(), restBytes, restBytes + rest.size() * sizeof(PageChange));
    const size_t changes = (tile_.size() - start - sizeof(ColumnHeader)) / sizeof(PageChange);
    const ColumnHeader header{raw(instant), static_cast<uint32_t>(changes)};
    std::memcpy(&tile_[start], &header, sizeof header);
}

void LevelWriter::putTile(analysis::IndexFile& index, TileKind kind) {
    if (tile_.empty()) return;
    index.put(tilePart(number_, level_.tiles.size()), tile_, analysis::Packing::None);
    tile_.clear();
    level_.tiles.push_back({lastColumn_.event, kind});
}

void LevelWriter::putKey(analysis::IndexFile& index, std::span<const PageSum> state) {
    constexpr size_t kSlotsPerTile = kTileBytes / sizeof(PageChange);
    for (size_t first = 0; first < state.size(); first += kSlotsPerTile) {
        std::vector<uint32_t> slots(std::min(kSlotsPerTile, state.size() - first));
        std::iota(slots.begin(), slots.end(), static_cast<uint32_t>(first));
        writeColumn(lastColumn_.event, slots, state);
        putTile(index, first == 0 ? TileKind::KeyStart : TileKind::KeyRest);
    }
    changesSinceKey_ = 0;
}

}  // namespace heapscape::map
