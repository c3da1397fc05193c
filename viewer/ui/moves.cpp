#include "viewer/ui/moves.h"

#include "viewer/paint/labels.h"
#include "viewer/ui/findings.h"

namespace heapscape::viewer {

void zoomAboutCursor(Session& session, double factor) {
    const Viewport& view = session.view();
    const bool cursorShown = session.cursor() >= view.from && session.cursor() <= view.to;
    session.setView(zoomed(view, cursorShown ? session.cursor() : (view.from + view.to) / 2,
                           (view.low + view.high) / 2, factor, factor));
}

void pan(Session& session, double across, double up) {
    session.setView(shifted(session.view(), across * session.view().width(), up * session.view().height()));
}

void stepCursor(Session& session, double share) {
    moveCursorTo(session, session.cursor() +
                              std::copysign(std::max(1.0, std::abs(share) * session.view().width()), share));
}

void moveCursorTo(Session& session, double position) {
    session.setCursor(position);
    const Viewport& view = session.view();
    if (session.cursor() < view.from || session.cursor() > view.to)
        session.setView(shifted(view, session.cursor() - (view.from + view.to) / 2, 0));
}

void stepBand(Session& session, int direction) {
    constexpr double kBandsInView = 40;
    if (session.traces().empty()) return;
    const Viewport view = session.view();
    const double height = view.height() / kBandsInView;
    const std::optional<Selection>& selection = session.selection();
    const double low = selection && !isStretch(session, *selection) ? selection->area.low + direction * height
                                                                    : (view.low + view.high) / 2;
    Viewport band = session.whole();
    band.low = std::clamp(low, band.low, std::max(band.low, band.high - height));
    band.high = band.low + height;
    if (band.low < view.low || band.high > view.high) pan(session, 0, direction / 2.0);
    session.select({session.active(), band});
}

void goTo(Session& session, const QString& when) try {
    if (session.traces().empty()) return;
    // As the window writes them: "1,200" and "12.5 s".
    const QString text = when.startsWith("mark:") ? when : QString(when).remove(',').remove(' ');
    const Instant at = session.map().heap().resolve(text.toStdString());
    session.setMessage("");
    moveCursorTo(session, session.map().time().positionOfInstant(session.view().across, at));
} catch (const std::exception& error) {
    session.setMessage(label(error.what()));
}

}  // namespace heapscape::viewer
