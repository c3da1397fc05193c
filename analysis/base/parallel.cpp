#include "analysis/base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace heapscape::analysis {

void inParallel(size_t count, const std::function<void(size_t)>& work, size_t mostThreads) {
    std::atomic<size_t> next = 0;
    const auto drain = [&] {
        for (size_t piece = next++; piece < count; piece = next++) work(piece);
    };
    const size_t threads = std::min({count, mostThreads, size_t{std::thread::hardware_concurrency()}});
    std::vector<std::future<void>> others;
    for (size_t i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async, drain));
    drain();
    for (std::future<void>& other : others) other.get();
}

size_t threadsFor(uint64_t events) {
    constexpr uint64_t kEventsWorthAThread = 50'000;
    const size_t cores = std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kUsualThreads);
    return std::min(cores, events / kEventsWorthAThread + 1);
}

}  // namespace heapscape::analysis
