// A pointer scan as a blob. docs/format.md is the specification.
#pragma once

#include <span>

#include "formats/codec/segment.h"
#include "formats/pointer_scan.h"

namespace heapscape {

Blob packPointerScan(const PointerScan& scan);
// `time` is that of its row. Throws Damage.
PointerScan unpackPointerScan(std::span<const uint8_t> packed, Nanoseconds time);

}  // namespace heapscape
