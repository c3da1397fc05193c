#include "recorder/collector/stack_resolver.h"

#include <fmt/format.h>

namespace heapscape::recorder {

using namespace probe;

StackResolver::StackResolver(RecordingStore& store, ImageHeader& header, int64_t pid)
    : store_(store),
      header_(header),
      pid_(pid),
      unwinder_(modules_, [this](uint64_t pc) { return ruleAt(pc); }) {}

void StackResolver::load(const Record& record, UnseenWatch& unseen) {
    const auto loaded = record.as<ModuleRecord>();
    Module module{record.textAfter<ModuleRecord>(),
                  toHex({loaded.buildId, std::min<size_t>(loaded.buildIdBytes, sizeof loaded.buildId)})};
    if (module.path.find('/') != std::string::npos && !module.path.starts_with('/')) {
        std::error_code gone;
        const std::filesystem::path folder =
            std::filesystem::read_symlink(fmt::format("/proc/{}/cwd", pid_), gone);
        module.path = std::filesystem::absolute(folder / module.path, gone).lexically_normal();
    }
    // The process may have another root than ours.
    auto [id, file] =
        store_.addModule(module, {module.path, fmt::format("/proc/{}/root{}", pid_, module.path)});
    if (loaded.head.detail != 0) probeCode_ = {Address{loaded.begin}, Address{loaded.end}};
    LoadedModule placed{{Address{loaded.begin}, Address{loaded.end}}, loaded.bias, id, std::move(file)};
    unseen.add(placed, module.path);
    modules_.add(std::move(placed));
    std::ranges::fill(recent_, CachedFrame{});
}

void StackResolver::unload(Address begin) {
    if (const LoadedModule* module = modules_.find(raw(begin))) {
        for (auto rule = published_.begin(); rule != published_.end();) {
            const bool stale = module->range.contains(Address{rule->first});
            if (stale) header_.rules.withdraw(rule->first);
            rule = stale ? published_.erase(rule) : std::next(rule);
        }
        modules_.remove(begin);
    }
    std::ranges::fill(recent_, CachedFrame{});
    unwinder_.forgetCode();
    header_.unloadsSeen.store(++unloads_, std::memory_order_release);
}

[[gnu::noinline]] FrameId StackResolver::lockAndFindFrame(uint64_t pc) {
    return store_.withStacks([&](StackInterner& stacks) { return findFrame(stacks, pc); });
}

FrameId StackResolver::findFrame(StackInterner& stacks, uint64_t pc) {
    CachedFrame& cached = recent_[slotOf(pc)];
    if (cached.pc != pc) {
        const LoadedModule* module = modules_.find(pc);
        cached = {pc, stacks.frame(module != nullptr ? Frame{module->id, pc - module->bias}
                                                     : Frame{ModuleId::None, pc})};
    }
    return cached.frame;
}

UnwindRule StackResolver::ruleAt(uint64_t pc) {
    auto known = published_.find(pc);
    if (known == published_.end()) {
        const LoadedModule* module = modules_.find(pc);
        if (module == nullptr) return {UnwindRule::NoUnwindInfo};
        known = published_
                    .emplace(pc, module->file ? module->file->ruleFor(pc - module->bias)
                                              : UnwindRule{UnwindRule::NoUnwindInfo})
                    .first;
    }
    if (header_.rules.find(pc).kind == UnwindRule::Missing) header_.rules.publish(pc, known->second);
    return known->second;
}

StackId StackResolver::extend(StackId outer, std::span<const uint64_t> pcs, LastStack& last) {
    if (pcs.empty()) return outer;
    return store_.withStacks([&](StackInterner& stacks) {
        for (size_t i = pcs.size(); i-- > 0;) {
            // A wrapper, such as that of pthread_create, is no frame of the program's.
            if (i == 0 || !probeCode_.contains(Address{pcs[i]}))
                outer = stacks.stack(outer, findFrame(stacks, pcs[i]));
            last.push_back(outer);
        }
        return outer;
    });
}

StackId StackResolver::resolve(const Record& record, LastStack& last) {
    if (record.head.kind == RecordKind::Stack) {
        const auto stack = record.as<StackRecord>();
        const auto pcs = record.wordsAfter<StackRecord>();
        if (stack.shared > last.size() || stack.shared + pcs.size() > kMaxStackDepth) throw BrokenRing();
        last.resize(stack.shared);
        return extend(!last.empty()         ? last.back()
                      : stack.cutShort != 0 ? StackId::CutShort
                                            : StackId::None,
                      pcs, last);
    }
    const auto copy = record.as<StackCopyRecord>();
    const auto words = record.wordsAfter<StackCopyRecord>();
    if (copy.walked > std::min<size_t>(words.size(), kMaxStackDepth)) throw BrokenRing();
    pcs_.assign(words.data(), words.data() + copy.walked);
    const bool complete = unwinder_.unwind({copy.pc, copy.sp, copy.fp, words.subspan(copy.walked)}, pcs_);
    last.clear();
    return extend(complete ? StackId::None : StackId::CutShort, pcs_, last);
}

}  // namespace heapscape::recorder
