// A heap walker: the input is a list of changes to the image of a sound process. FUZZ_CORE names a core file
// of that process, and FUZZ_WALKER its allocator.
#include <cstdio>
#include <cstdlib>

#include "recorder/inspect/core_file.h"
#include "recorder/inspect/jemalloc_walker.h"
#include "recorder/inspect/mimalloc_walker.h"
#include "recorder/inspect/walkers.h"
#include "tests/inspect/damaged_image.h"

namespace heapscape {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace recorder;
    static const std::unique_ptr<ProcessImage> sound = openCore(getenv("FUZZ_CORE"));
    static const std::string_view name = getenv("FUZZ_WALKER");
    static testing::DamagedImage image(*sound, name == "glibc"                ? walkGlibc
                                               : name.starts_with("jemalloc") ? walkJemalloc
                                                                              : walkMimalloc);

    std::vector<testing::WordChange> changes(size / sizeof(testing::WordChange));
    std::ranges::copy(std::span(data, std::span(changes).size_bytes()),
                      reinterpret_cast<uint8_t*>(changes.data()));
    if (const std::optional<std::string> fault = image.walkWith(changes)) {
        fprintf(stderr, "%s\n", fault->c_str());
        abort();
    }
    return 0;
}

}  // namespace heapscape
