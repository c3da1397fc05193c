// The calls of probe.h when they need a stamp, a stack, room, or the probe's start.

#include <bit>
#include <optional>

#include "recorder/probe/checked_memory.h"
#include "recorder/probe/environment.h"
#include "recorder/probe/image.h"
#include "recorder/probe/probe.h"
#include "recorder/probe/stack_walk.h"

namespace heapscape::probe {
namespace {

constexpr size_t kMaxText = 1024;
constexpr uint32_t kPoolNameWords = 4;
constexpr uint32_t kPoolWords = 1 + kPoolNameWords;

// Exponential, so that whether one allocation is sampled says nothing about the next.
void planNextStack(Writer& self) {
    self.stackThinning = self.header->stackThinning.load(std::memory_order_relaxed) & kMostStackThinning;
    const StackRate rate = kStackRate.thinnedBy(self.stackThinning);
    self.stackBias = rate.bias;
    self.random += 0x9e3779b97f4a7c15;
    uint64_t bits = (self.random ^ self.random >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb | 1;
    // Minus the logarithm of bits / 2^64, without libm: the exponent, and a series for the mantissa.
    const int zeros = std::countl_zero(bits);
    const double mantissa = static_cast<double>(bits << zeros >> 11) * 0x1p-53;
    const double z = (1 - mantissa) / (1 + mantissa);
    const double series = 2 * z * (1 + z * z * (1.0 / 3 + z * z * (1.0 / 5 + z * z / 7)));
    self.untilStack =
        1 + static_cast<int64_t>((zeros * 0.6931471805599453 + series) * static_cast<double>(rate.period));
}

// Returns the thinning under which the allocation was chosen for a stack.
std::optional<uint8_t> drawStack(Writer& self, size_t size) {
    if (image.settings.stacks == kAllStacks) return 0;
    if (image.settings.stacks == kNoStacks) {
        self.untilStack = INT64_MAX;
        return std::nullopt;
    }
    if (self.random == 0) {
        self.random = readClock(image.settings) * (2 * self.id + 1);
        planNextStack(self);
    }
    if ((self.untilStack -= sampleCost(self, size)) > 0) return std::nullopt;
    const uint8_t thinning = self.stackThinning;
    planNextStack(self);
    return thinning;
}

// Whether a live block belongs in the trace. If so, its release will be known to.
bool keep(const void* block, size_t size) {
    if (startsInSample(block)) return true;
    if (!regions.keeps(addressOf(block), Bytes{size})) return false;
    if (strays.add(addressOf(block))) return true;
    countLostCall(writer);
    return false;
}

void putPool(Writer& self, const char* pool) {
    if (pool == nullptr) return;
    uint64_t* name = put(nextRecord(self), headOf(RecordKind::Pool, kPoolWords));
    std::memset(name, 0, kPoolNameWords * sizeof *name);
    std::memcpy(name, pool, strnlen(pool, kPoolNameWords * sizeof *name));
    self.head += kPoolWords;
}

// Runs write(), which returns whether the call was written, unless this interrupts the probe itself.
template <typename Write>
void recordCall(const char* pool, Write&& write) {
    if (image.off.load(std::memory_order_relaxed)) return;
    Writer& self = writer;
    if (!enter(self)) return countLostCall(self);
    const bool written = write(self);
    if (!written) countLostCall(self);
    if (written && pool == nullptr) ++self.calls;
    leave(self);
    if (!written || pool != nullptr) return;
    std::atomic<uint32_t>& wanted = self.header->countersWanted;
    if (wanted.load(std::memory_order_relaxed) != 0 && wanted.exchange(0) != 0) reportCounters();
}

template <typename Record>
void recordAside(const Record& record, const char* text = nullptr) {
    Writer& self = writer;
    if (!enter(self)) return;
    writeRecord(self, record, text, kMaxText);
    leave(self);
}

// For the program's calls that are no events. They are lost as events are, so that no leak is made up.
template <typename Write>
void recordOwnCall(Write&& write) {
    if (image.off.load(std::memory_order_relaxed)) return;
    Writer& self = writer;
    if (!enter(self)) return countLostCall(self);
    if (!write(self)) countLostCall(self);
    leave(self);
}

void writeAllocation(const void* oldBlock, const Allocation& allocation, const CallSite& site,
                     const char* pool = nullptr) {
    recordCall(pool, [&](Writer& self) {
        if (!isRecording(self)) return false;
        if (!isKnownCode(site.pc)) noticeCaller(self, site.pc);
        StackWalk stack(self);
        const std::optional<uint8_t> thinning = drawStack(self, allocation.size);
        if (thinning && allocation.block != nullptr) stack.walk(site);
        const uint32_t words = stack.words() + kPoolWords + allocationWords(oldBlock);
        if (!openRecords(self, words)) return false;
        if (stack.words() != 0) stack.write(nextRecord(self), thinning.value_or(0));
        self.head += stack.words();
        putPool(self, pool);
        putAllocation(nextRecord(self), oldBlock, allocation, site.pc);
        closeRecord(self, allocationWords(oldBlock));
        return true;
    });
}

}  // namespace

void recordAllocation(const void* oldBlock, const Allocation& allocation, const CallSite& site,
                      const char* pool) {
    if (image.off.load(std::memory_order_relaxed)) return;
    // The first call of all comes before the regions are known.
    if (Writer& self = writer; self.header == nullptr && enter(self)) {
        loadSettings();
        leave(self);
    }
    if (pool != nullptr || allocation.block == nullptr || keep(allocation.block, allocation.size))
        writeAllocation(oldBlock, allocation, site, pool);
}

void recordResized(Resizing old, const Allocation& allocation, const CallSite& site) {
    if (image.off.load(std::memory_order_relaxed)) return;
    const bool failed = allocation.block == nullptr && allocation.size != 0;
    if (failed && old.isKept && !startsInSample(old.block)) strays.add(addressOf(old.block));
    if (failed || (allocation.block != nullptr && keep(allocation.block, allocation.size))) {
        writeAllocation(old.isKept ? old.block : nullptr, allocation, site);
    } else if (old.isKept) {
        writeAllocation(old.block, {allocation.op, nullptr, 0, 0, allocation.arena, allocation.alignment},
                        site);
    }
}

void recordRelease(Op op, const void* block, const char* pool) {
    if (pool == nullptr && !startsInSample(block) && !strays.remove(addressOf(block))) return;
    recordCall(pool, [&](Writer& self) {
        constexpr uint32_t kWords = kWordsIn<ValueRecord>;
        if (!openRecords(self, kPoolWords + kWords)) return false;
        putPool(self, pool);
        put(nextRecord(self),
            ValueRecord{headOf(RecordKind::Release, kWords, raw(op)), reinterpret_cast<uintptr_t>(block)});
        closeRecord(self, kWords);
        return true;
    });
}

void recordResizing(const void* block, size_t usable) {
    recordAside(ResizingRecord{headOf(RecordKind::Resizing, 0), reinterpret_cast<uintptr_t>(block), usable});
}

void recordServed(ArenaId arena) {
    Writer& self = writer;
    if (!enter(self)) return;
    const RecordHead head = headOf(RecordKind::Served, 0, 0, arena);
    writeRecord(self, head, &head, sizeof head, nullptr, 0);
    leave(self);
}

void recordMapping(const MappingRecord& record, const CallSite& site, const char* name) {
    recordOwnCall([&](Writer& self) {
        if (!isRecording(self)) return false;
        if (!isKnownCode(site.pc)) announceCode(self, site.pc);
        StackWalk stack(self);
        if (image.settings.stacks != kNoStacks && record.size != 0) stack.walk(site);
        const size_t nameBytes = name == nullptr ? 0 : strnlen(name, kMaxText);
        const auto words = static_cast<uint32_t>(kWordsIn<MappingRecord> +
                                                 (nameBytes + sizeof(uint64_t) - 1) / sizeof(uint64_t));
        if (!openRecords(self, stack.words() + words)) return false;
        if (stack.words() != 0) stack.write(nextRecord(self), 0);
        self.head += stack.words();
        uint64_t* place = nextRecord(self);
        place[words - 1] = 0;
        put(place, record);
        put(place, headOf(record.head.kind, words, record.head.detail));
        if (nameBytes != 0) std::memcpy(place + kWordsIn<MappingRecord>, name, nameBytes);
        closeRecord(self, words);
        return true;
    });
}

void recordUnmapping(const RangeRecord& record) {
    CheckedMemory::forget();
    recordOwnCall([&](Writer& self) { return writeRecord(self, record); });
}

void recordThreadChange(const ThreadRecord& record) {
    recordOwnCall([&](Writer& self) { return writeRecord(self, record); });
}

void note(NoteKind kind, ArenaId arena, const void* address, size_t size, uint64_t value, const char* text) {
    if (kind == NoteKind::Unmap) CheckedMemory::forget();
    recordAside(NoteRecord{headOf(RecordKind::Note, 0, raw(kind), arena),
                           reinterpret_cast<uintptr_t>(address), size, value},
                text);
}

}  // namespace heapscape::probe
