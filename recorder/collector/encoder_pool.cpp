#include "recorder/collector/encoder_pool.h"

#include "formats/codec/event_encoder.h"
#include "formats/codec/segment_codec.h"

namespace heapscape::recorder {
namespace {

// Without work for this long, the pool gives its buffers back.
constexpr std::chrono::seconds kKeepBuffers{1};

}  // namespace

EncoderPool::~EncoderPool() {
    {
        const std::lock_guard guard(mutex_);
        closing_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
}

std::shared_future<PackedSegment> EncoderPool::pack(Segment& segment, Encoding encoding) {
    std::unique_lock lock(mutex_);
    if (busy_ + jobs_.size() >= threads_.size() && threads_.size() < mostThreads_)
        threads_.emplace_back(&EncoderPool::run, this);
    if (busy_ + jobs_.size() >= 2 * mostThreads_) encoding = Encoding::Quick;
    changed_.wait(lock, [&] { return busy_ + jobs_.size() < 3 * mostThreads_; });
    jobs_.push_back({std::exchange(segment, {}), encoding});
    if (!used_.empty()) {
        segment.events = std::move(used_.back());
        used_.pop_back();
    }
    changed_.notify_all();
    return jobs_.back().result.get_future().share();
}

size_t EncoderPool::threads() {
    const std::lock_guard guard(mutex_);
    return threads_.size();
}

void EncoderPool::run() {
    EventEncoder encoder;
    std::unique_lock lock(mutex_);
    for (;;) {
        const auto isCalled = [&] { return closing_ || !jobs_.empty(); };
        if (!changed_.wait_for(lock, kKeepBuffers, isCalled)) {
            used_.clear();
            changed_.wait(lock, isCalled);
        }
        if (jobs_.empty()) return;
        Job job = std::move(jobs_.front());
        jobs_.pop_front();
        ++busy_;
        lock.unlock();
        const Segment& segment = job.segment;
        try {
            encoder.setEncoding(job.encoding);
            encoder.add(segment.events);
            job.result.set_value(
                {segment.info, encoder.finish(segment.info), packNotes(segment.notes, segment.info)});
        } catch (const std::exception&) {
            job.result.set_exception(std::current_exception());
        }
        lock.lock();
        used_.push_back(std::move(job.segment.events));
        --busy_;
        changed_.notify_all();
    }
}

}  // namespace heapscape::recorder
