// Cells from the life of every block in view, which can be classified, filtered and outlined.
#include "analysis/base/parallel.h"
#include "analysis/base/pipeline.h"
#include "analysis/index/checkpoint.h"
#include "analysis/map/block_canvas.h"
#include "analysis/map/layers.h"
#include "analysis/map/narrow_replay.h"
#include "analysis/map/stored_batches.h"

namespace heapscape::map {
namespace {

using analysis::LiveBlock;

// Up to here, following the blocks in view one by one is quicker than reading those of the whole heap.
constexpr uint64_t kMostNarrowBytes = 8 << 20;
constexpr uint64_t kLeastNarrowing = 4;

// Moves each column that is wider than its batch to the start of that, where the index knows every live block
// without the events. Returns, by batch, whether a column is left inside it.
std::vector<bool> alignWithBatches(const ZoomSummary& zoom, std::vector<Instant>& instants) {
    std::vector<bool> hasColumn(zoom.batches.size());
    const std::vector<Instant> wanted = instants;
    for (size_t column = 0; column < wanted.size(); ++column) {
        const EventNumber event = wanted[column].event;
        if (event >= zoom.end) break;
        const size_t batch = zoom.batchAt(event);
        uint64_t width = wanted.size() == 1 ? 0 : UINT64_MAX;
        if (column > 0) width = event - wanted[column - 1].event;
        if (column + 1 < wanted.size()) width = std::min(width, wanted[column + 1].event - event);
        if (width >= zoom.endOfBatch(batch) - zoom.batches[batch])
            instants[column].event = zoom.batches[batch];
        if (instants[column].event != zoom.batches[batch]) hasColumn[batch] = true;
    }
    return hasColumn;
}

void paintNarrowly(const HeapMap& map, AddressRange range, const Classifier& classifier, const Raster& raster,
                   BlockCanvas& canvas, const analysis::Progress& progress) {
    Brush brush(map, classifier, raster);
    NarrowReplay replay(map, range, raster.instants.front().event, progress);
    replay.advanceTo(raster.instants.back().event, [&](const LiveBlock& block, EventNumber event) {
        brush.add(block, event);
        canvas.take(brush);
    });
    for (const LiveBlock& block : replay.live()) brush.add(block, std::nullopt);
    canvas.take(brush);
}

// A block that is live at a column either ends before the next checkpoint after the view, or is in that.
void paintWholeHeap(const HeapMap& map, const Classifier& classifier, Raster& raster, BlockCanvas& canvas,
                    const analysis::Progress& progress) {
    const ZoomSummary& zoom = map.zoom();
    const std::vector<bool> hasColumn = alignWithBatches(zoom, raster.instants);
    const analysis::Checkpoint& checkpoint = map.heap().checkpointAfter(raster.instants.back().event);
    std::vector<std::optional<Brush>> brushes(analysis::Pipeline::slotsFor(analysis::kUsualThreads));
    const auto brushAt = [&](size_t slot) -> Brush& {
        return brushes[slot] ? *brushes[slot] : brushes[slot].emplace(map, classifier, raster);
    };

    if (raster.instants.front().event < checkpoint.at.event) {
        const auto gather = [&](const StoredBatch& batch, size_t slot) {
            Brush& brush = brushAt(slot);
            for (const auto& [block, at] : batch.leavers) brush.add(block, batch.first + at);
            for (const uint32_t at : batch.paired) {
                const uint32_t made = batch.makerOfEnded(at);
                if (made != Pairing::kNoMaker && brush.mayShow(batch.first + made, batch.first + at))
                    brush.add(LiveBlock::madeBy(batch.events[made], batch.first + made), batch.first + at);
            }
        };
        visitStoredBatches(
            map,
            {zoom.batchAt(raster.instants.front().event), zoom.batchAt(checkpoint.at.event - 1) + 1,
             [&](size_t batch) { return bool{hasColumn[batch]}; }, gather,
             [&](const StoredBatch&, size_t slot) { canvas.take(brushAt(slot)); }},
            progress);
    }

    const size_t threads = analysis::threadsFor(checkpoint.liveBlocks);
    const size_t slots = analysis::Pipeline::slotsFor(threads);
    const auto gather = [&](size_t part) {
        std::vector<LiveBlock> blocks;
        readCheckpointPart(map.heap().index(), checkpoint, part, blocks);
        for (const LiveBlock& block : blocks) brushAt(part % slots).add(block, std::nullopt);
    };
    analysis::Pipeline({{gather, false}, {[&](size_t part) { canvas.take(brushAt(part % slots)); }}},
                       checkpoint.parts(), threads)
        .runUpTo(checkpoint.parts(), [&](size_t) { progress.update("Drawing", 1, 1); });
}

}  // namespace

void fillFromBlocks(const HeapMap& map, const Classifier& classifier, Raster& raster,
                    const analysis::Progress& progress) {
    BlockCanvas canvas(map, classifier, raster);
    const OffsetRange shown = raster.rows.offsets();
    const uint64_t events = raster.instants.back().event - raster.instants.front().event;
    // A narrow replay decodes every event in view, which wide columns make needless.
    const bool narrow =
        shown.size() <= std::min(kMostNarrowBytes, map.addresses().size() / kLeastNarrowing) &&
        events / raster.columns() < kSegmentEvents;
    if (narrow) {
        paintNarrowly(map, map.addresses().addressesOf(shown), classifier, raster, canvas, progress);
    } else {
        paintWholeHeap(map, classifier, raster, canvas, progress);
    }
    canvas.finish();
    raster.filtered = static_cast<bool>(classifier.lights);
}

}  // namespace heapscape::map
