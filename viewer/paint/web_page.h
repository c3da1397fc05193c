// One page that needs no other file and runs no script: the findings, the figure, the tables of sites, the
// comparison if there are two traces, and each report in full.
#pragma once

#include "analysis/compare/comparison.h"
#include "viewer/paint/figure.h"

namespace heapscape::viewer {

// `contest` has the replays of which the second trace is one; null if there were none.
QByteArray webPage(std::span<const FigureSubject> subjects, const Figure& figure, const Theme& theme,
                   const analysis::Comparison* contest, const analysis::Progress& progress);

}  // namespace heapscape::viewer
