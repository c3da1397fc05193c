// Reads the calling thread's Python frames. Only this thread changes them, so they stand still whether or not
// it holds the GIL. It calls nothing in the interpreter and takes none of its locks.
//
// Code objects may be freed before the collector sees a stack, and their addresses reused. So a frame names
// its code by a key made from the code's contents, and those are sent once, ahead of the key's first use.
//
// Making a key is most of the cost, and outer frames seldom change. So where several stacks in a row have had
// the same code at the same depth, its key is trusted for as long as that lasts, with a check now and then.
// For that to be wrong, long-running code must be freed and other code compiled and run in its very place
// between two stacks.
#pragma once

#include "recorder/probe/ring_writer.h"

namespace heapscape::probe {

// Null until the collector has found an interpreter, in this process or in one that it was forked from.
const PythonLayout* pythonLayout(const ImageHeader& header);

// Fills `frames`, which has room for kMaxStackDepth, innermost first.
RuntimeFrames takePythonFrames(Writer& self, const PythonLayout& python, PythonFrame* frames);

}  // namespace heapscape::probe
