// The lines of text above and below the maps.
#pragma once

#include "viewer/ui/findings.h"
#include "viewer/ui/runner.h"

class QStatusBar;
class QWidget;

namespace heapscape::viewer {

// The verdict, what the reader must know about the trace, and the latest failure.
QWidget* makeBanner(Session& session, Findings& findings);
// The cursor, the filter, and the progress of long work with a button that cancels it.
void fillStatusBar(QStatusBar& bar, Session& session, Runner& runner);

}  // namespace heapscape::viewer
