#include "recorder/inspect/other_memory.h"

#include <fmt/format.h>

#include <bit>
#include <set>

#include "formats/range_map.h"
#include "formats/text.h"

namespace heapscape::recorder {
namespace {

// glibc keeps a thread's descriptor at the top of its stack, and it outlasts the thread. It points at itself
// twice.
bool endsInThreadDescriptor(const ProcessImage& image, AddressRange range) {
    constexpr uint64_t kAlignment = 64;
    std::array<Address, 512> words{};
    if (raw(range.size()) < sizeof words || image.writtenIn({range.end - Bytes{1}, range.end}).empty())
        return false;
    const Address first = range.end - Bytes{sizeof words};
    if (!image.read(first, std::as_writable_bytes(std::span(words)))) return false;
    for (size_t i = 0; i < words.size(); i += kAlignment / 8) {
        if (words[i] == first + Bytes{8 * i} && words[i + 2] == words[i]) return true;
    }
    return false;
}

// Rounded, so that a mapping keeps its name while it grows a little.
std::string anonymousTitle(Bytes size) {
    const uint64_t step = uint64_t{1} << ((std::bit_width(raw(size)) - 1) & ~1U);
    return raw(size) < (1 << 20) ? "small anonymous mappings"
                                 : fmt::format("anonymous mappings of {} to {}", formatBytes(Bytes{step}),
                                               formatBytes(Bytes{4 * step}));
}

}  // namespace

std::vector<OtherMemory> findOtherMemory(const ImageFacts& facts, const ProcessImage* image,
                                         std::span<const FoundHeap> heaps) {
    RangeMap<const FoundHeap*> inHeaps;  // null for a region, and else whose table it is
    for (const FoundHeap& heap : heaps) {
        for (const AddressRange table : heap.tables) {
            // Those that are only some variables count as their module's data.
            if (raw(table.size()) % raw(facts.pageSize) == 0) inHeaps.assign(table, &heap);
        }
        for (const FoundRegion& region : heap.regions) inHeaps.assign(region.range, nullptr);
    }
    std::set<Address> stackPointers;
    for (const ImageThread& thread : facts.threads) stackPointers.insert(thread.stackPointer);

    std::vector<OtherMemory> all;
    const ImageMapping none;
    const ImageMapping* below = &none;
    for (const ImageMapping& mapping : facts.mappings) {
        const ImageMapping& previous = *std::exchange(below, &mapping);
        const bool follows = previous.range.end == mapping.range.begin;
        const auto written = std::ranges::partition_point(
            facts.written, [&](AddressRange it) { return it.end <= mapping.range.begin; });
        const bool holdsData =
            !mapping.hasFile && written != facts.written.end() && written->overlaps(mapping.range);
        if (!holdsData && (!mapping.readable || (mapping.isPrivate && !mapping.writable))) continue;
        const auto fileOf = [](const ImageMapping& it) { return it.name.substr(it.name.rfind('/') + 1); };
        inHeaps.cover(mapping.range, [&](AddressRange range, const FoundHeap* const* heap) {
            if (heap != nullptr) {
                if (*heap != nullptr)
                    all.push_back({range, OwnMappingKind::Private, (*heap)->allocator + "'s own tables"});
                return;
            }
            const auto pointer = stackPointers.lower_bound(range.begin);
            const bool isGuarded = follows && !previous.readable && range.begin == mapping.range.begin;
            OtherMemory& it =
                all.emplace_back(OtherMemory{range, OwnMappingKind::Private, anonymousTitle(range.size())});
            if (!mapping.isPrivate) {
                const auto isIt = [&](const BackedMapping& backed) {
                    return backed.backing == Backing::SharedMemory && backed.range.overlaps(range);
                };
                const bool isMemory =
                    facts.pages.detail && std::ranges::any_of(facts.pages.detail->backed, isIt);
                it = {range, isMemory ? OwnMappingKind::Shared : OwnMappingKind::File,
                      "shared mappings of " + fileOf(mapping), mapping.name};
            } else if (mapping.hasFile) {
                it = {range, OwnMappingKind::File, "data of " + fileOf(mapping), mapping.name};
            } else if (mapping.name == "[heap]") {
                it = {range, OwnMappingKind::Break, "the program break"};
            } else if (mapping.name == "[stack]") {
                it = {range, OwnMappingKind::ThreadStack, "the first thread's stack"};
            } else if (isGuarded && ((pointer != stackPointers.end() && *pointer < range.end) ||
                                     (image != nullptr && endsInThreadDescriptor(*image, range)))) {
                it = {range, OwnMappingKind::ThreadStack, "other threads' stacks"};
            } else if (follows && previous.hasFile && previous.writable && previous.isPrivate &&
                       range.begin == mapping.range.begin) {
                // The kernel may have merged an unrelated mapping with it.
                it.title = "zeroed data of " + fileOf(previous) + ", or what lies above it";
            } else if (!mapping.name.empty()) {
                it.title = mapping.name;
            }
        });
    }
    return all;
}

}  // namespace heapscape::recorder
