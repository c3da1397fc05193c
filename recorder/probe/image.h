// The probe's state for the whole process image: its settings, and the memory shared with the collector.
// Constant-initialised and never torn down, since malloc is called before constructors and after
// destructors. A forked child finds `*currentGeneration` wiped, whether or not fork handlers ran, and
// attaches afresh before it touches a ring.
#pragma once

#include "recorder/probe/ring_writer.h"

namespace heapscape::probe {

// Far from where the kernel and the allocators map, so that their mappings lie as they would without ours.
// The first stride has the private memory, and later ones the shared memory of each generation of forks.
constexpr uintptr_t kPreferredBase = 0x3a00'0000'0000;
constexpr uintptr_t kPreferredStride = uintptr_t{64} << 30;

struct Image {
    std::atomic<bool> off{false};        // there is no collector, or it has gone or finished
    std::atomic<bool> sandboxed{false};  // by a seccomp filter of the program's own
    Settings settings{};
    ImageHeader* header = nullptr;
    uint32_t* currentGeneration = nullptr;
    long pid = 0;
};

[[gnu::visibility("hidden")]] extern Image image;

// Whether the settings ask for this process to be recorded.
bool isWanted();
// Makes sure that this process has its own shared memory, and joins `self`, which has entered, to it.
bool attachImage(Writer& self);
// Call it wherever this may be a new child with memory of its own. It wipes what the kernel could not be told
// to.
void noticeFork();
// Whether this build of the probe sees every way of forking that the C library has, and calls that.
bool noticesForks();
void stopRecording();
// Stops recording, and turns every thread off the fast path too.
void withdrawImage();
// Then, once no thread has entered the probe: gives the shared memory back. Its addresses stay mapped, for a
// thread that was about to look at them. With `off` cleared, the next call begins a new image.
void retireImage();
// Whether the header is still being recorded. It is the parent's in a child that has not attached.
bool hasImage();
// False in a vfork child, which borrows its parent's memory and must change nothing in it.
bool ownsImage();

// Whether the image still waits to be taken up, by a collector that no longer listens. Until then there is no
// `collectorLife` to tell of its death.
bool isAbandoned();

// A ring that no thread uses, in the state Claimed; null if there is no memory for one.
Ring* claimRing(uint32_t& index);
// Has the kernel provide the pages now, so that a shortage is an answer and not a SIGBUS.
bool backWithMemory(const void* begin, const void* end);

}  // namespace heapscape::probe
