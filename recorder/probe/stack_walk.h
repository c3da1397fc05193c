// Takes one stack inside the target, with the rules that the collector has published so far. At a frame
// without a usable rule it sends the registers and a copy of the rest of the stack instead.
// Generated code is stepped through by its frame pointers, and the frames of Python and Go are added.
// It takes no lock that the program can hold, and reads only memory that it knows to be readable.
#pragma once

#include "recorder/probe/probe.h"

namespace heapscape::probe {

class StackWalk {
public:
    explicit StackWalk(Writer& self) : self_(self) {}

    void walk(const CallSite& site);
    // The size of its record; 0 before walk().
    uint32_t words() const { return words_; }
    // Call this only for a record that will be published: the next walk builds on it.
    void write(uint64_t* place, uint8_t thinning);

private:
    enum class End { Complete, CutShort, Copy };

    End walkFrames();
    uint32_t firstDifference(uint32_t depth) const;
    void findStack();
    bool canReadUpTo(uintptr_t end);
    void remember();
    bool passesThrough(AddressRange module) const;
    void takeRuntimeFrames(uint32_t copiedWords);

    Writer& self_;
    uint32_t words_ = 0;
    // Set by walk().
    End end_;
    uint32_t count_;   // of Ring::newFrames
    uint32_t shared_;  // of Ring::lastStack
    CallSite at_;
    uintptr_t fpSlot_;
    bool ownStack_;
    uintptr_t readableEnd_;
    RuntimeStacks runtimes_;
};

}  // namespace heapscape::probe
