// Tells a program that is built on musl. Its loader cannot load the probe, and would refuse to start it.
// Like the exec wrappers that ask, these use nothing but the stack.
#pragma once

namespace heapscape::probe {

// As the exec family names a program.
struct ProgramName {
    const char* path;
    bool isSearched = false;  // in PATH, unless it has a slash
    int folder = -100;        // AT_FDCWD; with an empty path, the program itself
};

// For a script, whether its interpreter is. It costs one system call where musl is not installed.
bool isBuiltOnMusl(ProgramName program);

}  // namespace heapscape::probe
