// The picture that `heapscape graph` writes: for each trace a title, the map, its legend and the plots.
#pragma once

#include <QByteArray>

#include "viewer/paint/map_painter.h"
#include "viewer/paint/whole_run_plots.h"

namespace heapscape::viewer {

struct FigureStyle {
    QSize size;
    Theme theme;
    map::Colouring colouring = map::Colouring::Fullness;
    bool bare = false;  // the map's pixels alone; a figure too small for its labels is bare too
};

struct FigureSubject {
    const map::HeapMap* map;
    Viewport view;
    analysis::BlockFilter filter{};  // its blocks are lit
    analysis::Instant filterAt{};    // as for map::addFilter
    QString filterWords{};
};

class Figure {
public:
    // The subjects stand side by side, on one scale of bytes and time. Does all the slow work.
    Figure(std::vector<FigureSubject> subjects, FigureStyle style, const analysis::Progress& progress);

    QImage image() const;
    QByteArray svg() const;

private:
    struct Column {
        const map::HeapMap* map;
        QRectF box;
        Projection projection;
        MapPicture picture;
        Plot split;
        Plot arenas;
        WholeRunPlots wholeRun;
        QString filterWords;
    };

    QRectF mapAreaIn(const QRectF& box) const;
    double plotHeight() const;
    double wholeRunHeight() const;
    double legendRoom() const;
    void paint(QPainter& painter) const;
    void paintColumn(const Canvas& canvas, const Column& column) const;

    FigureStyle style_;
    std::vector<Column> columns_;
    size_t subjects_;
    bool hasWholeRun_ = false;
};

}  // namespace heapscape::viewer
