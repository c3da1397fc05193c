// The parts of render(). Each takes a raster whose instants and rows are set, and fills in its share.
#pragma once

#include "analysis/map/raster.h"

namespace heapscape::map {

// The coarsest level that is sharp for these columns; none if even the finest is not.
std::optional<size_t> sharpLevel(const HeapMap& map, double eventsPerColumn);

void fillFromLevel(const HeapMap& map, size_t level, Raster& raster, const analysis::Progress& progress);
void fillFromPages(const HeapMap& map, Raster& raster, const analysis::Progress& progress);
void fillFromBlocks(const HeapMap& map, const Classifier& classifier, Raster& raster,
                    const analysis::Progress& progress);
// Needs Cell::live and Cell::used, and the instant at which each row was first used.
void fillResidency(const HeapMap& map, std::span<const EventNumber> firstUses, Raster& raster,
                   const analysis::Progress& progress);
// Needs Cell::live.
void fillUnsampled(const HeapMap& map, Raster& raster);

}  // namespace heapscape::map
