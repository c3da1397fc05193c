#include "viewer/ui/trace_column.h"

#include <QBoxLayout>
#include <QMouseEvent>

#include "viewer/paint/labels.h"
#include "viewer/paint/plots.h"
#include "viewer/ui/map_view.h"

namespace heapscape::viewer {
namespace {

// The whole stream in a strip, with the part in view framed. Dragging moves the view.
class Overview : public QWidget {
public:
    Overview(Session& session, size_t trace) : session_(session), trace_(trace) {
        setObjectName(QString("overview%1").arg(trace));
        setAccessibleName("Overview of the whole trace");
        setFixedHeight(58);
        session.watch(this, ~kMessage, [this] { update(); });
    }

protected:
    void paintEvent(QPaintEvent*) override {
        if (trace_ >= session_.traces().size()) return;
        const Trace& trace = session_.traces()[trace_];
        QPainter painter(this);
        const Canvas canvas{painter, session_.theme()};
        const Projection on = projection();
        paintHeading(canvas, *trace.map);
        painter.fillRect(on.area, canvas.theme.neverUsed);
        if (trace.backdrop && trace.backdrop->raster.view.across == on.view.across) {
            if (shrunkFrom_ != trace.backdrop) {
                shrunk_ = trace.backdrop->image.scaled(trace.backdrop->image.width(), 64,
                                                       Qt::IgnoreAspectRatio, Qt::SmoothTransformation);
            }
            shrunkFrom_ = trace.backdrop;
            painter.setClipRect(on.rectOf(trace.map->whole(on.view.across)));
            painter.drawImage(on.area, shrunk_);
            painter.setClipping(false);
        }
        QRectF frame = on.rectOf(session_.shown());
        frame.adjust(-std::max(0.0, 2 - frame.width() / 2), -std::max(0.0, 2 - frame.height() / 2),
                     std::max(0.0, 2 - frame.width() / 2), std::max(0.0, 2 - frame.height() / 2));
        QColor veil = canvas.theme.window;
        veil.setAlpha(150);
        for (const QRect& outside : QRegion(on.area.toRect()) - frame.toRect())
            painter.fillRect(outside, veil);
        paintCursor(canvas, on, session_.cursor());
        painter.setPen(session_.shown() == on.view ? canvas.theme.grid : canvas.theme.accent);
        painter.drawRect(frame.adjusted(-1, -1, 0, 0));
        canvas.text({0, on.area.top(), kGutter - 22, on.area.height()}, "overview", canvas.theme.text,
                    Qt::AlignRight);
    }

    void mousePressEvent(QMouseEvent* event) override {
        if (event->position().y() < projection().area.top()) return session_.activate(trace_);
        centreOn(event->position(), Motion::Glide);
    }
    void mouseMoveEvent(QMouseEvent* event) override { centreOn(event->position(), Motion::Jump); }

private:
    Projection projection() const {
        return {QRectF(rect()).adjusted(kGutter, 24, -kRightMargin, -2), session_.whole()};
    }

    void paintHeading(const Canvas& canvas, const map::HeapMap& map) const {
        const bool two = session_.traces().size() == 2;
        const QString title = session_.prefixOf(trace_) + titleOf(map);
        QFont bold = font();
        bold.setBold(true);
        canvas.painter.setFont(bold);
        canvas.painter.setPen(two && session_.active() == trace_ ? canvas.theme.accent : canvas.theme.text);
        QRectF line(two ? 12 : kGutter, 2, 0, 20);
        line.setRight(width() - kRightMargin);
        QRectF used;
        canvas.painter.drawText(line, Qt::AlignVCenter | Qt::TextSingleLine,
                                QFontMetricsF(bold).elidedText(title, Qt::ElideMiddle, line.width()), &used);
        line.setLeft(used.right() + 12);
        canvas.text(line, factsOf(map), canvas.theme.muted);
    }

    void centreOn(QPointF point, Motion motion) {
        const Projection on = projection();
        const Viewport& view = session_.view();
        session_.setView(shifted(view, on.positionAt(point.x()) - (view.from + view.to) / 2,
                                 on.offsetAt(point.y()) - (view.low + view.high) / 2),
                         motion);
    }

    Session& session_;
    size_t trace_;
    std::shared_ptr<const MapPicture> shrunkFrom_;
    QImage shrunk_;
};

// Pressing or dragging moves the cursor.
class PlotView : public QWidget {
public:
    using Maker = Plot (*)(const map::HeapMap&, map::Across, const Theme&);

    PlotView(Session& session, size_t trace, Maker make, const QString& id, const QString& name)
        : session_(session) {
        setObjectName(id + QString::number(trace));
        setAccessibleName(name);
        setMinimumHeight(72);
        setMaximumHeight(170);
        session.watch(this, kTraces | kLook, [this, trace, make] {
            const std::vector<Trace>& traces = session_.traces();
            if (trace >= traces.size()) return;
            plot_ = make(*traces[trace].map, session_.view().across, session_.theme());
            // Two traces share a scale here too.
            if (traces.size() == 2) {
                plot_.highest =
                    std::max(plot_.highest,
                             make(*traces[1 - trace].map, session_.view().across, session_.theme()).highest);
            }
        });
        session.watch(this, kTraces | kLook | kMotion | kCursor, [this] { update(); });
    }

protected:
    void paintEvent(QPaintEvent*) override {
        QPainter painter(this);
        const Canvas canvas{painter, session_.theme()};
        paintPlot(canvas, rect(), plot_, session_.shown(), session_.cursor());
        paintCursor(canvas, projection(), session_.cursor());
    }

    void mousePressEvent(QMouseEvent* event) override { mouseMoveEvent(event); }
    void mouseMoveEvent(QMouseEvent* event) override {
        session_.setCursor(projection().positionAt(event->position().x()));
    }
    void wheelEvent(QWheelEvent* event) override { turnWheel(session_, projection(), *event, true, false); }

private:
    Projection projection() const { return {plotArea(rect()), session_.shown()}; }

    Session& session_;
    Plot plot_;
};

class TraceColumn : public QWidget {
public:
    TraceColumn(Session& session, size_t trace)
        : arenas_(new PlotView(session, trace, Plot::ofArenas, "arenaPlot",
                               "Live bytes of each arena, over time")) {
        auto* layout = new QVBoxLayout(this);
        layout->setContentsMargins(0, 0, 0, 2);
        layout->setSpacing(0);
        layout->addWidget(new Overview(session, trace));
        layout->addWidget(new MapView(session, trace), 9);
        layout->addWidget(new PlotView(session, trace, Plot::ofResidentSplit, "split",
                                       "What resident memory is made of, over time"),
                          2);
        layout->addWidget(arenas_, 2);
        hide();
        session.watch(this, kTraces,
                      [this, &session, trace] { setVisible(trace < session.traces().size()); });
    }

protected:
    // Where there is little height, the map needs it most.
    void resizeEvent(QResizeEvent*) override { arenas_->setVisible(height() >= 480); }

private:
    QWidget* arenas_;
};

}  // namespace

QWidget* makeTraceColumn(Session& session, size_t trace) {
    return new TraceColumn(session, trace);
}

}  // namespace heapscape::viewer
