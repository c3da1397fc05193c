// Merges one image's rings into events in their exact order; probe/protocol.h says why stamps suffice.
//
// A realloc takes effect at some instant between its two records. It is placed at the second, unless
// another thread is handed part of the old block first: then it must have happened already, and is
// placed just ahead of that allocation. So it is always one event, and no address is ever live twice.
//
// A ring's writer is gone both when its thread has exited and when the whole process is dying. It counts as
// an exit only if the thread said that it was ending, or if the process is seen to work on afterwards.
#pragma once

#include <deque>

#include "recorder/collector/arena_notes.h"
#include "recorder/collector/inner_pointers.h"
#include "recorder/collector/lineage.h"
#include "recorder/collector/linked_heaps.h"
#include "recorder/collector/stack_resolver.h"
#include "recorder/collector/turns.h"

namespace heapscape::recorder {

class Merger {
public:
    Merger(SharedImage& shared, RecordingStore& store, const TraceClock& clock, ImageStreams& streams,
           OwnMappings& mappings, UnseenWatch& unseen, Lineage& lineage);

    // Without this, a probe that asks about a linked-in allocator has a broken ring.
    void passPatchingTo(LinkedHeaps& linked) { linked_ = &linked; }

    // Given a fresh reading of the clock, makes sure that later calls get later stamps, and returns it.
    uint64_t cutAt(uint64_t now);
    // Merges what was stamped up to such a cut.
    // Returns how many records that was. Throws BrokenRing.
    uint64_t mergeUpTo(uint64_t now);
    // For a process that has ended, so that nothing more can come.
    void mergeRest(uint64_t now);
    // Calls stamped before this are left out: the recording was paused.
    void discardBefore(uint64_t stamp);

    // The share of the fullest ring that was unread when the last merge began; 1 if a thread was waiting.
    double backlog() const { return backlog_; }
    bool writersAreGone() const;
    bool sawLazyPurge() const { return sawLazyPurge_; }

private:
    struct Source {
        RingReader ring;
        ThreadId thread = ThreadId::None;
        uint64_t lossSeen = 0;
        bool writerGone = false;
        bool saidEnding = false;
        bool inProgress = false;  // one of its records is being handled
        // For the next call.
        StackId stack = StackId::None;
        uint8_t stackThinning = 0;
        std::string pool{};
        AddressRange visited{};
        StackResolver::LastStack lastStack{};
        ArenaNotes::Waiting waitingNotes{};
        uint64_t lastNoteStamp = 0;
    };

    struct Resize {
        Source* source;
        ThreadId thread;
        AddressRange oldBlock;
        bool released = false;  // a free has been written for it
        // Forks whose window stays open until this realloc has ended.
        bool holdsForks = false;
    };

    struct OpenFork {
        EventNumber begin;
        OwnMappings::List mappings{};
        bool returned = false;
    };

    // Gone without having said so.
    struct SilentThread {
        ThreadId thread;
        uint64_t goneBy = UINT64_MAX;  // a stamp, from the merge after the one that found it gone
    };

    uint64_t merge(uint64_t now, uint64_t limit);
    uint64_t takeTurns(Turns<Source>& turns, uint64_t now, uint64_t limit);
    void handleNext(Source& source);
    void handle(Source& source, const Record& record);
    void allocateInFull(Source& source, const Record& record);
    void emit(Source& source, probe::HeapNumber heap, Event event);
    bool isPlain(const Source& source) const;
    void readShort(const Source& source, const Record& record, Event& event);
    void note(Source& source, const Record& record);
    void mapping(Source& source, const Record& record);
    void noteLoss(Source& source, uint64_t total);
    Address endResize(Source& source, Address oldBlock);
    void settleResizesOver(probe::HeapNumber heap, AddressRange block);
    bool hurry(const Resize& resize);
    void closeForks();
    void tidy(Source& source, uint64_t now);
    void endSilentThreads(uint64_t now);

    SharedImage& shared_;
    const TraceClock& clock_;
    ImageStreams& streams_;
    OwnMappings& mappings_;
    UnseenWatch& unseen_;
    Lineage& lineage_;
    LinkedHeaps* linked_ = nullptr;
    StackResolver stacks_;
    ArenaNotes arenaNotes_;
    InnerPointers innerPointers_;
    std::deque<Source> sources_;
    std::vector<Resize> resizes_;
    std::vector<SilentThread> silentThreads_;
    std::map<uint64_t, OpenFork> forks_;
    uint64_t discardBefore_ = 0;
    uint64_t ringlessLossSeen_ = 0;
    double backlog_ = 0;
    bool ended_ = false;
    bool sawFurtherHeap_ = false;
    bool sawLazyPurge_ = false;
};

}  // namespace heapscape::recorder
