// The program's own mappings, which stand in for the map while they are what is asked about. Each is a
// rectangle from the call that made it to the one that gave it back, on addresses that are folded likewise.
#include <QMouseEvent>
#include <QWidget>

#include "viewer/paint/labels.h"
#include "viewer/ui/map_view.h"
#include "viewer/ui/panels.h"

namespace heapscape::viewer {
namespace {

struct MappingPicture {
    struct Box {
        analysis::MappingLife life;
        analysis::SiteId site;
    };

    std::vector<Box> boxes;
    map::AddressAxis axis;
    uint64_t leftOut = 0;
};

MappingPicture mappingPictureOf(const map::HeapMap& map, const analysis::Progress& progress) {
    const analysis::MappingLives found = mappingLives(map.heap(), progress);
    MappingPicture picture{{}, {}, found.leftOut};
    std::vector<map::FirstUse> uses;
    for (const analysis::MappingLife& life : found.lives) {
        picture.boxes.push_back({life, map.sites().siteOf(life.origin)});
        uses.emplace_back().range = life.range;
    }
    picture.axis = map::AddressAxis(std::move(uses));
    return picture;
}

class MappingView : public QWidget {
public:
    MappingView(Session& session, size_t trace)
        : session_(session), trace_(trace), lane_(session.activity()) {
        setObjectName(QString("mappings%1").arg(trace));
        setAccessibleName("The program's own mappings");
        setMouseTracking(true);
        setMinimumHeight(100);
        session.watch(this, kTraces, [this] { request(); });
        session.watch(this, ~kMessage, [this] { update(); });
    }

protected:
    void showEvent(QShowEvent*) override { request(); }

    void paintEvent(QPaintEvent*) override {
        if (trace_ >= session_.traces().size()) return;
        QPainter painter(this);
        const Canvas canvas{painter, session_.theme()};
        const Theme& theme = canvas.theme;
        const Projection on = projection();
        const QColor plain = blend(theme.plot, theme.metadata, 0.6);
        const std::optional<analysis::SiteId>& chosen = session_.filter().site;
        painter.fillRect(on.area, theme.plot);
        for (const MappingPicture::Box& box : picture_.boxes) {
            const QRectF shape = shapeOf(on, box);
            painter.fillRect(shape.adjusted(0, shape.height() > 3 ? 1 : 0, 0, 0), !chosen ? plain
                                                                                  : chosen == box.site
                                                                                      ? theme.lit
                                                                                      : theme.grid);
        }
        if (picture_.boxes.empty() && !lane_.busy())
            canvas.text(on.area, "No mapping of the program's own is known.", theme.muted, Qt::AlignHCenter);
        paintTimeRuler(canvas, on);
        paintCursor(canvas, on, session_.cursor());
        canvas.text({0, 0, kGutter - 22, kLaneHeight}, "own mappings ↑", theme.text, Qt::AlignRight);
        canvas.text({0, on.area.top(), kGutter - 8, kLaneHeight}, label(Bytes{picture_.axis.size()}),
                    theme.muted, Qt::AlignRight);
        Legend legend = {{chosen ? "the chosen site's" : "mapped outside malloc, resident or not",
                          {chosen ? theme.lit : plain}}};
        if (chosen) legend.push_back({"others", {theme.grid}});
        if (picture_.leftOut != 0)
            legend.push_back({countLabel(picture_.leftOut) + " brief ones not drawn", {}});
        legend.push_back({"Escape shows the heap again", {}});
        paintLegend(canvas, {on.area.left(), on.area.bottom() + kRulerHeight, on.area.width(), kLegendLine},
                    legend);
    }

    void mouseMoveEvent(QMouseEvent* event) override {
        const MappingPicture::Box* box = boxAt(event->position());
        setToolTip(box == nullptr
                       ? ""
                       : "<p>" + label(box->life.range.size()) + " at " + label(box->life.range.begin) +
                             ", from " + label(mapped_->sites(), box->site).toHtmlEscaped() + "</p>");
    }
    void mousePressEvent(QMouseEvent* event) override {
        session_.setCursor(projection().positionAt(event->position().x()));
        if (const MappingPicture::Box* box = boxAt(event->position())) chooseSite(session_, box->site);
    }
    void wheelEvent(QWheelEvent* event) override { turnWheel(session_, projection(), *event, true, false); }

private:
    Projection projection() const {
        Viewport view = session_.shown();
        view.low = 0;
        view.high = std::max(static_cast<double>(picture_.axis.size()), 1.0);
        return {QRectF(rect()).adjusted(kGutter, kLaneHeight, -kRightMargin, -kRulerHeight - kLegendLine),
                view};
    }

    // At least a pixel each way.
    QRectF shapeOf(const Projection& on, const MappingPicture::Box& box) const {
        const map::OffsetRange offsets = picture_.axis.offsetsOf(box.life.range);
        const map::Across across = on.view.across;
        QRectF shape =
            on.rectOf({across, positionOf(box.life.born, across),
                       box.life.died ? positionOf(*box.life.died, across) : mapped_->time().end(across),
                       static_cast<double>(offsets.begin), static_cast<double>(offsets.end)});
        shape.setSize(shape.size().expandedTo({1, 1}));
        return shape & on.area;
    }

    const MappingPicture::Box* boxAt(QPointF point) const {
        const Projection on = projection();
        const auto box = std::ranges::find_if(
            picture_.boxes, [&](const auto& each) { return shapeOf(on, each).contains(point); });
        return box == picture_.boxes.end() ? nullptr : &*box;
    }

    void request() {
        const auto map = trace_ < session_.traces().size() ? session_.traces()[trace_].map : nullptr;
        if (map == mapped_) return;
        lane_.cancel();
        if (!map || !isVisible() || !session_.traces()[trace_].growing) {
            picture_ = {};
            mapped_.reset();
        }
        if (!map || !isVisible()) return;
        lane_.start([this, map](Job& job) {
            job.deliver([this, map, picture = mappingPictureOf(*map, job.progress())] {
                picture_ = picture;
                mapped_ = map;
                update();
            });
        });
    }

    Session& session_;
    size_t trace_;
    std::shared_ptr<const map::HeapMap> mapped_;  // that the picture is of
    MappingPicture picture_;
    Lane lane_;
};

}  // namespace

QWidget* makeMappingView(Session& session, size_t trace) {
    return new MappingView(session, trace);
}

}  // namespace heapscape::viewer
