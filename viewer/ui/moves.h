// The moves that keys make, each a step of a size that suits the view.
#pragma once

#include "viewer/ui/session.h"

namespace heapscape::viewer {

void zoomAboutCursor(Session& session, double factor);
// By shares of the view.
void pan(Session& session, double across, double up);
void stepCursor(Session& session, double share);
// The view follows if the cursor would leave it.
void moveCursorTo(Session& session, double position);
// Selects the next band of addresses above or below, as a click on the map would.
void stepBand(Session& session, int direction);
// `when` is as for Heap::resolve. A mistake becomes the session's message.
void goTo(Session& session, const QString& when);

}  // namespace heapscape::viewer
