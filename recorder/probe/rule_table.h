// Return address -> how to step to the caller's frame. The collector derives the rules from the unwind
// tables and publishes them here; the probe only reads. An entry is one word, so it is never seen torn.
#pragma once

#include <atomic>

#include "recorder/machine/machine.h"

namespace heapscape::probe {

// The frame's base (DWARF's CFA) is the caller's stack pointer. The return address lies below it, and the
// caller's frame pointer below that.
struct UnwindRule {
    enum Kind : uint32_t {
        Missing,
        FromStackPointer,
        FromFramePointer,
        Outermost,
        NoUnwindInfo,
        Unusual,  // a signal frame, say: only libunwind can step through it
    };
    static constexpr uint32_t kMaxBaseWords = (1U << machine::kRuleBaseBits) - 1;
    static constexpr uint32_t kMaxReturnWords = (1U << machine::kRuleReturnBits) - 1;
    static constexpr uint32_t kMaxSavedWords = (1U << machine::kRuleSavedBits) - 1;

    Kind kind = Missing;
    uint32_t baseWords = 0;    // from the register up to the base
    uint32_t returnWords = 0;  // between the base and the return address
    uint32_t savedWords = 0;   // from the return address down to the caller's frame pointer; 0 if not saved

    // For code without unwind tables that links its frames: the caller's frame pointer, then the return
    // address.
    static constexpr UnwindRule ofFrameRecord() { return {FromFramePointer, 2, 0, 1}; }

    uintptr_t base(uintptr_t sp, uintptr_t fp) const {
        return (kind == FromFramePointer ? fp : sp) + baseWords * machine::kWord;
    }
    static constexpr uintptr_t returnSlot(uintptr_t base, uint32_t returnWords) {
        return base - (1 + (returnWords & kMaxReturnWords)) * machine::kWord;
    }
};

// Whether a word that a frame pointer has led to could be a return address at all.
constexpr bool mayBeCode(uintptr_t pc) {
    return pc >= machine::kProtectionGranule && pc >> machine::kAddressBits == 0;
}

class RuleTable {
public:
    UnwindRule find(uintptr_t pc) const {
        for (const std::atomic<uint64_t>& way : buckets_[bucketOf(pc)]) {
            const uint64_t entry = way.load(std::memory_order_relaxed);
            if (matches(entry, pc)) {
                return {static_cast<UnwindRule::Kind>(entry & 7),
                        static_cast<uint32_t>(entry >> kBaseAt & UnwindRule::kMaxBaseWords),
                        static_cast<uint32_t>(entry >> kReturnAt & UnwindRule::kMaxReturnWords),
                        static_cast<uint32_t>(entry >> kSavedAt & UnwindRule::kMaxSavedWords)};
            }
        }
        return {};
    }

    // A full bucket gives up one of its rules, which is then missed and published again.
    void publish(uintptr_t pc, UnwindRule rule) {
        auto& bucket = buckets_[bucketOf(pc)];
        std::atomic<uint64_t>* chosen = &bucket[(pc >> kBucketBits) % kWays];
        for (unsigned way = kWays; way-- > 0;) {
            if (bucket[way].load(std::memory_order_relaxed) == 0) chosen = &bucket[way];
        }
        chosen->store(pc >> kBucketBits << kRuleBits | uint64_t{rule.savedWords} << kSavedAt |
                          uint64_t{rule.returnWords} << kReturnAt | uint64_t{rule.baseWords} << kBaseAt |
                          rule.kind,
                      std::memory_order_relaxed);
    }

    void withdraw(uintptr_t pc) {
        for (std::atomic<uint64_t>& way : buckets_[bucketOf(pc)]) {
            if (matches(way.load(std::memory_order_relaxed), pc)) way.store(0, std::memory_order_relaxed);
        }
    }

private:
    static constexpr unsigned kBucketBits = 13;
    static constexpr unsigned kBaseAt = 3;
    static constexpr unsigned kReturnAt = kBaseAt + machine::kRuleBaseBits;
    static constexpr unsigned kSavedAt = kReturnAt + machine::kRuleReturnBits;
    static constexpr unsigned kRuleBits = kSavedAt + machine::kRuleSavedBits;
    static constexpr unsigned kWays = 8;
    static_assert(machine::kAddressBits - kBucketBits + kRuleBits <= 64);

    // With the high bits in the entry, the bucket determines the low ones.
    static uintptr_t bucketOf(uintptr_t pc) { return (pc ^ pc >> kBucketBits) % (1U << kBucketBits); }
    static bool matches(uint64_t entry, uintptr_t pc) { return entry >> kRuleBits == pc >> kBucketBits; }

    alignas(64) std::atomic<uint64_t> buckets_[1U << kBucketBits][kWays];
};

}  // namespace heapscape::probe
