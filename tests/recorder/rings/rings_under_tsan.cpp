// The real ring writer and reader, around a stand-in for the shared memory. Threads take turns, in runs
// of random length, to write the next number; merged by stamp, the numbers must count up. The turns are
// what lets a thread claim the gate and lose it again.

#include <cstdio>
#include <mutex>
#include <random>
#include <thread>

#include "recorder/collector/ring_reader.h"
#include "recorder/probe/image.h"

namespace heapscape::probe {
namespace {

constexpr uint32_t kThreads = 3;
constexpr uint64_t kNumbers = 400'000;

ImageHeader header;
alignas(Ring) char slots[kThreads][slotBytes(kLargeRings)];
uint32_t generation = 1;
std::atomic<uint32_t> claimed;
std::mutex turn;
uint64_t written;

void write(unsigned seed) {
    std::minstd_rand random(seed);
    for (bool more = true; more; std::this_thread::yield()) {
        const std::lock_guard guard(turn);
        for (auto run = random() % 300; run > 0 && (more = written < kNumbers); --run)
            writeValue(writer, RecordKind::Release, written++);
    }
}

bool readInOrder() {
    std::vector<recorder::RingReader> rings;
    for (auto& slot : slots) rings.emplace_back(*reinterpret_cast<Ring*>(slot), kLargeRings);
    for (uint64_t expected = 0; expected < kNumbers; usleep(3000)) {
        const uint64_t now = readClock(image.settings);
        header.gate.exchange(0);
        for (auto& ring : rings) {
            ring.setClock(now);
            ring.refresh();
        }
        for (recorder::Record record{};;) {
            recorder::RingReader* first = nullptr;
            for (auto& ring : rings) {
                if (ring.peek(record) && ring.stamp() <= now &&
                    (first == nullptr || ring.stamp() < first->stamp()))
                    first = &ring;
            }
            if (first == nullptr) break;
            first->peek(record);
            if (record.head.kind == RecordKind::Release && record.value() != expected++) return false;
            first->consume(record);
        }
        for (auto& ring : rings) ring.release();
    }
    return true;
}

}  // namespace

Image image{
    .settings = {.maxWait = raw(milliseconds(200'000))}, .header = &header, .currentGeneration = &generation};

bool attachImage(Writer& self) {
    joinImage(self);
    return true;
}

void holdForLife(Ring&) {}
void watchForThreadEnd() {}

Ring* claimRing(uint32_t& index) {
    index = kLargeRings + claimed++;
    return reinterpret_cast<Ring*>(slots[index - kLargeRings]);
}

bool backWithMemory(const void*, const void*) {
    return true;
}

bool isAbandoned() {
    return false;
}

void noticeFork() {}

void stopRecording() {
    std::abort();
}

}  // namespace heapscape::probe

// Each thread keeps its ring's mutex for life, which is no deadlock.
extern "C" const char* __tsan_default_options() {
    return "detect_deadlocks=0 halt_on_error=1";
}

int main() {
    using namespace heapscape::probe;
    std::vector<std::thread> threads;
    for (unsigned i = 1; i <= kThreads; ++i) threads.emplace_back(heapscape::probe::write, i);
    if (!readInOrder()) {
        std::puts("a number came out of order");
        _exit(1);
    }
    for (std::thread& thread : threads) thread.join();
}
