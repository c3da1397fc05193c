#include <QBoxLayout>
#include <QMouseEvent>
#include <QWidget>

#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"

namespace heapscape::viewer {
namespace {

constexpr double kMargin = 8;

// A bar for each power of two. Dragging across bars filters by them, and a right click lets go.
class HistogramView : public QWidget {
public:
    enum class Of : bool { Size, Age };

    HistogramView(Session& session, Findings& findings, Of of)
        : session_(session), findings_(findings), of_(of) {
        setObjectName(of == Of::Size ? "sizes" : "ages");
        setAccessibleName(of == Of::Size ? "Histogram of sizes" : "Histogram of lifetimes");
        setMinimumHeight(70);
        findings.watch(Findings::kHistograms, [this] { update(); });
        session.watch(this, kFilter | kLook, [this] { update(); });
    }

protected:
    void paintEvent(QPaintEvent*) override {
        if (session_.traces().empty()) return;
        QPainter painter(this);
        const Canvas canvas{painter, session_.theme()};
        const auto [first, end] = shownBuckets();
        uint64_t most = 0;
        for (const auto& bucket : buckets()) most = std::max(most, bucket.blocks);
        const QRectF heading(kMargin, 2, width() - 2 * kMargin, kLegendLine);
        const bool ofLiveBlocks = !countsBlocks(findings_.listing());
        const QString title = of_ == Of::Size
                                  ? "Blocks by size"
                                  : QString("Blocks by lifetime") + (ofLiveBlocks ? " so far" : "") +
                                        (timed() ? "" : ", in events");
        canvas.text(heading, title, canvas.theme.text);
        canvas.text(heading, most == 0 ? "none here" : "tallest " + countLabel(most) + " · drag to filter",
                    canvas.theme.muted, Qt::AlignRight);
        painter.fillRect(area(), canvas.theme.plot);
        const analysis::Bounds<uint64_t> brush = brushing_ ? boundsOf(*brushing_) : brushed();
        double freeFrom = 0;
        for (size_t bucket = first; bucket < end && most != 0; ++bucket) {
            const double step = area().width() / static_cast<double>(end - first);
            const double left = area().left() + step * static_cast<double>(bucket - first);
            // On a square-root scale, so that the rare sizes show.
            const double tall =
                std::ceil((area().height() - 4) * std::sqrt(static_cast<double>(buckets()[bucket].blocks) /
                                                            static_cast<double>(most)));
            const uint64_t least = analysis::Histogram::leastIn(bucket);
            painter.fillRect(QRectF(left + 1, area().bottom() - tall, step - 2, tall),
                             brush.contains(least) ? canvas.theme.hues[0] : canvas.theme.grid);
            const QString words = of_ == Of::Size ? label(Bytes{least})
                                  : timed()       ? label(Nanoseconds{least})
                                                  : countLabel(least);
            if (left < freeFrom || left + canvas.widthOf(words) > width()) continue;
            canvas.verticalLine(left, area().bottom(), area().bottom() + 3, canvas.theme.muted);
            canvas.text({left, area().bottom() + 2, 200, 14}, words, canvas.theme.muted);
            freeFrom = left + canvas.widthOf(words) + 10;
        }
    }

    void mousePressEvent(QMouseEvent* event) override {
        if (session_.traces().empty()) return;
        if (event->button() == Qt::RightButton) return brush({});
        brushing_ = {bucketAt(event->position().x()), bucketAt(event->position().x())};
        update();
    }
    void mouseMoveEvent(QMouseEvent* event) override {
        if (brushing_) brushing_->second = bucketAt(event->position().x());
        update();
    }
    void mouseReleaseEvent(QMouseEvent*) override {
        if (brushing_) brush(boundsOf(*std::exchange(brushing_, std::nullopt)));
    }

private:
    using Span = std::pair<size_t, size_t>;

    const decltype(analysis::Histogram::buckets)& buckets() const {
        return (of_ == Of::Size ? findings_.sizes : findings_.ages).buckets;
    }
    bool timed() const { return session_.map().heap().hasClock(); }
    QRectF area() const { return QRectF(rect()).adjusted(kMargin, kLegendLine + 2, -kMargin, -18); }

    Span shownBuckets() const {
        size_t first = 0;
        size_t end = buckets().size();
        while (first + 1 < end && buckets()[end - 1].blocks == 0) --end;
        while (first + 1 < end && buckets()[first].blocks == 0) ++first;
        return {first, std::min(std::max(end, first + 8), buckets().size())};
    }

    size_t bucketAt(double x) const {
        const auto [first, end] = shownBuckets();
        const double share = std::clamp((x - area().left()) / area().width(), 0.0, 0.9999);
        return first + static_cast<size_t>(share * static_cast<double>(end - first));
    }

    static analysis::Bounds<uint64_t> boundsOf(Span span) {
        const auto [low, high] = std::minmax(span.first, span.second);
        return {analysis::Histogram::leastIn(low), high == 0 ? 0 : UINT64_MAX >> (64 - high)};
    }

    analysis::Bounds<uint64_t> brushed() const {
        const analysis::BlockFilter& filter = session_.filter();
        if (of_ == Of::Size) return {raw(filter.size.least), raw(filter.size.most)};
        return timed() ? analysis::Bounds<uint64_t>{raw(filter.age.least), raw(filter.age.most)}
                       : filter.ageInEvents;
    }

    void brush(analysis::Bounds<uint64_t> bounds) {
        analysis::BlockFilter filter = session_.filter();
        if (of_ == Of::Size) {
            filter.size = {Bytes{bounds.least}, Bytes{bounds.most}};
        } else if (timed()) {
            filter.age = {Nanoseconds{bounds.least}, Nanoseconds{bounds.most}};
        } else {
            filter.ageInEvents = bounds;
        }
        session_.setFilter(filter);
        update();
    }

    Session& session_;
    Findings& findings_;
    Of of_;
    std::optional<Span> brushing_;
};

}  // namespace

QWidget* makeHistograms(Session& session, Findings& findings) {
    auto* panel = new QWidget;
    auto* layout = new QVBoxLayout(panel);
    layout->setContentsMargins(0, 0, 0, 0);
    layout->setSpacing(0);
    layout->addWidget(new HistogramView(session, findings, HistogramView::Of::Size));
    layout->addWidget(new HistogramView(session, findings, HistogramView::Of::Age));
    return panel;
}

}  // namespace heapscape::viewer
