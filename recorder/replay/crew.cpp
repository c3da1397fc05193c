#include "recorder/replay/crew.h"

#include <algorithm>
#include <mutex>

#include "analysis/base/parallel.h"
#include "recorder/probe/system.h"
#include "recorder/system/headroom.h"

namespace heapscape::replay {
namespace {

struct OutOfTime : std::exception {};

}  // namespace

Crew::Crew(Bytes each, const analysis::Progress& progress)
    : size_(recorder::allowedProcessors().size()), progress_(progress) {
    // A quarter is left for whatever else the machine does.
    if (const std::optional<Bytes> available = recorder::availableMemory())
        size_ = std::clamp<size_t>(raw(*available) / 4 * 3 / (raw(each) + 1), 1, size_);
}

size_t Crew::run(std::string_view task, size_t count, Nanoseconds deadline, const Job& job,
                 size_t atOnce) const {
    std::mutex mutex;
    std::atomic<size_t> finished = 0;
    const analysis::Progress shared([&](std::string_view, double) {
        if (probe::monotonicTime() > deadline) throw OutOfTime();
        const std::scoped_lock lock(mutex);
        progress_.update(task, finished, count);
    });
    const auto work = [&](size_t number) {
        try {
            shared.update(task, 0, 1);
            job(number, shared);
            ++finished;
        } catch (const OutOfTime&) {
            return;
        }
    };
    analysis::inParallel(count, work, std::min(size_, atOnce));
    progress_.update(task, 1, 1);
    return count - finished;
}

}  // namespace heapscape::replay
