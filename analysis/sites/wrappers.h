// Finds the wrappers of malloc that the user wrote and gave ordinary names, such as obtain(size).
//
// The data decides: a line is a wrapper's when several functions call it, and it is they who choose how
// large its blocks are, or whether those are ever freed. So is a line that only such a line calls, and one
// whose only caller makes those choices on different lines. The search is shallow, since far enough up
// every function looks like that, and a line that allocates by way of a library, as a script's does, is never
// a wrapper's.
#pragma once

#include <set>

#include "analysis/sites/line_table.h"

namespace heapscape::analysis {

std::set<SiteId> findWrappers(const Stacks& stacks, const LineTable& lines,
                              const std::vector<StackProfile>& profiles);

}  // namespace heapscape::analysis
