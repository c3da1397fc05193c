#include "recorder/collector/stack_resolver.h"

#include <fmt/format.h>

namespace heapscape::recorder {

using namespace probe;

StackResolver::StackResolver(RecordingStore& store, ImageHeader& header, StreamInfo& stream)
    : store_(store),
      header_(header),
      pid_(stream.pid),
      unwinder_(modules_, [this](uint64_t pc) { return ruleAt(pc); }),
      python_(header.runtimes, stream) {}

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
    if (placed.file) noticeRuntimes(placed);
    modules_.add(std::move(placed));
    forgetFrames();
}

void StackResolver::noticeRuntimes(const LoadedModule& module) {
    python_.notice(module);
    const RuntimeSigns& signs = module.file->runtimes();
    if (signs.isV8) generatedLanguage_ = Language::JavaScript;
    if (signs.isJvm) generatedLanguage_ = Language::Java;
    if (signs.goExport && goModule_.size() == Bytes{}) {
        header_.runtimes.goModule = goModule_ = module.range;
        header_.runtimes.hasGo.store(true, std::memory_order_release);
    }
}

void StackResolver::forgetFrames() {
    std::ranges::fill(recent_, CachedFrame{});
    ++era_;
}

void StackResolver::beginTurn() {
    if (generated_ && generated_->update()) forgetFrames();
}

void StackResolver::finish() {
    if (generated_) generated_->finish();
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
    forgetFrames();
    unwinder_.forgetCode();
    header_.unloadsSeen.store(++unloads_, std::memory_order_release);
}

[[gnu::noinline]] FrameId StackResolver::lockAndFindFrame(uint64_t pc) {
    return store_.withStacks([&](StackInterner& stacks) { return findFrame(stacks, pc); });
}

FrameId StackResolver::findFrame(StackInterner& stacks, uint64_t pc) {
    CachedFrame& cached = recent_[slotOf(pc)];
    if (cached.pc == pc) return cached.frame;
    const LoadedModule* module = modules_.find(pc);
    if (module == nullptr && !generated_) generated_.emplace(store_, pid_, generatedLanguage_);
    cached = {pc, module != nullptr ? stacks.frame(Frame{module->id, pc - module->bias})
                                    : generated_->frameAt(stacks, pc)};
    return cached.frame;
}

UnwindRule StackResolver::ruleAt(uint64_t pc) {
    auto known = published_.find(pc);
    if (known == published_.end()) {
        const LoadedModule* module = modules_.find(pc);
        if (module == nullptr) return UnwindRule::ofFrameRecord();
        UnwindRule rule =
            module->file ? module->file->ruleFor(pc - module->bias) : UnwindRule{UnwindRule::NoUnwindInfo};
        if (isKernelsSignalReturn(*module, pc)) rule = {UnwindRule::Unusual};
        // V8's built-in functions were generated when it was built, and are linked into it.
        if (rule.kind == UnwindRule::NoUnwindInfo && module->file && module->file->runtimes().isV8)
            rule = UnwindRule::ofFrameRecord();
        known = published_.emplace(pc, rule).first;
    }
    if (header_.rules.find(pc).kind == UnwindRule::Missing) header_.rules.publish(pc, known->second);
    return known->second;
}

// Fills `woven_`, outermost first, and returns whether that stack is complete.
bool StackResolver::weave(std::span<const Step> native, bool isComplete, RuntimeStacks runtimes,
                          std::span<const uint64_t> words) {
    const std::span<const uint64_t> goroutine = words.first(runtimes.go.count);
    std::span<const uint64_t> python = words.subspan(runtimes.go.count, size_t{2} * runtimes.python.count);
    // Returns whether the call's frames were all there.
    const auto takeCall = [&] {
        for (PythonFrame frame{}; !python.empty();) {
            std::memcpy(&frame, python.data(), sizeof frame);
            python = python.subspan(2);
            if (frame.code != 0) woven_.push_back({frame.code, frame.offset});
            if (frame.endsCall != 0) return true;
        }
        return false;
    };
    woven_.clear();
    bool isTorn = false;
    for (size_t i = native.size(); i-- > 0 && !isTorn;) {
        if (python_.isInLoop(native[i].code)) isTorn = !takeCall() && runtimes.python.isCutShort != 0;
        woven_.push_back(native[i]);
    }
    // In a copy, the probe may have taken an old call's words for the switch of stacks.
    if (!goroutine.empty() && !native.empty() && goModule_.contains(Address{native.front().code}) &&
        !isTorn) {
        for (const uint64_t pc : goroutine) woven_.push_back({pc});
        isComplete = runtimes.go.isCutShort == 0;
    }
    while (!python.empty()) takeCall();
    std::ranges::reverse(woven_);
    return isComplete && runtimes.python.isCutShort == 0;
}

// The first `unchanged` steps are those of the last stack.
StackId StackResolver::intern(std::span<const Step> steps, size_t unchanged, bool isComplete,
                              LastStack& last) {
    const StackId root = isComplete ? StackId::None : StackId::CutShort;
    const bool isValid = std::exchange(last.root, root) == root && last.era == era_;
    last.era = era_;
    last.ids.resize(isValid ? std::min(unchanged, last.ids.size()) : 0);
    StackId outer = last.ids.empty() ? root : last.ids.back();
    if (last.ids.size() == steps.size()) return outer;
    return store_.withStacks([&](StackInterner& stacks) {
        for (size_t i = last.ids.size(); i < steps.size(); ++i) {
            const Step step = steps[i];
            if (step.offset != Step::kNative) {
                const FrameId frame = python_.frameOf(stacks, step.code, static_cast<int32_t>(step.offset));
                outer = frame == FrameId::None ? StackId::CutShort : stacks.stack(outer, frame);
            } else if (i + 1 == steps.size() || !probeCode_.contains(Address{step.code})) {
                // A wrapper, such as that of pthread_create, is no frame of the program's.
                outer = stacks.stack(outer, findFrame(stacks, step.code));
            }
            last.ids.push_back(outer);
        }
        return outer;
    });
}

StackId StackResolver::resolve(const Record& record, LastStack& last) {
    const bool isCopy = record.head.kind == RecordKind::StackCopy;
    const auto copy = isCopy ? record.as<StackCopyRecord>() : StackCopyRecord{};
    const auto stack = isCopy ? StackRecord{} : record.as<StackRecord>();
    const RuntimeStacks runtimes = isCopy ? copy.runtimes : stack.runtimes;
    const auto words = isCopy ? record.wordsAfter<StackCopyRecord>() : record.wordsAfter<StackRecord>();
    if (runtimes.words() > std::min<size_t>(words.size(), kMaxRuntimeWords)) throw BrokenRing();
    std::span<const uint64_t> pcs = words.subspan(runtimes.words());
    bool isComplete = stack.cutShort == 0;
    if (isCopy) {
        if (copy.walked > std::min<size_t>(pcs.size(), kMaxStackDepth)) throw BrokenRing();
        pcs_.assign(pcs.data(), pcs.data() + copy.walked);
        isComplete = unwinder_.unwind({copy.pc, copy.sp, copy.fp, pcs.subspan(copy.walked)}, pcs_);
        pcs = pcs_;
    }
    if (stack.shared > last.native.size() || stack.shared + pcs.size() > kMaxStackDepth) throw BrokenRing();
    last.native.resize(stack.shared, Step{0});
    for (size_t i = pcs.size(); i-- > 0;) last.native.push_back({pcs[i]});

    if (runtimes.words() == 0 && runtimes.python.isCutShort == 0) {
        const size_t unchanged = last.woven.empty() ? stack.shared : 0;
        last.woven.clear();
        return intern(last.native, unchanged, isComplete, last);
    }
    isComplete = weave(last.native, isComplete, runtimes, words);
    const auto unchanged =
        static_cast<size_t>(std::ranges::mismatch(woven_, last.woven).in1 - woven_.begin());
    last.woven.swap(woven_);
    return intern(last.woven, unchanged, isComplete, last);
}

}  // namespace heapscape::recorder
