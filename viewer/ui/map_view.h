// One trace's map, with its legend. It paints whatever pictures it has at once, stretched to the view,
// and asks for sharper ones in the background.
#pragma once

#include <QWidget>

#include "viewer/ui/hover_card.h"

namespace heapscape::viewer {

class MapView : public QWidget {
public:
    MapView(Session& session, size_t trace);

    Projection projection() const;
    // Null unless the picture is the sharpest there will be for the view.
    const MapPicture* sharpPicture() const { return sharp_ ? picture_.get() : nullptr; }

protected:
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void mouseDoubleClickEvent(QMouseEvent* event) override;
    void leaveEvent(QEvent* event) override;

private:
    enum class Drag : uint8_t { None, Pressed, Pan, Cursor, Select, Zoom };
    // All that decides a picture, so that an unrelated change does not start it again.
    struct Recipe {
        std::shared_ptr<const map::HeapMap> map;
        Viewport view;
        QSize pixels;
        map::Colouring colouring;
        analysis::BlockFilter filter;
        Instant filterAt;
        bool dark;
        Palette palette;

        bool operator==(const Recipe&) const = default;
    };

    const Trace* trace() const;
    void requestPictures();
    void showPicture(std::shared_ptr<const MapPicture> picture, bool sharp);
    void paintSelection(const Canvas& canvas, const Projection& projection) const;
    void click(QPointF point);

    Session& session_;
    size_t trace_;
    std::optional<Recipe> recipe_;
    std::shared_ptr<const MapPicture> picture_;
    bool sharp_ = false;
    Drag drag_ = Drag::None;
    QPointF pressedAt_;
    QPointF pointer_;
    HoverCard hover_;
    Lane quick_;
    Lane exact_;
};

// For everything on the time axis: the wheel zooms about the pointer, and a sideways scroll pans.
void turnWheel(Session& session, const Projection& projection, const QWheelEvent& event, bool across,
               bool up);
// Veils what lies outside the stretch between two positions.
void paintStretch(const Canvas& canvas, const Projection& projection, double from, double to);
void paintCursor(const Canvas& canvas, const Projection& projection, double position);

}  // namespace heapscape::viewer
