#include "recorder/probe/goroutine_frames.h"

#include "recorder/probe/checked_memory.h"

namespace heapscape::probe {
namespace {

using machine::kWord;

constexpr uintptr_t kLargestGoStack = uintptr_t{1} << 32;
// Before Go 1.21 the function that switches stacks has no frame, and its caller's is this near.
constexpr size_t kWordsToFirstFrame = 16;

class GoroutineWalk {
public:
    GoroutineWalk(AddressRange goModule, uint64_t* pcs) : goModule_(goModule), pcs_(pcs) {}

    // Nothing unless the two words are what Go leaves.
    RuntimeFrames take(uintptr_t depth, uintptr_t goroutine) {
        // Every version begins a goroutine with the bounds of its stack.
        if (depth == 0 || depth % kWord != 0 || depth > kLargestGoStack ||
            !memory_.holds(goroutine, 2 * kWord))
            return {};
        const uintptr_t low = CheckedMemory::at(goroutine);
        const uintptr_t high = CheckedMemory::at(goroutine + kWord);
        if (high <= low || high - low > kLargestGoStack || depth > high - low) return {};
        uintptr_t best = 0;
        uint16_t most = 0;
        for (uintptr_t frame = high - depth; frame < high - depth + kWordsToFirstFrame * kWord;
             frame += kWord) {
            const RuntimeFrames found = follow(frame, high);
            if (found.count > 1 && !found.isCutShort) return found;
            if (found.count <= most) continue;
            best = frame;
            most = found.count;
        }
        return most > 1 ? follow(best, high) : RuntimeFrames{};
    }

private:
    RuntimeFrames follow(uintptr_t frame, uintptr_t high) {
        for (uint16_t count = 0;;) {
            if (count == kMaxGoFrames || frame >= high || !memory_.holds(frame, 2 * kWord) ||
                !goModule_.contains(Address{CheckedMemory::at(frame + kWord)}))
                return {count, true};
            pcs_[count++] = CheckedMemory::at(frame + kWord);
            const uintptr_t caller = CheckedMemory::at(frame);
            if (caller <= frame) return {count, caller != 0};
            frame = caller;
        }
    }

    const AddressRange goModule_;
    uint64_t* const pcs_;
    const CheckedMemory memory_;
};

}  // namespace

RuntimeFrames takeGoFrames(AddressRange goModule, std::span<const uintptr_t> words, uint64_t* pcs) {
    GoroutineWalk walk(goModule, pcs);
    for (size_t call = 0; call < words.size(); ++call) {
        if (!goModule.contains(Address{words[call]})) continue;
        for (size_t i = call + 1; i < call + kGoSwitchWords && i + 1 < words.size(); ++i) {
            if (const RuntimeFrames found = walk.take(words[i], words[i + 1]); found.count != 0) return found;
        }
    }
    return {};
}

}  // namespace heapscape::probe
