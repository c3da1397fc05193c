#include "tests/inspect/listed_heap.h"

#include <signal.h>
#include <sys/resource.h>

#include <algorithm>

namespace heapscape::testing {

ListedHeap::ListedHeap(const ListedOptions& options)
    : command_(Words{options.program.starts_with('/') ? options.program
                                                      : buildPath("tests/inspected/" + options.program),
                     folder_ / "list", std::to_string(options.blocks)} +
               options.moreArguments),
      process_(command_, {.environment = options.environment, .directory = folder_.path()}) {
    if (!eventually([&] { return process_.outputSoFar() == "ready\n"; }))
        throw Error(options.program + " did not get ready");
}

std::vector<AddressRange> ListedHeap::blocks() const {
    const std::string list = readFile(folder_ / "list");
    std::vector<AddressRange> blocks;
    for (size_t at = 0; at < list.size(); at += 16) {
        uint64_t entry[2];
        std::memcpy(entry, &list[at], sizeof entry);
        if (entry[0] != 0) blocks.push_back({Address{entry[0]}, Address{entry[0] + entry[1]}});
    }
    std::ranges::sort(blocks, {}, &AddressRange::begin);
    return blocks;
}

std::string ListedHeap::coreByGdb() const {
    const std::string path = folder_ / "gcore";
    const Outcome outcome = run({"gdb", "--nx", "--batch", "--readnever", "-iex", "set auto-solib-add off",
                                 "-p", std::to_string(pid()), "-ex", "gcore " + path});
    if (!std::filesystem::exists(path)) throw Error("gdb wrote no core: " + outcome.err);
    return path;
}

std::string ListedHeap::coreByKernel() {
    const std::string pattern = readFile("/proc/sys/kernel/core_pattern");
    rlimit limit{};
    prlimit(pid(), RLIMIT_CORE, nullptr, &limit);
    if (!pattern.starts_with("core") || limit.rlim_max != RLIM_INFINITY) return {};
    limit.rlim_cur = RLIM_INFINITY;
    prlimit(pid(), RLIMIT_CORE, &limit, nullptr);
    kill(pid(), SIGABRT);
    process_.wait();
    for (const auto& entry : std::filesystem::directory_iterator(folder_.path())) {
        if (entry.path().filename().string().starts_with("core")) return entry.path();
    }
    return {};
}

}  // namespace heapscape::testing
