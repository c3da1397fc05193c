// What the kernel leaves in a stopped thread's registers, and no header of a program says.
#pragma once

#include <cstring>
#include <span>

namespace heapscape::recorder {

// The results of a call that is to be made again.
constexpr long kRestartIfAsked = -512;
constexpr long kRestartUnlessHandled = -514;
constexpr long kRestartFromBlock = -516;

// Places in the XSAVE area.
constexpr size_t kVectorRegistersAt = 160;
constexpr size_t kVectorRegistersEnd = 416;
constexpr size_t kSoftwareBytesAt = 464;
constexpr size_t kFeaturesInUseAt = 512;
constexpr size_t kHeaderEnd = 576;

inline uint64_t stateWordAt(std::span<const std::byte> state, size_t offset) {
    uint64_t value = 0;
    std::memcpy(&value, state.data() + offset, sizeof value);
    return value;
}

}  // namespace heapscape::recorder
