#include "viewer/ui/loading_page.h"

#include <QBoxLayout>
#include <QLabel>

namespace heapscape::viewer {
namespace {

class MapSoFar : public QWidget {
public:
    explicit MapSoFar(const Session& session) : session_(session) { setObjectName("mapSoFar"); }

private:
    void paintEvent(QPaintEvent*) override {
        const std::optional<Loading>& loading = session_.loading();
        if (!loading || !loading->map) return;
        QPainter painter(this);
        const Canvas canvas{painter, session_.theme()};
        const map::HeapMap& map = *loading->map;
        Projection on{QRectF(rect()).adjusted(kGutter, 0, -kRightMargin, -kRulerHeight - kLegendLine),
                      map.whole(map::Across::Events)};
        const double reached =
            std::exchange(on.view.to, static_cast<double>(raw(map.heap().stream().endEvent)));
        paintMapPictures(canvas, on, map, {loading->picture.get()});
        const QRectF rest(QPointF(on.x(reached), on.area.top()), on.area.bottomRight());
        painter.fillRect(rest, QBrush(canvas.theme.grid, Qt::BDiagPattern));
        canvas.text(rest, "not indexed yet", canvas.theme.muted, Qt::AlignHCenter);
        paintTimeRuler(canvas, on);
        paintAddressRuler(canvas, on, map);
        paintLegend(canvas, {on.area.left(), on.area.bottom() + kRulerHeight, on.area.width(), kLegendLine},
                    loading->picture->legend);
    }

    const Session& session_;
};

}  // namespace

QWidget* makeLoadingPage(Session& session, QWidget& start) {
    auto* page = new QWidget;
    page->setObjectName("loading");
    auto* column = new QVBoxLayout(page);
    const auto addLine = [column](const char* name) {
        auto* line = new QLabel;
        line->setObjectName(name);
        line->setTextFormat(Qt::PlainText);
        line->setWordWrap(true);
        column->addWidget(line);
        return line;
    };
    QLabel* title = addLine("loadingTitle");
    QFont bold = title->font();
    bold.setBold(true);
    title->setFont(bold);
    QLabel* totals = addLine("recordedTotals");
    column->addWidget(new MapSoFar(session), 1);
    page->hide();
    session.watch(page, kLoading, [=, &session, &start] {
        const std::optional<Loading>& loading = session.loading();
        start.setVisible(!loading && session.traces().empty());
        page->setVisible(loading.has_value());
        if (!loading) return;
        title->setText("Indexing " + loading->title);
        totals->setText(loading->totals);
        page->update();
    });
    return page;
}

}  // namespace heapscape::viewer
