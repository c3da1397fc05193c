// The panels around the maps. Each wires itself to the session and to the answers that it shows, and holds no
// logic that another panel needs.
#pragma once

#include "viewer/ui/courses.h"
#include "viewer/ui/findings.h"
#include "viewer/ui/replays.h"

class QLabel;
class QWidget;

namespace heapscape::viewer {

// Each is in the file of its name.
QWidget* makeBanner(Session& session, Findings& findings, Replays& replays);
QWidget* makeArenaTable(Session& session, Findings& findings);
QWidget* makeProcessTable(Session& session, Findings& findings);
QWidget* makeHoldersPanel(Session& session);
QWidget* makePageGrid(Session& session);
QWidget* makeHistograms(Session& session, Findings& findings);
QWidget* makeSitesPanel(Session& session, Findings& findings, Courses& courses);
QWidget* makeFlameGraph(Session& session, Findings& findings);
QWidget* makeCallsTable(Session& session, Findings& findings);
QWidget* makeSourcePanel(Session& session, Findings& findings, Replays& replays);
QWidget* makeComparisonPanel(Session& session, Findings& findings, Replays& replays);
QWidget* makeContestPanel(Session& session, Replays& replays);
QWidget* makeAdvicePanel(Session& session, Replays& replays);
QWidget* makeMappingView(Session& session, size_t trace);
QWidget* makeWholeRunView(Session& session, size_t trace);
// All that shares one trace's time axis, from top to bottom: the overview, the map and the plots.
QWidget* makeTraceColumn(Session& session, Findings& findings, Courses& courses, size_t trace);

// Lights the site's blocks on the map, and shows its source.
inline void chooseSite(Session& session, analysis::SiteId site) {
    analysis::BlockFilter filter = session.filter();
    filter.site = site;
    session.setFilter(filter);
}

}  // namespace heapscape::viewer
