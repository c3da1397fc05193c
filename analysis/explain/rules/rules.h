// One small rule for each cause, over shared facts. A rule states a cause only on evidence, and adds
// nothing that does not matter. Rules that explain the same part of resident memory share a file, and divide
// that part among them, so that no byte is in two of their findings.
#pragma once

#include "analysis/explain/facts.h"

namespace heapscape::analysis {

using Findings = std::vector<Finding>;

// live-growth. It needs no page sample, nor do the next two.
Findings findGrowth(const Facts& facts);
// live-growth, in the number of the process's children
Findings findMoreProcesses(const Facts& facts);
// burst
Findings findBurst(const Facts& facts);

// Revises the findings of all the other rules by the history of a rolling window, and returns remarks on it.
std::vector<std::string> reviseByHistory(const Facts& facts, Findings& findings);
// Says of growing data whether it is lost or held, and adds unreachable, if the trace has a pointer scan.
void reviseByPointerScan(const Facts& facts, Findings& findings);

// These need Facts::measured.

// pinned-holes and padding
Findings findFragmentation(const Facts& facts);
// The finding on holes, however few they are.
Finding pinnedHoles(const Facts& facts);
// huge-pages, lazily-freed, unreusable-gaps, moved-threshold, arena-peaks, heap-top and unpurged
Findings findRetention(const Facts& facts);
// own-mappings, shared-mappings, thread-stacks and unseen-allocator
Findings findOutsideMalloc(const Facts& facts);

// Whether some of the site's blocks were freed between the two, and those were clearly the oldest.
bool pilesUp(const Facts& facts, SiteId site, const Census& halfWay, const Census& peak);
// Adds that to a finding, with its remedy.
void describeQueue(Finding& finding);

// "It has grown from 12 MiB at 3 s (event 900)", and whether the program has rested since.
std::string describeRise(const Heap& heap, const Rise& rise);

}  // namespace heapscape::analysis
