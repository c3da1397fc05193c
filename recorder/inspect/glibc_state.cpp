#include "recorder/inspect/glibc_state.h"

#include <fmt/format.h>

#include <algorithm>

namespace heapscape::recorder::glibc {
namespace {

// In `struct malloc_state`, counted from its field `top`. A bin is a pair of links, and the last is never
// used.
constexpr Bytes kBinsAt{16};
constexpr uint64_t kBins = 127;
constexpr Bytes kLastBinAt{16 + 16 * (kBins - 1)};
constexpr Bytes kNextArenaAt{2064};
constexpr Bytes kSystemMemoryAt{2088};
constexpr Bytes kArenaEndAt{2104};
// What precedes `top`: from 2.27, from 2.43, and before 2.27.
constexpr std::array kTopPlaces{Bytes{96}, Bytes{8}, Bytes{88}};
constexpr uint64_t kFastBins = 10;
constexpr uint32_t kNotContiguous = 2;
// A link points at a chunk, whose own links follow its header.
constexpr Bytes kLinksAt{16};

bool isCLibrary(std::string_view path) {
    const std::string_view file = path.substr(path.rfind('/') + 1);
    return file.starts_with("libc.so") || file.starts_with("libc-2") || file.starts_with("libc_malloc_debug");
}

bool isSoundBin(MemoryReader& memory, Address links) {
    const Address bin = links - kLinksAt;
    const std::optional<Address> first = memory.pointer(links);
    const std::optional<Address> last = memory.pointer(links + Bytes{8});
    return first && last && memory.pointer(*first + kLinksAt + Bytes{8}) == bin &&
           memory.pointer(*last + kLinksAt) == bin;
}

// A few may be caught in the middle of a change, or be corrupt.
bool hasSoundBins(MemoryReader& memory, Address top) {
    constexpr uint64_t kMostUnsound = 8;
    uint64_t unsound = 0;
    for (uint64_t bin = 0; bin < kBins && unsound <= kMostUnsound; ++bin)
        unsound += isSoundBin(memory, top + kBinsAt + Bytes{16 * bin}) ? 0 : 1;
    return unsound <= kMostUnsound;
}

std::optional<Arena> readArena(MemoryReader& memory, Address address, Bytes topAt) {
    const Address field = address + topAt;
    const std::optional<Address> top = memory.pointer(field);
    const std::optional<Bytes> systemMemory = memory.get<Bytes>(field + kSystemMemoryAt);
    if (!top || !systemMemory || !hasSoundBins(memory, field)) return std::nullopt;
    Arena arena{address, *top, *systemMemory};
    arena.isContiguous = (memory.get<uint32_t>(address + Bytes{4}).value_or(0) & kNotContiguous) == 0;
    for (uint64_t bin = 0; raw(topAt) > 8 * kFastBins && bin < kFastBins; ++bin)
        arena.fastBins.push_back(memory.pointer(field - Bytes{8 * (kFastBins - bin)}).value_or(Address{}));
    return arena;
}

// Empty unless the ring closes. Each new arena is put right after the main one.
std::vector<Arena> readRing(MemoryReader& memory, Address main, Bytes topAt) {
    std::vector<Arena> arenas;
    for (Address next = main; arenas.empty() || next != main;) {
        std::optional<Arena> arena = readArena(memory, next, topAt);
        if (!arena || arenas.size() == raw(ArenaId::None)) return {};
        arenas.push_back(std::move(*arena));
        next = memory.pointer(next + topAt + kNextArenaAt).value_or(Address{});
    }
    std::reverse(arenas.begin() + 1, arenas.end());
    return arenas;
}

// `struct malloc_par` ends in the bytes of mapped chunks, their peak, the start of the heap, and the number
// of the tcache's bins. What lies between that and its first five fields differs from version to version.
std::optional<Parameters> parametersAt(const ProcessImage& image, MemoryReader& memory, Address field,
                                       const Arena& main) {
    const auto before = [&](uint64_t bytes) {
        return memory.word(field - Bytes{bytes}).value_or(UINT64_MAX);
    };
    const Address start{before(0)};
    const uint64_t page = raw(image.facts().pageSize);
    const bool hasHeap = main.systemMemory != Bytes{};
    const bool fitsArena = main.isContiguous && hasHeap
                               ? start <= main.top && main.top < start + main.systemMemory &&
                                     raw(start + main.systemMemory) % page == 0
                               : memory.word(field + Bytes{8}) == 64;
    if (!fitsArena || (hasHeap ? image.mappingAt(start) == nullptr : start != Address{} || before(16) == 0) ||
        before(16) > before(8) || before(16) % page != 0 || before(8) % page != 0 || before(8) >> 48 != 0)
        return std::nullopt;
    Parameters parameters{start, Bytes{before(16)}};
    constexpr uint64_t kUsualArenaTest = 8;
    // In this order, no field is read that may be 8 by chance: a neighbour, or a limit of 8 arenas.
    for (const uint64_t first : {72U, 104U, 96U}) {
        if (before(first - 24) != kUsualArenaTest) continue;
        parameters.trimThreshold = Bytes{before(first)};
        parameters.topPad = Bytes{before(first - 8)};
        parameters.mmapThreshold = Bytes{before(first - 16)};
        parameters.arenaMax = before(first - 32);
        break;
    }
    return parameters;
}

std::optional<State> stateIn(const ProcessImage& image, const ImageMapping& data) {
    MemoryReader scanner(image);
    MemoryReader memory(image);
    std::optional<Address> top;
    scanner.forEachWord(data.range, [&](Address at, uint64_t value) {
        const Address field = at - kLastBinAt;
        if (!top && value == raw(at - kLinksAt) && hasSoundBins(memory, field) &&
            !isSoundBin(memory, at + Bytes{16}))
            top = field;
    });
    if (!top) return std::nullopt;
    State state{data.name, {}, {}, {}, {}};
    for (auto place = kTopPlaces.begin(); state.arenas.empty(); ++place) {
        if (place == kTopPlaces.end())
            throw BrokenHeap(
                fmt::format("the list of arenas that begins near {:#x} does not close", raw(*top)));
        state.arenas = readRing(memory, *top - *place, *place);
        state.arenaSize = *place + kArenaEndAt;
    }
    state.variables = {{state.arenas[0].address, state.arenas[0].address + state.arenaSize}};
    scanner.forEachWord(data.range, [&](Address at, uint64_t) {
        if (state.parameters || state.variables[0].contains(at)) return;
        state.parameters = parametersAt(image, memory, at, state.arenas[0]);
        if (state.parameters) state.variables.push_back({at, at + Bytes{8}});
    });
    std::ranges::sort(state.variables, {}, &AddressRange::begin);
    return state;
}

}  // namespace

std::optional<State> findState(const ProcessImage& image) {
    const std::vector<ImageMapping>& mappings = image.facts().mappings;
    // Without the C library's file, the program is static, or a core file has no names.
    const bool hasLibrary =
        std::ranges::any_of(mappings, [](const ImageMapping& it) { return isCLibrary(it.name); });
    for (const ImageMapping& mapping : mappings) {
        if (!mapping.writable || !mapping.isPrivate || !mapping.hasFile ||
            (hasLibrary && !isCLibrary(mapping.name)))
            continue;
        if (std::optional<State> state = stateIn(image, mapping)) return state;
    }
    return std::nullopt;
}

std::string versionOf(const ProcessImage& image, const std::string& path) {
    constexpr std::string_view kLandmark = " release version ";
    MemoryReader memory(image);
    for (const ImageMapping& mapping : image.facts().mappings) {
        if (mapping.name != path || mapping.writable || !isCLibrary(path)) continue;
        // The constants come last, even where they share a mapping with the code.
        const Bytes size = std::min(mapping.range.size(), MemoryReader::kLongestView);
        const std::span<const std::byte> bytes = memory.view({mapping.range.end - size, mapping.range.end});
        std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
        const size_t found = text.find(kLandmark);
        if (found == std::string_view::npos) continue;
        text = text.substr(found + kLandmark.size(), 16);
        text = text.substr(0, text.find_first_not_of("0123456789."));
        return std::string(text.substr(0, text.find_last_not_of('.') + 1));
    }
    return "";
}

}  // namespace heapscape::recorder::glibc
