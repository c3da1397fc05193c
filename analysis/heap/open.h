// The one way in which commands open a trace and choose the stream to look at.
#pragma once

#include <memory>

#include "analysis/base/progress.h"
#include "formats/store/trace_reader.h"

namespace heapscape::analysis {

// Another tool's log is imported on the way. Throws Error for a file that is neither that nor a trace.
std::shared_ptr<const TraceReader> openTrace(const std::filesystem::path& path, const Progress& progress,
                                             ReadLock readLock = ReadLock::Hold,
                                             InterpreterFrames frames = InterpreterFrames::Folded);

struct StreamChoice {
    std::optional<int64_t> pid{};
    std::optional<uint64_t> image{};  // counts a pid's images from 1
    std::string pool{};               // empty for the malloc heap
};

// Of the streams that match, the one with the largest peak of live bytes. A forked child that adds less
// than 2% to its parent's peak, with fewer events, is a mere copy, and the parent is taken instead.
// Throws Error, naming what there is, if none matches.
StreamId chooseStream(const TraceReader& reader, const StreamChoice& choice, const Progress& progress);

// Like "redis-server (pid 42)", with the image and the pool where they are needed. Safe for a terminal.
std::string describeStream(const TraceReader& reader, StreamId stream);
// Which of its pid's images a stream is, or belongs to, from 1.
uint64_t imageNumber(const TraceReader& reader, StreamId stream);
std::map<StreamId, uint64_t> imageNumbers(const TraceReader& reader);

}  // namespace heapscape::analysis
