// What the collector has found out about the language runtimes in a process, and tells the probe. With it the
// probe can read a runtime's stack without a symbol, a library or a call into the runtime.
#pragma once

#include <atomic>

#include "formats/types.h"

namespace heapscape::probe {

// Where CPython keeps what a stack is made of. The fields of 32 bits are offsets in its structures.
struct PythonLayout {
    static constexpr uint32_t kAbsent = UINT32_MAX;

    AddressRange module;
    uint64_t interpreters = 0;  // the address of the pointer to the first
    uint64_t codeType = 0;      // the address of PyCode_Type

    uint32_t interpreterNext = 0;
    uint32_t interpreterThreads = 0;

    uint32_t threadNext = 0;
    uint32_t threadId = 0;
    uint32_t threadFrame = 0;
    uint32_t linkFrame = kAbsent;  // if threadFrame leads to the frame only by way of a _PyCFrame

    uint32_t framePrevious = 0;
    uint32_t frameCode = 0;
    // A pointer where codeInstructions is present; else an int that counts units of `instructionBytes`.
    uint32_t frameInstruction = 0;
    uint32_t instructionBytes = 0;
    // One call of the interpreter's loop runs frames up to one that has frameIsEntry set, or where that is
    // absent, up to a placeholder that frameOwner gives away. Without either it runs one.
    uint32_t frameOwner = kAbsent;
    uint32_t frameIsEntry = kAbsent;
    uint32_t frameCopy = kAbsent;  // which of codeCopies it runs, where each thread has its own bytecode
    uint32_t frameBytes = 0;       // that hold all of these

    uint32_t codeName = 0;
    uint32_t codeFile = 0;
    uint32_t codeLines = 0;
    uint32_t codeFirstLine = 0;
    uint32_t codeFirstTraceable = kAbsent;
    uint32_t codeInstructions = kAbsent;
    uint32_t codeCopies = kAbsent;
    uint32_t codeBytes = 0;

    uint32_t objectType = 0;
    uint32_t objectSize = 0;  // of a bytes object, and the length of a string
    uint32_t bytesData = 0;
    uint32_t textState = 0;
    uint32_t textKindShift = 0;  // bits; the flags for compact and ASCII follow the kind
    uint32_t asciiData = 0;
    uint32_t compactData = 0;
};

// What a thread remembers from one stack to the next; see python_frames.h.
struct PythonMemory {
    static constexpr uint32_t kDepth = 128;

    struct Frame {
        uintptr_t code;
        uint64_t key;
        uint32_t instruction;  // the low half of the frame's field
        int32_t offset;
        uint32_t sightings;  // in a row, of this code with this key
    };

    uintptr_t thread;  // its PyThreadState
    uint32_t stacks;
    uint32_t depth;
    Frame frames[kDepth];  // outermost first
};

// Each part is written once, before its flag.
struct Runtimes {
    std::atomic<bool> hasPython;
    PythonLayout python;
    std::atomic<bool> hasGo;
    AddressRange goModule;

    // The probe's own: the keys of the Python code that it has described, two to a bucket.
    static constexpr size_t kCodeBuckets = 4096;
    alignas(64) std::atomic<uint64_t> describedCode[kCodeBuckets][2];
};

}  // namespace heapscape::probe
