// The options with which every reading command picks a process and an instant, and the progress line
// that it shows meanwhile.
#pragma once

#include "analysis/explain/tree_heaps.h"
#include "analysis/heap/open.h"
#include "cli/command.h"

namespace heapscape::cli {

// Shows progress on standard error if that is a terminal and the work takes a while. It wipes its line
// when a task completes, and when it goes.
class TerminalProgress : public analysis::Progress {
public:
    TerminalProgress();
    ~TerminalProgress();
    void wipe();

private:
    void show(std::string_view task, double fraction);

    bool shown_ = false;
    double nextUpdate_;
};

// Throws Error, naming the option, unless the value is a whole number.
uint64_t countOption(const std::string& option, const std::string& value);

struct TraceOptions {
    std::string pid;
    std::string image;
    std::string pool;
    std::string at = "end";  // for Heap::resolve
    std::vector<std::string> skipFrames;
    bool showsInterpreter = false;
    bool tree = false;

    void declareProcess(Command& command);                        // --pid, --image, --pool
    void declareTree(Command& command, const std::string& help);  // --tree
    void declareInstant(Command& command);                        // --at
    void declareSites(Command& command);                          // --skip-frame

    analysis::StreamChoice choice() const;
    // Opens the file, chooses the stream and indexes it.
    analysis::Heap open(const std::string& file, const analysis::Progress& progress) const;
};

// Warns on standard error if the text that was given to the option is part of no function's name.
void warnUnlessNamed(const analysis::Heap& heap, const std::string& option, const std::string& text);

// For commands whose own output has no place for them: the heap's warnings, and which process was
// chosen if there are several, on standard error.
void sayWarnings(const analysis::Heap& heap);
// Those of the whole tree instead, if there is one.
void sayWarnings(const analysis::Heap& heap, const std::optional<analysis::TreeHeaps>& tree);

}  // namespace heapscape::cli
