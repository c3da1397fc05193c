// A probe reaches the collector by an abstract socket name, and each network namespace has its own names. So
// for a process in a container, the collector listens in that container's namespace too.
#pragma once

#include "recorder/system/injection.h"

namespace heapscape::recorder {

// A new socket for Listener::listenOn(), in the process's network namespace. Throws Error.
Descriptor socketBeside(StoppedProcess& stopped, const InjectionCode& code);

}  // namespace heapscape::recorder
