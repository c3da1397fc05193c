// A core file as the image of a process, whether the kernel or gcore wrote it.
//
// A core holds what the process had written, and leaves the rest to the files that were mapped. Those are
// used only where the core's copy of their first page, which has the build id, matches. What a core cannot
// tell, such as which pages were swapped out, is in the image's warnings.
#pragma once

#include <memory>

#include "recorder/inspect/process_image.h"

namespace heapscape::recorder {

// Throws Error for a file that is no core, or is cut off or damaged. Time and memory are proportional to the
// file, whatever it claims.
std::unique_ptr<ProcessImage> openCore(const std::string& path);

}  // namespace heapscape::recorder
