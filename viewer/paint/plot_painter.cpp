// Draws a plot and its legend.
#include <cmath>

#include "viewer/paint/labels.h"
#include "viewer/paint/plots.h"

namespace heapscape::viewer {
namespace {

// The map shows at a position the heap after that event, and so must the plots.
double stateAt(const Plot& plot, map::Across across, double position) {
    return across == map::Across::Events ? std::min(std::floor(position) + 1, plot.end) : position;
}

void paintByteRuler(const Canvas& canvas, const Projection& projection) {
    const auto& [area, view] = projection;
    const auto step = static_cast<double>(
        std::bit_ceil(static_cast<uint64_t>(std::clamp(view.high * 20 / area.height(), 1.0, 0x1p62))));
    for (int tick = 0; tick * step <= view.high; ++tick) {
        const double y = projection.y(tick * step);
        canvas.horizontalLine(y, area.left() - 4, area.right(), canvas.theme.grid);
        canvas.text(
            {area.left() - kGutter,
             std::clamp(y - 7, area.top() - 2, std::max(area.top(), area.bottom() - 11)), kGutter - 8, 14},
            tick == 0 ? "0" : bytesLabel(tick * step), canvas.theme.muted, Qt::AlignRight);
    }
}

void paintSeries(const Canvas& canvas, const Projection& projection, const Plot& plot) {
    const QRectF& area = projection.area;
    const auto samples = static_cast<size_t>(std::max(area.width(), 2.0) / 2) + 1;
    std::vector<double> below(samples);
    std::vector<QPolygonF> tops;
    for (const Series& series : plot.series) {
        QPolygonF& line = tops.emplace_back();
        for (size_t sample = 0; sample < samples && !series.points.empty(); ++sample) {
            const double x =
                area.left() + area.width() * static_cast<double>(sample) / static_cast<double>(samples - 1);
            const double position = projection.positionAt(x);
            if (position > plot.end + 0.5) break;
            const std::optional<double> value =
                series.valueAt(stateAt(plot, projection.view.across, position));
            if (!value) continue;
            const double height = series.style == Series::Style::Band ? below[sample] += *value : *value;
            line.append({x, std::max(projection.y(height), area.top() - 4)});
        }
    }
    canvas.painter.setClipRect(area);
    canvas.painter.setPen(Qt::NoPen);
    for (size_t index = tops.size(); index-- > 0;) {
        QPolygonF& line = tops[index];
        if (line.isEmpty() || plot.series[index].style != Series::Style::Band) continue;
        line << QPointF(line.last().x(), area.bottom()) << QPointF(line.first().x(), area.bottom());
        canvas.painter.setBrush(plot.series[index].colour);
        canvas.painter.drawPolygon(line);
    }
    canvas.painter.setRenderHint(QPainter::Antialiasing);
    for (size_t index = tops.size(); index-- > 0;) {
        const Series& series = plot.series[index];
        if (series.style == Series::Style::Band) continue;
        // A pen wider than one device pixel is many times slower.
        const bool isSolid = series.style == Series::Style::Line;
        canvas.painter.setPen(QPen(series.colour, 0, isSolid ? Qt::SolidLine : Qt::DashLine));
        canvas.painter.drawPolyline(tops[index]);
        if (isSolid && !series.name.isEmpty()) canvas.painter.drawPolyline(tops[index].translated(0, -0.6));
    }
}

// Blank space must not read as no memory.
void paintUnsampled(const Canvas& canvas, const Projection& projection, const Plot& plot) {
    if (plot.series.empty() || plot.series.front().points.empty()) return;
    const double first =
        plot.series.front().points.front().x() - (projection.view.across == map::Across::Events ? 1 : 0);
    QRectF blank = projection.area;
    blank.setRight(std::min(projection.x(first), blank.right()));
    const QString words = "no sample yet";
    if (blank.width() > canvas.widthOf(words))
        canvas.text(blank, words, canvas.theme.muted, Qt::AlignHCenter);
}

}  // namespace

std::optional<double> Series::valueAt(double position) const {
    const auto after = std::partition_point(points.begin(), points.end(),
                                            [&](QPointF point) { return point.x() <= position; });
    if (after == points.begin()) return std::nullopt;
    const QPointF before = *std::prev(after);
    if (after == points.end()) return before.y();
    return std::lerp(before.y(), after->y(), (position - before.x()) / (after->x() - before.x()));
}

std::vector<std::optional<PlotValue>> Plot::valuesAt(map::Across across, double position,
                                                     const CursorFigures* figures) const {
    std::vector<std::optional<PlotValue>> values;
    for (const Series& each : series) {
        const std::optional<double> drawn = each.valueAt(stateAt(*this, across, position));
        values.push_back(figures != nullptr && each.read ? each.read(*figures)
                         : drawn                         ? std::optional(PlotValue{*drawn, true})
                                                         : std::nullopt);
    }
    return values;
}

QString label(PlotValue value) {
    return (value.isRough && value.bytes != 0 ? "≈" : "") + bytesLabel(value.bytes);
}

Legend legendOf(const Plot& plot, std::span<const std::optional<PlotValue>> values, double width) {
    Legend legend;
    std::vector<double> worth;
    for (size_t index = 0; index < plot.series.size(); ++index) {
        const Series& series = plot.series[index];
        if (series.name.isEmpty()) continue;
        const std::optional<PlotValue> value = index < values.size() ? values[index] : std::nullopt;
        legend.push_back({series.name + (value ? " " + label(*value) : ""), {series.colour}});
        // A band that fills much of the plot needs its name, even if it is thin at the cursor.
        const double peak = series.points.empty() ? 0 : std::ranges::max(series.points, {}, &QPointF::y).y();
        worth.push_back(series.isEssential ? INFINITY : (value ? value->bytes : 0) + peak / 8);
    }
    if (!plot.note.isEmpty()) {
        legend.push_back({plot.note, {}});
        worth.push_back(-1);
    }
    Legend shown = legend;
    for (size_t dropped = 0; legend.size() > 1 && legendHeight(shown, width) > kLegendLine;) {
        const auto least = std::min_element(worth.rbegin(), worth.rend()).base() - 1;
        dropped += *least >= 0 ? 1 : 0;
        legend.erase(legend.begin() + (least - worth.begin()));
        worth.erase(least);
        shown = legend;
        if (dropped != 0) shown.push_back({"+" + countLabel(dropped), {}});
    }
    return shown;
}

QRectF plotArea(const QRectF& box) {
    return box.adjusted(kGutter, kLegendLine + 2, -kRightMargin, -4);
}

void paintPlot(const Canvas& canvas, const QRectF& box, const Plot& plot, const Viewport& view,
               std::span<const std::optional<PlotValue>> values) {
    const Projection projection{plotArea(box),
                                {view.across, view.from, view.to, 0, std::max(plot.highest, 1.0) * 1.05}};
    const QRectF& area = projection.area;
    if (area.isEmpty()) return;
    canvas.painter.fillRect(area, canvas.theme.plot);
    if (plot.highest > 0) paintByteRuler(canvas, projection);
    paintUnsampled(canvas, projection, plot);
    canvas.painter.save();
    paintSeries(canvas, projection, plot);
    canvas.painter.restore();

    canvas.text({box.left(), box.top(), kGutter - 22, kLegendLine}, plot.title, canvas.theme.text,
                Qt::AlignRight);
    paintLegend(canvas, {area.left(), box.top(), area.width() - 8, kLegendLine},
                legendOf(plot, values, area.width() - 8));
}

}  // namespace heapscape::viewer
