// One zoom level as it is being made: its open column, and the columns on their way into a tile.
#pragma once

#include "analysis/index/index_file.h"
#include "analysis/index/zoom_format.h"

namespace heapscape::map {

struct PageSum {
    int32_t bytes = 0;
    int16_t edges = 0;
    bool listed = false;  // among the open column's pages

    void add(const PageSum& other) {
        bytes = static_cast<int32_t>(int64_t{bytes} + other.bytes);
        edges = static_cast<int16_t>(edges + other.edges);
    }
    bool isZero() const { return bytes == 0 && edges == 0; }
};

class LevelWriter {
public:
    LevelWriter(size_t number, EventNumber first) : number_(number), lastColumn_{first, {}} {}

    void setSlots(size_t slots) {
        pending_.resize(slots);
        changed_.resize(slots + 1);
    }
    // Without a branch: whether a page has changed before is hard to predict.
    void add(uint32_t slot, const PageSum& change) {
        PageSum& sum = pending_[slot];
        changed_[changedCount_] = slot;
        changedCount_ += sum.listed ? 0 : 1;
        sum.add(change);
        sum.listed = true;
    }
    const PageSum& pending(size_t slot) const { return pending_[slot]; }

    // Calls pass(slot, change) for each page that the column changed.
    template <typename Pass>
    void closeColumn(Instant at, Pass&& pass) {
        const std::span<const uint32_t> changed(changed_.data(), changedCount_);
        writeColumn(at.event, changed);
        for (const uint32_t slot : changed) pass(slot, std::exchange(pending_[slot], {}));
        changesSinceKey_ += std::exchange(changedCount_, 0);
        lastColumn_ = at;
    }

    bool tileIsFull() const;
    bool keyIsDue() const;
    void putTile(analysis::IndexFile& index, TileKind kind = TileKind::Changes);
    // After putTile(). `state` has every slot's sum as of the last column.
    void putKey(analysis::IndexFile& index, std::span<const PageSum> state);

    Instant lastColumn() const { return lastColumn_; }
    const Level& level() const { return level_; }
    void setStride(uint64_t stride) { level_.stride = stride; }

    void archive(auto& a) {
        a(level_, pending_, changed_, changedCount_, tile_, lastColumn_, changesSinceKey_);
    }

private:
    void writeColumn(EventNumber instant, std::span<const uint32_t> slots) {
        writeColumn(instant, slots, pending_);
    }
    void writeColumn(EventNumber instant, std::span<const uint32_t> slots, std::span<const PageSum> sums);

    size_t number_;
    Level level_;
    std::vector<PageSum> pending_;   // by slot
    std::vector<uint32_t> changed_;  // has room for every slot, and one more
    size_t changedCount_ = 0;
    Blob tile_;
    Instant lastColumn_;
    size_t changesSinceKey_ = 0;
};

}  // namespace heapscape::map
