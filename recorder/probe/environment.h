// What the probe learns from the process's arguments and environment. They are read from the initial
// stack, since the first malloc can come before `environ` is set, and only once, since programs
// overwrite them to change their title.
#pragma once

#include "recorder/probe/protocol.h"

namespace heapscape::probe {

// Fills image.settings on the first call. False if `heapscape record` did not start this process tree.
bool loadSettings();

// "HEAPSCAPE_RECORD=...", as it was at start-up.
const char* settingsEntry();
// What `record` put in front of LD_PRELOAD.
const char* preloadedLibraries();
// The value of a variable at start-up, or null. Call it before main.
const char* startupVariable(const char* name);
// The value if the entry is "NAME=value", else null.
const char* valueOf(const char* entry, const char* name);
// What follows our libraries in a value of LD_PRELOAD; null if it does not start with them.
const char* afterOurLibraries(const char* preload);

void describeProcess(Description& description);

}  // namespace heapscape::probe
