// Packs one point of a rolling window's history. docs/format.md is the specification.
#pragma once

#include <span>

#include "formats/codec/segment.h"
#include "formats/history.h"

namespace heapscape {

Blob packHistoryPoint(const HistoryPoint& point);
// `time` is that of its row. Throws Damage.
HistoryPoint unpackHistoryPoint(std::span<const uint8_t> packed, Nanoseconds time);

}  // namespace heapscape
