// The panels beside the maps. Each wires itself to the session and the findings, and holds no logic that
// another panel needs.
#pragma once

#include "viewer/ui/findings.h"

class QWidget;

namespace heapscape::viewer {

// arena_table.cpp, comparison_panel.cpp, page_grid.cpp, histograms.cpp, flame_graph.cpp
QWidget* makeArenaTable(Session& session, Findings& findings);
QWidget* makeComparison(Session& session, Findings& findings);
QWidget* makePageGrid(Session& session);
QWidget* makeHistograms(Session& session, Findings& findings);
QWidget* makeFlameGraph(Session& session, Findings& findings);
// sites_panel.cpp
QWidget* makeSitesPanel(Session& session, Findings& findings);
QWidget* makeSourcePanel(Session& session, Findings& findings);

// Lights the site's blocks on the map, and shows its source.
inline void chooseSite(Session& session, analysis::SiteId site) {
    analysis::BlockFilter filter = session.filter();
    filter.site = site;
    session.setFilter(filter);
}

}  // namespace heapscape::viewer
