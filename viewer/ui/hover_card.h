// The card beside the pointer. It says at once what the picture knows, then which block lies there, then
// when that block was released: each of the three takes longer to learn than the one before.
#pragma once

#include <QWidget>

#include "analysis/map/narrow_replay.h"
#include "viewer/ui/session.h"

namespace heapscape::viewer {

class HoverCard {
public:
    HoverCard(Session& session, QWidget& view) : view_(view), lane_(session.activity()) {}

    void show(const std::shared_ptr<const map::HeapMap>& map, const Projection& projection, QPointF point,
              const map::Raster* raster);
    void hide();
    void paint(const Canvas& canvas, const Projection& projection) const;

    QString text() const;  // a line for each row

private:
    using Rows = std::vector<std::pair<QString, QString>>;

    static Rows describe(const map::HeapMap& map, const map::Spot& spot);
    void set(Rows rows);

    QWidget& view_;
    QPointF point_;
    Rows rows_;
    std::optional<Viewport> block_;
    Lane lane_;
};

}  // namespace heapscape::viewer
