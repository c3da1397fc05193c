// Shortens the names of functions. A demangled C++ name can run to hundreds of letters, and the function's
// own name stands near its end, so that is the last part to go.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace heapscape::analysis {

// Ever shorter forms, from the whole name: without parameters, then without template arguments and return
// type, then without one scope after another. Not yet safe for a terminal.
std::vector<std::string> shorterNames(std::string_view function);

// The longest form of up to `limit` bytes, safe for a terminal. "library+0x1234" keeps its offset.
std::string shortName(std::string_view function, size_t limit);

}  // namespace heapscape::analysis
