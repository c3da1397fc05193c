#include "recorder/probe/mapping_calls.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/shm.h>

#include "recorder/probe/image.h"

namespace heapscape::probe {
namespace {

constexpr size_t kMaxNameBytes = 512;  // on the caller's stack, which may be small

size_t inWholePages(size_t size) {
    const size_t page = getauxval(AT_PAGESZ);
    return (size + page - 1) & ~(page - 1);
}

bool isPageAligned(const void* address) {
    return reinterpret_cast<uintptr_t>(address) % getauxval(AT_PAGESZ) == 0;
}

void noteForAllocator(Mapper mapper, NoteKind kind, const void* address, size_t size) {
    if (withoutHeap(mapper) == Mapper::SilentAllocator && size != 0)
        note(onHeap(heapIn(mapper), kind), ArenaId::None, address, size);
}

void recordMapped(RecordKind kind, OwnMappingKind what, const void* address, size_t size,
                  const CallSite& site, const char* name = nullptr) {
    recordMapping({headOf(kind, 0, raw(what)), reinterpret_cast<uintptr_t>(address), size, site.pc, 0, 0},
                  site, name);
}

void recordRange(RecordKind kind, const void* address, size_t size) {
    recordUnmapping({headOf(kind, 0), reinterpret_cast<uintptr_t>(address), size});
}

// Writes the number with zeros in front, up to `width` digits, and a zero byte behind.
void appendNumber(char* text, uint32_t number, uint32_t base, unsigned width) {
    unsigned digits = 1;
    for (uint32_t rest = number / base; rest != 0; rest /= base) ++digits;
    char* end = text + std::strlen(text) + (digits > width ? digits : width);
    *end = 0;
    for (unsigned i = 0; i < digits || i < width; ++i, number /= base)
        *--end = "0123456789abcdef"[number % base];
}

// A seccomp filter of the program's may punish the questions with death. Its files then stay nameless.
[[gnu::noinline]] void recordFile(const void* address, size_t size, bool isShared, int file,
                                  const CallSite& site) {
    char name[kMaxNameBytes] = {};
    OwnMappingKind kind = OwnMappingKind::File;
    if (!image.off && !image.sandboxed) {
        char link[40] = "/proc/thread-self/fd/";
        appendNumber(link, static_cast<uint32_t>(file), 10, 1);
        if (systemCall(SYS_readlinkat, AT_FDCWD, link, name, sizeof name - 1) == sizeof name - 1)
            std::memcpy(name + sizeof name - sizeof "…", "…", sizeof "…");
        // Only the files of a tmpfs can have seals.
        if (systemCall(SYS_fcntl, file, F_GET_SEALS) >= 0) kind = OwnMappingKind::Shared;
        if (std::strcmp(name, "/dev/zero") == 0)
            kind = isShared ? OwnMappingKind::Shared : OwnMappingKind::Private;
    }
    recordMapped(RecordKind::Mapped, kind, address, size, site, name);
}

}  // namespace

void* forwardMmap(decltype(&::mmap) original, const CallSite& site, void* hint, size_t size, int protection,
                  int flags, int file, off_t offset, OwnMappingKind anonymous) {
    void* address = original(hint, size, protection, flags, file, offset);
    if (address == MAP_FAILED) return address;
    const bool isAnonymous = (flags & MAP_ANONYMOUS) != 0;
    const bool isShared = (flags & MAP_TYPE) == MAP_SHARED || (flags & MAP_TYPE) == MAP_SHARED_VALIDATE;
    if (const Mapper mapper = mapperAt(site.pc); mapper != Mapper::Program) {
        // Mapping over a range of one's own is a way to drop its pages.
        const NoteKind kind = (flags & MAP_FIXED) != 0 ? NoteKind::Purge : NoteKind::Map;
        if (isAnonymous) noteForAllocator(mapper, kind, address, size);
    } else if (isAnonymous) {
        recordMapped(RecordKind::Mapped, isShared ? OwnMappingKind::Shared : anonymous, address,
                     inWholePages(size), site);
    } else {
        recordFile(address, inWholePages(size), isShared, file, site);
    }
    return address;
}

void* forwardMremap(decltype(&::mremap) original, const CallSite& site, void* old, size_t oldSize,
                    size_t size, int flags, void* target) {
    const Mapper mapper = mapperAt(site.pc);
    const size_t givenUp = (flags & MREMAP_DONTUNMAP) != 0 ? 0 : oldSize;
    if (mapper == Mapper::Program) recordRange(RecordKind::Remapping, old, inWholePages(givenUp));
    void* address = original(old, oldSize, size, flags, target);
    if (mapper == Mapper::Program) {
        recordMapped(RecordKind::Remapped, OwnMappingKind::Private, address,
                     address == MAP_FAILED ? 0 : inWholePages(size), site);
    } else if (address != MAP_FAILED) {
        noteForAllocator(mapper, NoteKind::Unmap, old, givenUp);
        noteForAllocator(mapper, NoteKind::Map, address, size);
    }
    return address;
}

void reportUnmapping(uintptr_t caller, void* address, size_t size) {
    if (size == 0 || !isPageAligned(address) || size >> machine::kAddressBits != 0) return;
    const Mapper mapper = mapperAt(caller);
    if (mapper == Mapper::Program) recordRange(RecordKind::Unmapping, address, inWholePages(size));
    noteForAllocator(mapper, NoteKind::Unmap, address, size);
}

void reportDetaching(const void* address) {
    recordRange(RecordKind::Detaching, address, 0);
}

void reportBreak(const CallSite& site, char* from, char* to) {
    if (from == to) return;
    const bool grew = to > from;
    char* low = grew ? from : to;
    const auto size = static_cast<size_t>(grew ? to - from : from - to);
    const Mapper mapper = mapperAt(site.pc);
    if (mapper == Mapper::Program || heapIn(mapper) != HeapNumber{}) programMovedBreak(from, to);
    if (mapper != Mapper::Program)
        return noteForAllocator(mapper, grew ? NoteKind::Map : NoteKind::Unmap, low, size);
    if (grew) return recordMapped(RecordKind::Mapped, OwnMappingKind::Break, low, size, site);
    recordRange(RecordKind::Unmapping, low, size);
}

void reportSegment(const CallSite& site, int id, void* address) {
    shmid_ds status{};
    if (reinterpret_cast<intptr_t>(address) == -1 || image.off || image.sandboxed ||
        systemCall(SYS_shmctl, id, IPC_STAT, &status) != 0)
        return;
    char name[16] = "/SYSV";  // as the kernel names it
    appendNumber(name, static_cast<uint32_t>(status.shm_perm.__key), 16, 8);
    recordMapped(RecordKind::Mapped, OwnMappingKind::Shared, address, inWholePages(status.shm_segsz), site,
                 name);
}

}  // namespace heapscape::probe
