// The modules of probe/modules.h, for a probe that cannot ask the loader. It reads the loader's list when all
// threads are stopped, and again whenever the loader tells a debugger that the list has changed. Nothing can
// be unloaded at those moments, and at all others only this copy is used.
#pragma once

namespace heapscape::implant {

// For a new recording, with the other threads stopped.
void forgetModules();
// Call it where the loader calls a debugger.
void followLoader();

}  // namespace heapscape::implant
