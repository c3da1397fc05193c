// Packs segments on threads of its own. It has none until it is given work, and starts another whenever a
// segment finds them all busy. Any thread may use it.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "formats/codec/segment.h"

namespace heapscape::recorder {

class EncoderPool {
public:
    explicit EncoderPool(size_t mostThreads) : mostThreads_(mostThreads) {}
    ~EncoderPool();  // packs what is queued

    // Takes the segment's events, and leaves a used vector in their place. If even the most threads are
    // behind, the encoding becomes the quick one, and at last this waits: memory is bounded by three segments
    // a thread.
    std::shared_future<PackedSegment> pack(Segment& segment, Encoding encoding);
    size_t threads();

private:
    struct Job {
        Segment segment;
        Encoding encoding;
        std::promise<PackedSegment> result{};
    };

    void run();

    const size_t mostThreads_;
    std::mutex mutex_;  // guards the rest
    std::condition_variable changed_;
    std::deque<Job> jobs_;  // that no thread has begun
    std::vector<std::vector<Event>> used_;
    size_t busy_ = 0;
    bool closing_ = false;
    std::vector<std::thread> threads_;
};

}  // namespace heapscape::recorder
