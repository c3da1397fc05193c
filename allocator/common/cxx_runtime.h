// The little that operator new needs from the C++ runtime, which we do not link. The runtime may have
// come with the program, or later and privately with a plug-in of a C program.
#pragma once

namespace heapscape::allocator::cxx_runtime {

using NewHandler = void (*)();

NewHandler newHandler();
[[noreturn]] void throwBadAlloc();
// The runtime's own definition of a symbol, or null.
void* find(const char* symbol);

}  // namespace heapscape::allocator::cxx_runtime
