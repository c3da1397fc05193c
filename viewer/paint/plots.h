// The plots that share the map's time axis. Their series are the timeline's, of about a thousand points.
#pragma once

#include "viewer/paint/axes.h"

namespace heapscape::viewer {

struct Series {
    QString name;
    QColor colour;
    std::vector<QPointF> points;  // a position across and a number of bytes, in order
    bool dashed = false;          // a companion of the series before it, with no place in the legend

    // Nothing before the first point, and a straight line between two.
    std::optional<double> valueAt(double position) const;
    bool hasPointAt(double position) const;
};

struct Plot {
    // The parts of resident memory, stacked; live bytes alone if the trace has no residency.
    static Plot ofResidentSplit(const map::HeapMap& map, map::Across across, const Theme& theme);
    // Live and resident bytes of the largest arenas, or threads.
    static Plot ofArenas(const map::HeapMap& map, map::Across across, const Theme& theme);

    QString title;
    QString note;
    bool stacked = false;
    std::vector<Series> series;
    double highest = 0;
    double end = 0;  // of the stream
};

// Where the data goes when a plot, with its legend and its gutter, fills `box`.
QRectF plotArea(const QRectF& box);
// With a cursor, the legend gives the values there.
void paintPlot(const Canvas& canvas, const QRectF& box, const Plot& plot, const Viewport& view,
               std::optional<double> cursor = {});

}  // namespace heapscape::viewer
