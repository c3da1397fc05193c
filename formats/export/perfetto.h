// Counter tracks in Chrome's JSON trace format, which Perfetto opens. Without a clock, one event is
// drawn as one microsecond.
#pragma once

#include <span>

#include "formats/export/output.h"
#include "formats/export/tables.h"

namespace heapscape::exporting {

// Of the notes, marks and gaps become markers.
void writePerfetto(Output& out, const StreamInfo& stream, const Series& series, std::span<const Note> notes);

}  // namespace heapscape::exporting
