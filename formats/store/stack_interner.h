// Gives each distinct module, frame and stack one id, and hands the new ones to a TraceWriter in batches.
#pragma once

#include <tsl/robin_map.h>

#include "formats/hash.h"
#include "formats/languages.h"
#include "formats/store/trace_writer.h"

namespace heapscape {

class StackInterner {
public:
    ModuleId module(const Module& module);
    // Frames are told apart by module and offset; the lines of the first sighting are kept.
    FrameId frame(const Frame& frame) { return this->frame(frame, frame.offset); }
    // By module and `place`, for a frame whose offset is not known.
    FrameId frame(const Frame& frame, uint64_t place);
    // A frame of a script or of generated code is told by its line, and so is the same in every process.
    FrameId frame(Language language, const SourceLine& line);
    // Always a new one, since it may be given a name later.
    FrameId unnamedFrame(Language language, uint64_t address);
    StackId stack(StackId parent, FrameId frame);

    NewStacks takeNew();

private:
    using FrameKey = std::pair<ModuleId, uint64_t>;
    struct FrameHash {
        size_t operator()(const FrameKey& key) const { return mix(key.second + mix(raw(key.first))); }
    };

    std::map<std::pair<std::string, std::string>, ModuleId> modules_;
    tsl::robin_map<FrameKey, FrameId, FrameHash> frames_;
    tsl::robin_map<uint64_t, StackId, MixedHash> nodes_;
    NewStacks batch_;
};

}  // namespace heapscape
