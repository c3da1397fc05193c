// Finds out which allocators and runtimes a process holds besides the one that is recorded. Each module's
// file is searched once in a recording, on a thread of its own, so that no ring waits for it.
#pragma once

#include <future>
#include <set>

#include "formats/stream.h"
#include "recorder/collector/work_queue.h"
#include "recorder/symbols/module_map.h"
#include "recorder/symbols/module_signs.h"

namespace heapscape::recorder {

// One for a recording. Thread-safe.
class SignSearch {
public:
    std::shared_future<UnseenAllocators> resultFor(const LoadedModule& module);

private:
    std::mutex mutex_;  // guards `results_`
    std::map<ModuleId, std::shared_future<UnseenAllocators>> results_;
    WorkQueue searches_{SIZE_MAX};
};

// One for a process image.
class UnseenWatch {
public:
    explicit UnseenWatch(SignSearch& search) : search_(search) {}

    void add(const LoadedModule& module, const std::string& path);
    const std::string& pathOf(ModuleId module) const { return seen_.at(module); }
    // For an allocator that is recorded after all.
    void leaveOut(std::string_view allocator, const std::string& path, Properties& properties);
    // Adds what has been found since to property::kUnseenAllocators, and returns whether there was any.
    bool report(Properties& properties);
    void waitForSearches() const;

private:
    struct Pending {
        std::string path;
        std::shared_future<UnseenAllocators> result;
    };

    SignSearch& search_;
    std::map<ModuleId, std::string> seen_;
    std::set<std::string> leftOut_;  // as lines
    std::vector<Pending> pending_;
};

}  // namespace heapscape::recorder
