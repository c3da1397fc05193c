// GCC moves the rarely run blocks of a function far from the rest, and in a stripped file nothing says whose
// they are. But they have unwind tables of their own, and most of the function's jumps out of itself go
// there.
#pragma once

#include "recorder/symbols/module_file.h"

namespace heapscape::recorder {

// Addresses are less the load bias.
std::optional<AddressRange> coldPartOf(const ModuleFile& file, AddressRange function);

}  // namespace heapscape::recorder
