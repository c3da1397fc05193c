#include "viewer/paint/plots.h"

#include "analysis/sites/function_names.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

using analysis::GroupSeries;
using analysis::Holder;
using analysis::real;
using analysis::ResidentSplit;
using analysis::SiteCourse;
using Style = Series::Style;

constexpr size_t kMostArenas = 12;

QPointF pointAt(map::Across across, analysis::Instant at, Bytes bytes) {
    return {positionOf(at, across), static_cast<double>(raw(bytes))};
}

Bytes peakOf(const GroupSeries& group) {
    Bytes peak{};
    for (const GroupSeries::Point& point : group.points) peak = std::max(peak, point.totals.live);
    return peak;
}

// A group's series leaves out the points at which nothing changed. Putting back the last of them makes a
// straight line between two points true.
template <typename Points, typename Grid, typename BytesOf>
std::vector<QPointF> heldPoints(const Points& points, const Grid& grid, map::Across across, BytesOf bytesOf) {
    std::vector<QPointF> held;
    auto next = points.begin();
    Bytes bytes{};
    for (const auto& step : grid) {
        for (; next != points.end() && next->at <= step.at; ++next) bytes = bytesOf(*next);
        held.push_back(pointAt(across, step.at, bytes));
    }
    return held;
}

bool isLeftOf(QPointF a, QPointF b) {
    return a.x() < b.x();
}

template <typename BytesAt>
std::vector<QPointF> pointsOf(const SiteCourse& course, map::Across across, BytesAt bytesAt) {
    std::vector<QPointF> points;
    for (size_t i = 0; i < course.instants.size(); ++i)
        points.emplace_back(positionOf(course.instants[i], across), bytesAt(i));
    return points;
}

// The finer points take the place of those among which they lie.
void refine(std::vector<QPointF>& points, const std::vector<QPointF>& finer) {
    const auto first = std::ranges::lower_bound(points, finer.front(), isLeftOf);
    const auto last = std::upper_bound(first, points.end(), finer.back(), isLeftOf);
    if (last - first < std::ssize(finer))
        points.insert(points.erase(first, last), finer.begin(), finer.end());
}

Series liveSeries(const map::HeapMap& map, map::Across across, const Theme& theme, const SiteCourse* detail) {
    Series live{"live", theme.live};
    for (const analysis::LivePoint& point : map.heap().timeline().live)
        live.points.push_back(pointAt(across, point.at, point.live));
    if (detail != nullptr)
        refine(live.points, pointsOf(*detail, across, [&](size_t i) { return real(detail->live[i]); }));
    live.read = [](const CursorFigures& figures) { return PlotValue{real(figures.live), figures.isScaled}; };
    live.isEssential = true;
    return live;
}

template <typename BytesOf>
Series sampledSeries(const map::HeapMap& map, map::Across across, BytesOf bytesOf) {
    Series series;
    for (const analysis::SplitPoint& point : map.heap().timeline().splits)
        series.points.push_back(pointAt(across, point.at, std::invoke(bytesOf, point)));
    return series;
}

template <typename Part>
Series splitSeries(const map::HeapMap& map, map::Across across, const char* name, const QColor& colour,
                   Part part) {
    Series series =
        sampledSeries(map, across, [&](const auto& point) { return std::invoke(part, point.split); });
    series.name = name;
    series.colour = colour;
    series.read = [part](const CursorFigures& figures) -> std::optional<PlotValue> {
        if (!figures.split) return std::nullopt;
        return PlotValue{real(std::invoke(part, *figures.split)), !figures.isSampled};
    };
    return series;
}

// Live bytes and the kernel's total are known far more often than pages are sampled. So between two samples
// the live band follows the one and the top follows the other, and the rest share what lies between.
void fitBetweenSamples(std::vector<Series>& bands, const Series& live, const Series& unwritten,
                       const Series& total) {
    std::vector<QPointF> grid;
    std::ranges::merge(live.points, total.points, std::back_inserter(grid), isLeftOf);
    const std::vector<Series> sampled = bands;
    for (Series& band : bands) band.points.clear();
    for (const QPointF point : grid) {
        const double x = point.x();
        const std::optional<double> outside = sampled.back().valueAt(x);
        if (!outside) continue;
        const double heap = std::max(total.valueAt(x).value_or(0) - *outside, 0.0);
        const double inUse =
            std::clamp(live.valueAt(x).value_or(0) - unwritten.valueAt(x).value_or(0), 0.0, heap);
        double rest = 0;
        for (size_t band = 1; band + 1 < bands.size(); ++band) rest += sampled[band].valueAt(x).value_or(0);
        bands.front().points.emplace_back(x, inUse);
        for (size_t band = 1; band + 1 < bands.size(); ++band)
            bands[band].points.emplace_back(
                x, rest == 0 ? 0 : (heap - inUse) * sampled[band].valueAt(x).value_or(0) / rest);
        bands.back().points.emplace_back(x, *outside);
    }
}

double highestOf(const std::vector<QPointF>& points) {
    return points.empty() ? 0 : std::ranges::max(points, {}, &QPointF::y).y();
}

Series holdersSeries(const SiteCourse& whole, const SiteCourse* detail, map::Across across,
                     const std::function<bool(Holder)>& takes) {
    const auto sum = [&](const SiteCourse& course) {
        std::vector<double> sums(course.instants.size());
        for (const auto& [holder, amounts] : course.holders) {
            if (takes(holder)) std::ranges::transform(sums, amounts, sums.begin(), std::plus());
        }
        return pointsOf(course, across, [&](size_t i) { return sums[i]; });
    };
    Series series{.name = {}, .colour = {}, .points = sum(whole)};
    if (detail != nullptr) refine(series.points, sum(*detail));
    series.read = [takes](const CursorFigures& figures) {
        PlotValue value;
        for (const auto& [holder, each] : figures.holders) {
            if (takes(holder)) value = {value.bytes + each.cost.bytes, value.isRough || each.estimated};
        }
        return value;
    };
    return series;
}

}  // namespace

HolderHues huesFor(const SiteCourse& course, std::span<const analysis::SiteId> mapped) {
    HolderHues hues;
    for (const analysis::SiteId site : mapped) hues.emplace(Holder{site}, hues.size());
    std::multimap<float, Holder, std::greater<>> byPeak;
    for (const auto& [holder, amounts] : course.holders) byPeak.emplace(std::ranges::max(amounts), holder);
    for (const auto& [peak, holder] : byPeak) {
        if (hues.size() == map::kHues || peak < byPeak.begin()->first / 200) break;
        hues.emplace(holder, hues.size());
    }
    return hues;
}

QString label(const analysis::Sites& sites, Holder holder) {
    return label(sites, holder.site) + (holder.maps ? " [mappings]" : "");
}

Plot Plot::ofResidentSplit(const map::HeapMap& map, map::Across across, const Theme& theme,
                           const SiteCourse* detail) {
    const analysis::Timeline& timeline = map.heap().timeline();
    const Series live = liveSeries(map, across, theme, detail);
    if (timeline.splits.empty()) {
        return {"live",
                "this trace does not say what was resident",
                {live},
                real(map.heap().summary().peakLive),
                map.time().end(across)};
    }
    if (!map.heap().knowsParts()) {
        const Series total = splitSeries(map, across, "all of it", theme.outside, &ResidentSplit::total);
        return {
            "resident", "its parts are unknown", {total}, highestOf(total.points), map.time().end(across)};
    }
    Plot plot{"resident", "", {live}, 0, map.time().end(across)};
    const auto add = [&](const char* name, const QColor& colour, auto part) {
        plot.series.push_back(splitSeries(map, across, name, colour, part));
    };
    add("padding", theme.padding, &ResidentSplit::padding);
    add("holes", theme.holes, &ResidentSplit::holes);
    add("retained", theme.retained, &ResidentSplit::retained);
    if (timeline.splits.back().split.metadata) {
        add("metadata", theme.metadata,
            [](const ResidentSplit& split) { return split.metadata.value_or(Bytes{}); });
    }
    add("outside malloc", theme.outside, &ResidentSplit::outsideMalloc);

    Series total = sampledSeries(map, across, [](const auto& point) { return point.split.total; });
    for (const analysis::KernelPoint& point : timeline.kernel)
        total.points.push_back(pointAt(across, point.at, point.anonymous));
    std::ranges::stable_sort(total.points, isLeftOf);
    const Series unwritten = sampledSeries(
        map, across, [](const auto& point) { return analysis::excess(point.live, point.split.live); });
    fitBetweenSamples(plot.series, live, unwritten, total);
    plot.series.push_back({"", blend(theme.live, theme.text, 0.5), Style::Line, live.points});
    plot.highest = highestOf(total.points);
    if (highestOf(unwritten.points) > plot.highest / 10) plot.note = "line: live, with what is not resident";
    return plot;
}

void Plot::overlay(const map::HeapMap& other, const QString& name, map::Across across, const Theme& theme) {
    Series heap = sampledSeries(other, across, [](const auto& point) { return point.split.heap(); });
    if (heap.points.empty()) return;
    highest = std::max(highest, highestOf(heap.points));
    series.push_back({name, theme.text, Style::Line, heap.points, {}, true});
}

Plot Plot::ofSites(const map::HeapMap& map, map::Across across, const Theme& theme, const SiteCourse& whole,
                   const SiteCourse* detail, const HolderHues& hues, std::optional<analysis::SiteId> only) {
    constexpr size_t kLongestName = 26;
    Plot plot{"by site", "", {}, 0, map.time().end(across)};
    const auto add = [&](const QString& name, const QColor& colour,
                         const std::function<bool(Holder)>& takes) {
        Series series = holdersSeries(whole, detail, across, takes);
        series.name = name;
        series.colour = colour;
        if (highestOf(series.points) > 0) plot.series.push_back(std::move(series));
    };
    const auto addHolder = [&](Holder holder, const QColor& colour) {
        const SourceLine line = map.sites().lineOf(holder.site);
        add(label(analysis::shortName(line.function, kLongestName)) +
                (line.line == 0 ? "" : ":" + QString::number(line.line)) + (holder.maps ? " [mappings]" : ""),
            colour, [holder](Holder each) { return each == holder; });
    };
    if (only) {
        for (const Holder holder : {Holder{*only, false}, Holder{*only, true}}) {
            addHolder(holder, hues.contains(holder)
                                  ? theme.hues[hues.at(holder)]
                                  : blend(theme.plot, theme.lit, holder.maps ? 0.55 : 0.75));
        }
    } else {
        for (size_t hue = 0; hue < map::kHues; ++hue) {
            for (const auto& [holder, own] : hues) {
                if (own == hue) addHolder(holder, theme.hues[hue]);
            }
        }
        add("others", theme.hues[map::kUnknownHue], [hues](Holder each) { return !hues.contains(each); });
    }
    if (plot.series.empty()) plot.note = "nothing is held for long enough to show at this zoom";
    for (size_t i = 0; !plot.series.empty() && i < plot.series.front().points.size(); ++i) {
        double sum = 0;
        for (const Series& series : plot.series) sum += series.points[i].y();
        plot.highest = std::max(plot.highest, sum);
    }
    return plot;
}

Plot Plot::ofArenas(const map::HeapMap& map, map::Across across, const Theme& theme, const SiteCourse* detail,
                    std::optional<analysis::GroupId> only) {
    const analysis::Heap& heap = map.heap();
    const analysis::Timeline& timeline = heap.timeline();
    std::vector<std::pair<Bytes, const GroupSeries*>> groups;
    for (const GroupSeries& group : timeline.groups) groups.emplace_back(peakOf(group), &group);
    std::erase_if(groups, [&](const auto& group) {
        return group.first == Bytes{} || (only && only != group.second->id);
    });
    std::stable_sort(groups.begin(), groups.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });

    Plot plot{heap.summary().grouping == analysis::Grouping::ByArena ? "live by arena" : "live by thread",
              "",
              {},
              0,
              map.time().end(across)};
    if (map.hasResidency() && !groups.empty()) plot.note = "dashed: resident";
    if (groups.size() > kMostArenas) plot.title = QString("top %1 of %2").arg(kMostArenas).arg(groups.size());
    groups.resize(std::min(groups.size(), kMostArenas));
    std::sort(groups.begin(), groups.end(),
              [](const auto& a, const auto& b) { return a.second->id < b.second->id; });
    for (const auto& [peak, group] : groups) {
        const QColor colour = theme.hues[map::hueOfGroup(heap, group->id)];
        const analysis::GroupId id = group->id;
        Series live{label(describeGroup(heap, id)), colour, Style::Line,
                    heldPoints(group->points, timeline.live, across,
                               [](const auto& point) { return point.totals.live; })};
        if (detail != nullptr && detail->groups.contains(id))
            refine(live.points,
                   pointsOf(*detail, across, [&](size_t i) { return detail->groups.at(id)[i]; }));
        live.read = [id](const CursorFigures& figures) {
            return PlotValue{figures.groups.contains(id) ? real(figures.groups.at(id)) : 0, figures.isScaled};
        };
        plot.series.push_back(live);
        plot.series.push_back({"", colour, Style::Dashes,
                               heldPoints(group->resident, timeline.splits, across,
                                          [](const auto& point) { return point.resident; })});
    }
    for (const Series& series : plot.series) plot.highest = std::max(plot.highest, highestOf(series.points));
    return plot;
}

}  // namespace heapscape::viewer
