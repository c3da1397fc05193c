#include "recorder/shim/jemalloc.h"

#include "recorder/probe/jemalloc_control.h"
#include "recorder/probe/redirect.h"
#include "recorder/shim/forward.h"

namespace heapscape::shim::jemalloc {
namespace {

struct Extensions {
    void* (*mallocx)(size_t, int);
    void* (*rallocx)(void*, size_t, int);
    size_t (*xallocx)(void*, size_t, size_t, int);
    void (*dallocx)(void*, int);
    void (*sdallocx)(void*, size_t, int);
    probe::Mallctl mallctl;
} real;

__thread probe::JemallocArenas arenas;

void* mallocx(size_t size, int flags) {
    return allocate(probe::requestWithFlags(Op::Malloc, size, flags), HEAPSCAPE_CALL_SITE(),
                    [&] { return real.mallocx(size, flags); });
}

void* rallocx(void* block, size_t size, int flags) {
    return reallocate(block, probe::requestWithFlags(Op::Realloc, size, flags), HEAPSCAPE_CALL_SITE(),
                      [&] { return real.rallocx(block, size, flags); });
}

// A realloc in place, which fails if the block stays too small.
size_t xallocx(void* block, size_t size, size_t extra, int flags) {
    size_t reached = 0;
    reallocate(block, probe::requestWithFlags(Op::Realloc, size, flags), HEAPSCAPE_CALL_SITE(), [&] {
        reached = real.xallocx(block, size, extra, flags);
        return reached >= size ? block : nullptr;
    });
    return reached;
}

void dallocx(void* block, int flags) {
    release(Op::Free, block, __builtin_return_address(0), [&] { real.dallocx(block, flags); });
}

void sdallocx(void* block, size_t size, int flags) {
    release(Op::Free, block, __builtin_return_address(0), [&] { real.sdallocx(block, size, flags); });
}

int mallctl(const char* name, void* oldValue, size_t* oldSize, void* newValue, size_t newSize) {
    const int result = real.mallctl(name, oldValue, oldSize, newValue, newSize);
    if (const probe::JemallocTuning tuning(name, oldValue, newValue, newSize); result == 0 && tuning.acts) {
        probe::note(NoteKind::Tuning, ArenaId::None, nullptr, tuning.size, tuning.value, tuning.text);
        arenas.known = false;
    }
    return result;
}

template <typename Function>
void wrap(Function*& original, const char* name, Function* wrapper) {
    probe::Redirection redirection{name, reinterpret_cast<void*>(wrapper)};
    probe::redirect(nextAllocator.object, {&redirection, 1});
    original = reinterpret_cast<Function*>(redirection.original);
}

}  // namespace

void wrapExtensions() {
    wrap(real.mallocx, "mallocx", mallocx);
    wrap(real.rallocx, "rallocx", rallocx);
    wrap(real.xallocx, "xallocx", xallocx);
    wrap(real.dallocx, "dallocx", dallocx);
    wrap(real.sdallocx, "sdallocx", sdallocx);
    wrap(real.mallctl, "mallctl", mallctl);
}

ArenaId arenaFor(size_t usable) {
    probe::JemallocArenas& mine = arenas;
    if (!mine.known) [[unlikely]] {
        if (real.mallctl == nullptr || thread.depth != 0) return ArenaId::None;
        const int savedErrno = errno;
        mine = inAllocator([] { return probe::JemallocArenas::ask(real.mallctl); });
        errno = savedErrno;
    }
    return mine.arenaFor(usable);
}

}  // namespace heapscape::shim::jemalloc
