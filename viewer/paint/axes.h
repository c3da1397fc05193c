// Rulers and legends. The map and the plots under it share their margins, so that their times line up.
#pragma once

#include <QPainter>

#include "viewer/paint/projection.h"
#include "viewer/paint/theme.h"

namespace heapscape::viewer {

constexpr double kGutter = 124;  // on the left, for addresses, regions and byte counts
constexpr double kRightMargin = 14;
constexpr double kRulerHeight = 22;
constexpr double kLegendLine = 20;

// What every painting function draws with.
struct Canvas {
    QPainter& painter;
    const Theme& theme;

    // One line, in the small type of labels, shortened to fit. It is centred vertically.
    void text(const QRectF& box, const QString& words, const QColor& colour,
              Qt::Alignment alignment = Qt::AlignLeft) const;
    // The same on a plate of its own, which ends or starts at `anchor`, to be read over a picture.
    void tag(QPointF anchor, const QString& words, const QColor& colour, Qt::Alignment alignment) const;
    double widthOf(const QString& words) const;
    void verticalLine(double x, double top, double bottom, const QColor& colour) const;
    void horizontalLine(double y, double left, double right, const QColor& colour) const;
};

QFont labelFont();

// Below projection.area.
void paintTimeRuler(const Canvas& canvas, const Projection& projection);
// Left of projection.area: regions, offsets within them, and folds.
void paintAddressRuler(const Canvas& canvas, const Projection& projection, const map::HeapMap& map);

struct LegendItem {
    QString name;
    std::vector<QColor> colours;  // one for a swatch; several for a scale, between `name` and `end`
    QString end{};
    bool tick = false;  // it stands for marks above the map, and not for the map's colours
};
using Legend = std::vector<LegendItem>;

// Flows over as many lines as `box` has room for. What does not fit is counted.
void paintLegend(const Canvas& canvas, const QRectF& box, const Legend& legend);
double legendHeight(const Legend& legend, double width);

}  // namespace heapscape::viewer
