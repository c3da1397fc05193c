#include "analysis/map/block_canvas.h"

#include <bit>
#include <cmath>

#include "analysis/base/large_vector.h"

namespace heapscape::map {
namespace {

constexpr uint64_t kLeastOutlinedRows = 4;
constexpr uint32_t kLeastOutlinedColumns = 3;
constexpr uint32_t kCertain = 256;  // the weight of a block that surely meets the filter
constexpr uint64_t kColumnBuckets = 8192;

uint64_t eventsOf(const HeapMap& map) {
    return std::max<uint64_t>(map.zoom().end - map.zoom().first, 1);
}

// A row's bytes times their births must fit in a sum.
int birthShiftOf(const HeapMap& map, const Raster& raster) {
    return std::clamp(
        static_cast<int>(std::bit_width(eventsOf(map)) + std::bit_width(raster.rows[0].size())) - 62, 0, 63);
}

}  // namespace

Brush::Brush(const HeapMap& map, Classifier classifier, const Raster& raster)
    : classifier_(std::move(classifier)),
      raster_(raster),
      axis_(map.addresses()),
      shown_(map.addresses().addressesOf(raster.rows.offsets())),
      first_(map.zoom().first),
      birthShift_(birthShiftOf(map, raster)) {
    const std::vector<Instant>& instants = raster.instants;
    const uint64_t width = instants.back().event - instants.front().event;
    bucketShift_ = static_cast<int>(std::bit_width(width / kColumnBuckets));
    for (uint64_t bucket = 0; bucket <= width >> bucketShift_; ++bucket) {
        const EventNumber start = instants.front().event + (bucket << bucketShift_);
        const auto after = std::ranges::upper_bound(instants, start, {}, &Instant::event);
        bucketColumns_.push_back(static_cast<uint32_t>(after - instants.begin()));
    }
}

void Brush::add(const analysis::LiveBlock& block, std::optional<EventNumber> died) {
    const AddressRange range = rangeOf(block.address, block.size);
    if (!range.overlaps(shown_)) return;
    if (died >= raster_.instants.back().event) died.reset();
    Stroke stroke{block.inherited ? 0 : firstColumnAfter(block.born()),
                  died ? firstColumnAfter(*died) : static_cast<uint32_t>(raster_.columns())};
    if (stroke.firstColumn >= stroke.endColumn) return;

    const Rows& rows = raster_.rows;
    const OffsetRange offsets = axis_.offsetsOf(range);
    const Offset begin = std::max(offsets.begin, rows.offsets().begin);
    const Offset end = std::min(offsets.end, rows.offsets().end);
    if (begin >= end) return;
    stroke.lastRow = stroke.firstRow = static_cast<uint32_t>(rows.rowAt(begin));
    stroke.firstBytes = std::min(end, rows[stroke.firstRow].end) - begin;
    if (end > rows[stroke.firstRow].end) {
        stroke.lastRow = static_cast<uint32_t>(rows.rowAt(end - 1));
        stroke.lastBytes = end - rows[stroke.lastRow].begin;
    }
    if (!block.inherited) stroke.birth = (block.born() - first_) >> birthShift_;
    if (!classifier_.categories.empty())
        stroke.category = static_cast<uint8_t>(classifier_.categoryOf(block));
    if (classifier_.lights) stroke.light = classifier_.lights(block, died);
    stroke.litWeight = stroke.light == Light::Perhaps && classifier_.chanceOf
                           ? static_cast<uint32_t>(std::llround(kCertain * classifier_.chanceOf(block)))
                           : kCertain;
    strokes_.push_back(stroke);
    if (raw(block.size) / kLeastOutlinedRows >= rows[0].size() &&
        stroke.endColumn - stroke.firstColumn >= kLeastOutlinedColumns)
        outlines_.push_back({block, died});
}

BlockCanvas::BlockCanvas(const HeapMap& map, const Classifier& classifier, Raster& raster)
    : map_(map),
      colouring_(classifier.colouring),
      raster_(raster),
      live_(raster),
      births_(raster),
      lit_(raster),
      perhapsLit_(raster),
      categories_(classifier.categories.size(), Sums(raster)) {}

void BlockCanvas::take(Brush& brush) {
    constexpr size_t kAhead = 12;
    const std::vector<Stroke>& strokes = brush.strokes_;
    for (size_t i = 0; i < strokes.size(); ++i) {
        const Stroke& ahead = strokes[std::min(i + kAhead, strokes.size() - 1)];
        live_.prefetch(ahead);
        lit_.prefetch(ahead);
        const Stroke& stroke = strokes[i];
        live_.add(stroke, 1);
        if (!categories_.empty()) {
            categories_[ahead.category].prefetch(ahead);
            categories_[stroke.category].add(stroke, 1);
        }
        if (colouring_ == Colouring::Age) births_.add(stroke, stroke.birth);
        if (stroke.light != Light::No)
            (stroke.light == Light::Yes ? lit_ : perhapsLit_).add(stroke, stroke.litWeight);
    }
    raster_.outlines.insert(raster_.outlines.end(), brush.outlines_.begin(), brush.outlines_.end());
    brush.strokes_.clear();
    brush.outlines_.clear();
}

void BlockCanvas::finish() {
    for (size_t column = 0; column < raster_.columns(); ++column) {
        const std::span<Cell> cells = raster_.column(column);
        const std::vector<uint64_t>& live = live_.nextColumn();
        for (size_t row = 0; row < cells.size(); ++row)
            cells[row].live = share(live[row], raster_.rows[row].size());
        drawKeys(column, live);
        shine(column, perhapsLit_.nextColumn(), Light::Perhaps);
        shine(column, lit_.nextColumn(), Light::Yes);
    }
}

void BlockCanvas::drawKeys(size_t column, const std::vector<uint64_t>& live) {
    const std::span<Cell> cells = raster_.column(column);
    std::vector<uint64_t> most(cells.size());
    for (size_t category = 0; category < categories_.size(); ++category) {
        const std::vector<uint64_t>& bytes = categories_[category].nextColumn();
        for (size_t row = 0; row < cells.size(); ++row) {
            if (bytes[row] <= most[row]) continue;
            most[row] = bytes[row];
            cells[row].key = static_cast<uint8_t>(category);
        }
    }
    if (colouring_ != Colouring::Age) return;
    const auto now = static_cast<double>(raster_.instants[column].event - map_.zoom().first);
    const std::vector<uint64_t>& births = births_.nextColumn();
    const int shift = birthShiftOf(map_, raster_);
    for (size_t row = 0; row < cells.size(); ++row) {
        if (live[row] == 0) continue;
        const double birth =
            std::ldexp(static_cast<double>(births[row]) / static_cast<double>(live[row]), shift);
        cells[row].key = ageKey((now - birth) / static_cast<double>(eventsOf(map_)));
    }
}

void BlockCanvas::shine(size_t column, const std::vector<uint64_t>& lit, Light light) {
    const std::span<Cell> cells = raster_.column(column);
    for (size_t row = 0; row < cells.size(); ++row) {
        if (lit[row] == 0) continue;
        Cell& cell = cells[row];
        cell.light = light;
        const int both = cell.lit + share(lit[row], kCertain * raster_.rows[row].size());
        cell.lit = static_cast<uint8_t>(std::min<int>(both, cell.live));
    }
}

inline void BlockCanvas::Sums::prefetch(const Stroke& stroke) const {
    if (!bytes_.empty())
        __builtin_prefetch(&bytes_[stroke.firstColumn * raster_->rows.count() + stroke.firstRow]);
}

inline void BlockCanvas::Sums::add(const Stroke& stroke, uint64_t weight) {
    const size_t rows = raster_->rows.count();
    const auto cellsOf = [&](std::vector<uint64_t>& sums) {
        if (sums.empty()) [[unlikely]] {
            analysis::reserveLarge(sums, (raster_->columns() + 1) * rows);
            sums.resize((raster_->columns() + 1) * rows);
        }
        return sums.data();
    };
    const auto enter = [&](uint64_t* sums, size_t row, uint64_t amount) {
        sums[stroke.firstColumn * rows + row] += amount;
        sums[stroke.endColumn * rows + row] -= amount;
    };
    enter(cellsOf(bytes_), stroke.firstRow, weight * stroke.firstBytes);
    if (stroke.lastRow == stroke.firstRow) return;
    enter(bytes_.data(), stroke.lastRow, weight * stroke.lastBytes);
    if (stroke.lastRow == stroke.firstRow + 1) return;
    enter(cellsOf(covers_), stroke.firstRow + 1, weight);
    enter(covers_.data(), stroke.lastRow, 0 - weight);
}

const std::vector<uint64_t>& BlockCanvas::Sums::nextColumn() {
    column_.resize(raster_->rows.count());
    if (bytes_.empty()) return column_;
    uint64_t covering = 0;
    for (size_t row = 0; row < column_.size(); ++row, ++nextCell_) {
        if (!covers_.empty()) covering += covers_[nextCell_];
        column_[row] += bytes_[nextCell_] + covering * raster_->rows[row].size();
    }
    return column_;
}

}  // namespace heapscape::map
