// One process on its way into a recording. It is stopped twice, so that the second pause holds only what must
// happen at one instant:
//
//     connect()   the implant is copied in, and says Hello; the collector then reads the modules at leisure
//     begin()     the image of the heap is taken, and the entries are patched
//
// The heap is walked afterwards, on another thread, while the events that follow it are being recorded.
#pragma once

#include <future>
#include <set>

#include "recorder/attach/earlier_heap.h"
#include "recorder/attach/implanting.h"
#include "recorder/collector/listener.h"

namespace heapscape::recorder {

// What the processes of one recording share.
struct AttachContext {
    const probe::Settings& settings;
    Listener& listener;
    InspectOptions inspecting;
    PatchTargetFinder finder{};
    std::set<std::string> networks{};  // the foreign namespaces in which the listener is
};

// All but the destructor throw Error. Detach from the process after a failure of connect() or begin().
class Attachment {
public:
    // Only reads.
    Attachment(const ProcessFolder& process, AttachContext& context);

    void connect();
    // `now` reads the trace's clock. The stream gets its beginning in any case.
    void begin(RecordingStore& store, StreamId stream, const std::function<Nanoseconds()>& now);
    bool isWalking() const;
    // Waits for the walk, and returns what the stream says of its beginning.
    std::vector<std::string> finish();

    Nanoseconds pause() const { return pause_; }  // the longest

private:
    void prepareImage();
    bool tryToPatch(EarlierHeapRequest& request, const std::function<Nanoseconds()>& now);
    StreamBeginning walk(const EarlierHeapRequest& request, RecordingStore& store);

    const ProcessFolder& process_;
    AttachContext& context_;
    Implanting implanting_;
    std::optional<ImageTaker> taker_;
    std::string whyNoImage_;
    size_t threadsInside_ = 0;  // the allocator, when it was patched
    Nanoseconds pause_;
    std::future<std::vector<std::string>> walk_;  // last, since it uses the rest
};

}  // namespace heapscape::recorder
