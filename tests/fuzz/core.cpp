// The reader of core files: the input is a whole core, and every walker looks at its image.
#include <sys/mman.h>

#include "recorder/inspect/core_file.h"
#include "recorder/inspect/walkers.h"

namespace heapscape {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace recorder;
    const Descriptor file(memfd_create("core", 0));
    if (write(file.get(), data, size) < 0) abort();
    try {
        const std::unique_ptr<ProcessImage> image = openCore("/proc/self/fd/" + std::to_string(file.get()));
        MemoryReader memory(*image);
        for (const AddressRange run : image->facts().written) {
            if (!memory.word(run.begin) || !memory.word(run.end - Bytes{8})) abort();
        }
        for (const ImageMapping& mapping : image->facts().mappings) memory.word(mapping.range.end - Bytes{4});
        surveyHeaps(*image);
    } catch (const Error&) {
        // Refusing is allowed.
    }
    return 0;
}

}  // namespace heapscape
