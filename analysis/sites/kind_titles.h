// How the title of a kind of block is put together, for whoever writes one or shortens one.
#pragma once

#include <string_view>

namespace heapscape::analysis {

constexpr std::string_view kHeldBy = " held by ";                   // "string held by Session"
constexpr std::string_view kNoPointerFound = ", no pointer found";  // "Session, no pointer found"

}  // namespace heapscape::analysis
