// An answer's stacks merged by function, for a flame graph or a bottom-up tree. Wrappers are left out.
#pragma once

#include "analysis/sites/query.h"

namespace heapscape::analysis {

enum class TreeRoot : bool { Outermost, Site };  // top-down, bottom-up

struct CallTree {
    struct Node {
        SourceLine line;  // the function, at the line of its heaviest stack
        Cost total;
        Origin heaviest;  // Sites::siteOf() gives its site
        size_t parent = 0;
        std::vector<size_t> children;  // most bytes first
    };
    std::vector<Node> nodes;  // the first is the root, which has no function
};

CallTree buildCallTree(const Sites& sites, const Answer& answer, TreeRoot root);

}  // namespace heapscape::analysis
