// The kernel's list of a process's mappings: /proc/PID/maps, or smaps, which adds what is resident in each.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "formats/types.h"

namespace heapscape::recorder {

enum class DeviceId : uint64_t { None };

struct MapEntry {
    AddressRange range;
    bool readable = false;
    bool writable = false;
    bool executable = false;
    bool isPrivate = false;
    DeviceId device = DeviceId::None;  // of its file; shared memory always has one
    uint64_t inode = 0;
    uint64_t fileOffset = 0;
    std::string_view name{};  // points into the text that was parsed

    // From smaps alone.
    Bytes resident{};
    Bytes proportional{};
    std::optional<Bytes> proportionalDirty{};  // from Linux 6.0
    Bytes shared{};                            // resident in another mapping too
    Bytes anonymous{};
    Bytes lazilyFreed{};
    Bytes huge{};
    std::string_view flags{};  // two letters each, such as "dc" for a mapping that a fork leaves out
};

// In order of address. The list can change while it is read, so an entry that overlaps the last is left out.
std::vector<MapEntry> parseMemoryMap(std::string_view text);

// The devices that hold shared memory: the kernel's own, and each tmpfs in this text of /proc/PID/mountinfo.
std::vector<DeviceId> sharedMemoryDevices(std::string_view mountInfo);

}  // namespace heapscape::recorder
