// The lines of text above and below the maps.
#pragma once

#include "viewer/ui/findings.h"
#include "viewer/ui/runner.h"

class QSettings;
class QStatusBar;
class QWidget;

namespace heapscape::viewer {

// Each condition of the filter, without the selection. A trace must be open.
QStringList filterWords(const Session& session);
// What the reader must know about the traces, and the latest failure.
QWidget* makeNotices(Session& session);
// Says above the map that it can be clicked, until this user has once selected something. `settings` may be
// null.
void addFirstHint(QWidget& map, Session& session, QSettings* settings);
// The cursor, the filter, the progress of long work with a button that cancels it, and the program that is
// being recorded with one that stops it.
void fillStatusBar(QStatusBar& bar, Session& session, Findings& findings, Runner& runner);

}  // namespace heapscape::viewer
