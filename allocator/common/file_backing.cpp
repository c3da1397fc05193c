#include "allocator/common/file_backing.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "allocator/common/arenas.h"
#include "allocator/common/huge.h"
#include "allocator/common/spans.h"

namespace heapscape::allocator {

constinit Mutex fileMappingsLock;

namespace {

// The copies lie one after another, in the order of forEachSpan.
char* copies;
size_t copiesSize;

// System calls rather than their wrappers, in which a thread may be cancelled.
int openNameless(const char* directory) {
    return static_cast<int>(syscall(SYS_openat, AT_FDCWD, directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
}

template <typename Visit>
void forEachFileMapping(Visit visit) {
    forEachSpan(
        [](char* start, Span span, void* context) {
            if (arenaAt(span.arena)->isFileBacked())
                (*static_cast<Visit*>(context))(start, hugeMappingSize(span.size));
        },
        &visit);
}

bool anyArenaIsFileBacked() {
    for (const Arena& arena : allArenas()) {
        if (arena.isFileBacked()) return true;
    }
    return false;
}

// Pages of zeros are left untouched, and so cost nothing.
void copySparsely(char* to, const char* from, size_t size) {
    const size_t page = geometry.pageSize();
    for (size_t offset = 0; offset < size; offset += page) {
        if (from[offset] != 0 || memcmp(from + offset, from + offset + 1, page - 1) != 0)
            memcpy(to + offset, from + offset, page);
    }
}

}  // namespace

int checkFileDirectory(const char* directory) {
    const KeepErrno keep;
    const int file = openNameless(directory);
    if (file < 0) return errno;
    const int error = syscall(SYS_fallocate, file, 0, 0L, 1L) == 0 ? 0 : errno;
    syscall(SYS_close, file);
    return error;
}

bool backWithFile(const char* directory, char* start, size_t size) {
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) return false;  // SIGXFSZ would kill
    const int file = openNameless(directory);
    if (file < 0) return false;
    long reserved = 0;
    do {
        reserved = syscall(SYS_fallocate, file, 0, 0L, size);
    } while (reserved != 0 && errno == EINTR);
    const bool mapped = reserved == 0 && mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                                              file, 0) != MAP_FAILED;
    syscall(SYS_close, file);
    return mapped;
}

void copyFileMappings() {
    copiesSize = 0;
    if (anyArenaIsFileBacked()) forEachFileMapping([](char*, size_t size) { copiesSize += size; });
    if (copiesSize == 0) return;
    const KeepErrno keep;
    copies = static_cast<char*>(
        mmap(nullptr, copiesSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (copies == MAP_FAILED) return;
    char* next = copies;
    forEachFileMapping([&next](char* start, size_t size) {
        copySparsely(next, start, size);
        next += size;
    });
}

void dropFileMappingCopies() {
    if (copiesSize != 0 && copies != MAP_FAILED) munmap(copies, copiesSize);
}

void adoptFileMappingCopies() {
    if (copiesSize == 0) return;
    char* next = copies;
    forEachFileMapping([&next](char* start, size_t size) {
        if (copies == MAP_FAILED ||
            mremap(next, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED) {
            die("no memory to give a forked child its own copy of the file-backed arenas; use posix_spawn");
        }
        next += size;
    });
}

}  // namespace heapscape::allocator
