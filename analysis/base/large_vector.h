// A look-up in an array of many megabytes misses the TLB as well as the cache, which in a virtual machine
// costs as much again. Huge pages spare that, and most page faults too.
#pragma once

#include <cstddef>
#include <vector>

namespace heapscape::analysis {

// Only advice: where the kernel has no huge pages, nothing changes.
void preferHugePages(const void* memory, size_t bytes);

// As reserve(), but it at least doubles the room, and asks for huge pages before any is touched.
template <typename T>
void reserveLarge(std::vector<T>& items, size_t count) {
    if (count <= items.capacity()) return;
    std::vector<T> larger;
    larger.reserve(std::max(count, 2 * items.capacity()));
    preferHugePages(larger.data(), larger.capacity() * sizeof(T));
    larger.assign(items.begin(), items.end());
    items.swap(larger);
}

}  // namespace heapscape::analysis
