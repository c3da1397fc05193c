// Adds the lives of blocks up into the cells of a raster, in any order.
//
// A life is a rectangle: some columns by some addresses. It is entered as two changes, one in the column
// where it begins and one where it ends, and the columns are summed from the left once all are in. Turning a
// life into a stroke is most of the work, and any number of threads can do that, each with a Brush of its
// own.
#pragma once

#include "analysis/map/raster.h"

namespace heapscape::map {

struct Stroke {
    uint32_t firstColumn = 0;
    uint32_t endColumn = 0;
    uint32_t firstRow = 0;
    uint32_t lastRow = 0;
    uint64_t firstBytes = 0;  // in the first row
    uint64_t lastBytes = 0;   // in the last, if that is another
    uint64_t birth = 0;       // as a weight
    uint32_t litWeight = 0;
    uint8_t category = 0;
    Light light = Light::No;
};

class Brush {
public:
    Brush(const HeapMap& map, Classifier classifier, const Raster& raster);

    // A block that ends after the last column is taken not to end.
    void add(const analysis::LiveBlock& block, std::optional<EventNumber> died);
    // Whether a column lies between the two. Most short lives have none.
    bool mayShow(EventNumber born, EventNumber died) const {
        return firstColumnAfter(born) != firstColumnAfter(died);
    }

private:
    friend class BlockCanvas;

    uint32_t firstColumnAfter(EventNumber event) const {
        const std::vector<Instant>& instants = raster_.instants;
        if (event < instants.front().event) return 0;
        if (event >= instants.back().event) return static_cast<uint32_t>(instants.size());
        uint32_t column = bucketColumns_[(event - instants.front().event) >> bucketShift_];
        while (instants[column].event <= event) ++column;
        return column;
    }

    Classifier classifier_;
    const Raster& raster_;
    AxisCursor axis_;
    AddressRange shown_;
    EventNumber first_;
    int birthShift_;
    // The events from the first column to the last, in equal buckets: the first column after each one's
    // start.
    int bucketShift_;
    std::vector<uint32_t> bucketColumns_;
    std::vector<Stroke> strokes_;
    std::vector<BlockLife> outlines_;
};

class BlockCanvas {
public:
    BlockCanvas(const HeapMap& map, const Classifier& classifier, Raster& raster);

    // Takes what the brush has gathered.
    void take(Brush& brush);
    // Fills in the cells.
    void finish();

private:
    // Weighted bytes in each cell. The arithmetic wraps, so a stroke is taken away again exactly.
    class Sums {
    public:
        explicit Sums(const Raster& raster) : raster_(&raster) {}

        void prefetch(const Stroke& stroke) const;
        void add(const Stroke& stroke, uint64_t weight);
        // By row. The columns must be asked for in order, each once.
        const std::vector<uint64_t>& nextColumn();

    private:
        const Raster* raster_;
        // Both are changes since the column before, and are empty until there is one.
        std::vector<uint64_t> bytes_;
        std::vector<uint64_t> covers_;  // and since the row below: the weight that covers the whole row
        std::vector<uint64_t> column_;
        size_t nextCell_ = 0;
    };

    void drawKeys(size_t column, const std::vector<uint64_t>& live);
    void shine(size_t column, const std::vector<uint64_t>& lit, Light light);

    const HeapMap& map_;
    Colouring colouring_;
    Raster& raster_;
    Sums live_;
    Sums births_;
    Sums lit_;
    Sums perhapsLit_;
    std::vector<Sums> categories_;
};

}  // namespace heapscape::map
