// The callers and callees of one function, with what is allocated through each. A stack in which a function
// recurs counts once for it, so no figure passes the function's total.
#pragma once

#include "analysis/sites/call_tree.h"

namespace heapscape::analysis {

struct Calls {
    struct Neighbour {
        SourceLine line;
        Cost cost;
    };

    Cost total;                      // through the function
    Cost own;                        // of which it is itself the site
    std::vector<Neighbour> callers;  // most bytes first
    std::vector<Neighbour> callees;
};

// `tree` has the outermost functions at its root.
Calls callsOf(const CallTree& tree, const std::string& function);

}  // namespace heapscape::analysis
