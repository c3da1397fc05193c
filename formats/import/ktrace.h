// FreeBSD's binary ktrace.out. It has no magic number: it is known by records whose lengths chain.
#pragma once

#include "formats/import/byte_source.h"
#include "formats/import/import.h"
#include "formats/import/trace_builder.h"

namespace heapscape::importing {

constexpr const char* kKtraceName = "ktrace";

bool looksLikeKtrace(Input& input);
void readKtrace(Input& input, TraceBuilder& trace, ImportSummary& summary);

}  // namespace heapscape::importing
