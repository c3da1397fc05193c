// Packs and unpacks the two blobs of a block. Each repeats the block's description inside its checksum,
// so that damage to the row around it is noticed too. Unpacking throws Damage.
#pragma once

#include "formats/codec/bytes.h"

namespace heapscape {

void writeBlockHeader(const BlockInfo& info, ByteWriter& column);
void checkBlockHeader(const BlockInfo& info, ByteReader& column);

// The counterpart of EventEncoder.
void unpackEvents(std::span<const uint8_t> packed, const BlockInfo& info, std::vector<Event>& events);

Blob packNotes(std::span<const Note> notes, const BlockInfo& info);
std::vector<Note> unpackNotes(std::span<const uint8_t> packed, const BlockInfo& info);

}  // namespace heapscape
