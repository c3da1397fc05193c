// Makes from a whole trace what `record --regions` would have kept of the same run, so that any number of
// choices of regions can be held against one truth.
#pragma once

#include <string>

#include "formats/region_sample.h"

namespace heapscape::testing {

// Replaces `sampled` if it exists.
void writeRegionSample(const std::string& whole, const std::string& sampled, RegionSample sample);

}  // namespace heapscape::testing
