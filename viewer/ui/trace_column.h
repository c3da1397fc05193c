// All that shares one trace's time axis, from top to bottom: the overview, the map and the two plots.
#pragma once

#include "viewer/ui/session.h"

class QWidget;

namespace heapscape::viewer {

QWidget* makeTraceColumn(Session& session, size_t trace);

}  // namespace heapscape::viewer
