// The name of the distribution's mimalloc: version 2 on Debian 12, and version 3 on Debian 13.
#pragma once

#include <string>

#include "tests/support/process.h"

namespace heapscape::testing {

inline std::string systemMimalloc() {
    // The loader complains of a library that it cannot preload.
    static const bool hasVersion2 =
        run({"true"}, {.environment = {"LD_PRELOAD=libmimalloc.so.2"}}).err.empty();
    return hasVersion2 ? "libmimalloc.so.2" : "libmimalloc.so.3";
}

constexpr const char* kFaultOfMimalloc =
    "mimalloc 3.0 forgets which blocks were aligned, and lets them overlap";

inline bool systemMimallocIsFaulty() {
    const Outcome maps = run({"cat", "/proc/self/maps"}, {.environment = {"LD_PRELOAD=" + systemMimalloc()}});
    return maps.out.find("libmimalloc.so.3.0\n") != std::string::npos;
}

}  // namespace heapscape::testing
