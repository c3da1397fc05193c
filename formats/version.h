#pragma once

namespace heapscape {

constexpr const char* kVersion = "0.1.0";

}  // namespace heapscape
