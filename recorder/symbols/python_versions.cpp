#include "recorder/symbols/python_versions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace heapscape::recorder {
namespace {

using Layout = probe::PythonLayout;

constexpr uint32_t kFirstPythonMinor = 9;
constexpr size_t kPythonVersions = 6;
constexpr uint64_t kPublishedCookie = 0x79'70'67'75'62'65'64'78;  // "xdebugpy"
constexpr size_t kFreeThreadedWord = 2;
constexpr uint64_t kLargestOffset = 1 << 20;

// A number, to which one of the published words may have to be added.
struct Cell {
    constexpr Cell(uint32_t number) : constant(number) {}  // NOLINT(google-explicit-constructor)
    constexpr Cell(uint32_t number, uint8_t index) : constant(number), word(index) {}

    uint32_t constant;
    uint8_t word = 0;
};

constexpr Cell word(uint8_t index, uint32_t plus = 0) {
    return {plus, index};
}

constexpr uint32_t kNone = Layout::kAbsent;

using Cells = std::array<Cell, kPythonVersions>;

struct Row {
    uint32_t Layout::*field;
    Cells cells;
};

// clang-format off
//                                     3.9    3.10   3.11   3.12   3.13          3.14
constexpr Cells kInterpreters =       {32,    32,    40,    40,    word(5),      word(5)};
constexpr Row kPythonTable[] = {
    {&Layout::interpreterNext,        {0,     0,     0,     0,     word(8),      word(8)}},
    {&Layout::interpreterThreads,     {8,     8,     16,    72,    word(9),      word(9)}},
    {&Layout::threadNext,             {8,     8,     8,     8,     word(21),     word(24)}},
    {&Layout::threadId,               {176,   176,   152,   136,   word(24),     word(27)}},
    {&Layout::threadFrame,            {24,    24,    56,    56,    word(23),     word(26)}},
    {&Layout::linkFrame,              {kNone, kNone, 8,     0,     kNone,        kNone}},
    {&Layout::framePrevious,          {24,    24,    48,    8,     word(29),     word(32)}},
    {&Layout::frameCode,              {32,    32,    32,    0,     word(30),     word(33)}},
    {&Layout::frameInstruction,       {104,   96,    56,    56,    word(31),     word(34)}},
    {&Layout::instructionBytes,       {1,     2,     0,     0,     0,            0}},
    {&Layout::frameOwner,             {kNone, kNone, 69,    70,    word(33),     word(36)}},
    {&Layout::frameIsEntry,           {kNone, kNone, 68,    kNone, kNone,        kNone}},
    {&Layout::frameCopy,              {kNone, kNone, kNone, kNone, kNone,        word(38)}},
    {&Layout::codeName,               {112,   112,   128,   128,   word(37),     word(42)}},
    {&Layout::codeFile,               {104,   104,   112,   112,   word(35),     word(40)}},
    {&Layout::codeLines,              {120,   120,   136,   136,   word(38),     word(43)}},
    {&Layout::codeFirstLine,          {40,    40,    72,    68,    word(39),     word(44)}},
    {&Layout::codeFirstTraceable,     {kNone, kNone, 168,   176,   word(38, 48), word(43, 56)}},
    {&Layout::codeInstructions,       {kNone, kNone, 184,   192,   word(43),     word(48)}},
    {&Layout::codeCopies,             {kNone, kNone, kNone, kNone, kNone,        word(49)}},
    {&Layout::objectType,             {8,     8,     8,     8,     word(45),     word(51)}},
    {&Layout::objectSize,             {16,    16,    16,    16,    word(65),     word(75)}},
    {&Layout::bytesData,              {32,    32,    32,    32,    word(66),     word(76)}},
    {&Layout::textState,              {32,    32,    32,    32,    word(68),     word(78)}},
    {&Layout::textKindShift,          {2,     2,     2,     2,     2,            2}},
    {&Layout::asciiData,              {48,    48,    48,    40,    word(70),     word(80)}},
    {&Layout::compactData,            {72,    72,    72,    56,    word(70, 16), word(80, 16)}},
};
// clang-format on
constexpr uint32_t kFirstPublishingMinor = 13;
// From this version, a build without the GIL gives each thread its own bytecode, and strings a wider flag.
constexpr uint32_t kFirstMinorWithCopies = 14;
constexpr uint32_t kKindShiftWithCopies = 8;

uint32_t minorOf(PythonVersion version) {
    return version.hex >> 16 & 0xff;
}

// Fields are aligned and no longer than a word.
uint32_t bytesHolding(std::initializer_list<uint32_t> offsets) {
    uint32_t bytes = 0;
    for (const uint32_t offset : offsets) bytes = offset == kNone ? bytes : std::max(bytes, (offset | 7) + 1);
    return bytes;
}

}  // namespace

std::string PythonVersion::name() const {
    if (hex == 0) return fmt::format("older than 3.{}", kFirstPythonMinor);
    constexpr uint32_t kReleaseCandidate = 0xc0;
    return fmt::format("{}.{}{}", hex >> 24, minorOf(*this),
                       (hex & 0xf0) < kReleaseCandidate ? " (a preview)" : "");
}

std::optional<Layout> layoutOf(PythonVersion version, std::span<const uint64_t> published) {
    const uint32_t minor = minorOf(version);
    const size_t column = minor - kFirstPythonMinor;
    if (column >= kPythonVersions || version.name() != PythonVersion::released(minor).name() ||
        (minor >= kFirstPublishingMinor && published[0] != kPublishedCookie))
        return std::nullopt;
    bool isSound = true;
    const auto valueOf = [&](const Cells& cells) {
        const Cell cell = cells[column];
        const uint64_t base = cell.word != 0 ? published[cell.word] : 0;
        isSound = isSound && base < kLargestOffset;
        return static_cast<uint32_t>(base) + cell.constant;
    };
    Layout layout;
    layout.interpreters = valueOf(kInterpreters);
    for (const Row& row : kPythonTable) layout.*row.field = valueOf(row.cells);
    if (minor >= kFirstMinorWithCopies && published[kFreeThreadedWord] != 0) {
        layout.textKindShift = kKindShiftWithCopies;
    } else {
        layout.frameCopy = layout.codeCopies = kNone;
    }
    layout.frameBytes = bytesHolding({layout.framePrevious, layout.frameCode, layout.frameInstruction,
                                      layout.frameOwner, layout.frameIsEntry, layout.frameCopy});
    layout.codeBytes = bytesHolding({layout.objectType, layout.codeName, layout.codeFile, layout.codeLines,
                                     layout.codeFirstLine, layout.codeFirstTraceable, layout.codeCopies});
    return isSound ? std::optional(layout) : std::nullopt;
}

PythonLineTable lineTableOf(PythonVersion version) {
    return minorOf(version) == 9    ? PythonLineTable::Increments
           : minorOf(version) == 10 ? PythonLineTable::Ranges
                                    : PythonLineTable::Locations;
}

std::string knownPythonVersions() {
    return fmt::format("3.{} to 3.{}", kFirstPythonMinor, kFirstPythonMinor + kPythonVersions - 1);
}

}  // namespace heapscape::recorder
