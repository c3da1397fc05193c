// The whole run of a trace whose rolling window has moved, as a row of plots: the resident split, live bytes
// by site, and by arena. They have their own time axis, on which the map's window is marked.
#pragma once

#include "viewer/paint/plots.h"

namespace heapscape::viewer {

class WholeRunPlots {
public:
    WholeRunPlots() = default;
    WholeRunPlots(const analysis::Sites& sites, const Theme& theme);

    // True if the stream has no history.
    bool isEmpty() const { return plots_.empty(); }
    const std::vector<Plot>& plots() const { return plots_; }
    // As many as have room side by side.
    void paint(const Canvas& canvas, const QRectF& box) const;

private:
    std::vector<Plot> plots_;
    Viewport view_;
    double windowBegin_ = 0;
};

}  // namespace heapscape::viewer
