#pragma once

namespace heapscape {

constexpr const char* kVersion = "0.2.0";

}  // namespace heapscape
