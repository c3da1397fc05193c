#include "recorder/probe/ring_writer.h"

#include <sys/prctl.h>

#include <algorithm>
#include <utility>

#include "recorder/probe/image.h"
#include "recorder/probe/threads.h"

namespace heapscape::probe {

__thread Writer writer;

namespace {

// What may have to be written ahead of any record: a stamp and a gap.
constexpr uint32_t kPreambleWords = 1 + kWordsIn<ValueRecord>;
constexpr uint64_t kFirstBackingStep = (2 << 10) / sizeof(uint64_t);
constexpr uint64_t kBackingStep = (32 << 10) / sizeof(uint64_t);
constexpr uint64_t kWorthwhileClaimWords = 64;
constexpr uint32_t kMaxPatience = 4096;
constexpr uint32_t kCallsBetweenRetries = 1024;
constexpr uint32_t kLossesBetweenQuestions = 65536;
constexpr uint32_t kWritersInACrowd = 8;
constexpr Nanoseconds kPatienceWithSilence = milliseconds(100);

void putValue(Writer& self, RecordKind kind, uint64_t value) {
    put(nextRecord(self), ValueRecord{headOf(kind, kWordsIn<ValueRecord>), value});
    self.head += kWordsIn<ValueRecord>;
}

// See "The gate" in protocol.h. A thread that keeps losing the gate claims it ever more rarely.
void stamp(Writer& self) {
    std::atomic<uint32_t>& gate = self.header->gate;
    if (self.claimedGate) {
        const bool paidOff = self.head - self.claimedAt >= kWorthwhileClaimWords;
        self.untilClaim = self.patience = paidOff ? 0 : std::min(2 * self.patience + 8, kMaxPatience);
    }
    self.claimedGate = self.untilClaim == 0;
    if (self.claimedGate) {
        gate.exchange(self.id);
        self.claimedAt = self.head;
    } else {
        --self.untilClaim;
    }
    putStamp(self, readClock(image.settings));
}

// 1, or more if many writers are waiting for room.
uint64_t crowding(const ImageHeader& header) {
    return 1 + header.writersWaiting.load(std::memory_order_relaxed) / kWritersInACrowd;
}

// The collector merges in order of time, so a thread waits for all that the others wrote before it. With
// hundreds of full rings that takes longer than it may wait. So the more threads are waiting, the less of its
// ring the next may fill, and the backlog grows only with the logarithm of their number.
bool mayWrite(const Writer& self, uint64_t words) {
    const uint64_t unread = self.head - self.ring->tail.load();
    // Once it has given up, a thread stays out until the collector has caught up with it.
    return unread == 0 || (!self.dropping && unread + words <= (self.mask + 1) / crowding(*self.header));
}

// False if the wait was in vain.
bool sleepUntilRoom(Writer& self, uint64_t words, Nanoseconds start) {
    ImageHeader& header = *self.header;
    const Nanoseconds deadline = start + Nanoseconds{image.settings.maxWait};
    for (Nanoseconds now = start;; now = monotonicTime()) {
        self.ring->writerAsleep.store(1);
        if (mayWrite(self, words)) return true;
        if (now >= deadline || header.collectorIsDead() || header.recording != Recording::On) return false;
        if (now - start >= kPatienceWithSilence && isAbandoned()) return false;
        ringDoorbell(header);
        // It wakes only to see whether the collector has gone, which a crowd must not do all the time.
        sleepWhile(self.ring->writerAsleep, 1, std::min(deadline - now, milliseconds(20 * crowding(header))));
    }
}

// Asking whether the image is abandoned takes system calls, so a thread that never waits does so rarely.
bool nobodyWillRead(const Writer& self) {
    return self.header->collectorIsDead() ||
           (self.ring->lost.load(std::memory_order_relaxed) % kLossesBetweenQuestions == 1 && isAbandoned());
}

bool waitForRoom(Writer& self, uint64_t words) {
    if (mayWrite(self, words)) {
        self.dropping = false;
    } else if (!self.dropping) {
        self.header->writersWaiting.fetch_add(1);
        const Nanoseconds start = monotonicTime();
        self.dropping = !sleepUntilRoom(self, words, start);
        self.header->nanosecondsWaited.fetch_add(raw(monotonicTime() - start), std::memory_order_relaxed);
        self.header->writersWaiting.fetch_sub(1);
    }
    if (self.dropping && nobodyWillRead(self)) stopRecording();
    return !self.dropping;
}

bool makeRoom(Writer& self, uint64_t words) {
    self.limit = 0;
    if (!waitForRoom(self, words)) return false;
    Ring& ring = *self.ring;
    const uint64_t capacity = self.mask + 1;
    const uint64_t tail = ring.tail.load(std::memory_order_acquire);
    if (self.head - tail > capacity / 4) ringDoorbell(*self.header);
    // Many threads make only a few calls, so the steps begin small.
    const uint64_t step = std::clamp(self.head, kFirstBackingStep, kBackingStep);
    const uint64_t limit = std::min(tail + capacity, self.head + words + step);
    // A ring takes memory only as far as it has been used.
    if (const uint64_t reach = (self.head & self.mask) + (limit - self.head); reach > ring.backedWords) {
        const uint64_t backed = std::min(reach, capacity + kMaxRecordWords);
        if (!backWithMemory(ring.words() + ring.backedWords, ring.words() + backed)) return false;
        ring.backedWords = backed;
    }
    self.limit = limit;
    return true;
}

bool attachThread(Writer& self) {
    uint32_t index = 0;
    Ring* ring = self.untilRetry == 0 ? claimRing(index) : nullptr;
    if (ring == nullptr) {
        self.untilRetry = self.untilRetry == 0 ? kCallsBetweenRetries : self.untilRetry - 1;
        return false;
    }
    holdForLife(*ring);
    ring->use.store(RingUse::Owned, std::memory_order_release);
    self.ring = ring;
    self.id = index + 1;
    self.mask = ringWords(index) - 1;
    self.head = ring->head.load(std::memory_order_relaxed);
    self.lossReported = ring->lost.load(std::memory_order_relaxed);
    char name[16] = {};
    systemCall(SYS_prctl, PR_GET_NAME, name);
    const auto systemId = static_cast<uint64_t>(systemCall(SYS_gettid));
    const bool wasIntroducing = std::exchange(self.introducing, true);
    writeRecord(self, ValueRecord{headOf(RecordKind::ThreadStart, 0), systemId}, name, sizeof name);
    self.introducing = wasIntroducing;
    watchForThreadEnd();
    return true;
}

bool belongsToThisImage(const Writer& self) {
    return self.header != nullptr && *self.currentGeneration == self.generation;
}

}  // namespace

void joinImage(Writer& self) {
    self = {};
    self.busy = true;
    self.hasCycleCounter = image.settings.cycleCounter != 0;
    self.header = image.header;
    self.currentGeneration = image.currentGeneration;
    self.generation = *image.currentGeneration;
}

bool isRecording(Writer& self) {
    if (image.off.load(std::memory_order_relaxed)) return false;
    if (self.forkSerial != 0) noticeFork();
    if (!belongsToThisImage(self) && !attachImage(self)) return false;
    const Recording recording = self.header->recording.load(std::memory_order_acquire);
    if (recording == Recording::Off) stopRecording();
    const bool wanted = recording == Recording::On || (recording == Recording::Paused && self.introducing);
    return wanted && (self.ring != nullptr || attachThread(self));
}

bool openRecords(Writer& self, uint32_t words) {
    if (!isRecording(self)) return false;
    if (!hasRoom(self, words + kPreambleWords) && !makeRoom(self, words + kPreambleWords)) return false;
    if (!self.claimedGate || !holdsGate(self)) stamp(self);
    if (const uint64_t lost = self.ring->lost.load(std::memory_order_relaxed); lost != self.lossReported) {
        putValue(self, RecordKind::Gap, self.lossReported = lost);
    }
    return true;
}

void countLostCall(Writer& self) {
    if (image.off.load(std::memory_order_relaxed) || !belongsToThisImage(self)) return;
    if (self.header->recording.load(std::memory_order_relaxed) != Recording::On) return;
    (self.ring != nullptr ? self.ring->lost : self.header->lostWithoutRing).fetch_add(1);
}

bool writeRecord(Writer& self, RecordHead head, const void* record, size_t bytes, const char* text,
                 size_t maxText) {
    const size_t textBytes = text == nullptr ? 0 : strnlen(text, maxText);
    const auto words = static_cast<uint32_t>((bytes + textBytes + sizeof(uint64_t) - 1) / sizeof(uint64_t));
    if (!openRecords(self, words)) return false;
    uint64_t* place = nextRecord(self);
    place[words - 1] = 0;
    std::memcpy(place, record, bytes);
    char* copy = reinterpret_cast<char*>(place + bytes / sizeof(uint64_t));
    if (textBytes != 0) std::memcpy(copy, text, textBytes);
    if (constexpr size_t kCutBytes = sizeof "…" - 1; textBytes >= kCutBytes && text[textBytes] != 0)
        std::memcpy(copy + textBytes - kCutBytes, "…", kCutBytes);
    head.words = words & 0xffffff;
    put(place, head);
    closeRecord(self, words);
    return true;
}

}  // namespace heapscape::probe
