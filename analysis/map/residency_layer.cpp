// The resident share of each cell. It is measured at the page samples. Between two of them it is
// estimated: rows that fill up come into memory, and rows that are unmapped or purged leave it.
#include "analysis/map/layers.h"

namespace heapscape::map {
namespace {

constexpr size_t kLeastColumnsPerSample = 6;  // reading more samples than this shows nothing more

using Shares = std::vector<uint8_t>;  // by row

Shares sharesOf(const RowSums& sums, const Rows& rows) {
    Shares shares(rows.count());
    sums.forEach([&](size_t row, uint64_t bytes) { shares[row] = share(bytes, rows[row].size()); });
    return shares;
}

class ResidencySweep {
public:
    ResidencySweep(const HeapMap& map, std::span<const EventNumber> firstUses, Raster& raster)
        : map_(map),
          firstUses_(firstUses),
          raster_(raster),
          samples_(map.heap().timeline().splits),
          landmark_(map.zoom().landmarks.begin()) {}

    // Fills the columns from `first` up to a later sample, and returns the next column.
    size_t fillFrom(size_t first) {
        const size_t taken = samplesBy(raster_.instants[first]);
        size_t end = std::min(first + kLeastColumnsPerSample, raster_.columns());
        while (end < raster_.columns() && samplesBy(raster_.instants[end]) == taken) ++end;
        const size_t next =
            std::max(taken + 1, samplesBy(raster_.instants[std::min(end, raster_.columns() - 1)]));

        resident_ = measured(taken);
        const Shares later = measured(std::min(next, samples_.size()));
        const std::span<Cell> last = raster_.column(end - 1);
        const Instant since = taken == 0 ? Instant{} : samples_[taken - 1].at;
        const auto& landmarks = map_.zoom().landmarks;
        landmark_ = std::partition_point(landmarks.begin(), landmarks.end(),
                                         [&](const Landmark& each) { return each.at <= since; });
        for (size_t column = first; column < end; ++column) {
            dropReturned(raster_.instants[column]);
            const std::span<Cell> cells = raster_.column(column);
            for (size_t row = 0; row < cells.size(); ++row) {
                // Blocks that are still there at the next sample show whether they were ever touched.
                const bool witnessed = next <= samples_.size() && last[row].live >= cells[row].live;
                uint8_t& resident = resident_[row];
                if (cells[row].live > resident)
                    resident = std::max(resident, witnessed ? later[row] : cells[row].live);
                // The free bytes of a page come into memory with its first block.
                if (cells[row].used && firstUses_[row] > since.event)
                    resident = std::max(resident, later[row]);
                cells[row].resident = resident;
            }
        }
        return end;
    }

private:
    size_t samplesBy(Instant at) const {
        const auto taken = [&](const analysis::SplitPoint& point) {
            return raster_.view.across == Across::Time ? point.at.time <= at.time
                                                       : point.at.event <= at.event;
        };
        return static_cast<size_t>(std::partition_point(samples_.begin(), samples_.end(), taken) -
                                   samples_.begin());
    }

    // As of the last of the first `count` samples.
    const Shares& measured(size_t count) {
        if (count == measuredCount_) return measured_;
        RowSums sums(raster_.rows);
        if (count != 0) {
            const analysis::Heap& heap = map_.heap();
            const PageSample sample =
                heap.reader().readPageSample(heap.stream().id, samples_[count - 1].sample);
            for (const AddressRange range : sample.resident) sums.add(map_.addresses().offsetsOf(range));
        }
        measuredCount_ = count;
        return measured_ = sharesOf(sums, raster_.rows);
    }

    void dropReturned(Instant until) {
        std::optional<RowSums> returned;
        for (; landmark_ != map_.zoom().landmarks.end() && landmark_->at <= until; ++landmark_) {
            const bool purged = landmark_->kind() == NoteKind::Purge && landmark_->value == 0;
            if (!purged && landmark_->kind() != NoteKind::Unmap) continue;
            if (!returned) returned.emplace(raster_.rows);
            returned->add(map_.addresses().offsetsOf(landmark_->range));
        }
        if (!returned) return;
        const Shares gone = sharesOf(*returned, raster_.rows);
        for (size_t row = 0; row < gone.size(); ++row) resident_[row] -= std::min(resident_[row], gone[row]);
    }

    const HeapMap& map_;
    std::span<const EventNumber> firstUses_;
    Raster& raster_;
    const std::vector<analysis::SplitPoint>& samples_;
    std::vector<Landmark>::const_iterator landmark_;
    Shares resident_;
    Shares measured_;
    size_t measuredCount_ = SIZE_MAX;
};

}  // namespace

void fillResidency(const HeapMap& map, std::span<const EventNumber> firstUses, Raster& raster,
                   const analysis::Progress& progress) {
    ResidencySweep sweep(map, firstUses, raster);
    for (size_t column = 0; column < raster.columns(); column = sweep.fillFrom(column)) {
        if (progress.cancelled()) throw analysis::Cancelled();
    }
    raster.hasResidency = true;
}

}  // namespace heapscape::map
