// A viewport laid on a rectangle of the screen, and the ways of moving it. Time runs right, addresses up.
#pragma once

#include <QRectF>

#include "analysis/map/heap_map.h"

namespace heapscape::viewer {

using map::Viewport;

inline double positionOf(analysis::Instant at, map::Across across) {
    return static_cast<double>(across == map::Across::Time ? raw(at.time) : raw(at.event));
}

struct Projection {
    QRectF area;
    Viewport view;

    double x(double position) const {
        return area.left() + (position - view.from) / view.width() * area.width();
    }
    double y(double offset) const {
        return area.bottom() - (offset - view.low) / view.height() * area.height();
    }
    double y(map::Offset offset) const { return y(static_cast<double>(offset)); }
    double positionAt(double x) const { return view.from + (x - area.left()) / area.width() * view.width(); }
    double offsetAt(double y) const { return view.low + (area.bottom() - y) / area.height() * view.height(); }

    QRectF rectOf(const Viewport& part) const {
        return {QPointF(x(part.from), y(part.high)), QPointF(x(part.to), y(part.low))};
    }
    Viewport viewOf(const QRectF& rect) const {
        return {view.across, positionAt(rect.left()), positionAt(rect.right()), offsetAt(rect.bottom()),
                offsetAt(rect.top())};
    }
};

constexpr double kLeastWidth = 4;    // events or nanoseconds
constexpr double kLeastHeight = 64;  // bytes

// Magnifies by a factor for each axis, keeping one point where it is.
inline Viewport zoomed(const Viewport& view, double position, double offset, double across, double up) {
    across = std::min(across, std::max(1.0, view.width() / kLeastWidth));
    up = std::min(up, std::max(1.0, view.height() / kLeastHeight));
    return {view.across, position - (position - view.from) / across, position + (view.to - position) / across,
            offset - (offset - view.low) / up, offset + (view.high - offset) / up};
}

inline Viewport shifted(const Viewport& view, double across, double up) {
    return {view.across, view.from + across, view.to + across, view.low + up, view.high + up};
}

// The nearest viewport that lies within `whole` and is not too small.
inline Viewport confined(const Viewport& view, const Viewport& whole) {
    const double width = std::min(std::max(view.width(), kLeastWidth), whole.width());
    const double height = std::min(std::max(view.height(), kLeastHeight), whole.height());
    const double from = std::max(whole.from, std::min(view.from, whole.to - width));
    const double low = std::max(whole.low, std::min(view.low, whole.high - height));
    return {whole.across, from, width == whole.width() ? whole.to : from + width, low, low + height};
}

// Holds all of both, so that two traces are drawn with the same bytes and events to a pixel.
inline Viewport united(const Viewport& a, const Viewport& b) {
    return {a.across, std::min(a.from, b.from), std::max(a.to, b.to), std::min(a.low, b.low),
            std::max(a.high, b.high)};
}

}  // namespace heapscape::viewer
