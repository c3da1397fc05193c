#include "recorder/shim/next_allocator.h"

#include "recorder/probe/environment.h"
#include "recorder/probe/probe.h"
#include "recorder/shim/allocator_version.h"
#include "recorder/shim/glibc.h"
#include "recorder/shim/jemalloc.h"
#include "recorder/shim/native_calls.h"
#include "recorder/shim/operators.h"

namespace heapscape::shim {

constinit NextAllocator nextAllocator{};

namespace {

using probe::findIn;

const KnownAllocator* known;  // null for any other
AddressRange ownCode;
VersionText version;

template <typename Function>
void resolve(Entry<Function>& entry, const char* name) {
    const probe::Definition found = probe::findNext(name);
    entry = {found.as<Function>(), found.object == nextAllocator.object};
}

Family familyOf(const KnownAllocator* allocator) {
    if (allocator == nullptr) return Family::Other;
    if (allocator->kind == AllocatorKind::Glibc) return Family::Glibc;
    return allocator->kind == AllocatorKind::Jemalloc ? Family::Jemalloc : Family::Known;
}

bool mustWaitForSizes() {
    return known != nullptr && known->allocatesIfAskedEarly;
}

// This runs after the allocator's own constructor.
[[gnu::constructor]] void allowSizes() {
    next();
    if (mustWaitForSizes()) resolve(nextAllocator.usableSize, "malloc_usable_size");
}

}  // namespace

void resolveNextAllocator() {
    NextAllocator& next = nextAllocator;
    next.object = probe::findNext("malloc").object;
    next.isShadowed = probe::findFrom(probe::firstObject(), "malloc").object != probe::ownObject();
    next.code = probe::extentOf(next.object);
    ownCode = probe::extentOf(probe::ownObject());
    resolve(next.malloc, "malloc");
    resolve(next.free, "free");
    resolve(next.calloc, "calloc");
    resolve(next.realloc, "realloc");
    resolve(next.reallocarray, "reallocarray");
    resolve(next.posixMemalign, "posix_memalign");
    resolve(next.alignedAlloc, "aligned_alloc");
    resolve(next.memalign, "memalign");
    resolve(next.valloc, "valloc");
    resolve(next.pvalloc, "pvalloc");
    resolve(next.usableSize, "malloc_usable_size");
    resolve(next.mallopt, "mallopt");
    resolve(next.trim, "malloc_trim");
    known = identifyAllocator(next.object);
    const Family family = familyOf(known);
    if (mustWaitForSizes()) next.usableSize.isOwn = false;
    resolveOperators();
    if (family == Family::Glibc)
        glibc::start({}, glibc::alignsHeaps(probe::startupVariable("GLIBC_TUNABLES")));
    if (findIn(next.object, "mallctl")) jemalloc::wrapExtensions();
    if (family != Family::Glibc) wrapNativeCalls();
    next.family = family;
}

bool isAllocatorCode(uintptr_t pc) {
    return nextAllocator.code.contains(Address{pc}) || ownCode.contains(Address{pc});
}

}  // namespace heapscape::shim

namespace heapscape::probe {

AllocatorInfo describeAllocator() {
    using shim::Family;
    const shim::NextAllocator& next = shim::next();
    AllocatorInfo info{nullptr, nullptr, next.object->l_name, nullptr, "seen"};
    if (shim::known != nullptr) {
        info.name = shim::known->name;
        info.version = shim::allocatorVersion(next.object, shim::version);
    }
    if (next.family == Family::Jemalloc) info.arenas = "inferred";
    if (next.family == Family::Glibc) {
        info.arenas = shim::glibc::knowsArenas() ? "seen" : nullptr;
        info.maps = "inferred";
    }
    return info;
}

// A foreign allocator's statistics take its locks and walk its lists, so they are never asked for.
void reportCounters() {}

}  // namespace heapscape::probe
