#include "recorder/attach/entry_names.h"

#include <algorithm>
#include <span>

#include "recorder/shim/native_table.h"

namespace heapscape::recorder {
namespace {

using probe::Manner;
using shim::NativeCall;

constexpr NativeCall kJemallocNames[] = {
    {"mallocx", Op::Malloc, "sf"},
    {"rallocx", Op::Realloc, "bsf"},
    {"xallocx", Op::Realloc, "bs-f", Manner::Stretches},
    {"dallocx", Op::Free, "b-"},
    {"sdallocx", Op::Free, "b--"},
    {"mallctl", Op::Malloc, "-----", Manner::Controls},
    // Redis adds these.
    {"malloc_with_usize", Op::Malloc, "s-"},
    {"calloc_with_usize", Op::Calloc, "ns-"},
    {"realloc_with_usize", Op::Realloc, "bs--"},
    {"free_with_usize", Op::Free, "b-"},
};

constexpr NativeCall kMimallocHeapNames[] = {
    {"mi_heap_alloc_new", Op::New, "-s", Manner::MayThrow},
    {"mi_heap_alloc_new_n", Op::New, "-ns", Manner::MayThrow},
    {"mi_heap_destroy", Op::Free, "-", Manner::EndsHeap},
    {"mi_heap_new", Op::Malloc, "", Manner::KeepsBooks},
    {"mi_heap_new_in_arena", Op::Malloc, "-", Manner::KeepsBooks},
    {"mi_heap_new_ex", Op::Malloc, "---", Manner::KeepsBooks},
    {"mi_heap_delete", Op::Malloc, "-", Manner::KeepsBooks},
    {"_mi_thread_done", Op::Malloc, "-", Manner::KeepsBooks},
};

void addOperators(std::vector<EntryName>& names) {
    const std::string aligned = "St11align_val_t";
    for (const bool isArray : {false, true}) {
        const std::string make = isArray ? "_Znam" : "_Znwm";
        const std::string end = isArray ? "_ZdaPv" : "_ZdlPv";
        const Op making = isArray ? Op::NewArray : Op::New;
        for (const char* last : {"", "RKSt9nothrow_t"}) {
            names.push_back({make + last, {making, "s-", Manner::MayThrow}, true});
            names.push_back({(make + aligned).append(last), {making, "sa-", Manner::MayThrow}, true});
        }
        for (const std::string& rest : {std::string(), std::string("m"), std::string("RKSt9nothrow_t"),
                                        aligned, "m" + aligned, aligned + "RKSt9nothrow_t"})
            names.push_back({end + rest, {isArray ? Op::DeleteArray : Op::Delete, "b--"}, true});
    }
}

// Not mi_expand, which changes no block, and is so small that a compiler may count on its sparing registers.
void addNativeNames(std::vector<EntryName>& names, std::string_view prefix) {
    for (const NativeCall& call : shim::kNativeCalls) {
        const std::string name = call.name;
        if (!name.starts_with(prefix) || call.shape.manner == Manner::InPlace) continue;
        names.push_back({name, call.shape});
        if (prefix != "mi_" || isFree(call.shape.op) || call.shape.manner == Manner::MayThrow) continue;
        const probe::CallShape inHeap{call.shape.op, call.shape.arguments.behindHeap(), call.shape.manner};
        if (inHeap.arguments.taken > probe::kMaxArguments) continue;
        for (const char* heap : {"mi_heap_", "mi_theap_"})
            names.push_back({heap + name.substr(prefix.size()), inHeap});
    }
}

}  // namespace

bool hasMark(std::string_view name, const NameMarks& marks) {
    return std::ranges::any_of(marks, [&](std::string_view mark) {
        return !mark.empty() && name.find(mark) != std::string_view::npos;
    });
}

std::vector<EntryName> entryNamesOf(std::string_view allocator, const std::string& prefix) {
    std::vector<EntryName> names;
    const auto add = [&](std::span<const NativeCall> calls, const std::string& before, bool areStandard) {
        for (const NativeCall& call : calls) names.push_back({before + call.name, call.shape, areStandard});
    };
    if (allocator == "glibc" || allocator == "jemalloc") add(shim::kStandardCalls, prefix, false);
    if (allocator == "glibc") return names;
    if (allocator == "jemalloc") {
        add(kJemallocNames, prefix, false);
    } else {
        addNativeNames(names, allocator == "mimalloc" ? "mi_" : "tc_");
        if (allocator == "mimalloc") add(kMimallocHeapNames, "", false);
        add(shim::kStandardCalls, "", true);
        for (const NativeCall& call : shim::kNativeCalls) {
            const std::string_view name = call.name;
            if (name.starts_with("tc_")) break;  // The names from C libraries come first.
            add({&call, 1}, "", true);
        }
    }
    addOperators(names);
    return names;
}

}  // namespace heapscape::recorder
