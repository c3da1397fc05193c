// Tells the wrappers of malloc from the code that calls them.
//
// Some are known by name. For the rest the data decides: a line is a wrapper's when several functions call
// it, and it is they who choose how large its blocks are, or whether those are ever freed. So is a line
// that only such a line calls, and one whose only caller makes those choices on different lines.
// The search is shallow, since far enough up every function looks like that.
#pragma once

#include "analysis/sites/sites.h"

namespace heapscape::analysis {

// Indexed by frame.
std::vector<OwnLine> findOwnLines(const Stacks& stacks, const std::vector<StackProfile>& profiles,
                                  const std::vector<std::string>& skipFrames);

}  // namespace heapscape::analysis
