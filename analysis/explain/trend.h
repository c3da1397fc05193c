// Whether an amount of memory is growing.
//
// A leak shows as a floor that keeps rising: however much is freed between requests, the amount never gets
// back to where it was. So troughs are compared, not peaks, and only in the second half of the run, which
// leaves start-up out. A rise is over once the program has worked for a while without it. Idling ends
// nothing, since a leak rests whenever its program does.
#pragma once

#include "analysis/explain/course.h"

namespace heapscape::analysis {

struct Rise {
    LivePoint from;  // where it is measured from
    Bytes risen{};
    Instant reached{};       // about where it got to its present level
    Nanoseconds levelFor{};  // how long it has stayed there
    bool isGradual = false;  // it rose in each stretch, and not in one jump
    bool isResting = false;  // it has stopped only for want of work
};

// The last rise, over or not. None if the amount has been level or falling.
std::optional<Rise> riseOf(const Course& course, Instant at);
// A rise that is not over.
std::optional<Rise> growthOf(const Heap& heap, const Course& course, Instant at);
// Of the live bytes.
std::optional<Rise> growthAt(const Heap& heap, Instant at);

// False for too few inspections, of which it cannot be said that they grow or that they do not.
bool showsTrend(const Heap& heap, Instant at);

}  // namespace heapscape::analysis
