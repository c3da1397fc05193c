#include "viewer/paint/whole_run_plots.h"

#include <cmath>

#include "analysis/history/site_trends.h"
#include "analysis/map/colouring.h"
#include "analysis/sites/function_names.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr double kLeastRunPlotWidth = 400;
constexpr size_t kMostRunSeries = 5;

// Bytes at each of some points.
using RunValues = std::vector<double>;

Series runSeries(const QString& name, const QColor& colour, std::span<const HistoryPoint> points,
                 const RunValues& values) {
    Series series{name, colour};
    for (size_t i = 0; i < points.size(); ++i)
        series.points.emplace_back(static_cast<double>(raw(points[i].time)), values[i]);
    return series;
}

// The keys with the highest peaks.
template <typename Key>
std::vector<Key> highestOfRun(const std::map<Key, RunValues>& all) {
    std::vector<std::pair<double, Key>> peaks;
    for (const auto& [key, values] : all) peaks.emplace_back(std::ranges::max(values), key);
    std::ranges::sort(peaks, std::greater());
    std::vector<Key> keys;
    for (const auto& [peak, key] : std::span(peaks).first(std::min(peaks.size(), kMostRunSeries))) {
        if (peak >= peaks.front().first / 100) keys.push_back(key);
    }
    return keys;
}

Plot splitOfRun(const History& points, const Theme& theme) {
    Plot plot;
    plot.title = "whole run";
    plot.end = static_cast<double>(raw(points.back().time));
    const auto add = [&](const char* name, const QColor& colour, auto amountOf) {
        Series series{name, colour};
        for (const HistoryPoint& point : points) {
            if (const std::optional<Bytes> amount = amountOf(point))
                series.points.emplace_back(static_cast<double>(raw(point.time)), analysis::real(*amount));
        }
        if (!series.points.empty()) plot.series.push_back(std::move(series));
    };
    using Split = HistoryPoint::Split;
    const auto partOf = [](auto part) {
        return [part](const HistoryPoint& point) {
            return point.split ? std::optional<Bytes>(*point.split.*part) : std::nullopt;
        };
    };
    add("live", theme.live, partOf(&Split::live));
    add("padding", theme.padding, partOf(&Split::padding));
    add("holes", theme.holes, partOf(&Split::holes));
    add("retained", theme.retained, partOf(&Split::retained));
    add("metadata", theme.metadata, partOf(&Split::metadata));
    add("outside", theme.outside, partOf(&Split::outsideMalloc));
    const bool hasSplit = !plot.series.empty();
    if (!hasSplit)
        add("live", theme.live, [](const HistoryPoint& point) { return std::optional(point.live); });

    // A peak between two points would otherwise not show.
    Series peaks{"peaks", theme.muted, Series::Style::Dashes};
    for (const HistoryPoint& point : points) {
        plot.highest =
            std::max({plot.highest, analysis::real(point.peak.resident),
                      analysis::real(hasSplit ? point.split.value_or(Split{}).total : point.live)});
        if (point.peak.resident == Bytes{}) continue;
        const auto next = &point == &points.back() ? point.time : (&point + 1)->time;
        for (const Nanoseconds time : {point.time, next})
            peaks.points.emplace_back(static_cast<double>(raw(time)), analysis::real(point.peak.resident));
    }
    if (!peaks.points.empty()) plot.series.push_back(std::move(peaks));
    return plot;
}

// It ends with the history: the window has a chart of its own.
Plot sitesOfRun(const analysis::Sites& sites, std::span<const HistoryPoint> points, const Theme& theme) {
    constexpr size_t kLongestName = 22;
    Plot plot;
    plot.title = "by site";
    plot.end = static_cast<double>(raw(points.back().time));
    std::map<analysis::SiteId, RunValues> all;
    RunValues others;
    for (const HistoryPoint& point : points) {
        for (const analysis::SiteCost& each : sitesAt(sites, point)) {
            if (each.site.frame != FrameId::None)
                all.try_emplace(each.site, points.size()).first->second[others.size()] = each.cost.bytes;
        }
        plot.highest = std::max(plot.highest, others.emplace_back(analysis::real(point.live)));
    }
    for (const analysis::SiteId site : highestOfRun(all)) {
        const SourceLine line = sites.lineOf(site);
        const QString name = label(analysis::shortName(line.function, kLongestName)) +
                             (line.line == 0 ? "" : ":" + QString::number(line.line));
        plot.series.push_back(runSeries(name, theme.hues[plot.series.size()], points, all[site]));
        for (size_t i = 0; i < points.size(); ++i) others[i] = std::max(others[i] - all[site][i], 0.0);
    }
    plot.series.push_back(runSeries("others", theme.hues[map::kUnknownHue], points, others));
    return plot;
}

Plot arenasOfRun(const analysis::Heap& heap, const History& points, const Theme& theme) {
    Plot plot;
    plot.title = heap.summary().grouping == analysis::Grouping::ByArena ? "by arena" : "by thread";
    plot.end = static_cast<double>(raw(points.back().time));
    std::map<analysis::GroupId, RunValues> all;
    for (size_t i = 0; i < points.size(); ++i) {
        for (const HistoryPoint::Group& group : points[i].groups) {
            all.try_emplace(analysis::GroupId{group.id}, points.size()).first->second[i] =
                analysis::real(group.live);
            plot.highest = std::max(plot.highest, analysis::real(group.live));
        }
    }
    for (const analysis::GroupId group : highestOfRun(all)) {
        plot.series.push_back(runSeries(label(heap.groupName(group)),
                                        theme.hues[map::hueOfGroup(heap, group)], points, all[group]));
        plot.series.back().style = Series::Style::Line;
    }
    return plot;
}

// In the clock's own steps, since a run may last for weeks.
void paintRunRuler(const Canvas& canvas, const Projection& projection) {
    constexpr double kTickRoom = 64;
    constexpr std::array<std::pair<double, const char*>, 4> kUnits{
        {{86'400e9, "d"}, {3600e9, "h"}, {60e9, "min"}, {1e9, "s"}}};
    const auto& [area, view] = projection;
    const double least = view.width() * kTickRoom / area.width();
    const auto [unit, name] =
        *std::find_if(kUnits.begin(), kUnits.end() - 1, [&](auto each) { return least > each.first / 2; });
    double step = std::ceil(least / unit);
    if (step > 3) step = 5 * std::ceil(step / 5);
    for (double count = std::ceil(view.from / unit / step) * step; count * unit <= view.to; count += step) {
        const double x = projection.x(count * unit);
        canvas.verticalLine(x, area.bottom(), area.bottom() + 4, canvas.theme.muted);
        canvas.text({x - kTickRoom / 2, area.bottom() + 5, kTickRoom, 14},
                    QString("%1 %2").arg(count).arg(name), canvas.theme.muted, Qt::AlignHCenter);
    }
}

}  // namespace

WholeRunPlots::WholeRunPlots(const analysis::Sites& sites, const Theme& theme) {
    const analysis::Heap& heap = sites.heap();
    const analysis::WholeRun run(heap, heap.summary().end);
    if (run.points.size() < 2) return;
    view_ = {map::Across::Time, static_cast<double>(raw(run.points.front().time)),
             static_cast<double>(raw(std::max(run.points.back().time, heap.summary().end.time))), 0, 1};
    windowBegin_ = static_cast<double>(raw(heap.summary().begin.time));
    plots_ = {splitOfRun(run.points, theme), sitesOfRun(sites, run.history(), theme)};
    plots_.front().end = view_.to;
    if (Plot arenas = arenasOfRun(heap, run.points, theme); arenas.series.size() > 1)
        plots_.push_back(std::move(arenas));
}

void WholeRunPlots::paint(const Canvas& canvas, const QRectF& box) const {
    if (isEmpty()) return;
    const size_t shown =
        std::clamp<size_t>(static_cast<size_t>(box.width() / kLeastRunPlotWidth), 1, plots_.size());
    QRectF part(box.left(), box.top(), box.width() / static_cast<double>(shown),
                box.height() - kRulerHeight + 4);
    for (const Plot& plot : std::span(plots_).first(shown)) {
        const Projection projection{plotArea(part), view_};
        const QRectF& area = projection.area;
        if (area.isEmpty()) return;
        paintPlot(canvas, part, plot, view_);
        paintRunRuler(canvas, projection);
        // However short the window, it must show.
        const double x =
            std::clamp(projection.x(windowBegin_), area.left(), std::max(area.left(), area.right() - 3));
        canvas.painter.setPen(canvas.theme.accent);
        canvas.painter.setBrush(Qt::NoBrush);
        canvas.painter.drawRect(QRectF(QPointF(x, area.top()), area.bottomRight() - QPointF(1, 1)));
        if (&plot == plots_.data())
            canvas.tag({area.right() - 5, area.bottom() - 11}, "window", canvas.theme.accent, Qt::AlignRight);
        part.translate(part.width(), 0);
    }
}

}  // namespace heapscape::viewer
