// Turns one image's return addresses into the trace's frames and stacks, and keeps the probe's table of
// unwind rules up to date. When a module goes, so does everything that was learnt about its addresses.
#pragma once

#include "recorder/collector/recording_store.h"
#include "recorder/collector/ring_reader.h"
#include "recorder/collector/unseen_watch.h"
#include "recorder/symbols/stack_copy.h"

namespace heapscape::recorder {

class StackResolver {
public:
    // A ring's last stack: the id of each outer part, shortest first.
    using LastStack = std::vector<StackId>;

    StackResolver(RecordingStore& store, probe::ImageHeader& header, int64_t pid);

    void load(const Record& record, UnseenWatch& unseen);
    void unload(Address begin);

    [[gnu::always_inline]] FrameId frameAt(uint64_t pc) {
        const CachedFrame& cached = recent_[slotOf(pc)];
        return cached.pc == pc ? cached.frame : lockAndFindFrame(pc);
    }
    // For a Stack or StackCopy record.
    StackId resolve(const Record& record, LastStack& last);

private:
    struct CachedFrame {
        uint64_t pc = 0;
        FrameId frame = FrameId::None;
    };
    static constexpr size_t kRecentFrames = 4096;

    static size_t slotOf(uint64_t pc) { return mix(pc) % kRecentFrames; }
    FrameId lockAndFindFrame(uint64_t pc);
    FrameId findFrame(StackInterner& stacks, uint64_t pc);
    probe::UnwindRule ruleAt(uint64_t pc);
    StackId extend(StackId outer, std::span<const uint64_t> pcs, LastStack& last);

    RecordingStore& store_;
    probe::ImageHeader& header_;
    const int64_t pid_;
    ModuleMap modules_;
    AddressRange probeCode_;
    CopyUnwinder unwinder_;
    std::vector<CachedFrame> recent_{kRecentFrames};
    tsl::robin_map<uint64_t, probe::UnwindRule, MixedHash> published_;
    uint32_t unloads_ = 0;
    std::vector<uint64_t> pcs_;
};

}  // namespace heapscape::recorder
