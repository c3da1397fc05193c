#include "recorder/inspect/process_image.h"

#include <algorithm>

namespace heapscape::recorder {
namespace {

constexpr uint64_t kSlotBytes = 4096;
constexpr size_t kPageSlots = 1024;
constexpr uint64_t kFarthestAhead = 256 << 10;

}  // namespace

const ImageMapping* ProcessImage::mappingAt(Address address) const {
    const auto found = std::ranges::partition_point(
        facts_.mappings, [&](const ImageMapping& mapping) { return mapping.range.end <= address; });
    return found != facts_.mappings.end() && found->range.contains(address) ? &*found : nullptr;
}

std::vector<AddressRange> ProcessImage::writtenIn(AddressRange range) const {
    std::vector<AddressRange> parts;
    if (range.begin >= range.end) return parts;
    auto run =
        std::ranges::partition_point(facts_.written, [&](AddressRange it) { return it.end <= range.begin; });
    for (; run != facts_.written.end() && run->begin < range.end; ++run)
        parts.push_back({std::max(run->begin, range.begin), std::min(run->end, range.end)});
    return parts;
}

MemoryReader::MemoryReader(const ProcessImage& image) : image_(image), pages_(kPageSlots) {}

std::span<const std::byte> MemoryReader::view(AddressRange range) {
    if (range.begin >= range.end || range.size() > kLongestView) return {};
    if (const std::byte* bytes = image_.inPlace(range)) return {bytes, raw(range.size())};
    if (viewed_.size() < raw(range.size())) viewed_.resize(raw(range.size()));
    const std::span<std::byte> into(viewed_.data(), raw(range.size()));
    return image_.read(range.begin, into) ? into : std::span<std::byte>{};
}

bool MemoryReader::load(Slot& slot, AddressRange range) {
    slot.window = last_ = {};
    const std::byte* bytes = image_.inPlace(range);
    if (bytes == nullptr) {
        slot.copy.resize(raw(range.size()));
        if (!image_.read(range.begin, slot.copy)) return false;
        bytes = slot.copy.data();
    }
    slot.window = last_ = {range.begin, raw(range.size()), bytes};
    return true;
}

bool MemoryReader::readSlowly(Address address, std::span<std::byte> into) {
    const Address page{raw(address) / kSlotBytes * kSlotBytes};
    if (raw(address) > UINT64_MAX - 2 * kFarthestAhead) return false;
    if (raw(address - page) + into.size() > kSlotBytes) return image_.read(address, into);

    Slot& slot = pages_[raw(page) / kSlotBytes % kPageSlots];
    if (raw(page) - raw(ahead_.window.begin) < ahead_.window.size) {
        last_ = ahead_.window;
    } else if (slot.window.size != 0 && slot.window.begin == page) {
        last_ = slot.window;
    } else {
        // A step to just above the last window is a walk, and gets one twice as long.
        const ImageMapping* mapping = image_.mappingAt(page);
        if (mapping == nullptr) return false;
        const bool isWalk = last_.size != 0 && raw(page) - raw(last_.begin) - last_.size < 2 * kSlotBytes;
        const Address reach =
            std::min(page + Bytes{std::min(2 * last_.size, kFarthestAhead)}, mapping->range.end);
        const bool isAhead = isWalk && reach >= page + Bytes{kSlotBytes} && load(ahead_, {page, reach});
        if (!isAhead && !load(slot, {page, page + Bytes{kSlotBytes}})) return false;
    }
    if (raw(address - last_.begin) + into.size() > last_.size) return image_.read(address, into);
    std::memcpy(into.data(), last_.bytes + raw(address - last_.begin), into.size());
    return true;
}

}  // namespace heapscape::recorder
