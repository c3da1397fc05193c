// The plots that share the map's time axis. Their points are the timeline's, about a thousand for the whole
// run, and those of a SiteCourse wherever one has been worked out.
#pragma once

#include "analysis/sites/site_course.h"
#include "viewer/paint/axes.h"

namespace heapscape::viewer {

// A trace at one instant, from the census that the lists and tables use too.
struct CursorFigures {
    analysis::Instant at{};
    Bytes live{};
    std::optional<analysis::ResidentSplit> split{};
    bool isSampled = false;  // the pages were sampled at this very instant
    bool isScaled = false;   // from a sample of the regions, so that no figure is exact
    std::map<analysis::GroupId, Bytes> groups{};
    std::map<analysis::Holder, analysis::SiteCost> holders{};
};

struct PlotValue {
    double bytes = 0;
    bool isRough = false;
};

struct Series {
    enum class Style : uint8_t { Band, Line, Dashes };  // bands are stacked

    QString name;  // empty for no place in the legend
    QColor colour;
    Style style = Style::Band;
    std::vector<QPointF> points{};  // a position across and a number of bytes, in order
    // Its value at the cursor, which the points only come near. Null if the figures do not have it.
    std::function<std::optional<PlotValue>(const CursorFigures&)> read{};
    bool isEssential = false;  // a narrow legend keeps it, however small its value

    // Nothing before the first point, and a straight line between two.
    std::optional<double> valueAt(double position) const;
};

// The holders that have a colour of their own in a chart of sites, with their hues.
using HolderHues = std::map<analysis::Holder, size_t>;
// Those with the highest peaks. `mapped` are sites that the map has given hues already, in order.
HolderHues huesFor(const analysis::SiteCourse& course, std::span<const analysis::SiteId> mapped = {});

struct Plot {
    // The parts of resident memory, stacked; live bytes alone if the trace has no residency.
    static Plot ofResidentSplit(const map::HeapMap& map, map::Across across, const Theme& theme,
                                const analysis::SiteCourse* detail = nullptr);
    // Live and resident bytes of the largest arenas, or threads; or of one alone.
    static Plot ofArenas(const map::HeapMap& map, map::Across across, const Theme& theme,
                         const analysis::SiteCourse* detail = nullptr,
                         std::optional<analysis::GroupId> only = {});
    // Bytes by site, stacked; or those of one alone.
    static Plot ofSites(const map::HeapMap& map, map::Across across, const Theme& theme,
                        const analysis::SiteCourse& whole, const analysis::SiteCourse* detail,
                        const HolderHues& hues, std::optional<analysis::SiteId> only);

    // Lays another trace's resident heap over it.
    void overlay(const map::HeapMap& other, const QString& name, map::Across across, const Theme& theme);
    // Every series' value at a position, in the order of the series. Without figures, all are rough.
    std::vector<std::optional<PlotValue>> valuesAt(map::Across across, double position,
                                                   const CursorFigures* figures) const;

    QString title;
    QString note;
    std::vector<Series> series;
    double highest = 0;
    double end = 0;  // of the stream
};

QString label(const analysis::Sites& sites, analysis::Holder holder);
QString label(PlotValue value);

// With values, the legend gives them. Where there is too little room, the smallest go first.
Legend legendOf(const Plot& plot, std::span<const std::optional<PlotValue>> values, double width);

// Where the data goes when a plot, with its legend and its gutter, fills `box`.
QRectF plotArea(const QRectF& box);
void paintPlot(const Canvas& canvas, const QRectF& box, const Plot& plot, const Viewport& view,
               std::span<const std::optional<PlotValue>> values = {});

}  // namespace heapscape::viewer
