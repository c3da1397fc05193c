#include "recorder/symbols/cold_part.h"

#include <dwarf.h>

#include <algorithm>
#include <cstring>

#include "recorder/machine/relocation.h"

namespace heapscape::recorder {
namespace {

constexpr size_t kLargestFunction = 1 << 20;
constexpr uint32_t kMostFunctions = 1 << 22;
// Bytes within other instructions look like jumps too, but seldom agree on where to.
constexpr uint32_t kLeastJumps = 16;

int32_t numberAt(const std::vector<uint8_t>& bytes, size_t place) {
    int32_t number = 0;
    std::memcpy(&number, bytes.data() + place, sizeof number);
    return number;
}

// In order, from .eh_frame_hdr: a version, three encodings, a pointer, a count, then pairs of offsets.
std::vector<uint64_t> functionStarts(const ModuleFile& file) {
    constexpr size_t kHeaderBytes = 12;
    constexpr size_t kPairBytes = 8;
    if (!file.unwindIndexOffset()) return {};
    const uint64_t index = *file.unwindIndexOffset();
    const std::vector<uint8_t> header = file.copyOf(index, kHeaderBytes);
    if (header.size() < kHeaderBytes || header[2] != DW_EH_PE_udata4 ||
        header[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return {};
    const uint32_t count = std::min(static_cast<uint32_t>(numberAt(header, 8)), kMostFunctions);
    const std::vector<uint8_t> pairs = file.copyOf(index + kHeaderBytes, count * kPairBytes);
    std::vector<uint64_t> starts;
    for (size_t pair = 0; pair + kPairBytes <= pairs.size(); pair += kPairBytes)
        starts.push_back(index + static_cast<uint64_t>(int64_t{numberAt(pairs, pair)}));
    std::ranges::sort(starts);
    return starts;
}

}  // namespace

std::optional<AddressRange> coldPartOf(const ModuleFile& file, AddressRange function) {
    const std::vector<uint8_t> code =
        file.copyOf(raw(function.begin), std::min<size_t>(raw(function.size()), kLargestFunction));
    const std::vector<uint64_t> starts = functionStarts(file);
    std::map<size_t, uint32_t> jumps;  // by the index of the next function's start
    for (const Address target : possibleFarJumps({function.begin, code})) {
        const auto next = std::ranges::upper_bound(starts, raw(target));
        if (!function.contains(target) && next != starts.begin() && next != starts.end())
            ++jumps[static_cast<size_t>(next - starts.begin())];
    }
    const auto most = std::ranges::max_element(jumps, {}, [](const auto& each) { return each.second; });
    if (most == jumps.end() || most->second < kLeastJumps) return std::nullopt;
    return AddressRange{Address{starts[most->first - 1]}, Address{starts[most->first]}};
}

}  // namespace heapscape::recorder
