#include <QMouseEvent>
#include <QWidget>

#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"

namespace heapscape::viewer {
namespace {

constexpr double kGridMargin = 8;

// The addresses in view at the cursor, a square for each page or for each few, read like a text.
class PageGrid : public QWidget {
public:
    explicit PageGrid(Session& session) : session_(session), lane_(session.activity()) {
        setObjectName("pages");
        setAccessibleName("Pages at the cursor");
        setMouseTracking(true);
        session.watch(this, kTraces, [this] { picture_.reset(); });
        session.watch(this, kTraces | kView | kCursor | kLook, [this] { request(); });
        session.watch(this, kFilter, [this] { update(); });
    }

protected:
    void showEvent(QShowEvent*) override { request(); }
    void resizeEvent(QResizeEvent*) override { request(); }

    void paintEvent(QPaintEvent*) override {
        if (!picture_) return;
        QPainter painter(this);
        const Canvas canvas{painter, session_.theme()};
        const map::Rows& rows = picture_->raster.rows;
        const auto& selection = session_.selection();
        const map::OffsetRange selected = selection ? selection->area.offsets() : map::OffsetRange{};
        const int step = side();
        for (size_t row = 0; row < rows.count(); ++row) {
            const QRectF square = squareOf(row, step);
            if (rows[row].begin < selected.end && selected.begin < rows[row].end)
                painter.fillRect(square.adjusted(-1, -1, 1, 1), canvas.theme.text);
            painter.fillRect(square, picture_->image.pixelColor(0, static_cast<int>(rows.count() - 1 - row)));
        }
        const bool residency =
            picture_->raster.hasResidency && session_.colouring() == map::Colouring::Residency;
        QString caption = QString(residency ? "Residency" : "Fullness") + " of about " +
                          label(Bytes{rows[0].size()}) + " a square, lowest in view first";
        if (hovered_ && *hovered_ < rows.count()) {
            const map::Cell& cell = picture_->raster.at(0, *hovered_);
            caption =
                label(session_.map().addresses().addressAt(rows[*hovered_].begin)) + ": " +
                percentLabel(cell.live / 255.0) + " live" +
                (picture_->raster.hasResidency ? ", " + percentLabel(cell.resident / 255.0) + " resident"
                                               : "") +
                (cell.unsampled != 0 ? ", " + percentLabel(cell.unsampled / 255.0) + " not sampled" : "");
        }
        canvas.text({kGridMargin, 2, width() - 2 * kGridMargin, kLegendLine}, caption, canvas.theme.muted);
    }

    void mouseMoveEvent(QMouseEvent* event) override {
        hovered_ = rowAt(event->position());
        update();
    }
    void leaveEvent(QEvent*) override {
        hovered_.reset();
        update();
    }

    void mousePressEvent(QMouseEvent* event) override {
        const std::optional<size_t> row = rowAt(event->position());
        if (!row) return;
        Viewport band = session_.whole();
        band.low = static_cast<double>(picture_->raster.rows[*row].begin);
        band.high = static_cast<double>(picture_->raster.rows[*row].end);
        session_.select({session_.active(), band});
    }

private:
    static constexpr int kLeastSide = 7;
    static constexpr int kLargestSide = 24;

    QRectF area() const {
        return QRectF(rect()).adjusted(kGridMargin, kLegendLine + 4, -kGridMargin, -kGridMargin);
    }
    size_t across(int side) const { return static_cast<size_t>(std::max(area().width() / side, 1.0)); }
    size_t capacity(int side) const {
        return across(side) * static_cast<size_t>(std::max(area().height() / side, 1.0));
    }

    int side() const {
        int side = kLargestSide;
        while (side > kLeastSide && capacity(side) < picture_->raster.rows.count()) --side;
        return side;
    }

    QRectF squareOf(size_t row, int step) const {
        const size_t line = row / across(step);
        return {area().topLeft() +
                    step * QPointF(static_cast<double>(row % across(step)), static_cast<double>(line)),
                QSizeF(step - 1, step - 1)};
    }

    std::optional<size_t> rowAt(QPointF point) const {
        if (!picture_ || !area().contains(point)) return std::nullopt;
        const int step = side();
        const QPointF place = (point - area().topLeft()) / step;
        const size_t row = static_cast<size_t>(place.y()) * across(step) +
                           std::min(static_cast<size_t>(place.x()), across(step) - 1);
        return row < picture_->raster.rows.count() ? std::optional(row) : std::nullopt;
    }

    void request() {
        if (session_.traces().empty() || visibleRegion().isEmpty()) return lane_.cancel();
        Viewport instant = session_.view();
        instant.from = instant.to = session_.cursor();
        const map::RasterRequest wanted{instant, 1, capacity(kLeastSide), {session_.colouring()}};
        lane_.start([this, map = session_.traces()[session_.active()].map, wanted,
                     theme = session_.theme()](Job& job) {
            job.deliver(
                [this, picture = MapPicture::make(*map, wanted, map::Source::Pages, theme, job.progress())] {
                    picture_ = picture;
                    update();
                });
        });
    }

    void moveEvent(QMoveEvent*) override { request(); }

    Session& session_;
    std::optional<MapPicture> picture_;
    std::optional<size_t> hovered_;
    Lane lane_;
};

}  // namespace

QWidget* makePageGrid(Session& session) {
    return new PageGrid(session);
}

}  // namespace heapscape::viewer
