#include "recorder/collector/unseen_watch.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "formats/properties.h"

namespace heapscape::recorder {
namespace {

// An allocator's own library is either the one that is recorded, or one that malloc does not lead to.
bool isLinkedIn(const UnseenAllocator& allocator, const std::filesystem::path& module,
                const Properties& properties) {
    const std::filesystem::path recorded = property::text(properties, property::kAllocatorPath).value_or("");
    std::error_code ignored;
    return !module.filename().string().starts_with(fmt::format("lib{}", allocator.name)) &&
           module != recorded && !equivalent(module, recorded, ignored);
}

std::string lineFor(std::string_view allocator, std::string path) {
    std::ranges::replace(path, '\n', ' ');
    return fmt::format("{} {}\n", allocator, path);
}

}  // namespace

std::shared_future<UnseenAllocators> SignSearch::resultFor(const LoadedModule& module) {
    const std::lock_guard guard(mutex_);
    std::shared_future<UnseenAllocators>& result = results_[module.id];
    if (result.valid()) return result;
    const auto search = std::make_shared<std::packaged_task<UnseenAllocators()>>(
        [file = module.file] { return allocatorsIn(file->descriptor()); });
    result = search->get_future();
    searches_.post([search] { (*search)(); });
    return result;
}

void UnseenWatch::add(const LoadedModule& module, const std::string& path) {
    if (module.file && seen_.emplace(module.id, path).second)
        pending_.push_back({path, search_.resultFor(module)});
}

void UnseenWatch::leaveOut(std::string_view allocator, const std::string& path, Properties& properties) {
    const std::string& line = *leftOut_.insert(lineFor(allocator, path)).first;
    const auto listed = properties.find(property::kUnseenAllocators);
    if (listed == properties.end()) return;
    if (const size_t place = listed->second.find(line); place != std::string::npos)
        listed->second.erase(place, line.size());
}

bool UnseenWatch::report(Properties& properties) {
    std::string lines;
    // In the order of loading, whichever search another process has had done already.
    auto module = pending_.begin();
    for (; module != pending_.end() &&
           module->result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
         ++module) {
        for (const UnseenAllocator* allocator : module->result.get()) {
            const std::string line = lineFor(allocator->name, module->path);
            const bool isListed =
                property::text(properties, property::kUnseenAllocators).value_or("").find(line) !=
                std::string::npos;
            if (!isListed && !leftOut_.contains(line) &&
                (allocator->kind != UnseenAllocator::Kind::Malloc ||
                 isLinkedIn(*allocator, module->path, properties)))
                lines += line;
        }
    }
    pending_.erase(pending_.begin(), module);
    if (!lines.empty()) properties[property::kUnseenAllocators] += lines;
    return !lines.empty();
}

void UnseenWatch::waitForSearches() const {
    for (const Pending& module : pending_) module.result.wait();
}

}  // namespace heapscape::recorder
