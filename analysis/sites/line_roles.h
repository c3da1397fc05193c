// Whose code a line of a stack is: the user's, a library's, a language's, or an allocator's.
//
// It is told from the line's own function, file and module, never from what the trace's blocks did. So a
// line has the same role in every trace.
#pragma once

#include "formats/languages.h"
#include "formats/stacks.h"

namespace heapscape::analysis {

// The earlier, the more a line says about why memory was asked for.
enum class LineRole : uint8_t {
    Own,
    Snippet,         // Python that has no file: that of `python -c`, or what a library has generated
    ScriptPackage,   // Python, JavaScript or Java that a package manager has fetched
    ScriptLibrary,   // the standard library of one of those
    Library,         // of the system, a package or an interpreter
    UnnamedLibrary,  // the same without a function's name
    Runtime,         // the standard library of C, C++, Rust or Go; a stub, or generated code without a name
    Allocator,       // a wrapper of malloc by its name, such as xmalloc or pool_alloc
};

struct ModuleTraits {
    explicit ModuleTraits(std::string_view path);

    Language language;
    bool isProgram = false;    // and no shared object
    bool isInstalled = false;  // where packages put things
    bool isInterpreter = false;
    bool isRuntime = false;
    bool isVersioned = false;  // like lib/libfoo.so.3, as the libraries of any prefix are
    bool isUnknown = false;
};

LineRole roleOfLine(const SourceLine& line, const ModuleTraits& module);
// Of a frame that has only its offset.
LineRole roleOfUnnamed(const ModuleTraits& module);

// "pandas" for a file in site-packages/pandas, and likewise for node_modules. Else empty.
std::string_view packageOf(std::string_view file);

// Whether a function would be taken for part of an allocator that calls it, such as pool_alloc_slow.
bool soundsLikeAllocator(std::string_view function);

}  // namespace heapscape::analysis
