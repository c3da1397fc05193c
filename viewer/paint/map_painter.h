// Draws the address map. A picture remembers the viewport that it was made for, so it can stand in,
// stretched, for any other while that is being made.
#pragma once

#include "viewer/paint/axes.h"

namespace heapscape::viewer {

constexpr double kLaneHeight = 16;  // above the map, for what the allocator asked of the kernel

struct MapPicture {
    static MapPicture make(const map::HeapMap& map, const map::RasterRequest& request, map::Source source,
                           const Theme& theme, const analysis::Progress& progress);

    QString legendTitle() const;

    map::Raster raster;
    std::vector<map::Category> categories;
    QImage image;
    Legend legend;
    bool hasGuesses = false;  // at the sites of blocks that have no stack
};

// The background, then the pictures' pixels in turn, then the outlines of the last one's blocks.
void paintMapPictures(const Canvas& canvas, const Projection& projection, const map::HeapMap& map,
                      std::initializer_list<const MapPicture*> pictures);
// All that goes over and around the pixels: rulers, folds, landmarks, the scale, a cut-off end.
void paintMapFurniture(const Canvas& canvas, const Projection& projection, const map::HeapMap& map);

}  // namespace heapscape::viewer
