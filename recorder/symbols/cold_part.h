// GCC moves the rarely run blocks of a function far from the rest, and in a stripped file nothing says whose
// they are. But they have unwind tables of their own, and most of the function's jumps out of itself go
// there. The jumps are x86-64's; on other processors GCC does not split functions.
#pragma once

#include "recorder/symbols/module_file.h"

namespace heapscape::recorder {

// Addresses are less the load bias.
std::optional<AddressRange> coldPartOf(const ModuleFile& file, AddressRange function);

}  // namespace heapscape::recorder
