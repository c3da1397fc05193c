// Copies a trace into one self-contained file, as of its last commit. A trace that is being written, or
// whose writer was killed, keeps part of itself in a log beside it, which a plain copy would miss.
#pragma once

#include "formats/output_file.h"

namespace heapscape {

void writeSnapshot(const std::filesystem::path& trace, const std::filesystem::path& output,
                   Overwrite overwrite);

}  // namespace heapscape
