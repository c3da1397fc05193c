// Every blob in a trace is one checksummed zstd frame of tagged columns: (tag, length, bytes)...
// A reader skips tags that it does not know and reads a missing column as empty, so a later release can
// add columns. Each column gets zstd blocks of its own, and with them its own entropy tables.
#pragma once

#include <array>

#include "formats/codec/bytes.h"

namespace heapscape {

// A column's tag is its position.
Blob packColumns(std::span<const ByteWriter> columns, Encoding encoding = Encoding::Compact);

class Columns {
public:
    explicit Columns(std::span<const uint8_t> packed);  // throws Damage
    Columns(const Columns&) = delete;
    Columns& operator=(const Columns&) = delete;

    ByteReader& operator[](size_t tag) { return readers_[tag]; }

private:
    Blob unpacked_;
    std::array<ByteReader, 16> readers_;
};

}  // namespace heapscape
