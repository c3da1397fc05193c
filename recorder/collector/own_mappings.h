// Turns the probe's records of the program's own mapping calls into OwnMap and OwnUnmap notes. It keeps the
// mappings that are live, because a call does not say all that a note must: mremap names no file, shmdt no
// size, and pthread_join no stack. An OwnUnmap is written only for a range that some OwnMap has covered.
//
// A thread's stack is given back when the thread has been joined, or has both ended and been detached. These
// records come from different threads, in any order, and name the thread by an address that the next thread
// may reuse. So each has a reading of the clock, and counts only for a thread that was made before then.
#pragma once

#include "formats/page_sample.h"
#include "formats/range_map.h"
#include "recorder/collector/image_streams.h"
#include "recorder/collector/ring_reader.h"

namespace heapscape::recorder {

class OwnMappings {
public:
    // Who made a call, and when.
    struct Call {
        ThreadId thread = ThreadId::None;
        uint64_t stamp = 0;
        FrameId caller = FrameId::None;
        StackId stack = StackId::None;
    };
    // As OwnMap notes.
    using List = std::shared_ptr<const std::vector<Note>>;

    explicit OwnMappings(ImageStreams& streams) : streams_(streams) {}

    // For a record of any kind from Mapped to ThreadEnding. Throws BrokenRing.
    void handle(const Record& record, const Call& call);
    // libc unmaps a stack unseen, and the allocator may be the next to get the range.
    void allocatorTook(AddressRange range, uint64_t stamp);
    // To the main heap's stream, what a further heap maps is one of the program's own mappings.
    void followOtherHeap(NoteKind kind, AddressRange range, const std::string& name, uint64_t stamp);
    // A detached thread that never called the probe ends unseen. Its stack goes when a sample lacks it.
    void forgetVanishedStacks(const PageSample& sample, uint64_t stamp);

    // What a child that is forked now starts with. It has none of the other threads.
    List bequest();
    void inherit(const List& mappings, uint64_t stamp);

private:
    struct Origin {
        uint64_t serial = 0;  // of the call, which keeps neighbours apart
        OwnMappingKind kind = OwnMappingKind::Private;
        FrameId caller = FrameId::None;
        StackId stack = StackId::None;
        std::string name{};

        bool operator==(const Origin& other) const { return serial == other.serial; }
    };
    using Piece = RangeMap<Origin>::Entry;

    struct Remap {
        Origin source;
        std::vector<Piece> givenUp;
    };
    struct Thread {
        AddressRange stack{};  // empty until its ThreadMade has come
        uint64_t serial = 0;
        Nanoseconds heardOf{};
        // The latest readings of the clock.
        uint64_t made = 0;
        uint64_t joined = 0;
        uint64_t detached = 0;
        uint64_t ended = 0;
    };

    static Note noteOf(const Piece& piece);
    void map(AddressRange range, Origin origin, const Call& call);
    template <typename Chosen>
    std::vector<Piece> unmap(AddressRange range, const Call& call, Chosen&& isChosen);
    void beginRemap(AddressRange range, const Call& call);
    void endRemap(AddressRange range, const Call& call);
    void threadMade(const probe::MappingRecord& record, const Call& call);
    void threadChanged(const probe::ThreadRecord& record, const Call& call);
    void releaseIfDone(uint64_t descriptor, const Call& call);
    void release(const Thread& thread, const Call& call);

    ImageStreams& streams_;
    RangeMap<Origin> live_;
    uint64_t serials_ = 0;
    std::map<ThreadId, Remap> remaps_;    // under way
    std::map<uint64_t, Thread> threads_;  // by pthread_t
    List bequest_;                        // null after a change
};

}  // namespace heapscape::recorder
