#include "recorder/shim/deep_binding.h"

#include <sys/auxv.h>

#include <utility>

#include "recorder/probe/environment.h"
#include "recorder/probe/redirect.h"
#include "recorder/shim/forward.h"
#include "recorder/shim/linked_allocators.h"
#include "recorder/shim/native_table.h"

namespace heapscape::shim {
namespace {

constexpr const char* kMappingCalls[] = {"mmap", "mmap64", "munmap", "mremap", "madvise"};

constinit probe::PatchedHeap libcHeap{};

struct LibcHost : LinkedHost {
    static ArenaId obtained(const probe::PatchedHeap& /*heap*/, const void* block) {
        return glibc::inspect(block);
    }
    static void givingUp(const probe::PatchedHeap& /*heap*/, const void* block) {
        if ((glibc::sizeWordOf(block) & glibc::kOwnMapping) != 0)
            glibc::noteOwnMapping(NoteKind::Unmap, block);
    }
    static void gaveUp(const probe::PatchedHeap& /*heap*/) { glibc::watchBreak(); }
};

template <size_t Index>
constinit probe::PatchedEntry libcEntry{0, 0, kStandardCalls[Index].shape};

// It ends in a jump, so the hook sees the library as its caller.
template <size_t Index>
void* throughLibc(uintptr_t first, uintptr_t second, uintptr_t third) {
    using Hooks = probe::EntryHooks<LibcHost>;
    constexpr probe::HookFunction kHook =
        isFree(kStandardCalls[Index].shape.op) ? Hooks::release : Hooks::any;
    return kHook(first, second, third, 0, 0, &libcEntry<Index>, 0);
}

template <size_t... Index>
void recordAsSecondHeap(const link_map* libc, std::index_sequence<Index...>) {
    const std::optional<probe::HeapNumber> number = takeHeapNumber();
    if (!number) return;
    glibc::start(*number, glibc::alignsHeaps(probe::startupVariable("GLIBC_TUNABLES")));
    if (!introduce({headOf(probe::RecordKind::LibcHeap, 0, raw(*number)), glibc::knowsArenas()},
                   libc->l_name))
        return;
    const auto addressOf = [&](const char* name) {
        const probe::Definition found = probe::findIn(libc, name);
        return found ? reinterpret_cast<uintptr_t>(found.address()) : 0;
    };
    libcHeap.number = *number;
    libcHeap.kind = AllocatorKind::Glibc;
    libcHeap.pageSize = static_cast<uint32_t>(getauxval(AT_PAGESZ));
    libcHeap.usableSize = addressOf("malloc_usable_size");
    ((libcEntry<Index>.original = addressOf(kStandardCalls[Index].name),
      libcEntry<Index>.heap = reinterpret_cast<uintptr_t>(&libcHeap)),
     ...);
    probe::Redirection redirections[] = {
        {kStandardCalls[Index].name, reinterpret_cast<void*>(&throughLibc<Index>)}...};
    probe::redirect(libc, redirections);
}

}  // namespace

void catchDeepBindings() {
    static bool isDone = false;
    if (std::exchange(isDone, true)) return;
    const link_map* libc = probe::findFrom(probe::firstObject(), "gnu_get_libc_version").object;
    const Family family = next().family;
    if (libc == nullptr) return;
    // A malloc that we do not know may be a wrapper, which is yet to look libc's up.
    if (family == Family::Jemalloc || family == Family::Known)
        recordAsSecondHeap(libc, std::make_index_sequence<std::size(kStandardCalls)>());

    probe::Redirection redirections[std::size(kStandardCalls) + std::size(kMappingCalls)];
    size_t count = 0;
    const auto pointAtOurs = [&](const char* name) {
        // Whatever lies between us and libc would call us again.
        if (probe::findNext(name).object == libc)
            redirections[count++] = {name, probe::findIn(probe::ownObject(), name).address()};
    };
    for (const char* name : kMappingCalls) pointAtOurs(name);
    for (const NativeCall& call : kStandardCalls) {
        if (family == Family::Glibc) pointAtOurs(call.name);
    }
    probe::redirect(libc, {redirections, count});
}

}  // namespace heapscape::shim
