// A plot under the map. A click moves the cursor, and a drag selects a stretch and asks what grew in it.
#pragma once

#include <QWidget>

#include "viewer/ui/courses.h"
#include "viewer/ui/findings.h"

namespace heapscape::viewer {

class PlotView : public QWidget {
public:
    enum class Of : uint8_t { Resident, Sites, Arenas };

    PlotView(Session& session, Findings& findings, Courses& courses, size_t trace, Of of);

    const Plot& plot() const { return plot_; }
    Legend legend() const;  // as it is shown

protected:
    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void mousePressEvent(QMouseEvent* event) override;
    void mouseMoveEvent(QMouseEvent* event) override;
    void mouseReleaseEvent(QMouseEvent* event) override;
    void wheelEvent(QWheelEvent* event) override;

private:
    enum class Drag : uint8_t { None, Pressed, Cursor, Stretch };

    Plot plotOf(size_t trace) const;
    void remake();
    std::vector<std::optional<PlotValue>> values() const;
    Projection projection() const { return {plotArea(rect()), session_.shown()}; }

    Session& session_;
    Findings& findings_;
    Courses& courses_;
    size_t trace_;
    Of of_;
    Plot plot_;
    Drag drag_ = Drag::None;
    double pressedAt_ = 0;
    double pointer_ = 0;
};

}  // namespace heapscape::viewer
