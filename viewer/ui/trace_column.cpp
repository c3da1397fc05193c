#include <QBoxLayout>
#include <QMouseEvent>
#include <QToolButton>

#include "viewer/paint/labels.h"
#include "viewer/ui/map_view.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/plot_view.h"

namespace heapscape::viewer {
namespace {

// The whole stream in a strip, with the part in view framed. Dragging moves the view.
class Overview : public QWidget {
public:
    Overview(Session& session, size_t trace) : session_(session), trace_(trace) {
        setObjectName(QString("overview%1").arg(trace));
        setAccessibleName("Overview of the whole trace");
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
        if (on.area.height() <= 0) return;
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
        if (event->position().y() <= projection().area.top()) return session_.activate(trace_);
        centreOn(event->position(), Motion::Glide);
    }
    void mouseMoveEvent(QMouseEvent* event) override {
        if (projection().area.height() > 0) centreOn(event->position(), Motion::Jump);
    }

private:
    Projection projection() const {
        return {QRectF(rect()).adjusted(kGutter, 24, -kRightMargin, -2), session_.whole()};
    }

    void paintHeading(const Canvas& canvas, const map::HeapMap& map) const {
        const bool two = session_.traces().size() == 2;
        const std::string& replayedOn = session_.traces()[trace_].source.replayedOn;
        const QString title = session_.prefixOf(trace_) +
                              (replayedOn.empty() ? titleOf(map) : "replayed on " + label(replayedOn));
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

class TraceColumn : public QWidget {
public:
    TraceColumn(Session& session, Findings& findings, Courses& courses, size_t trace)
        : session_(session), findings_(findings), courses_(courses), trace_(trace) {
        auto* layout = new QVBoxLayout(this);
        layout->setContentsMargins(0, 0, 0, 2);
        layout->setSpacing(0);
        layout->addWidget(overview_);
        for (QWidget* picture : {map_, mappings_}) layout->addWidget(picture, 7);
        for (QWidget* plot : {resident_, sites_, arenas_}) layout->addWidget(plot, 2);
        layout->addWidget(wholeRun_);
        addSwitch(*sites_, "by site ⇄");
        addSwitch(*arenas_, "by arena ⇄");
        hide();
        courses.watch([this] { arrange(); });
        findings.watch(Findings::kSites, [this] { arrange(); });
        session.watch(this, kTraces | kFilter, [this] { arrange(); });
    }

protected:
    void resizeEvent(QResizeEvent*) override { arrange(); }

private:
    // It covers the plot's title.
    void addSwitch(QWidget& plot, const QString& title) {
        auto* button = new QToolButton(&plot);
        button->setObjectName(plot.objectName() + "Switch");
        button->setText(title);
        button->setToolTip("Chart by site or by arena (B)");
        button->setFont(labelFont());
        button->setCursor(Qt::ArrowCursor);
        button->setAutoFillBackground(true);
        button->setGeometry(14, 1, static_cast<int>(kGutter) - 32, static_cast<int>(kLegendLine) - 2);
        connect(button, &QToolButton::clicked, this, [this] { courses_.setByArena(!courses_.byArena()); });
    }

    // Where there is little height, the map needs it most.
    void arrange() {
        setVisible(trace_ < session_.traces().size());
        const bool hasTwoPlots = height() >= 460;
        const bool hasPlot = height() >= 240;
        const bool hasChart = hasTwoPlots || (hasPlot && session_.filter().site);
        const bool isOfMappings = findings_.isOfMappings() && trace_ == session_.active();
        // In a comparison it has two curves to tell apart.
        static_cast<QBoxLayout*>(layout())->setStretchFactor(resident_,
                                                             session_.traces().size() == 2 ? 3 : 2);
        overview_->setFixedHeight(hasTwoPlots ? 52 : 24);
        wholeRun_->setFixedHeight(hasTwoPlots ? 124 : 0);
        map_->setVisible(!isOfMappings);
        mappings_->setVisible(isOfMappings);
        resident_->setVisible(hasTwoPlots || (hasPlot && !hasChart));
        sites_->setVisible(hasChart && !courses_.byArena());
        arenas_->setVisible(hasChart && courses_.byArena());
    }

    QWidget* plotOf(PlotView::Of of) { return new PlotView(session_, findings_, courses_, trace_, of); }

    Session& session_;
    Findings& findings_;
    Courses& courses_;
    size_t trace_;
    QWidget* overview_ = new Overview(session_, trace_);
    QWidget* map_ = new MapView(session_, trace_);
    QWidget* mappings_ = makeMappingView(session_, trace_);
    QWidget* resident_ = plotOf(PlotView::Of::Resident);
    QWidget* sites_ = plotOf(PlotView::Of::Sites);
    QWidget* arenas_ = plotOf(PlotView::Of::Arenas);
    QWidget* wholeRun_ = makeWholeRunView(session_, trace_);
};

}  // namespace

QWidget* makeTraceColumn(Session& session, Findings& findings, Courses& courses, size_t trace) {
    return new TraceColumn(session, findings, courses, trace);
}

}  // namespace heapscape::viewer
