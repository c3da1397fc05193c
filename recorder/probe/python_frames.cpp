#include "recorder/probe/python_frames.h"

#include <algorithm>
#include <utility>

#include "formats/hash.h"
#include "recorder/probe/checked_memory.h"

namespace heapscape::probe {
namespace {

using machine::kWord;

constexpr uint32_t kAbsent = PythonLayout::kAbsent;
// Threads come and go while their list is read, so it may have a loop.
constexpr uint32_t kMostThreadStates = 1 << 16;
constexpr uintptr_t kRuntimeBytes = 512 << 10;
constexpr uint8_t kOwnedByGenerator = 1;
constexpr uint8_t kFirstPlaceholderOwner = 3;
constexpr uintptr_t kReferenceTagBits = 3;
constexpr uintptr_t kCodeUnitBytes = 2;
constexpr uint64_t kMostTextBytes = 4096;
constexpr uint64_t kMostLineTableBytes = 160 << 10;
constexpr uint32_t kLineTableBytesInKey = 32;
constexpr uint32_t kSightingsForTrust = 4;
constexpr uint32_t kStacksBetweenChecks = 64;

// A copy, so that a forked child has it before its own collector thread has looked.
enum class Copy : uint32_t { None, UnderWay, Made };
std::atomic<Copy> layoutCopy;
constinit PythonLayout copiedLayout;

// What a string or a bytes object holds.
struct Contents {
    uintptr_t data = 0;
    uint32_t bytes = 0;
    uint8_t letterBytes = 1;

    uint32_t words() const { return (bytes + 7) / 8; }
};

uint64_t mixedWith(uint64_t key, uintptr_t data, size_t bytes) {
    for (; bytes >= kWord; bytes -= kWord, data += kWord) key = mix(key ^ CheckedMemory::at(data));
    // The data is aligned, so its last word lies in a granule that has been checked.
    return bytes == 0 ? key : mix(key ^ CheckedMemory::at(data) << 8 * (kWord - bytes));
}

uint64_t* putContents(uint64_t* place, Contents contents) {
    for (uint32_t word = 0; word < contents.words(); ++word)
        *place++ = CheckedMemory::at(contents.data + word * kWord);
    return place;
}

class PythonWalk {
public:
    PythonWalk(Writer& self, const PythonLayout& python) : self_(self), python_(python) {}

    RuntimeFrames take(PythonFrame* frames) {
        // Depth counts from the outer end, so the frames' addresses are gathered first, in place of their
        // keys.
        uint16_t count = 0;
        uintptr_t next = innermostFrame();
        for (const uint32_t previous = python_.framePrevious, bytes = python_.frameBytes;
             next != 0 && count < kMaxStackDepth && memory_.holds(next, bytes);
             next = CheckedMemory::at(next + previous))
            frames[count++].code = next;

        PythonMemory& last = self_.ring->python;
        const uint32_t lastDepth = std::exchange(last.depth, 0);
        mayTrust_ = ++last.stacks % kStacksBetweenChecks != 0;
        for (uint16_t i = 0; i < count; ++i) {
            const uint32_t depth = count - 1U - i;
            PythonMemory::Frame unremembered{};
            PythonMemory::Frame& known = depth < PythonMemory::kDepth ? last.frames[depth] : unremembered;
            if (depth >= lastDepth) known.sightings = 0;
            if (!read(frames[i].code, known, frames[i])) return {i, true};
        }
        last.depth = count;
        return {count, next != 0};
    }

private:
    // 0 unless this is a state of our own thread that is running code. A thread may have others: one that it
    // has prepared for a new thread, or one of a thread that had its id before.
    uintptr_t frameOf(uintptr_t thread) const {
        if (memory_.wordAt(thread + python_.threadId) != machine::threadIdentity()) return 0;
        const uintptr_t frame = memory_.wordAt(thread + python_.threadFrame);
        return python_.linkFrame == kAbsent || frame == 0 ? frame : memory_.wordAt(frame + python_.linkFrame);
    }

    uintptr_t innermostFrame() {
        uintptr_t& known = self_.ring->python.thread;
        // The state may have been freed since, and its heap unmapped unseen. The first thread's is part of
        // the runtime.
        if (known != 0 && known - python_.interpreters > kRuntimeBytes &&
            !isReadable(known + python_.threadId))
            known = 0;
        if (const uintptr_t frame = known != 0 ? frameOf(known) : 0) return frame;
        self_.ring->python.depth = 0;
        uint32_t steps = 0;
        for (uintptr_t interpreter = memory_.wordAt(python_.interpreters);
             interpreter != 0 && ++steps < kMostThreadStates;
             interpreter = memory_.wordAt(interpreter + python_.interpreterNext)) {
            for (uintptr_t thread = memory_.wordAt(interpreter + python_.interpreterThreads);
                 thread != 0 && ++steps < kMostThreadStates;
                 thread = memory_.wordAt(thread + python_.threadNext)) {
                if (const uintptr_t frame = frameOf(thread)) {
                    known = thread;
                    return frame;
                }
            }
        }
        return known = 0;
    }

    // False if the frame is none. `known` is what the last stack had at its depth.
    [[gnu::always_inline]] bool read(uintptr_t frame, PythonMemory::Frame& known, PythonFrame& into) {
        const bool hasOwner = python_.frameOwner != kAbsent;
        const uint8_t owner = hasOwner ? CheckedMemory::at<uint8_t>(frame + python_.frameOwner) : 0;
        const bool endsCall = python_.frameIsEntry != kAbsent
                                  ? CheckedMemory::at<uint8_t>(frame + python_.frameIsEntry) != 0
                                  : !hasOwner || owner >= kFirstPlaceholderOwner;
        into = {0, 0, endsCall};
        if (owner >= kFirstPlaceholderOwner) {
            known.sightings = 0;
            return true;
        }
        const uintptr_t code = CheckedMemory::at(frame + python_.frameCode) & ~kReferenceTagBits;
        const auto instruction = CheckedMemory::at<uint32_t>(frame + python_.frameInstruction);
        if (code != known.code) known.sightings = 0;
        const bool isTrusted = known.sightings >= kSightingsForTrust && mayTrust_;
        if (!isTrusted || instruction != known.instruction) {
            if (!readCode(frame, code, owner, isTrusted ? known.key : 0, into)) return false;
            const uint32_t sightings = into.code == 0 ? 0 : into.code == known.key ? known.sightings + 1 : 1;
            known = {code, into.code, instruction, into.offset, std::min(sightings, kSightingsForTrust)};
        }
        into.code = known.key;
        into.offset = known.offset;
        return true;
    }

    // `key` is 0 unless it is known.
    [[gnu::noinline]] bool readCode(uintptr_t frame, uintptr_t code, uint8_t owner, uint64_t key,
                                    PythonFrame& into) {
        if (!memory_.holds(code, python_.codeBytes) ||
            CheckedMemory::at(code + python_.objectType) != python_.codeType)
            return false;
        const int64_t offset = offsetOf(frame, code);
        if (offset < -static_cast<int64_t>(kCodeUnitBytes) || offset > INT32_MAX) return false;
        // Python's own tracebacks leave out a frame that is still being set up.
        if (python_.codeFirstTraceable != kAbsent && owner != kOwnedByGenerator &&
            offset < CheckedMemory::at<int32_t>(code + python_.codeFirstTraceable) * int64_t{kCodeUnitBytes})
            return true;
        into.offset = static_cast<int32_t>(offset);
        into.code = key != 0 ? key : keyOf(code);
        return into.code != 0;
    }

    // Of the instruction that the frame has reached, in bytes; negative before the first.
    int64_t offsetOf(uintptr_t frame, uintptr_t code) const {
        if (python_.codeInstructions == kAbsent)
            return int64_t{CheckedMemory::at<int32_t>(frame + python_.frameInstruction)} *
                   python_.instructionBytes;
        uintptr_t first = code + python_.codeInstructions;
        if (const uint32_t copy =
                python_.frameCopy == kAbsent ? 0 : CheckedMemory::at<uint32_t>(frame + python_.frameCopy))
            first = memory_.wordAt(CheckedMemory::at(code + python_.codeCopies) + (copy + 1ULL) * kWord);
        return static_cast<int64_t>(CheckedMemory::at(frame + python_.frameInstruction) - first);
    }

    bool readText(uintptr_t text, Contents& into) const {
        if (!memory_.holds(text, python_.asciiData)) return false;
        const uint32_t state = CheckedMemory::at<uint32_t>(text + python_.textState) >> python_.textKindShift;
        const uint32_t kind = state & 7;
        const bool isCompact = (state & 8) != 0;
        const bool isAscii = (state & 16) != 0;
        if (kind != 1 && kind != 2 && kind != 4) return false;
        // An instance of a subclass of str keeps its letters elsewhere, and reads as empty.
        const uint64_t letters = isCompact ? CheckedMemory::at(text + python_.objectSize) : 0;
        into = {text + (isAscii ? python_.asciiData : python_.compactData),
                static_cast<uint32_t>(std::min(letters, kMostTextBytes / 4) * kind),
                static_cast<uint8_t>(kind)};
        return memory_.holds(into.data, into.bytes);
    }

    bool readBytes(uintptr_t object, Contents& into) const {
        if (!memory_.holds(object, python_.bytesData)) return false;
        into = {object + python_.bytesData,
                static_cast<uint32_t>(
                    std::min(CheckedMemory::at(object + python_.objectSize), kMostLineTableBytes))};
        return memory_.holds(into.data, std::min(into.bytes, kLineTableBytesInKey));
    }

    // 0 if the code cannot be read, or cannot be sent.
    uint64_t keyOf(uintptr_t code) {
        Contents name;
        Contents file;
        Contents lines;
        if (!readText(CheckedMemory::at(code + python_.codeName), name) ||
            !readText(CheckedMemory::at(code + python_.codeFile), file) ||
            !readBytes(CheckedMemory::at(code + python_.codeLines), lines))
            return 0;
        const auto firstLine = CheckedMemory::at<uint32_t>(code + python_.codeFirstLine);
        // The rest of a long table is stood for by its length and its address. The three chains do not wait
        // for one another.
        const uint64_t key = (mixedWith(mix(uint64_t{firstLine} << 32 | name.bytes), name.data, name.bytes) +
                              mixedWith(mix(~uint64_t{file.bytes}), file.data, file.bytes) +
                              mixedWith(mix(uint64_t{lines.bytes} << 44 ^
                                            (lines.bytes > kLineTableBytesInKey ? lines.data : 1)),
                                        lines.data, std::min(lines.bytes, kLineTableBytesInKey))) |
                             1;
        auto& bucket = self_.header->runtimes.describedCode[(key >> 32) % Runtimes::kCodeBuckets];
        const uint64_t newer = bucket[0].load(std::memory_order_acquire);
        if (newer == key || bucket[1].load(std::memory_order_acquire) == key) [[likely]]
            return key;
        if (!describe(key, firstLine, name, file, lines)) return 0;
        bucket[1].store(newer, std::memory_order_release);
        bucket[0].store(key, std::memory_order_release);
        return key;
    }

    [[gnu::noinline]] bool describe(uint64_t key, uint32_t firstLine, Contents name, Contents file,
                                    Contents lines) {
        const uint32_t words = kWordsIn<PythonCodeRecord> + name.words() + file.words() + lines.words();
        if (!memory_.holds(lines.data, lines.bytes) || !openRecords(self_, words)) return false;
        uint64_t* place =
            put(nextRecord(self_),
                PythonCodeRecord{headOf(RecordKind::PythonCode, words), key, firstLine, lines.bytes,
                                 static_cast<uint16_t>(name.bytes), static_cast<uint16_t>(file.bytes),
                                 name.letterBytes, file.letterBytes});
        putContents(putContents(putContents(place, name), file), lines);
        closeRecord(self_, words);
        return true;
    }

    Writer& self_;
    const PythonLayout& python_;
    const CheckedMemory memory_;
    bool mayTrust_ = false;
};

}  // namespace

const PythonLayout* pythonLayout(const ImageHeader& header) {
    Copy copy = layoutCopy.load(std::memory_order_acquire);
    if (copy == Copy::Made) return &copiedLayout;
    if (!header.runtimes.hasPython.load(std::memory_order_acquire)) return nullptr;
    if (copy == Copy::None && layoutCopy.compare_exchange_strong(copy, Copy::UnderWay)) {
        copiedLayout = header.runtimes.python;
        layoutCopy.store(Copy::Made, std::memory_order_release);
    }
    return &header.runtimes.python;
}

RuntimeFrames takePythonFrames(Writer& self, const PythonLayout& python, PythonFrame* frames) {
    return PythonWalk(self, python).take(frames);
}

}  // namespace heapscape::probe
