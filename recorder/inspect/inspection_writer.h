// Puts inspections into a trace: any number of processes, each any number of times. A process's largest heap
// is its stream, and any other is a pool of that.
#pragma once

#include <list>

#include "recorder/inspect/inspected_stream.h"
#include "recorder/inspect/inspection.h"

namespace heapscape::recorder {

// For property::kAllocatorSettings. The environment may have been overwritten, and the program may have
// called mallopt, so what the walker read counts.
std::string settingsOf(const ImageFacts& facts, const FoundHeap& heap);
// All that is not this heap of the inspection, its other heaps included.
std::vector<NamedMemory> memoryBeside(const FoundHeap& heap, const Inspection& inspection,
                                      StackInterner& stacks);

class InspectionWriter {
public:
    explicit InspectionWriter(TraceWriter& trace) : trace_(trace) {}

    // Add a parent before its children. Returns why the inspection was left out, if it was: one without
    // blocks cannot follow one with them.
    std::optional<std::string> add(Inspection inspection, Nanoseconds time);
    void end(int64_t pid, Ending ending, Nanoseconds time);
    void endAll(Nanoseconds time);

private:
    struct Process {
        std::list<InspectedStream> streams;
        uint64_t inspections = 0;
        Nanoseconds longestPause;
    };

    InspectedStream& streamFor(Process& process, const Inspection& inspection, const FoundHeap& heap,
                               Nanoseconds time);
    NamedHeap nameBySize(FoundHeap heap);

    TraceWriter& trace_;
    StackInterner stacks_;
    std::map<int64_t, Process> processes_;
    std::map<int64_t, StreamId> lastStreams_;  // of each pid
    uint32_t streamCount_ = 0;
};

}  // namespace heapscape::recorder
