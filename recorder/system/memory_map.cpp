#include "recorder/system/memory_map.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <charconv>

#include "recorder/system/descriptor.h"

namespace heapscape::recorder {
namespace {

// Takes the text up to the separator, and then the separator, off the front.
std::string_view take(std::string_view& text, char separator) {
    const std::string_view piece = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), piece.size() + 1));
    return piece;
}

std::string_view withoutIndent(std::string_view text) {
    return text.substr(std::min(text.size(), text.find_first_not_of(' ')));
}

uint64_t numberIn(std::string_view text, int base) {
    uint64_t number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number, base);
    return number;
}

// From "MAJOR:MINOR".
DeviceId deviceIn(std::string_view text, int base) {
    const auto major = static_cast<unsigned>(numberIn(take(text, ':'), base));
    return DeviceId{makedev(major, static_cast<unsigned>(numberIn(text, base)))};
}

// Like "7f00-7f80 rw-p 00000000 fe:00 1234    /usr/lib/libc.so.6".
std::optional<MapEntry> parseHeading(std::string_view line) {
    const Address begin{numberIn(take(line, '-'), 16)};
    const Address end{numberIn(take(line, ' '), 16)};
    const std::string_view access = take(line, ' ');
    if (access.size() != 4 || end <= begin) return std::nullopt;
    const uint64_t fileOffset = numberIn(take(line, ' '), 16);
    const DeviceId device = deviceIn(take(line, ' '), 16);
    const uint64_t inode = numberIn(take(line, ' '), 10);
    return MapEntry{.range = {begin, end},
                    .readable = access[0] == 'r',
                    .writable = access[1] == 'w',
                    .executable = access[2] == 'x',
                    .isPrivate = access[3] == 'p',
                    .device = device,
                    .inode = inode,
                    .fileOffset = fileOffset,
                    .name = withoutIndent(line)};
}

// Like "Rss:      44 kB".
void addFigure(std::string_view line, MapEntry& entry) {
    const std::string_view label = take(line, ':');
    const auto amount = [&] { return Bytes{numberIn(withoutIndent(line), 10) * 1024}; };
    if (label == "Rss") entry.resident = amount();
    if (label == "Pss") entry.proportional = amount();
    if (label == "Pss_Dirty") entry.proportionalDirty = amount();
    if (label == "Shared_Clean" || label == "Shared_Dirty") entry.shared += amount();
    if (label == "Anonymous") entry.anonymous = amount();
    if (label == "LazyFree") entry.lazilyFreed = amount();
    if (label == "AnonHugePages") entry.huge = amount();
    if (label == "VmFlags") entry.flags = line;
}

// Anonymous shared memory, memfds and System V memory all live on one tmpfs that is mounted nowhere.
DeviceId findKernelsTmpfs() {
    const Descriptor file(memfd_create("", MFD_CLOEXEC));
    struct stat status {};
    return fstat(file.get(), &status) == 0 ? DeviceId{status.st_dev} : DeviceId{makedev(0, 1)};
}

}  // namespace

std::vector<MapEntry> parseMemoryMap(std::string_view text) {
    std::vector<MapEntry> entries;
    for (bool wasKept = false; !text.empty();) {
        const std::string_view line = take(text, '\n');
        if (!line.empty() && line[0] >= 'A' && line[0] <= 'Z') {
            if (wasKept) addFigure(line, entries.back());
            continue;
        }
        const std::optional<MapEntry> entry = parseHeading(line);
        wasKept = entry && (entries.empty() || entries.back().range.end <= entry->range.begin);
        if (wasKept) entries.push_back(*entry);
    }
    return entries;
}

std::vector<DeviceId> sharedMemoryDevices(std::string_view mountInfo) {
    static const DeviceId kernels = findKernelsTmpfs();
    std::vector<DeviceId> devices{kernels};
    while (!mountInfo.empty()) {
        std::string_view line = take(mountInfo, '\n');
        if (line.find(" - tmpfs ") == std::string_view::npos) continue;
        take(line, ' ');
        take(line, ' ');
        devices.push_back(deviceIn(take(line, ' '), 10));
    }
    return devices;
}

}  // namespace heapscape::recorder
