// Tells which text format a file has, feeds its lines to that parser, and counts those left over.
// The format is the one that claims most lines in a sample, so one stray line cannot mislead.
#pragma once

#include "formats/import/byte_source.h"
#include "formats/import/import.h"
#include "formats/import/text_format.h"

namespace heapscape::importing {

// `format` is a name, or empty for any.
const TextFormat& readText(Input text, const std::string& format, TraceBuilder& trace,
                           ImportSummary& summary);

}  // namespace heapscape::importing
