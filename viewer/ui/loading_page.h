// Takes the place of the start page while a long trace is being indexed; see loading.h.
#pragma once

#include <QWidget>

#include "viewer/ui/session.h"

namespace heapscape::viewer {

// It shows and hides both itself and `start`.
QWidget* makeLoadingPage(Session& session, QWidget& start);

}  // namespace heapscape::viewer
