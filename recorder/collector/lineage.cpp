#include "recorder/collector/lineage.h"

namespace heapscape::recorder {
namespace {

// Forks that fail, or whose child is not followed, are never claimed.
constexpr size_t kMaxUnclaimedForks = 4096;
constexpr size_t kMaxMappingsHeld = 1 << 18;
// The parent reports the fork as soon as it runs again.
constexpr std::chrono::seconds kMaxWaitForParent{5};

}  // namespace

void Lineage::describe(const StreamInfo& stream) {
    const std::lock_guard guard(mutex_);
    stream_ = stream;
    changed_.notify_all();
}

void Lineage::revise(const StreamInfo& stream, std::vector<HeapDescription> heaps) {
    const std::lock_guard guard(mutex_);
    if (!stream_) return;
    stream_->allocator = stream.allocator;
    stream_->properties = stream.properties;
    heaps_ = std::move(heaps);
}

void Lineage::addFork(uint64_t serial, ForkPoint point, OwnMappings::List mappings) {
    const std::lock_guard guard(mutex_);
    if (forks_.size() == kMaxUnclaimedForks) forks_.erase(forks_.begin());
    forks_[serial] = {point, std::move(mappings)};
    limitMappingsHeld();
    changed_.notify_all();
}

// Forks in a row mostly share one list. The newest are kept, since their children may still come.
void Lineage::limitMappingsHeld() {
    size_t held = 0;
    const void* last = nullptr;
    for (auto fork = forks_.rbegin(); fork != forks_.rend() && fork->second.mappings; ++fork) {
        OwnMappings::List& mappings = fork->second.mappings;
        if (mappings.get() == last) continue;
        if (held > kMaxMappingsHeld) {
            mappings.reset();
        } else {
            last = mappings.get();
            held += mappings->size();
        }
    }
}

void Lineage::stopCounting() {
    const std::lock_guard guard(mutex_);
    counting_ = false;
}

void Lineage::end() {
    const std::lock_guard guard(mutex_);
    ended_ = true;
    changed_.notify_all();
}

Inheritance Lineage::inherit(const probe::Hello& child) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kMaxWaitForParent, [&] {
        return ended_ || (stream_ && (child.forkSerial == 0 || forks_.contains(child.forkSerial)));
    });
    StreamInfo stream = stream_.value_or(StreamInfo{});
    stream.parent = stream.id;
    stream.beginning = Beginning::Forked;
    if (const auto fork = forks_.extract(child.forkSerial)) {
        stream.fork = fork.mapped().point;
        return {std::move(stream), fork.mapped().mappings, heaps_};
    }
    if (stream_ && counting_ && child.forkCalls != probe::kUnknownCalls) {
        stream.fork = {EventNumber{child.forkCalls}, EventNumber{child.forkCalls}};
    } else {
        stream.fork = {};
        stream.beginning = Beginning::MidRun;
    }
    return {std::move(stream), nullptr, heaps_};
}

}  // namespace heapscape::recorder
