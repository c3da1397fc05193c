// BSD's utrace record, {p, s, r}, which kdump text, ktrace.out and mtrgraph's input all carry.
//
// Some allocators return one shared address for every empty block. It is never a live block: phkmalloc's
// lies in the first page, and nmalloc's is known by its start-up marker or by being returned twice.
// nmalloc also logs realloc(p, 0) as two frees in a row.
#pragma once

#include "formats/import/trace_builder.h"

namespace heapscape::importing {

enum class ByteOrder : bool { Little, Big };

uint64_t readUnsigned(std::string_view bytes, ByteOrder order);

// From the three words in memory; nothing for a payload of another kind.
std::optional<Event> decodeUtrace(std::string_view payload, ByteOrder order);

// The start-up marker whose p is all ones.
bool isMarker(const Event& event);

// The stream for a record. A start-up marker under a new command name follows an exec.
Process& processRunning(TraceBuilder& trace, uint64_t pid, std::string_view command, bool startsUp);

// Like TraceBuilder::add. Markers add nothing.
bool addUtrace(TraceBuilder& trace, Process& process, uint64_t systemThread, Event event);

}  // namespace heapscape::importing
