// The collector's part in Python frames: it finds the interpreter among an image's modules, tells the probe
// how to read it, and turns what the probe sends into the trace's frames.
#pragma once

#include "recorder/collector/recording_store.h"
#include "recorder/collector/ring_reader.h"
#include "recorder/symbols/module_map.h"
#include "recorder/symbols/python_code.h"

namespace heapscape::recorder {

class PythonStacks {
public:
    PythonStacks(probe::Runtimes& shared, StreamInfo& stream) : shared_(shared), stream_(stream) {}

    // For every module, in the order of loading. Only the first interpreter counts.
    void notice(const LoadedModule& module);
    void learnCode(const Record& record);

    // Whether a return address lies in the interpreter's loop, which is where Python frames belong.
    bool isInLoop(uint64_t pc) const {
        return loop_[0].contains(Address{pc - 1}) || loop_[1].contains(Address{pc - 1});
    }
    // None for code that was never described.
    FrameId frameOf(StackInterner& stacks, uint64_t code, int32_t offset);

private:
    probe::Runtimes& shared_;
    StreamInfo& stream_;
    std::optional<uint64_t> runtime_;
    std::optional<uint64_t> codeType_;
    bool hasInterpreter_ = false;
    PythonLineTable lineTable_ = PythonLineTable::Locations;
    std::array<AddressRange, 2> loop_{};
    tsl::robin_map<uint64_t, PythonCode> code_;
    size_t codeBytes_ = 0;
    tsl::robin_map<uint64_t, FrameId> frames_;  // by code and offset, mixed
};

}  // namespace heapscape::recorder
