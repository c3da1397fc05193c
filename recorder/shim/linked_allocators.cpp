#include "recorder/shim/linked_allocators.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "recorder/probe/environment.h"
#include "recorder/probe/image.h"
#include "recorder/shim/deep_binding.h"
#include "recorder/shim/forward.h"

namespace heapscape::shim {

__thread probe::EntryState entryState;

namespace {

using namespace probe;
using Verdict = PatchAnswer::Verdict;

// For the collector to take a question up, and then to answer it, which can mean reading a million symbols.
constexpr Nanoseconds kLeastWaitToBeHeard = milliseconds(2000);
constexpr Nanoseconds kLongestWaitForAnswer = milliseconds(30'000);
constexpr size_t kMaxBuiltInSettings = 1024;

std::atomic<const PatchedHeap*> patchedHeaps[kMaxHeaps];  // null again once another module lies there
// The loader's lock guards these.
uint8_t heapsTaken = 1;
uint32_t questions;
bool collectorIsSilent;
const link_map* lastAtStart;

// Every allocator that we know gives pages back, and few other modules do.
bool mayHoldAllocator(const link_map* object) {
    const auto* symbols = reinterpret_cast<const Elf64_Sym*>(dynamicAddress(object, DT_SYMTAB));
    const auto* names = reinterpret_cast<const char*>(dynamicAddress(object, DT_STRTAB));
    for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
        const std::span relocations(reinterpret_cast<const Elf64_Rela*>(dynamicAddress(object, table)),
                                    dynamicValue(object, size) / sizeof(Elf64_Rela));
        for (const Elf64_Rela& each :
             relocations.subspan(table == DT_RELA ? dynamicValue(object, DT_RELACOUNT) : 0)) {
            const size_t symbol = ELF64_R_SYM(each.r_info);
            if (symbol != 0 && std::strcmp(names + symbols[symbol].st_name, "madvise") == 0) return true;
        }
    }
    return false;
}

// As far below the module as a jump reaches with ease, so that it is in the way of no other mapping.
uintptr_t mapAreaNear(AddressRange module) {
    for (uintptr_t distance = uintptr_t{1} << 30; distance >= kPatchAreaBytes; distance /= 2) {
        if (raw(module.begin) < 2 * distance) continue;
        const uintptr_t wanted = (raw(module.begin) - distance) / kPatchAreaBytes * kPatchAreaBytes;
        const long got = systemCall(SYS_mmap, wanted, kPatchAreaBytes, PROT_READ | PROT_EXEC,
                                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (static_cast<uintptr_t>(got) == wanted) return wanted;
        if (got >= 0) systemCall(SYS_munmap, got, kPatchAreaBytes);
    }
    return 0;
}

// A service may be forbidden to make code writable, or may have no /proc, but seldom both. Returns an errno.
long writeCode(uintptr_t address, const uint8_t* bytes, size_t size) {
    if (const long memory = systemCall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_WRONLY | O_CLOEXEC);
        memory >= 0) {
        const long written = systemCall(SYS_pwrite64, memory, bytes, size, address);
        systemCall(SYS_close, memory);
        if (written == static_cast<long>(size)) return 0;
    }
    const uintptr_t page = address & ~(getauxval(AT_PAGESZ) - 1);
    const size_t length = address + size - page;
    if (const long result = systemCall(SYS_mprotect, page, length, PROT_READ | PROT_WRITE | PROT_EXEC))
        return -result;
    std::memcpy(reinterpret_cast<void*>(address), bytes, size);
    systemCall(SYS_mprotect, page, length, PROT_READ | PROT_EXEC);
    return 0;
}

template <typename Write>
bool introducing(Write&& write) {
    Writer& self = writer;
    if (!enter(self)) return false;
    // Attaching, which this may bring about, clears the flag.
    isRecording(self);
    self.introducing = true;
    const bool written = write(self);
    self.introducing = false;
    leave(self);
    return written;
}

// Null if none comes.
const PatchAnswer* ask(const PatchQuestion& question) {
    const auto write = [&](Writer& self) {
        return isRecording(self) && announceCode(self, question.module) && writeRecord(self, question);
    };
    if (!introducing(write)) return nullptr;
    ImageHeader& header = *image.header;
    const PatchAnswer& answer = header.patchAnswer;
    const Nanoseconds start = monotonicTime();
    for (uint32_t last = 0; (last = answer.answered) != question.serial;) {
        const Nanoseconds patience = answer.heard == question.serial
                                         ? kLongestWaitForAnswer
                                         : std::max(kLeastWaitToBeHeard, Nanoseconds{image.settings.maxWait});
        collectorIsSilent = monotonicTime() - start > patience || header.recording == Recording::Off ||
                            header.collectorIsDead();
        if (collectorIsSilent) return nullptr;
        ringDoorbell(header);
        sleepWhile(answer.answered, last, milliseconds(20));
    }
    return &answer;
}

// Returns an errno, and then has patched nothing.
long apply(const PatchAnswer& answer, uintptr_t area) {
    if (const long error = writeCode(area, answer.area, answer.areaBytes)) return error;
    const std::span patches(answer.patches, answer.patchCount);
    for (const PatchAnswer::Patch& patch : patches) {
        const auto* present = reinterpret_cast<const uint8_t*>(patch.address);
        uint8_t same[sizeof patch.bytes];
        std::memcpy(same, present, patch.length);
        if (const long error = writeCode(patch.address, same, patch.length)) return error;
    }
    for (const PatchAnswer::Patch& patch : patches) writeCode(patch.address, patch.bytes, patch.length);
    return 0;
}

void patchAllocatorsIn(const link_map* object) {
    if (object == ownObject() || object == next().object || !mayHoldAllocator(object)) return;
    const AddressRange module = extentOf(object);
    for (uint64_t nth = 0; heapsTaken < kMaxHeaps && !collectorIsSilent; ++nth) {
        const uintptr_t area = mapAreaNear(module);
        if (area == 0) return;
        const uint8_t heap = heapsTaken;
        const PatchAnswer* answer =
            ask({headOf(RecordKind::PatchQuestion, 0, heap), ++questions, raw(module.begin), nth, area,
                 EntryHooks<LinkedHost>::addresses(extentOf(ownObject()))});
        const Verdict verdict = answer != nullptr ? answer->verdict : Verdict::NoSuchAllocator;
        long error = -1;
        if (verdict == Verdict::PatchIt) {
            error = apply(*answer, area);
            const auto* settings = reinterpret_cast<const char* const*>(answer->builtInSettings);
            introduce({headOf(RecordKind::Patched, 0, heap), static_cast<uint64_t>(error)},
                      settings != nullptr ? *settings : nullptr);
        }
        if (error == 0) {
            patchedHeaps[heapsTaken++] = reinterpret_cast<const PatchedHeap*>(area);
        } else {
            systemCall(SYS_munmap, area, kPatchAreaBytes);
        }
        if (verdict == Verdict::NoSuchAllocator) return;
    }
}

// True only if a library that has no _init has started them, and they may be inside the allocator by now.
bool hasOtherThreads() {
    constexpr nlink_t kLinksWithOneThread = 3;
    struct stat status {};
    return systemCall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &status, 0) == 0 &&
           status.st_nlink > kLinksWithOneThread;
}

void forgetHeapsUnder(AddressRange module) {
    for (std::atomic<const PatchedHeap*>& slot : patchedHeaps) {
        const PatchedHeap* heap = slot;
        if (heap == nullptr) continue;
        const std::span code(reinterpret_cast<const AddressRange*>(heap->code), heap->codeRanges);
        if (module.overlaps({code.front().begin, code.back().end})) slot = nullptr;
    }
}

// This part of the list never changes, so it needs no lock.
bool wasLoadedAtStart(const link_map* object) {
    const link_map* each = firstObject();
    while (each != object && each != lastAtStart) each = each->l_next;
    return each == object;
}

void beforeConstructorsOf(const link_map* object) {
    if (lastAtStart == nullptr) {
        const bool isSafe = loadSettings() && !hasOtherThreads();
        // The first to begin speaks for all, since its constructors may call any of the others.
        for (const link_map* each = firstObject(); each != nullptr; each = each->l_next) {
            lastAtStart = each;
            if (isSafe) patchAllocatorsIn(each);
        }
        return;
    }
    if (object == nullptr || wasLoadedAtStart(object)) return;
    forgetHeapsUnder(extentOf(object));
    if (!hasImage() || image.sandboxed) return;
    catchDeepBindings();
    patchAllocatorsIn(object);
}

}  // namespace

probe::JemallocArenas LinkedHost::askForArenas(probe::Mallctl mallctl) {
    const int savedErrno = errno;
    const JemallocArenas arenas = JemallocArenas::ask(mallctl);
    errno = savedErrno;
    return arenas;
}

std::optional<HeapNumber> linkedHeapAt(uintptr_t caller) {
    // An exception may have left the thread marked as inside a function that can throw.
    const PatchedEntry* inside = entryState.inside;
    if (inside != nullptr && inside->shape.manner == Manner::MayThrow) inside = nullptr;
    for (const PatchedHeap* heap : patchedHeaps) {
        if (heap == nullptr) continue;
        const bool isInside = inside != nullptr && inside->heap == reinterpret_cast<uintptr_t>(heap);
        if (!isInside && !heap->isAllocatorCode(caller)) continue;
        entryState.hasMapped |= isInside && !regions.isWhole();
        return heap->number;
    }
    return std::nullopt;
}

std::optional<HeapNumber> takeHeapNumber() {
    return heapsTaken < kMaxHeaps ? std::optional(HeapNumber{heapsTaken++}) : std::nullopt;
}

bool introduce(const ValueRecord& record, const char* text) {
    return introducing([&](Writer& self) { return writeRecord(self, record, text, kMaxBuiltInSettings); });
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" HEAPSCAPE_EXPORT void __gmon_start__() {
    beforeConstructorsOf(objectAt(reinterpret_cast<uintptr_t>(__builtin_return_address(0))));
}

}  // namespace heapscape::shim
