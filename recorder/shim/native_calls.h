// The malloc family under tcmalloc's, mimalloc's and tbb's own names, which programs mix with the
// standard ones.
#pragma once

namespace heapscape::shim {

void wrapNativeCalls();

}  // namespace heapscape::shim
