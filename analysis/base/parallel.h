// Shares independent pieces of work among the cores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace heapscape::analysis {

constexpr size_t kUsualThreads = 16;

// Calls work(0) to work(count - 1), which begin in that order. Rethrows an exception once all have stopped.
void inParallel(size_t count, const std::function<void(size_t)>& work, size_t mostThreads = kUsualThreads);

// How many threads are worth starting to read so many events.
size_t threadsFor(uint64_t events);

}  // namespace heapscape::analysis
