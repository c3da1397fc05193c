#include "recorder/implant/system_hooks.h"

#include "recorder/implant/allocator_hooks.h"
#include "recorder/implant/module_table.h"
#include "recorder/probe/life_cycle.h"
#include "recorder/probe/mapping_calls.h"
#include "recorder/probe/sandbox.h"

// Each has the parameters of a probe::HookFunction.
#define HEAPSCAPE_HOOK(name)                                                                               \
    void* name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, const PatchedEntry* entry, \
               double f)
#define HEAPSCAPE_CALL_ORIGINAL() originalOf<AnyFunction>(entry)(a, b, c, d, e, std::bit_cast<uintptr_t>(f))

namespace heapscape::implant {
namespace {

using namespace probe;

template <typename Function>
Function originalOf(const PatchedEntry* entry) {
    return reinterpret_cast<Function>(entry->original);
}

void* asPointer(uintptr_t word) {
    return reinterpret_cast<void*>(word);
}

int asInt(const void* result) {
    return static_cast<int>(reinterpret_cast<uintptr_t>(result));
}

// libc's own calls come this way too, so a thread's stack is seen as it is mapped.
HEAPSCAPE_HOOK(hookMmap) {
    if (image.off) return HEAPSCAPE_CALL_ORIGINAL();
    const auto flags = static_cast<int>(d);
    return forwardMmap(originalOf<decltype(&::mmap)>(entry), HEAPSCAPE_CALL_SITE(), asPointer(a), b,
                       static_cast<int>(c), flags, static_cast<int>(e), std::bit_cast<off_t>(f),
                       (flags & MAP_STACK) != 0 ? OwnMappingKind::ThreadStack : OwnMappingKind::Private);
}

HEAPSCAPE_HOOK(hookMunmap) {
    if (!image.off)
        reportUnmapping(reinterpret_cast<uintptr_t>(__builtin_return_address(0)), asPointer(a), b);
    return HEAPSCAPE_CALL_ORIGINAL();
}

HEAPSCAPE_HOOK(hookMremap) {
    if (image.off) return HEAPSCAPE_CALL_ORIGINAL();
    return forwardMremap(originalOf<decltype(&::mremap)>(entry), HEAPSCAPE_CALL_SITE(), asPointer(a), b, c,
                         static_cast<int>(d), asPointer(e));
}

HEAPSCAPE_HOOK(hookMadvise) {
    void* const result = HEAPSCAPE_CALL_ORIGINAL();
    const auto advice = static_cast<int>(c);
    if (asInt(result) == 0 && b != 0 && (advice == MADV_DONTNEED || advice == MADV_FREE) && !image.off &&
        mapperAt(reinterpret_cast<uintptr_t>(__builtin_return_address(0))) == Mapper::SilentAllocator)
        note(NoteKind::Purge, ArenaId::None, asPointer(a), b, advice == MADV_FREE ? 1 : 0);
    return result;
}

HEAPSCAPE_HOOK(hookShmat) {
    void* const address = HEAPSCAPE_CALL_ORIGINAL();
    reportSegment(HEAPSCAPE_CALL_SITE(), static_cast<int>(a), address);
    return address;
}

HEAPSCAPE_HOOK(hookShmdt) {
    reportDetaching(asPointer(a));
    return HEAPSCAPE_CALL_ORIGINAL();
}

bool recordsGlibc() {
    return !image.off && patchedHeap().kind == AllocatorKind::Glibc;
}

HEAPSCAPE_HOOK(hookMallopt) {
    if (recordsGlibc()) {
        note(NoteKind::Tuning, ArenaId::None, reinterpret_cast<void*>(intptr_t{static_cast<int>(a)}), 0,
             static_cast<uint64_t>(int64_t{static_cast<int>(b)}), "mallopt");
    }
    return HEAPSCAPE_CALL_ORIGINAL();
}

HEAPSCAPE_HOOK(hookTrim) {
    if (!recordsGlibc()) return HEAPSCAPE_CALL_ORIGINAL();
    note(NoteKind::Tuning, ArenaId::None, nullptr, 0, a, "malloc_trim");
    void* const result = HEAPSCAPE_CALL_ORIGINAL();
    shim::glibc::watchBreak();
    return result;
}

HEAPSCAPE_HOOK(hookFork) {
    if (image.off) return HEAPSCAPE_CALL_ORIGINAL();
    beforeFork();
    void* const child = HEAPSCAPE_CALL_ORIGINAL();
    asInt(child) == 0 ? attachNow() : afterForkInParent();
    return child;
}

// A child of vfork, posix_spawn or a bare clone still has its parent's image.
HEAPSCAPE_HOOK(hookExec) {
    if (!hasImage()) return HEAPSCAPE_CALL_ORIGINAL();
    std::atomic<uint32_t>& count = ownsImage() ? image.header->execsUnderWay : image.header->programsSpawned;
    count.fetch_add(1);
    void* const failure = HEAPSCAPE_CALL_ORIGINAL();
    count.fetch_sub(1);
    return failure;
}

HEAPSCAPE_HOOK(hookExit) {
    announceExit();
    return HEAPSCAPE_CALL_ORIGINAL();
}

// Only the filters that were there at the attach are known to let the probe's calls through.
void withdrawIfSandboxed() {
    if (!image.sandboxed || image.off) [[likely]]
        return;
    if (ownsImage()) {
        image.header->withdrew = 1;
        withdrawImage();
    } else if (image.currentGeneration != nullptr && *image.currentGeneration == 0) {
        stopRecording();  // a forked child; one of vfork must leave its parent's recording alone
    }
}

HEAPSCAPE_HOOK(hookPrctl) {
    noticePrctl(static_cast<int>(a), static_cast<long>(b));
    withdrawIfSandboxed();
    return HEAPSCAPE_CALL_ORIGINAL();
}

// It ends in a jump, so a thread that waits in the call has no frame of ours. The last argument stays where
// it is, on the stack.
void* hookSyscall(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, const PatchedEntry* entry,
                  double f, uintptr_t g) {
    noticeSystemCall(static_cast<long>(a), static_cast<long>(b), static_cast<long>(d));
    withdrawIfSandboxed();
    using Syscall = void* (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
    return originalOf<Syscall>(entry)(a, b, c, d, e, std::bit_cast<uintptr_t>(f), g);
}

HEAPSCAPE_HOOK(hookLoader) {
    if (!image.off) followLoader();
    return HEAPSCAPE_CALL_ORIGINAL();
}

}  // namespace

#pragma GCC diagnostic ignored "-Wcast-function-type"
// Of two names with one hook, only the first that the process has is patched.
const SystemHook kSystemHooks[] = {
    {"mmap", hookMmap},
    {"__mmap", hookMmap},
    {"munmap", hookMunmap},
    {"__munmap", hookMunmap},
    {"mremap", hookMremap},
    {"madvise", hookMadvise},
    {"shmat", hookShmat},
    {"shmdt", hookShmdt},
    {"mallopt", hookMallopt},
    {"malloc_trim", hookTrim},
    {"_Fork", hookFork},
    {"fork", hookFork},
    {"execve", hookExec},
    {"_exit", hookExit},
    {"prctl", hookPrctl},
    {"syscall", reinterpret_cast<HookFunction>(hookSyscall)},
    {"_dl_debug_state", hookLoader},
    {"", nullptr},
};

}  // namespace heapscape::implant
