#include "recorder/attach/linked_planner.h"

#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "recorder/attach/patch_area.h"
#include "recorder/probe/patch_answer.h"
#include "recorder/symbols/module_map.h"

namespace heapscape::recorder {
namespace {

class FoundAllocators {
public:
    const std::vector<ModuleAllocator>& in(const LoadedModule& module) {
        const std::lock_guard guard(mutex_);
        const auto [found, isNew] = found_.try_emplace(module.id);
        if (isNew) found->second = findAllocators(module.file->descriptor(), module.file->path());
        return found->second;
    }

private:
    std::mutex mutex_;  // guards `found_`, whose entries never change
    std::map<ModuleId, std::vector<ModuleAllocator>> found_;
};

PlannedAllocator planFor(const ModuleAllocator& found, uint64_t bias, const probe::PatchQuestion& question) {
    PlannedAllocator planned{.allocator = found.allocator->name,
                             .version = found.version,
                             .prefix = found.prefix,
                             .isLinkedIn = !found.isOwnLibrary};
    if (found.isOwnLibrary && found.definesMalloc) return planned;
    try {
        if (machine::kWhyNoPatching != nullptr) throw CannotPatch(machine::kWhyNoPatching);
        PatchPlan plan = planPatches(found, {bias, Address{question.area}, question.hooks,
                                             probe::HeapNumber{static_cast<uint8_t>(question.head.detail)},
                                             Bytes{static_cast<uint64_t>(getpagesize())}});
        planned.area = std::move(plan.area);
        for (const EntryPatch& patch : plan.patches) {
            planned.patches.push_back({patch.at, patch.replacement});
            planned.movesCall |= patch.movesCall;
        }
    } catch (const CannotPatch& cause) {
        planned.obstacle = cause.what();
    }
    planned.tellsArenas = std::ranges::any_of(
        found.entries, [](const EntryPoint& entry) { return entry.shape.manner == probe::Manner::Controls; });
    if (found.builtInSettings != Address{}) planned.builtInSettings = found.builtInSettings + Bytes{bias};
    return planned;
}

}  // namespace

PatchPlanner linkedInPlanner() {
    return [all = std::make_shared<FoundAllocators>()](const LoadedModule& module,
                                                       const probe::PatchQuestion& question) {
        const std::vector<ModuleAllocator>& found = all->in(module);
        return question.nth < found.size()
                   ? std::optional(planFor(found[question.nth], module.bias, question))
                   : std::nullopt;
    };
}

}  // namespace heapscape::recorder
