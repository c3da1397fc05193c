// Makes the zoom levels (zoom_format.h) during the one pass that indexes a stream.
//
// Columns widen as the pass goes on: the stride of a level is a fixed share of the events so far, within its
// limits. A column needs only the blocks that outlive it, and the older ones that it ends.
#pragma once

#include "analysis/index/index_part.h"
#include "analysis/index/landmarks.h"
#include "analysis/index/level_writer.h"

namespace heapscape::map {

class ZoomBuilder : public analysis::IndexPart {
public:
    ZoomBuilder(const StreamInfo& stream, analysis::IndexFile& index);

    void begin(std::span<const analysis::LiveBlock> baseline) override;
    void resume(analysis::ArchiveReader& archive) override { archive(*this); }
    void apply(const analysis::Batch& batch) override;
    void flush() override;
    void save(analysis::ArchiveWriter& archive) const override { archive(*this); }
    void describe(analysis::Digest& digest) const override;

    void archive(auto& a) {
        a(summary_, landmarks_, now_, time_, fine_, coarse_, totals_, groups_, used_, largeSpans_);
    }

private:
    struct Cursor;
    struct RecentGroup {
        uint64_t group = UINT64_MAX;
        uint32_t firstSlot = 0;
    };

    uint32_t slotOf(uint64_t page);
    uint32_t firstSlotOf(uint64_t group);
    void applyStretch(const analysis::Batch& batch, uint32_t begin, uint32_t end, Cursor& cursor);
    void change(AddressRange range, int sign);
    void markUsed(AddressRange range, ArenaId arena, EventNumber instant);
    void use(uint64_t firstPage, uint64_t endPage, EventNumber instant, ArenaId arena);
    void useMany(uint64_t first, uint64_t end, EventNumber instant, ArenaId arena);

    Nanoseconds elapsed() const;
    bool isLate(const LevelWriter& writer, Nanoseconds least) const;
    void closeColumns(bool all);
    void putTile(LevelWriter& writer);
    void addNote(const Note& note);
    void addClockPoint(Instant point);

    analysis::IndexFile& index_;
    Nanoseconds startTime_;
    const bool isInspected_;
    ZoomSummary summary_;  // but for what describe() adds
    LandmarkChooser landmarks_;
    EventNumber now_;
    Nanoseconds time_{};
    LevelWriter fine_;
    LevelWriter coarse_;
    std::vector<PageSum> totals_;                           // by slot, as of the coarse level's last column
    tsl::robin_map<uint64_t, uint32_t, MixedHash> groups_;  // the first slot of each
    std::vector<uint64_t> used_;                            // a bit for each slot
    std::map<uint64_t, uint64_t> largeSpans_;               // first page -> end page
    std::vector<RecentGroup> recentGroups_;
    std::vector<uint32_t> chosen_;  // only for its memory
};

}  // namespace heapscape::map
