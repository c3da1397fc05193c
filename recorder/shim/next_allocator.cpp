#include "recorder/shim/next_allocator.h"

#include <gnu/libc-version.h>

#include <algorithm>
#include <cstring>

#include "recorder/probe/probe.h"
#include "recorder/shim/glibc.h"
#include "recorder/shim/jemalloc.h"
#include "recorder/shim/native_calls.h"
#include "recorder/shim/operators.h"

namespace heapscape::shim {

constinit NextAllocator nextAllocator{};

namespace {

using probe::findIn;

struct Known {
    Family family;
    const char* name;
    const char* marker;  // counts only in the object that serves malloc
};

constexpr Known kKnown[] = {
    {Family::Glibc, "glibc", "gnu_get_libc_version"},   {Family::Tcmalloc, "tcmalloc", "tc_version"},
    {Family::Mimalloc, "mimalloc", "mi_version"},       {Family::Tbb, "tbb", "__TBB_malloc_proxy"},
    {Family::Hsmalloc, "hsmalloc", "hsmalloc_version"}, {Family::Hsslab, "hsslab", "hsslab_version"},
    {Family::Jemalloc, "jemalloc", "mallctl"},  // last, since others copy its interface
};

AddressRange ownCode;
char version[64];

template <typename Function>
void resolve(Entry<Function>& entry, const char* name) {
    const probe::Definition found = probe::findNext(name);
    entry = {found.as<Function>(), found.object == nextAllocator.object};
}

// Finds a version among the library's constants, in the word at or after a landmark. Asking the allocator
// would start it up, perhaps from inside its own start-up.
const char* versionAround(const link_map* object, const char* landmark, size_t skip) {
    for (const Elf64_Phdr& header : probe::programHeaders(object)) {
        if (header.p_type != PT_LOAD || (header.p_flags & PF_R) == 0) continue;
        const auto* begin = reinterpret_cast<const char*>(object->l_addr + header.p_vaddr);
        const auto* text =
            static_cast<const char*>(memmem(begin, header.p_filesz, landmark, std::strlen(landmark)));
        if (text == nullptr) continue;
        text += skip + std::strspn(text + skip, " \t");
        while (text > begin && (text[-1] == '.' || (text[-1] >= '0' && text[-1] <= '9'))) --text;
        std::memcpy(version, text, std::min(std::strcspn(text, " \t\n"), sizeof version - 1));
        return version;
    }
    return nullptr;
}

const char* versionOfAllocator() {
    const link_map* object = nextAllocator.object;
    switch (nextAllocator.family) {
        case Family::Glibc:
            return gnu_get_libc_version();
        case Family::Tcmalloc:
            return findIn(object, "tc_version")
                .as<const char* (*)(int*, int*, const char**)>()(nullptr, nullptr, nullptr);
        case Family::Mimalloc: {
            // 209 is 2.0.9.
            const int number = findIn(object, "mi_version").as<int (*)()>()();
            const auto digit = [&](int place) { return static_cast<char>('0' + number / place % 10); };
            const char text[] = {digit(100), '.', digit(10), '.', digit(1), 0};
            return number < 1000 ? std::strcpy(version, text) : nullptr;
        }
        case Family::Tbb: {
            const probe::Definition core = probe::findNext("scalable_malloc");
            constexpr const char* kLandmark = "TBBmalloc: VERSION";
            return core ? versionAround(core.object, kLandmark, std::strlen(kLandmark)) : nullptr;
        }
        case Family::Hsmalloc:
            return findIn(object, "hsmalloc_version").as<const char* (*)()>()();
        case Family::Hsslab:
            return findIn(object, "hsslab_version").as<const char* (*)()>()();
        case Family::Jemalloc:
            // Like "5.3.0-0-g54eaed1d".
            return versionAround(object, "-0-g", 0);
        default:
            return nullptr;
    }
}

// Asked for a size before its own constructor has run, tcmalloc allocates. Ours runs after that one.
[[gnu::constructor]] void allowTcmallocsSizes() {
    if (next().family == Family::Tcmalloc) resolve(nextAllocator.usableSize, "malloc_usable_size");
}

}  // namespace

void resolveNextAllocator() {
    NextAllocator& next = nextAllocator;
    next.object = probe::findNext("malloc").object;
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
    Family family = Family::Other;
    for (const Known& known : kKnown) {
        if (family == Family::Other && findIn(next.object, known.marker)) family = known.family;
    }
    if (family == Family::Tcmalloc) next.usableSize.isOwn = false;
    resolveOperators();
    if (family == Family::Glibc) glibc::start();
    if (findIn(next.object, "mallctl")) jemalloc::wrapExtensions();
    wrapNativeCalls();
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
    AllocatorInfo info{nullptr, shim::versionOfAllocator(), next.object->l_name, nullptr, "seen"};
    for (const shim::Known& known : shim::kKnown) {
        if (known.family == next.family) info.name = known.name;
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
