#include "viewer/ui/map_view.h"

#include <QMouseEvent>

#include "viewer/paint/labels.h"
#include "viewer/ui/findings.h"

namespace heapscape::viewer {
namespace {

constexpr double kDragDistance = 4;
constexpr double kBandReach = 3;  // a click selects this many pixels above and below it
constexpr double kZoomPerNotch = 1.4;

QRectF spanned(QPointF a, QPointF b) {
    return QRectF(a, b).normalized();
}

void paintFrame(const Canvas& canvas, const QRectF& box) {
    canvas.painter.setBrush(Qt::NoBrush);
    canvas.painter.setPen(canvas.theme.plot);
    canvas.painter.drawRect(box.adjusted(-1, -1, 1, 1));
    canvas.painter.setPen(canvas.theme.text);
    canvas.painter.drawRect(box);
}

}  // namespace

void turnWheel(Session& session, const Projection& projection, const QWheelEvent& event, bool across,
               bool up) {
    const QPointF notches = QPointF(event.angleDelta()) / 120;
    const Projection destination{projection.area, session.view()};
    const Viewport view = shifted(session.view(), -notches.x() * session.view().width() / 10, 0);
    const double factor = std::pow(kZoomPerNotch, notches.y());
    session.setView(zoomed(view, destination.positionAt(event.position().x()),
                           destination.offsetAt(event.position().y()), across ? factor : 1, up ? factor : 1));
}

void paintStretch(const Canvas& canvas, const Projection& projection, double from, double to) {
    const QRectF& area = projection.area;
    const double left = std::clamp(projection.x(from), area.left(), area.right());
    const double right = std::clamp(projection.x(to), area.left(), area.right());
    QColor veil = canvas.theme.window;
    veil.setAlpha(130);
    canvas.painter.fillRect(QRectF(area.topLeft(), QPointF(left, area.bottom())), veil);
    canvas.painter.fillRect(QRectF(QPointF(right, area.top()), area.bottomRight()), veil);
    for (const double x : {left, right}) {
        if (x > area.left() && x < area.right())
            canvas.verticalLine(x, area.top(), area.bottom(), canvas.theme.accent);
    }
}

void paintCursor(const Canvas& canvas, const Projection& projection, double position) {
    const QRectF& area = projection.area;
    if (position < projection.view.from || position > projection.view.to) return;
    const double x = std::min(projection.x(position), area.right() - 1);
    canvas.painter.fillRect(QRectF(std::floor(x) - 1, area.top(), 3, area.height()), canvas.theme.plot);
    canvas.verticalLine(x, area.top(), area.bottom(), canvas.theme.text);
}

MapView::MapView(Session& session, size_t trace)
    : session_(session),
      trace_(trace),
      hover_(session, *this),
      quick_(session.activity()),
      exact_(session.activity()) {
    setObjectName(QString("map%1").arg(trace));
    setAccessibleName(trace == 0 ? "Address map" : "Address map of the second trace");
    setMouseTracking(true);
    setFocusPolicy(Qt::StrongFocus);
    setAttribute(Qt::WA_OpaquePaintEvent);
    setMinimumSize(200, 110);
    setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Expanding);
    session.watch(this, kTraces | kView | kFilter | kCursor | kLook, [this] { requestPictures(); });
    session.watch(this, kTraces | kView, [this] { hover_.hide(); });
    session.watch(this, ~kMessage, [this] { update(); });
}

const Trace* MapView::trace() const {
    return trace_ < session_.traces().size() ? &session_.traces()[trace_] : nullptr;
}

Projection MapView::projection() const {
    constexpr int kLowMap = 300;
    const bool wraps = session_.traces().size() > 1 && height() >= kLowMap;
    const double legend = kLegendLine * (wraps || session_.colouring() > map::Colouring::Residency ? 2 : 1);
    return {QRectF(rect()).adjusted(kGutter, kLaneHeight, -kRightMargin, -kRulerHeight - legend),
            session_.shown()};
}

void MapView::requestPictures() {
    if (trace() == nullptr) {
        quick_.cancel();
        exact_.cancel();
        recipe_.reset();
        return showPicture(nullptr, false);
    }
    const analysis::BlockFilter filter = session_.filterFor(trace_);
    const bool aged =
        filter.age != analysis::Bounds<Nanoseconds>{} || filter.ageInEvents != analysis::Bounds<uint64_t>{};
    const Theme& theme = session_.theme();
    const Recipe recipe{trace()->map,
                        session_.view(),
                        (projection().area.size() * devicePixelRatio()).toSize().expandedTo({1, 1}),
                        session_.colouring(),
                        filter,
                        aged ? session_.instant(trace_) : Instant{},
                        theme.dark,
                        theme.palette};
    if (recipe == recipe_ && (sharp_ || quick_.busy() || exact_.busy())) return;
    if (recipe_ && recipe_->map != recipe.map && !trace()->growing) picture_.reset();
    // A picture of the same view, or with the same special colours, is a better stand-in than a plain one.
    const bool plain = recipe.colouring <= map::Colouring::Residency && filter == analysis::BlockFilter{};
    const bool keep =
        picture_ && recipe_ && recipe_->dark == recipe.dark && !plain && picture_->raster.view == recipe.view;
    recipe_ = recipe;
    sharp_ = false;

    const map::RasterRequest request{recipe.view,
                                     static_cast<size_t>(recipe.pixels.width()),
                                     static_cast<size_t>(recipe.pixels.height()),
                                     {recipe.colouring}};
    const map::Source source = plain ? sharpSource(*recipe.map, request) : map::Source::Blocks;
    const auto draw = [this, map = recipe.map, theme, source](Job& job, const map::RasterRequest& wanted,
                                                              map::Source from) {
        auto picture =
            std::make_shared<MapPicture>(MapPicture::make(*map, wanted, from, theme, job.progress()));
        job.deliver([this, picture, sharp = from == source] { showPicture(picture, sharp); });
    };
    quick_.cancel();
    exact_.cancel();
    if (source != map::Source::Blocks) return quick_.start([=](Job& job) { draw(job, request, source); });
    if (!keep) quick_.start([=](Job& job) { draw(job, request, map::Source::Levels); });
    exact_.start([this, recipe, request, draw, now = session_.instant(trace_)](Job& job) {
        map::RasterRequest classified = request;
        {
            std::unique_lock<std::timed_mutex> turn;
            if (recipe.colouring == map::Colouring::Site || recipe.filter.site ||
                !recipe.filter.function.empty())
                turn = job.await(session_.censusTurn());
            classified.classifier =
                classifierFor(*recipe.map, recipe.colouring, recipe.map->heap().peak(), job.progress());
            addChances(classified.classifier, *recipe.map, recipe.filter, now, job.progress());
        }
        addFilter(classified.classifier, *recipe.map, recipe.filter, recipe.filterAt);
        draw(job, classified, map::Source::Blocks);
    });
}

void MapView::showPicture(std::shared_ptr<const MapPicture> picture, bool sharp) {
    if (sharp) quick_.cancel();
    picture_ = std::move(picture);
    sharp_ = sharp;
    update();
}

void MapView::paintEvent(QPaintEvent*) {
    QPainter painter(this);
    const Canvas canvas{painter, session_.theme()};
    painter.fillRect(rect(), canvas.theme.window);
    if (trace() == nullptr) return;
    const map::HeapMap& map = *trace()->map;
    const Projection on = projection();
    const bool covers = picture_ && united(picture_->raster.view, on.view) == picture_->raster.view;
    paintMapPictures(canvas, on, map, {covers ? nullptr : trace()->backdrop.get(), picture_.get()});
    paintMapFurniture(canvas, on, map);
    paintSelection(canvas, on);
    paintCursor(canvas, on, session_.cursor());
    if (picture_) {
        const double top = on.area.bottom() + kRulerHeight;
        canvas.text({0, top, kGutter - 22, kLegendLine}, picture_->legendTitle(), canvas.theme.text,
                    Qt::AlignRight);
        paintLegend(canvas, {on.area.left(), top, on.area.width() - 8, height() - top}, picture_->legend);
    }
    if (!sharp_ && !quick_.busy())
        canvas.tag({on.area.right() - 6, on.area.top() + 14}, "not sharp yet", canvas.theme.muted,
                   Qt::AlignRight);
    hover_.paint(canvas, on);
}

void MapView::paintSelection(const Canvas& canvas, const Projection& on) const {
    if (drag_ == Drag::Select || drag_ == Drag::Zoom)
        return paintFrame(canvas, spanned(pressedAt_, pointer_) & on.area);
    const std::optional<Selection>& selection = session_.selection();
    if (selection && isStretch(session_, *selection))
        return paintStretch(canvas, on, selection->area.from, selection->area.to);
    if (!selection || selection->trace != trace_) return;
    const QRectF box = on.rectOf(selection->area).adjusted(0, -1, 0, 0) & on.area;
    if (!box.isEmpty()) paintFrame(canvas, box);
}

void MapView::resizeEvent(QResizeEvent*) {
    requestPictures();
}

void MapView::wheelEvent(QWheelEvent* event) {
    const Projection on = projection();
    const bool overAddresses = event->position().x() < on.area.left();
    const bool overTime = event->position().y() > on.area.bottom();
    turnWheel(session_, on, *event, !overAddresses && !(event->modifiers() & Qt::ShiftModifier),
              !overTime && !(event->modifiers() & Qt::ControlModifier));
}

void MapView::mousePressEvent(QMouseEvent* event) {
    if (trace() == nullptr) return;
    const Projection on = projection();
    pressedAt_ = pointer_ = event->position();
    hover_.hide();
    if (event->button() == Qt::RightButton || event->modifiers() & Qt::ControlModifier) {
        drag_ = Drag::Zoom;
    } else if (event->modifiers() & Qt::ShiftModifier) {
        drag_ = Drag::Select;
    } else if (pointer_.y() > on.area.bottom() || pointer_.y() < on.area.top()) {
        drag_ = Drag::Cursor;
        session_.setCursor(on.positionAt(pointer_.x()));
    } else {
        drag_ = Drag::Pressed;
    }
}

void MapView::mouseMoveEvent(QMouseEvent* event) {
    if (trace() == nullptr) return;
    const Projection on = projection();
    const QPointF point = event->position();
    if (drag_ == Drag::Pressed) {
        if ((point - pressedAt_).manhattanLength() < kDragDistance) return;
        const bool onCursor = std::abs(on.x(session_.cursor()) - pressedAt_.x()) <= kDragDistance;
        drag_ = onCursor ? Drag::Cursor : Drag::Pan;
    }
    if (drag_ == Drag::Pan) {
        setCursor(Qt::ClosedHandCursor);
        session_.setView(shifted(session_.view(), on.positionAt(pointer_.x()) - on.positionAt(point.x()),
                                 on.offsetAt(pointer_.y()) - on.offsetAt(point.y())),
                         Motion::Jump);
    } else if (drag_ == Drag::Cursor) {
        session_.setCursor(on.positionAt(point.x()));
    } else if (drag_ == Drag::None) {
        setCursor(std::abs(on.x(session_.cursor()) - point.x()) <= kDragDistance ? Qt::SplitHCursor
                                                                                 : Qt::CrossCursor);
        hover_.show(trace()->map, on, point, picture_ ? &picture_->raster : nullptr);
    }
    pointer_ = point;
    update();
}

void MapView::mouseReleaseEvent(QMouseEvent* event) {
    const Drag drag = std::exchange(drag_, Drag::None);
    unsetCursor();
    update();
    if (trace() == nullptr) return;
    const Projection on = projection();
    const QRectF box = spanned(pressedAt_, event->position()) & on.area;
    if (drag == Drag::Pressed && on.area.contains(pressedAt_)) click(pressedAt_);
    if (box.width() < kDragDistance || box.height() < 1) return;
    const Viewport part = on.viewOf(box);
    if (drag == Drag::Zoom) session_.setView(part);
    if (drag != Drag::Select) return;
    if (session_.cursor() < part.from || session_.cursor() > part.to)
        session_.setCursor((part.from + part.to) / 2);
    session_.select({trace_, part});
}

void MapView::click(QPointF point) {
    const Projection on = projection();
    Viewport band = session_.whole();
    band.low = on.offsetAt(point.y() + kBandReach);
    band.high = on.offsetAt(point.y() - kBandReach);
    session_.setCursor(on.positionAt(point.x()));
    session_.select({trace_, band});
}

void MapView::mouseDoubleClickEvent(QMouseEvent* event) {
    const Projection on = projection();
    session_.setView(zoomed(session_.view(), on.positionAt(event->position().x()),
                            on.offsetAt(event->position().y()), 4, 4));
}

void MapView::leaveEvent(QEvent*) {
    hover_.hide();
}

}  // namespace heapscape::viewer
