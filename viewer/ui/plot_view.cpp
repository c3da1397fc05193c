#include "viewer/ui/plot_view.h"

#include <QMouseEvent>

#include "viewer/paint/labels.h"
#include "viewer/ui/map_view.h"

namespace heapscape::viewer {
namespace {

constexpr double kLeastStretch = 4;  // pixels

std::optional<analysis::GroupId> chosenGroup(const analysis::BlockFilter& filter) {
    if (filter.arena) return groupOf(analysis::Grouping::ByArena, *filter.arena, {});
    if (filter.thread) return groupOf(analysis::Grouping::ByThread, {}, *filter.thread);
    return std::nullopt;
}

}  // namespace

PlotView::PlotView(Session& session, Findings& findings, Courses& courses, size_t trace, Of of)
    : session_(session), findings_(findings), courses_(courses), trace_(trace), of_(of) {
    constexpr std::array kIds = {"split", "sitePlot", "arenaPlot"};
    constexpr std::array kNames = {"What resident memory is made of, over time",
                                   "Bytes of each site, over time", "Live bytes of each arena, over time"};
    setObjectName(kIds.at(raw(of)) + QString::number(trace));
    setAccessibleName(kNames.at(raw(of)));
    setMinimumHeight(64);
    setMaximumHeight(170);
    setCursor(Qt::IBeamCursor);
    courses.watch([this] { remake(); });
    findings.watch(Findings::kFigures, [this] { update(); });
    session.watch(this, kTraces | kLook, [this] { remake(); });
    session.watch(this, kMotion | kCursor | kFilter, [this] { update(); });
}

Plot PlotView::plotOf(size_t trace) const {
    const map::HeapMap& map = *session_.traces()[trace].map;
    const map::Across across = session_.view().across;
    const Theme& theme = session_.theme();
    const Courses::OfTrace& course = courses_.of(trace);
    if (of_ == Of::Resident) return Plot::ofResidentSplit(map, across, theme, course.detail.get());
    if (of_ == Of::Arenas)
        return Plot::ofArenas(map, across, theme, course.detail.get(), chosenGroup(session_.filter()));
    if (!course.whole) return {"by site", "not charted yet", {}};
    return Plot::ofSites(map, across, theme, *course.whole, course.detail.get(), course.hues,
                         session_.filterFor(trace).site);
}

void PlotView::remake() {
    const std::vector<Trace>& traces = session_.traces();
    plot_ = trace_ < traces.size() ? plotOf(trace_) : Plot{};
    if (traces.size() == 2) {
        // Two traces share a scale here too.
        plot_.highest = std::max(plot_.highest, plotOf(1 - trace_).highest);
        if (of_ == Of::Resident)
            plot_.overlay(*traces[1 - trace_].map, trace_ == 0 ? "B's heap" : "A's heap",
                          session_.view().across, session_.theme());
    }
    update();
}

std::vector<std::optional<PlotValue>> PlotView::values() const {
    auto values =
        plot_.valuesAt(session_.view().across, session_.cursor(), findings_.figuresAtCursor(trace_));
    if (of_ != Of::Resident || session_.traces().size() != 2) return values;
    // The other trace's curve comes last, and has that trace's figures.
    if (const CursorFigures* other = findings_.figuresAtCursor(1 - trace_); other != nullptr && other->split)
        values.back() = {analysis::real(other->split->heap()), !other->isSampled};
    return values;
}

Legend PlotView::legend() const {
    return legendOf(plot_, values(), projection().area.width() - 8);
}

bool PlotView::event(QEvent* event) {
    if (event->type() == QEvent::ToolTip) {
        QString tip = "<p style=\"white-space: pre\">";
        for (const LegendItem& item : legendOf(plot_, values(), INFINITY))
            tip += item.name.toHtmlEscaped() + "<br>";
        setToolTip(tip + "<i>Drag to see what grew.</i></p>");
    }
    return QWidget::event(event);
}

void PlotView::paintEvent(QPaintEvent*) {
    if (trace_ >= session_.traces().size()) return;
    QPainter painter(this);
    const Canvas canvas{painter, session_.theme()};
    const Projection on = projection();
    paintPlot(canvas, rect(), plot_, session_.shown(), values());
    const std::optional<Selection>& selection = session_.selection();
    if (drag_ == Drag::Stretch) {
        paintStretch(canvas, on, on.positionAt(std::min(pressedAt_, pointer_)),
                     on.positionAt(std::max(pressedAt_, pointer_)));
    } else if (selection && selection->area.width() < session_.whole().width()) {
        paintStretch(canvas, on, selection->area.from, selection->area.to);
    }
    paintCursor(canvas, on, session_.cursor());
}

void PlotView::mousePressEvent(QMouseEvent* event) {
    pressedAt_ = pointer_ = event->position().x();
    drag_ = event->modifiers() & Qt::ShiftModifier ? Drag::Cursor : Drag::Pressed;
}

void PlotView::mouseMoveEvent(QMouseEvent* event) {
    pointer_ = event->position().x();
    if (drag_ == Drag::Pressed && std::abs(pointer_ - pressedAt_) >= kLeastStretch) drag_ = Drag::Stretch;
    if (drag_ == Drag::Cursor) session_.setCursor(projection().positionAt(pointer_));
    update();
}

void PlotView::mouseReleaseEvent(QMouseEvent* event) {
    const Projection on = projection();
    const auto [from, to] = std::minmax({on.positionAt(pressedAt_), on.positionAt(event->position().x())});
    const bool overlaps = to > session_.whole().from && from < session_.whole().to;
    if (std::exchange(drag_, Drag::None) == Drag::Stretch && overlaps)
        return findings_.showGrowth(trace_, from, to);
    session_.setCursor(on.positionAt(event->position().x()));
}

void PlotView::wheelEvent(QWheelEvent* event) {
    turnWheel(session_, projection(), *event, true, false);
}

}  // namespace heapscape::viewer
