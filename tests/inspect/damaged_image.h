// An image with some words changed, for the fuzzer and for the test of corrupt heaps. Changes fall where the
// walker reads, so that few are wasted.
#pragma once

#include <functional>

#include "recorder/inspect/found_heap.h"

namespace heapscape::testing {

struct WordChange {
    uint16_t page;  // among those that the walker reads
    uint16_t word;  // mostly among those of the page that are not zero
    uint8_t kind;
    uint8_t small;
    uint16_t otherPage;
    uint64_t value;
};

class DamagedImage final : public recorder::ProcessImage {
public:
    // Walks the sound image once, and throws Error if the walker finds no heap there.
    DamagedImage(const ProcessImage& sound, recorder::Walker walker);

    // Walks with these changes alone. Returns the promise of FoundHeap that the result breaks, or nothing.
    // BrokenHeap is counted, and any other exception passes.
    std::optional<std::string> walkWith(std::span<const WordChange> changes);
    uint64_t noticed() const { return noticed_; }  // walks that ended in a refusal or a warning

    bool read(Address address, std::span<std::byte> into) const override;
    recorder::Descriptor openFile(const recorder::ImageMapping& mapping) const override {
        return sound_.openFile(mapping);
    }

private:
    Address placeOf(uint16_t page, uint16_t word) const;

    const ProcessImage& sound_;
    recorder::Walker walker_;
    std::vector<std::vector<Address>> filledWords_;  // of each page that is read
    std::map<Address, uint64_t> changed_;
    uint64_t noticed_ = 0;
    std::function<void(AddressRange)> onRead_;
};

}  // namespace heapscape::testing
