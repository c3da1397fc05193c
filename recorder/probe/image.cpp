#include "recorder/probe/image.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "recorder/probe/environment.h"
#include "recorder/probe/hand_over.h"
#include "recorder/probe/modules.h"

namespace heapscape::probe {

constinit Image image;

namespace {

// A fork wipes this, and with it any lock that another thread held.
struct Unforked {
    SleepingLock attaching;  // guards `attached`
    bool attached;
    SleepingLock growth;  // guards `mapping` and `mappedBytes`
    // Every call reads this and the header, whose addresses differ only in high bits. AMD's first cache tells
    // such lines apart only if they lie at different places in their pages; else each evicts the other.
    alignas(2048) uint32_t generation;
};

std::atomic<Unforked*> unforked;
uint32_t generations;
uint64_t imageId;
uint32_t ringLimit;
// Grown in place when possible. Otherwise it is a second, longer view of the same memory.
std::atomic<uintptr_t> mapping;
size_t mappedBytes;
size_t firstMappingBytes;
bool startsAfresh = true;  // there is no image that this one could be forked from
size_t blankBytes;         // at image.header, left by retireImage()

bool forkWipes = true;  // false under gVisor
FailedCall failure;     // for which attaching was given up

bool failed(long result) {
    return result < 0;
}

Unforked* unforkedPage() {
    if (Unforked* page = unforked.load(std::memory_order_acquire)) return page;
    const size_t size = getauxval(AT_PAGESZ);
    const long address = systemCall(SYS_mmap, kPreferredBase, size, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (failure.check("mmap", address)) return nullptr;
    forkWipes = !failed(systemCall(SYS_madvise, address, size, MADV_WIPEONFORK));
    if (!forkWipes && !noticesForks() && failure.check("madvise", -EINVAL)) return nullptr;
    Unforked* none = nullptr;
    if (!unforked.compare_exchange_strong(none, reinterpret_cast<Unforked*>(address)))
        systemCall(SYS_munmap, address, size);
    return unforked.load();
}

// Growing a memfd past the limit on file size would kill the process with SIGXFSZ.
uint32_t ringsAllowed() {
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    systemCall(SYS_getrlimit, RLIMIT_FSIZE, &limit);
    uint32_t rings = 0;
    while (rings < kLargeRings && slotOffset(rings + 1) <= limit.rlim_cur) ++rings;
    if (rings < kLargeRings) return rings;
    return static_cast<uint32_t>(
        std::min<uint64_t>(kMaxRings, rings + (limit.rlim_cur - slotOffset(rings)) / slotBytes(kLargeRings)));
}

bool mapSharedMemory(long memory) {
    ringLimit = ringsAllowed();
    if (failure.check("ftruncate",
                      ringLimit == 0 ? -EFBIG : systemCall(SYS_ftruncate, memory, slotOffset(ringLimit))) ||
        failure.check(
            "fcntl", systemCall(SYS_fcntl, memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))) {
        return false;
    }
    const uintptr_t preferred = kPreferredBase + (generations % 64 + 1) * kPreferredStride;
    // However often a process is attached to, it has this memory in one place.
    const size_t bytes = std::max(blankBytes, slotOffset(0));
    const long address =
        systemCall(SYS_mmap, blankBytes != 0 ? reinterpret_cast<uintptr_t>(image.header) : preferred, bytes,
                   PROT_READ | PROT_WRITE, blankBytes != 0 ? MAP_SHARED | MAP_FIXED : MAP_SHARED, memory, 0);
    if (failure.check("mmap", address)) return false;
    systemCall(SYS_madvise, address, bytes, MADV_DONTDUMP);
    mapping = static_cast<uintptr_t>(address);
    firstMappingBytes = mappedBytes = bytes;
    blankBytes = 0;
    image.header = reinterpret_cast<ImageHeader*>(address);
    return !failure.check("madvise",
                          backWithMemory(image.header, image.header->description.command) ? 0 : -ENOMEM);
}

// Blank memory takes the parent's place: libc's list of robust mutexes may still lead into it.
void blankOut(uintptr_t address, size_t bytes) {
    systemCall(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
}

// The collector needs this once it has forgotten the parent.
void inheritDescription(Description& own, const Description& theirs) {
    const size_t commandBytes = std::min<size_t>(theirs.commandBytes, sizeof theirs.command);
    if (backWithMemory(own.command, own.command + commandBytes))
        std::memcpy(&own, &theirs, offsetof(Description, command) + commandBytes);
}

bool shareMemory(Hello& hello, const ImageHeader* parent = nullptr) {
    const long memory = systemCall(SYS_memfd_create, "heapscape", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (failure.check("memfd_create", memory)) return false;
    const bool isMapped = mapSharedMemory(memory);
    if (isMapped) {
        if (parent == nullptr) {
            describeProcess(image.header->description);
        } else {
            inheritDescription(image.header->description, parent->description);
        }
    }
    hello.stamp = readClock(image.settings);
    if (systemCall(SYS_getrandom, &imageId, sizeof imageId, GRND_NONBLOCK) != sizeof imageId)
        imageId = hello.stamp;
    hello.image = imageId |= 1;
    hello.pid = static_cast<uint64_t>(systemCall(SYS_getpid));
    hello.parentPid = static_cast<uint64_t>(systemCall(SYS_getppid));
    const bool sent = isMapped && handOver(image.settings, hello, static_cast<int>(memory), failure);
    systemCall(SYS_close, memory);
    return sent;
}

// So that however early the collector is killed, a program that has begun has a trace that opens.
bool awaitAdmission() {
    const ImageHeader& header = *image.header;
    const Nanoseconds deadline = monotonicTime() + Nanoseconds{image.settings.maxWait};
    for (Nanoseconds now = monotonicTime(); now < deadline; now = monotonicTime()) {
        sleepWhile(header.admitted, 0, std::min(deadline - now, milliseconds(20)));
        if (header.admitted != 0 || header.recording == Recording::Off) break;
        if (header.collectorIsDead() || isAbandoned()) return false;
    }
    return true;
}

// Where the collector cannot be reached either, the program that was asked for has only its standard error.
void reportFailure() {
    const FailedCall cause = std::exchange(failure, {});
    if (!cause || cause.error == ECONNREFUSED || image.sandboxed) return;
    if (handOver(image.settings, {.request = Request::Failure, .failure = cause}, -1) ||
        image.settings.programPid != static_cast<uint64_t>(systemCall(SYS_getpid)))
        return;
    for (const char* text : {"heapscape: warning: nothing is recorded, because the system call ", cause.name,
                             " failed in the program; allow it there\n"})
        systemCall(SYS_write, 2, text, std::strlen(text));
}

bool attachNewProgram() {
    Hello hello{.awaitsAdmission = image.settings.programPid == static_cast<uint64_t>(image.pid)};
    return isWanted() && shareMemory(hello) && (hello.awaitsAdmission == 0 || awaitAdmission());
}

bool attachForkedChild(const Writer& self) {
    ImageHeader* parent = image.header;
    const uintptr_t parentMapping = mapping;
    const size_t parentBytes = mappedBytes;
    const size_t parentFirstBytes = firstMappingBytes;
    const bool wasAlone = parent->rings == 1 && self.ring != nullptr && self.ring->lost == 0;
    Hello hello{.forkedFrom = imageId,
                .forkSerial = self.forkSerial,
                .forkCalls = wasAlone ? self.calls : kUnknownCalls};
    const bool wanted = isWanted() && parent->followsChildren();
    const bool attached = wanted && !image.sandboxed && shareMemory(hello, parent);
    if (wanted && !attached) parent->unrecordedChildren.fetch_add(1);
    blankOut(reinterpret_cast<uintptr_t>(parent), parentFirstBytes);
    blankOut(parentMapping, parentBytes);
    return attached;
}

bool growTo(size_t bytes) {
    if (bytes <= mappedBytes) return true;
    const bool isFirst = mapping == reinterpret_cast<uintptr_t>(image.header);
    if (!failed(systemCall(SYS_mremap, mapping.load(), mappedBytes, bytes, 0))) {
        if (isFirst) firstMappingBytes = bytes;
    } else {
        // An old size of 0 asks for another view. Double, so that views stay few.
        bytes = std::min(2 * bytes, slotOffset(ringLimit));
        const long view = systemCall(SYS_mremap, mapping.load(), 0, bytes, MREMAP_MAYMOVE);
        if (failed(view)) return false;
        mapping = static_cast<uintptr_t>(view);
    }
    mappedBytes = bytes;
    return true;
}

Ring* ringAt(uint32_t index) {
    return reinterpret_cast<Ring*>(mapping.load(std::memory_order_acquire) + slotOffset(index));
}

}  // namespace

bool attachImage(Writer& self) {
    Unforked* page = loadSettings() ? unforkedPage() : nullptr;
    if (page == nullptr) {
        reportFailure();
        stopRecording();
        return false;
    }
    page->attaching.lock();
    if (!std::exchange(page->attached, true)) {
        image.pid = systemCall(SYS_getpid);
        if (std::exchange(startsAfresh, false) ? attachNewProgram() : attachForkedChild(self)) {
            image.currentGeneration = &page->generation;
            page->generation = ++generations;
            joinImage(self);
            self.introducing = true;
            announceModules(self);
            self.introducing = false;
        } else {
            reportFailure();
            stopRecording();
        }
    } else if (!image.off) {
        joinImage(self);
    }
    page->attaching.unlock();
    return !image.off;
}

void noticeFork() {
    Unforked* page = unforked.load();
    if (!forkWipes && page != nullptr && image.pid != systemCall(SYS_getpid))
        std::memset(static_cast<void*>(page), 0, sizeof *page);
}

bool isWanted() {
    return image.settings.onlyPid == 0 ||
           image.settings.onlyPid == static_cast<uint64_t>(systemCall(SYS_getpid));
}

void stopRecording() {
    image.off.store(true, std::memory_order_relaxed);
}

void withdrawImage() {
    stopRecording();
    if (image.currentGeneration != nullptr) *image.currentGeneration = 0;
}

void retireImage() {
    if (image.header != nullptr) {
        blankOut(reinterpret_cast<uintptr_t>(image.header), blankBytes = firstMappingBytes);
        blankOut(mapping, mappedBytes);
    }
    if (Unforked* page = unforked.load()) page->attached = false;
    startsAfresh = true;
}

bool hasImage() {
    return !image.off && image.currentGeneration != nullptr && image.header->recording != Recording::Off;
}

bool ownsImage() {
    return hasImage() && *image.currentGeneration != 0 && image.pid == systemCall(SYS_getpid);
}

bool isAbandoned() {
    if (image.header->collectorLife != 0 || image.sandboxed) return false;
    const long socket = connectToCollector(image.settings);
    if (socket >= 0) systemCall(SYS_close, socket);
    return socket == -ECONNREFUSED && image.header->collectorLife == 0;
}

Ring* claimRing(uint32_t& index) {
    std::atomic<uint32_t>& rings = image.header->rings;
    const uint32_t existing = rings.load(std::memory_order_acquire);
    for (index = 0; index < existing; ++index) {
        RingUse free = RingUse::Free;
        Ring* ring = ringAt(index);
        if (ring->use.load(std::memory_order_relaxed) == free &&
            ring->use.compare_exchange_strong(free, RingUse::Claimed))
            return ring;
    }
    SleepingLock& growth = unforked.load()->growth;
    growth.lock();
    index = rings;
    Ring* ring = index < ringLimit && growTo(slotOffset(index + 1)) ? ringAt(index) : nullptr;
    if (ring != nullptr && !backWithMemory(ring, ring + 1)) ring = nullptr;
    if (ring != nullptr) {
        ring->use = RingUse::Claimed;
        rings = index + 1;
    }
    growth.unlock();
    return ring;
}

bool backWithMemory(const void* begin, const void* end) {
    const uintptr_t first = reinterpret_cast<uintptr_t>(begin) & ~(getauxval(AT_PAGESZ) - 1);
    const long result =
        systemCall(SYS_madvise, first, reinterpret_cast<uintptr_t>(end) - first, MADV_POPULATE_WRITE);
    // Kernels before 5.14 lack the advice, and a seccomp filter may refuse it.
    return result != -ENOMEM && result != -EFAULT;
}

}  // namespace heapscape::probe
