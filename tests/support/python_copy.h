// A CPython whose version Heapscape does not know, and which works as before.
#pragma once

#include <string>

namespace heapscape::testing {

// For 3.11 or later, linked statically as Debian's is. The copy exports 3.99 as its version. Throws on
// failure.
void copyPythonAsUnknownVersion(const std::string& python, const std::string& copy);

}  // namespace heapscape::testing
