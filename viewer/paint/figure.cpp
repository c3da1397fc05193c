#include "viewer/paint/figure.h"

#include <QBuffer>
#include <QSvgGenerator>

#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr double kTitleHeight = 54;
constexpr QSize kLeastLabelled{440, 320};

}  // namespace

Figure::Figure(std::vector<FigureSubject> subjects, FigureStyle style, const analysis::Progress& progress)
    : style_(style), subjects_(subjects.size()) {
    const int width = std::max(1, style_.size.width() / static_cast<int>(subjects.size()));
    style_.bare |= width < kLeastLabelled.width() || style_.size.height() < kLeastLabelled.height();
    Viewport both = subjects.front().view;
    double height = 0;
    std::vector<WholeRunPlots> wholeRuns;
    for (const FigureSubject& subject : subjects) {
        both = united(both, subject.view);
        height = std::max(height, subject.view.height());
        hasWholeRun_ |= !wholeRuns.emplace_back(subject.map->sites(), style_.theme).isEmpty();
    }
    double highestSplit = 0;
    double highestArena = 0;
    for (const auto& [map, own, filter, filterAt, filterWords] : subjects) {
        const QRectF box(width * static_cast<int>(columns_.size()), 0, width, style_.size.height());
        const Projection projection{mapAreaIn(box),
                                    {both.across, both.from, both.to, own.low, own.low + height}};
        map::RasterRequest request{projection.view, static_cast<size_t>(projection.area.width()),
                                   static_cast<size_t>(projection.area.height()),
                                   classifierFor(*map, style_.colouring, map->heap().peak(), progress)};
        addChances(request.classifier, *map, filter, filterAt, progress);
        addFilter(request.classifier, *map, filter, filterAt);
        const map::Source source =
            filter == analysis::BlockFilter{} ? sharpSource(*map, request) : map::Source::Blocks;
        columns_.push_back(
            {map, box, projection, MapPicture::make(*map, request, source, style_.theme, progress),
             Plot::ofResidentSplit(*map, both.across, style_.theme),
             Plot::ofArenas(*map, both.across, style_.theme), wholeRuns[columns_.size()], filterWords});
        if (subjects.size() == 2) {
            const bool isFirst = columns_.size() == 1;
            columns_.back().split.overlay(*subjects[isFirst ? 1 : 0].map,
                                          isFirst ? "heap at right" : "heap at left", both.across,
                                          style_.theme);
        }
        if (style_.bare) columns_.back().picture.raster.outlines.clear();
        highestSplit = std::max(highestSplit, columns_.back().split.highest);
        highestArena = std::max(highestArena, columns_.back().arenas.highest);
    }
    for (Column& column : columns_) {
        column.split.highest = highestSplit;
        column.arenas.highest = highestArena;
    }
}

double Figure::plotHeight() const {
    return style_.size.height() < 560 ? 0 : std::round(style_.size.height() * 0.14);
}

double Figure::wholeRunHeight() const {
    return hasWholeRun_ && plotHeight() != 0 ? plotHeight() + kRulerHeight : 0;
}

double Figure::legendRoom() const {
    const bool roomy = style_.size.width() >= 1000 * static_cast<int>(subjects_);
    return kLegendLine * (roomy && style_.colouring <= map::Colouring::Residency ? 1 : 2) + 8;
}

QRectF Figure::mapAreaIn(const QRectF& box) const {
    if (style_.bare) return box;
    return box.adjusted(kGutter, kTitleHeight + kLaneHeight, -kRightMargin,
                        -(kRulerHeight + legendRoom() + 2 * plotHeight() + wholeRunHeight() + 6));
}

void Figure::paintColumn(const Canvas& canvas, const Column& column) const {
    const Projection& projection = column.projection;
    const QRectF& area = projection.area;
    paintMapPictures(canvas, projection, *column.map, {&column.picture});
    if (style_.bare) return;
    paintMapFurniture(canvas, projection, *column.map);

    QFont heading = labelFont();
    heading.setPixelSize(17);
    heading.setBold(true);
    canvas.painter.setFont(heading);
    canvas.painter.setPen(canvas.theme.text);
    canvas.painter.drawText(
        QPointF(area.left(), 28),
        QFontMetricsF(heading).elidedText(titleOf(*column.map), Qt::ElideMiddle, area.width()));
    canvas.text({area.left(), 34, area.width(), 16},
                (column.filterWords.isEmpty() ? "" : column.filterWords + "  ·  ") + factsOf(*column.map),
                canvas.theme.muted);

    double top = area.bottom() + kRulerHeight;
    canvas.text({column.box.left(), top, kGutter - 22, kLegendLine}, column.picture.legendTitle(),
                canvas.theme.text, Qt::AlignRight);
    paintLegend(canvas, {area.left(), top, area.width() - 8, legendRoom() - 8}, column.picture.legend);
    top += legendRoom();
    if (plotHeight() == 0) return;
    paintPlot(canvas, {column.box.left(), top, column.box.width(), plotHeight()}, column.split,
              projection.view);
    paintPlot(canvas, {column.box.left(), top + plotHeight(), column.box.width(), plotHeight()},
              column.arenas, projection.view);
    column.wholeRun.paint(
        canvas, {column.box.left(), top + 2 * plotHeight() + 4, column.box.width(), wholeRunHeight()});
}

void Figure::paint(QPainter& painter) const {
    painter.fillRect(QRect({}, style_.size), style_.theme.window);
    for (const Column& column : columns_) paintColumn({painter, style_.theme}, column);
}

QImage Figure::image() const {
    QImage image(style_.size, QImage::Format_RGB32);
    if (image.isNull()) throw std::bad_alloc();
    QPainter painter(&image);
    paint(painter);
    return image;
}

QByteArray Figure::svg() const {
    QBuffer buffer;
    QSvgGenerator generator;
    generator.setOutputDevice(&buffer);
    generator.setSize(style_.size);
    generator.setViewBox(QRect({}, style_.size));
    generator.setResolution(96);
    // Qt 6.4 writes these two without escaping them, so they hold nothing from the trace.
    generator.setTitle("Heap map");
    generator.setDescription("Address against time, drawn by Heapscape");
    QPainter painter(&generator);
    paint(painter);
    painter.end();
    return buffer.data();
}

}  // namespace heapscape::viewer
