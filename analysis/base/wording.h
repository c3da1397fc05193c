// Small pieces of the sentences that analysis writes.
#pragma once

#include <string>

#include "formats/stream.h"

namespace heapscape::analysis {

// "1 block", "2,500 blocks".
std::string counted(uint64_t count, const std::string& one, const std::string& several = "");
// "thread 43 (worker)".
std::string threadName(const ThreadInfo& thread);
// "12%"; "-" for a share of nothing.
std::string percent(Bytes part, Bytes whole);
// "~1.50 MiB ±4%" for an estimate with its 95% margin; "1.50 MiB" for a figure without one.
std::string withMargin(Bytes bytes, Bytes margin);

}  // namespace heapscape::analysis
