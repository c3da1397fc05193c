#include "formats/store/block_cursor.h"

#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "formats/error.h"
#include "formats/text.h"

namespace heapscape {

// Block i is decoded into slot i modulo the number of slots. The caller holds block `taken - 1`.
struct BlockCursor::State {
    static constexpr size_t kSlots = 3;

    void decode(const TraceReader& reader, StreamId stream, size_t begin, size_t end) {
        const std::vector<BlockInfo>& blocks = reader.blocks(stream);
        for (size_t position = begin; position < std::min(end, blocks.size()); ++position) {
            std::unique_lock lock(mutex);
            changed.wait(lock, [&] { return abandoned || decoded + 1 < taken + kSlots; });
            if (abandoned) return;
            Block& slot = slots[decoded % kSlots];
            lock.unlock();
            reader.readBlock(stream, blocks[position], slot);
            lock.lock();
            ++decoded;
            changed.notify_all();
        }
        const StreamInfo& info = reader.stream(stream);
        const EventNumber reached = blocks.empty() ? info.firstEvent : blocks.back().end();
        if (end >= blocks.size() && reached != info.endEvent) {
            throw Damage(reader.path(),
                         "the block at event " + formatCount(raw(reached)) + " is missing or damaged",
                         "copy the file again if you can");
        }
    }

    void run(const TraceReader& reader, StreamId stream, size_t begin, size_t end) {
        try {
            decode(reader, stream, begin, end);
        } catch (const Damage& found) {
            damage = found.what();
        } catch (...) {
            failure = std::current_exception();
        }
        const std::lock_guard guard(mutex);
        finished = true;
        changed.notify_all();
    }

    std::array<Block, kSlots> slots;
    // Written before `finished` is set.
    std::optional<std::string> damage;
    std::exception_ptr failure;

    std::mutex mutex;  // guards the counts and flags
    std::condition_variable changed;
    size_t decoded = 0;
    size_t taken = 0;
    bool finished = false;
    bool abandoned = false;
    std::thread decoder;
};

BlockCursor::BlockCursor(const TraceReader& reader, StreamId stream, size_t begin, size_t end)
    : state_(std::make_unique<State>()) {
    state_->decoder = std::thread(&State::run, state_.get(), std::cref(reader), stream, begin, end);
}

BlockCursor::~BlockCursor() {
    {
        const std::lock_guard guard(state_->mutex);
        state_->abandoned = true;
        state_->changed.notify_all();
    }
    state_->decoder.join();
}

const Block* BlockCursor::next() {
    State& state = *state_;
    std::unique_lock lock(state.mutex);
    state.changed.wait(lock, [&] { return state.finished || state.decoded > state.taken; });
    if (state.decoded == state.taken) {
        if (state.failure) std::rethrow_exception(state.failure);
        return nullptr;
    }
    state.changed.notify_all();
    return &state.slots[state.taken++ % State::kSlots];
}

const std::optional<std::string>& BlockCursor::damage() const {
    return state_->damage;
}

}  // namespace heapscape
