// Allocators and runtimes that take memory from the kernel by themselves, so that a trace has their mappings
// but none of their blocks. The collector looks for their signs in each module's file, and lists what it
// finds in property::kUnseenAllocators.
//
// A sign is something that only the implementation itself has. A program that calls an allocator, or prints
// its name, defines none of its functions and holds none of its private messages.
#pragma once

#include <array>
#include <string_view>

namespace heapscape {

struct UnseenAllocator {
    enum class Kind {
        Malloc,       // serves the program's own allocations, and could be recorded as a shared library
        RuntimeHeap,  // holds a language's objects
        LazyRuntime,  // the same, and lets garbage pile up for long, in malloc's blocks too
    };

    std::string_view name;  // as it is stored in traces
    std::string_view displayName;
    Kind kind;
    // Signs; those left empty do not count. A module holds it if it defines any one of the symbols, has the
    // section, or has all of the strings among its constants, as a stripped file still does. A string
    // counts only where its text goes on, so that this table is no sign in a program that includes it.
    std::array<std::string_view, 4> symbols;
    std::string_view section;
    std::array<std::string_view, 2> strings;
    std::array<std::string_view, 3> mappers;  // parts of the names of the functions that map for it
    std::string_view remedy;                  // how to see inside it; {} stands for `name`
    std::string_view bundles{};               // the name of an allocator that it holds, but seldom uses
};

inline constexpr std::string_view kRemedyByInspection =
    "Run `heapscape inspect PID --every 10s` on the live process, which reads the blocks from {}'s own "
    "tables. To "
    "record each call instead, build the program with its symbols and without link-time optimisation.";
inline constexpr std::string_view kRemedyBySymbols =
    "Build the program with its symbols and without link-time optimisation, or with the allocator as a "
    "shared "
    "library.";

inline constexpr UnseenAllocator kUnseenAllocatorTable[] = {
    {"jemalloc",
     "jemalloc",
     UnseenAllocator::Kind::Malloc,
     {"je_arena_boot", "_rjem_je_arena_boot", "je_malloc_default", "_rjem_je_malloc_default"},
     {},
     {"<jemalloc>: Error in", "<jemalloc>: Conf string ends with"},
     {"je_", "pages_map"},
     kRemedyByInspection},
    {"mimalloc",
     "mimalloc",
     UnseenAllocator::Kind::Malloc,
     {"_mi_malloc_generic"},
     {},
     {"mimalloc: error:", "mimalloc: warning:"},
     {"mi_", "unix_mmap"},
     kRemedyByInspection},
    {"tcmalloc",
     "tcmalloc",
     UnseenAllocator::Kind::Malloc,
     {"_ZN8tcmalloc6Static14InitStaticVarsEv", "TCMallocInternalMalloc"},
     {},
     {"Bytes in page heap free", "Out of memory trying to allocate internal"},
     {"tcmalloc", "TCMalloc", "SysAllocator"},
     kRemedyBySymbols},
    {"python",
     "Python",
     UnseenAllocator::Kind::RuntimeHeap,
     {"PyObject_Malloc"},
     {},
     {},
     {"Py", "arena", "unix_mmap"},
     "Record again with PYTHONMALLOC=malloc in the environment, which makes each object a block of the "
     "trace, with its line.",
     "mimalloc"},
    {"go",
     "Go",
     UnseenAllocator::Kind::RuntimeHeap,
     {"runtime.mallocgc"},
     ".go.buildinfo",
     {},
     {"cgo_mmap", "runtime."},
     "Take a heap profile with runtime/pprof to see what is live. GOMEMLIMIT makes the collector give more "
     "back."},
    {"v8",
     "V8",
     UnseenAllocator::Kind::LazyRuntime,
     {"_ZN2v87Isolate8AllocateEv"},
     {},
     {"Ineffective mark-compacts near heap", "CALL_AND_RETRY_"},
     {"v8::"},
     "Take a heap snapshot (node --heapsnapshot-signal=SIGUSR2) to see what is live. --max-old-space-size "
     "limits the heap."},
    {"jvm",
     "the JVM",
     UnseenAllocator::Kind::LazyRuntime,
     {"JVM_TotalMemory"},
     {},
     {},
     {"os::"},
     "Run with -XX:NativeMemoryTracking=summary, and ask `jcmd PID VM.native_memory`. -Xmx limits the Java "
     "heap."},
    {"ruby",
     "Ruby",
     UnseenAllocator::Kind::RuntimeHeap,
     {"ruby_xmalloc"},
     {},
     {},
     {"heap_page", "rb_", "gc_"},
     "GC.stat and ObjectSpace.dump_all show what is live."},
};

// Null for a name that a later release has added.
constexpr const UnseenAllocator* findUnseenAllocator(std::string_view name) {
    for (const UnseenAllocator& allocator : kUnseenAllocatorTable) {
        if (allocator.name == name) return &allocator;
    }
    return nullptr;
}

}  // namespace heapscape
