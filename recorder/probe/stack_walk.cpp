// Consecutive stacks of a thread mostly share their outer frames. So the walk steps by rules only until
// it meets a frame of the last stack, then checks that every return address from there out is still in
// its slot. Those loads need no rules and do not wait for one another, and shared frames are not sent.

#include "recorder/probe/stack_walk.h"

#include <algorithm>

#include "recorder/probe/goroutine_frames.h"
#include "recorder/probe/loader.h"
#include "recorder/probe/python_frames.h"

namespace heapscape::probe {
namespace {

using machine::kProtectionGranule;
using machine::kWord;

// Further than this below what is known, a stack pointer is taken to be on some other stack.
constexpr uintptr_t kMaxStackGrowth = 64 << 20;
constexpr uintptr_t kMaxFrameBytes = 8 << 20;
constexpr uintptr_t kMaxCopyBytes = (kMaxRecordWords - kMaxStackDepth - kMaxRuntimeWords - 64) * kWord;
// The end of a coroutine's stack is unknown, so copies of it are kept short.
constexpr uintptr_t kMaxForeignCopyBytes = 32 << 10;

uintptr_t wordAt(uintptr_t address) {
    return *reinterpret_cast<const uintptr_t*>(address);
}

uintptr_t returnAddressAt(uintptr_t slot) {
    return machine::withoutSignature(wordAt(slot));
}

uintptr_t granuleOf(uintptr_t address) {
    return address & ~(kProtectionGranule - 1);
}

}  // namespace

// A thread's stack is what reaches up to its top without a hole or a guard page. glibc puts the thread's
// descriptor at that top, except for the first thread, whose stack is the highest mapping of all.
void StackWalk::findStack() {
    const uintptr_t sp = at_.sp;
    if (self_.stackTop == 0) {
        const auto first = reinterpret_cast<uintptr_t>(initialStack());
        const bool onFirstStack = sp <= first && first - sp < kMaxStackGrowth;
        self_.stackLow = self_.stackTop = onFirstStack ? first : static_cast<uintptr_t>(pthread_self());
    }
    if (sp < self_.stackLow && sp >= self_.stackFloor && self_.stackLow - sp < kMaxStackGrowth) {
        uintptr_t next = granuleOf(sp) + kProtectionGranule;
        while (next < self_.stackLow && isReadable(next)) next += kProtectionGranule;
        if (next >= self_.stackLow) {
            self_.stackLow = granuleOf(sp);
        } else {
            self_.stackFloor = next;
        }
    }
    ownStack_ = self_.stackLow <= sp && sp <= self_.stackTop;
    readableEnd_ = ownStack_ ? self_.stackTop : granuleOf(sp - 1) + kProtectionGranule;
}

bool StackWalk::canReadUpTo(uintptr_t end) {
    if (end <= readableEnd_) return true;
    if (ownStack_ || end - readableEnd_ > kMaxFrameBytes) return false;
    while (readableEnd_ < end && isReadable(readableEnd_)) readableEnd_ += kProtectionGranule;
    return end <= readableEnd_;
}

// Given that the walk stands at frame `depth` of the last stack, counted from 1 at the outermost:
// the next frame out that has changed, or 0.
uint32_t StackWalk::firstDifference(uint32_t depth) const {
    const WalkedFrame* frames = self_.ring->lastStack;
    for (const uint32_t standing = depth; depth > 0; --depth) {
        const WalkedFrame& frame = frames[depth - 1];
        if (depth != standing &&
            returnAddressAt(UnwindRule::returnSlot(frame.sp, frames[depth].returnWords)) != frame.pc)
            break;
        if (frame.fp != 0 && frame.fp != (frame.fpSlot >= at_.sp ? wordAt(frame.fpSlot) : at_.fp)) break;
    }
    return depth;
}

StackWalk::End StackWalk::walkFrames() {
    const RuleTable& rules = self_.header->rules;
    const WalkedFrame* last = self_.ring->lastStack;
    WalkedFrame* fresh = self_.ring->newFrames;
    const uint32_t unloads = moduleUnloads();
    if (self_.lastUnloads != unloads) self_.lastDepth = 0;
    self_.lastUnloads = unloads;
    if (self_.header->unloadsSeen.load(std::memory_order_acquire) != unloads) return End::Copy;

    for (uint32_t depth = ownStack_ ? self_.lastDepth : 0; count_ < kMaxStackDepth;) {
        while (depth > 0 && last[depth - 1].sp < at_.sp) --depth;
        if (depth > 0 && last[depth - 1].sp == at_.sp && last[depth - 1].pc == at_.pc &&
            count_ + depth <= kMaxStackDepth) {
            const uint32_t changed = firstDifference(depth);
            if (changed == 0) {
                shared_ = depth;
                return End::Complete;
            }
            depth = changed - 1;
        }
        UnwindRule rule = rules.find(at_.pc);
        if (rule.kind == UnwindRule::Missing && !mayBeCode(at_.pc)) break;
        // Generated code has no unwind tables, so a copy would not help.
        if (rule.kind == UnwindRule::Missing && !announceCode(self_, at_.pc))
            rule = UnwindRule::ofFrameRecord();
        if (rule.kind == UnwindRule::Missing || rule.kind == UnwindRule::Unusual) return End::Copy;
        fresh[count_++] = {at_.sp, at_.pc, rule.kind == UnwindRule::FromFramePointer ? at_.fp : 0, fpSlot_,
                           rule.returnWords};
        if (rule.kind == UnwindRule::Outermost) return End::Complete;
        const uintptr_t base = rule.base(at_.sp, at_.fp);
        const uintptr_t returnSlot = UnwindRule::returnSlot(base, rule.returnWords);
        const uintptr_t savedSlot = returnSlot - rule.savedWords * kWord;
        if (rule.kind == UnwindRule::NoUnwindInfo || base % kWord != 0 || base <= at_.sp ||
            base - savedSlot > base - at_.sp || !canReadUpTo(base))
            break;
        if (rule.savedWords != 0) at_.fp = wordAt(fpSlot_ = savedSlot);
        at_.pc = returnAddressAt(returnSlot);
        at_.sp = base;
    }
    return End::CutShort;
}

bool StackWalk::passesThrough(AddressRange module) const {
    const auto isInside = [&](const WalkedFrame& frame) { return module.contains(Address{frame.pc}); };
    return std::any_of(self_.ring->newFrames, self_.ring->newFrames + count_, isInside) ||
           std::any_of(self_.ring->lastStack, self_.ring->lastStack + shared_, isInside);
}

void StackWalk::takeRuntimeFrames(uint32_t copiedWords) {
    const Runtimes& known = self_.header->runtimes;
    uint64_t* frames = self_.ring->runtimeFrames;
    runtimes_ = {};
    if (end_ != End::Complete && known.hasGo.load(std::memory_order_acquire)) {
        // Go has no unwind tables, so a walk ends at its first frame. A copy may have that anywhere.
        const size_t words = end_ == End::Copy                              ? copiedWords
                             : canReadUpTo(at_.sp + kGoSwitchWords * kWord) ? kGoSwitchWords
                                                                            : 0;
        runtimes_.go =
            takeGoFrames(known.goModule, {reinterpret_cast<const uintptr_t*>(at_.sp) - 1, words + 1}, frames);
    }
    const PythonLayout* python = pythonLayout(*self_.header);
    if (python != nullptr && (end_ != End::Complete || passesThrough(python->module))) {
        runtimes_.python =
            takePythonFrames(self_, *python, reinterpret_cast<PythonFrame*>(frames + runtimes_.go.count));
    }
}

void StackWalk::walk(const CallSite& site) {
    at_ = site;
    fpSlot_ = 0;
    count_ = shared_ = 0;
    findStack();
    end_ = walkFrames();
    if (end_ != End::Copy) {
        takeRuntimeFrames(0);
        words_ = kWordsIn<StackRecord> + runtimes_.words() + count_;
        return;
    }
    announceCode(self_, at_.pc);
    canReadUpTo(at_.sp + kMaxForeignCopyBytes);
    const auto copied = static_cast<uint32_t>(std::min(readableEnd_ - at_.sp, kMaxCopyBytes) / kWord);
    announceCodeAmong(self_, reinterpret_cast<const uintptr_t*>(at_.sp), copied);
    takeRuntimeFrames(copied);
    words_ = kWordsIn<StackCopyRecord> + runtimes_.words() + count_ + copied;
}

void StackWalk::remember() {
    WalkedFrame* last = self_.ring->lastStack;
    // Shared frames whose frame pointer was saved further in now have it saved somewhere else.
    for (uint32_t depth = shared_; depth > 0 && last[depth - 1].fpSlot < at_.sp; --depth)
        last[depth - 1].fpSlot = fpSlot_;
    std::reverse_copy(self_.ring->newFrames, self_.ring->newFrames + count_, last + shared_);
    self_.lastDepth = shared_ + count_;
}

void StackWalk::write(uint64_t* place, uint8_t thinning) {
    if (end_ == End::Copy) {
        place = put(place, StackCopyRecord{headOf(RecordKind::StackCopy, words_, thinning), count_, at_.pc,
                                           at_.sp, at_.fp, runtimes_});
        const uint32_t before = runtimes_.words() + count_;
        std::memcpy(place + before, reinterpret_cast<const void*>(at_.sp),
                    (words_ - kWordsIn<StackCopyRecord> - before) * kWord);
    } else {
        place = put(place, StackRecord{headOf(RecordKind::Stack, words_, thinning), shared_,
                                       end_ == End::CutShort, runtimes_});
    }
    if (runtimes_.words() != 0) std::memcpy(place, self_.ring->runtimeFrames, runtimes_.words() * kWord);
    place += runtimes_.words();
    for (uint32_t i = 0; i < count_; ++i) place[i] = self_.ring->newFrames[i].pc;
    self_.lastDepth = 0;
    if (end_ == End::Complete && ownStack_) remember();
}

}  // namespace heapscape::probe
