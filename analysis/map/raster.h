// The map as numbers: a grid of cells, which a painter turns into colours. A column is the heap at one
// instant, so a block that lives and dies between two columns shows only after zooming in.
#pragma once

#include "analysis/map/colouring.h"
#include "analysis/map/rows.h"

namespace heapscape::map {

// 0 for nothing and 255 for everything. A single byte of a row gives 1: small things never vanish.
inline uint8_t share(uint64_t part, uint64_t whole) {
    if (part == 0) return 0;
    return part >= whole
               ? 255
               : static_cast<uint8_t>(1 + 254.0F * static_cast<float>(part) / static_cast<float>(whole));
}

struct Cell {
    uint8_t live = 0;         // the share of the row's bytes that live blocks asked for
    uint8_t resident = 0;     // the share in memory, if the raster has residency
    uint8_t key = 0;          // under a Classifier: the category with most bytes, or the age
    bool used = false;        // a block has been on one of the row's pages by now
    Light light = Light::No;  // the most that a block here has
    uint8_t lit = 0;          // as `live`, of the lit blocks; one in doubt counts by its chance
    uint8_t unsampled = 0;    // the share outside the sampled regions that no known block fills

    bool operator==(const Cell&) const = default;
};

// A block, and the event that released it if that is known.
struct BlockLife {
    analysis::LiveBlock block;
    std::optional<EventNumber> died;
};

struct Raster {
    Viewport view;                  // as asked for; rows.offsets() may be a little more
    std::vector<Instant> instants;  // of the columns
    Rows rows;
    std::vector<Cell> cells;  // column by column, each from the bottom up
    Colouring colouring = Colouring::Fullness;
    bool hasResidency = false;
    bool filtered = false;
    std::vector<BlockLife> outlines;  // the blocks that span several rows and columns

    size_t columns() const { return instants.size(); }
    std::span<Cell> column(size_t number) {
        return std::span(cells).subspan(number * rows.count(), rows.count());
    }
    const Cell& at(size_t column, size_t row) const { return cells[column * rows.count() + row]; }
};

struct RasterRequest {
    Viewport view;
    size_t columns = 1;
    size_t rows = 1;
    Classifier classifier{};
};

// From the cheapest to the dearest.
enum class Source : uint8_t {
    Levels,  // the zoom levels alone: quick at any size, to the nearest page and stride
    Pages,   // and a replay of the events in view: to the nearest page
    // Every block's life: exact, and the only one that can classify or filter. A column that is wider than a
    // segment is moved to the start of one.
    Blocks,
};

// The cheapest source that gives a sharp picture.
Source sharpSource(const HeapMap& map, const RasterRequest& request);

Raster render(const HeapMap& map, const RasterRequest& request, Source source,
              const analysis::Progress& progress);

}  // namespace heapscape::map
