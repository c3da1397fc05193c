// Which bytes are taken, exactly. Ranges are kept in short sorted runs under a tree, which is several
// times faster and smaller than a tree with a node for each.
#pragma once

#include <map>
#include <vector>

#include "formats/types.h"

namespace heapscape::analysis {

class Occupancy {
public:
    // False, and nothing is taken, if the range overlaps one that is.
    bool claim(AddressRange range);
    // Does nothing unless that very range is taken.
    void release(AddressRange range);

private:
    // A run holds the ranges that begin from its key up to the next key. Only the first may be empty.
    std::map<Address, std::vector<AddressRange>> runs_{{Address{}, {}}};
};

}  // namespace heapscape::analysis
