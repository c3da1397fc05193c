// The names by which a program calls its allocator, each with its shape, and the names that give away an
// allocator's insides. Where one function has several names, the first that is listed here counts.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "recorder/probe/call_shape.h"

namespace heapscape::recorder {

struct EntryName {
    std::string name;
    probe::CallShape shape;
    // A standard name, such as operator new, which the module may as well have from somewhere else.
    bool isStandard = false;
};

// Each mark is a part of a name; those left empty do not count.
using NameMarks = std::array<std::string_view, 6>;

struct AllocatorNames {
    std::string_view allocator;  // as in formats/allocators.h
    std::string_view library;    // how the name of its shared library begins
    NameMarks own;               // of its functions, but maybe of some of the program's too
    NameMarks slowPaths;         // what its entries call when they need more than a few instructions
    NameMarks mappers;           // take memory from the kernel, and may be called through a pointer only
    std::array<std::string_view, 2> usableSize;  // the first that it has, behind the prefix
};

// clang-format off
inline constexpr AllocatorNames kAllocatorNames[] = {
    {"glibc", "libc.so.", {}, {}, {}, {"malloc_usable_size", "__malloc_usable_size"}},
    {"jemalloc", "libjemalloc", {"je_", "fallback_impl", "newImpl"},
     {"malloc_default", "free_default", "sdallocx_default"}, {"je_pages_", "extent_alloc_dss"},
     {"malloc_usable_size", "sallocx"}},
    {"mimalloc", "libmimalloc", {"mi_"},
     {"_mi_malloc_generic", "mi_free_generic", "mi_free_block_mt", "mi_free_try_collect_mt"},
     {"_mi_os_", "_mi_prim_"}, {"mi_usable_size"}},
    {"tcmalloc", "libtcmalloc", {"tc_", "tcmalloc", "TCMalloc"},
     {"allocate_full_", "do_free_pages", "free_null_or_invalid"}, {"SysAllocator", "TCMalloc_System"},
     {}},  // tc_malloc_size allocates if it is asked early, so tc_nallocx serves
};
// clang-format on

bool hasMark(std::string_view name, const NameMarks& marks);

// `prefix` is what jemalloc was built to put before its names, such as "_rjem_".
std::vector<EntryName> entryNamesOf(std::string_view allocator, const std::string& prefix);

}  // namespace heapscape::recorder
