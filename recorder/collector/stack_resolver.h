// Turns one image's return addresses into the trace's frames and stacks, and keeps the probe's table of
// unwind rules up to date. When a module goes, so does everything that was learnt about its addresses.
//
// A goroutine's frames go on where the thread's own stack ends. Python's are woven in from the inner end:
// each call of the interpreter's loop gets the frames that it runs, and what is left over goes outermost.
#pragma once

#include "recorder/collector/generated_code.h"
#include "recorder/collector/python_stacks.h"
#include "recorder/collector/recording_store.h"
#include "recorder/collector/ring_reader.h"
#include "recorder/collector/unseen_watch.h"
#include "recorder/symbols/stack_copy.h"

namespace heapscape::recorder {

class StackResolver {
public:
    // A frame as the probe sent it.
    struct Step {
        static constexpr int64_t kNative = INT64_MIN;

        uint64_t code;             // a return address, or the key of Python code
        int64_t offset = kNative;  // in Python code

        bool operator==(const Step&) const = default;
    };

    // A ring's last stack, outermost first. The next mostly begins alike.
    struct LastStack {
        std::vector<Step> native;  // which the probe may refer to
        std::vector<Step> woven;   // empty unless a runtime added frames
        std::vector<StackId> ids;  // of each outer part of the one or the other
        StackId root = StackId::None;
        uint64_t era = 0;
    };

    StackResolver(RecordingStore& store, probe::ImageHeader& header, StreamInfo& stream);

    void load(const Record& record, UnseenWatch& unseen);
    void unload(Address begin);
    void learnCode(const Record& record) { python_.learnCode(record); }
    // Before the records that the rings have now are handled, and after the very last.
    void beginTurn();
    void finish();
    const ModuleMap& modules() const { return modules_; }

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
    void noticeRuntimes(const LoadedModule& module);
    void forgetFrames();
    bool weave(std::span<const Step> native, bool isComplete, probe::RuntimeStacks runtimes,
               std::span<const uint64_t> words);
    StackId intern(std::span<const Step> steps, size_t unchanged, bool isComplete, LastStack& last);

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
    std::vector<Step> woven_;
    uint64_t era_ = 0;  // counts the times that an address may have changed its meaning
    PythonStacks python_;
    AddressRange goModule_;
    Language generatedLanguage_ = Language::Generated;
    std::optional<GeneratedCode> generated_;  // from its first frame on
};

}  // namespace heapscape::recorder
