// The headers and notes of an ELF core file, checked and decoded.
#pragma once

#include "recorder/inspect/process_image.h"

namespace heapscape::recorder {

struct CoreSegment {
    AddressRange range;
    uint32_t flags = 0;               // PF_R, PF_W and PF_X
    std::span<const std::byte> held;  // the start of the range, as far as the core has it
};

struct CoreFileMapping {
    AddressRange range;
    uint64_t offset = 0;
    std::string_view path;
};

// Its spans and views point into the file.
struct CoreContents {
    int64_t pid = 0;
    int64_t parentPid = 0;
    std::string name{};
    std::string shortCommand{};  // the first 80 bytes
    Bytes pageSize{4096};
    // Each in order of address, in whole pages, and apart. gcore gives no segment for a file's unchanged
    // pages.
    std::vector<CoreSegment> segments{};
    std::vector<CoreFileMapping> files{};
    std::vector<ImageThread> threads{};
    std::span<const std::byte> auxiliaryVector{};

    // The value of an AT_ entry, or 0.
    uint64_t auxiliary(uint64_t type) const;
};

// Throws Error. `path` is for the message.
CoreContents parseCore(const std::string& path, std::span<const std::byte> file);

// Nothing unless it lies wholly within the bytes.
template <typename Plain>
std::optional<Plain> plainAt(std::span<const std::byte> bytes, uint64_t offset) {
    if (offset > bytes.size() || bytes.size() - offset < sizeof(Plain)) return std::nullopt;
    Plain value{};
    std::memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
}

}  // namespace heapscape::recorder
