#include "recorder/symbols/python_code.h"

#include <cstring>

namespace heapscape::recorder {
namespace {

constexpr int64_t kNoLine = 0;

// Reads zeros past the end.
class TableReader {
public:
    explicit TableReader(std::string_view bytes) : rest_(bytes) {}

    bool isAtEnd() const { return rest_.empty(); }
    uint8_t byte() {
        if (rest_.empty()) return 0;
        const auto value = static_cast<uint8_t>(rest_.front());
        rest_.remove_prefix(1);
        return value;
    }
    int64_t signedByte() { return static_cast<int8_t>(byte()); }
    // Six bits to a byte, lowest first, with the sign in the very lowest.
    int64_t signedNumber() {
        int64_t value = 0;
        for (int shift = 0; shift < 36; shift += 6) {
            const uint8_t next = byte();
            value |= int64_t{next & 63} << shift;
            if ((next & 64) == 0) break;
        }
        return (value & 1) != 0 ? -(value >> 1) : value >> 1;
    }
    // Only an entry's first byte has its top bit set.
    void skipToEntry() {
        while (!rest_.empty() && (rest_.front() & 0x80) == 0) rest_.remove_prefix(1);
    }

private:
    std::string_view rest_;
};

// Pairs of so many bytes on, and so many lines on from there.
int64_t lineByIncrements(TableReader table, int64_t line, int64_t offset) {
    while (!table.isAtEnd() && (offset -= table.byte()) >= 0) line += table.signedByte();
    return line;
}

// Pairs of a range's length and its line, as a step from the last.
int64_t lineByRanges(TableReader table, int64_t line, int64_t offset) {
    constexpr int64_t kLacksLine = -128;
    while (!table.isAtEnd()) {
        offset -= table.byte();
        const int64_t step = table.signedByte();
        if (step != kLacksLine) line += step;
        if (offset < 0) return step == kLacksLine ? kNoLine : line;
    }
    return kNoLine;
}

// Each entry begins with its form and its length in units of two bytes. Columns are passed over.
int64_t lineByLocations(TableReader table, int64_t line, int64_t offset) {
    constexpr int kOnSameLine = 10;  // the next two forms go on by one line and by two
    constexpr int kFirstWithStep = 13;
    constexpr int kLacksLine = 15;
    for (; !table.isAtEnd(); table.skipToEntry()) {
        const uint8_t first = table.byte();
        const int form = first >> 3 & 15;
        if (form > kOnSameLine && form != kLacksLine)
            line += form >= kFirstWithStep ? table.signedNumber() : form - kOnSameLine;
        offset -= int64_t{2} * ((first & 7) + 1);
        if (offset < 0) return form == kLacksLine ? kNoLine : line;
    }
    return kNoLine;
}

void appendLetter(std::string& text, uint32_t letter) {
    const bool isEscapedByte = letter >= 0xdc80 && letter <= 0xdcff;
    if (letter < 0x80 || isEscapedByte) {
        text += static_cast<char>(letter);
        return;
    }
    const unsigned more = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
    text += static_cast<char>(0xff80U >> more | (letter >> 6 * more & 0x3fU >> more));
    for (unsigned i = more; i-- > 0;) text += static_cast<char>(0x80 | (letter >> 6 * i & 0x3f));
}

}  // namespace

uint32_t PythonCode::lineAt(int32_t offset, PythonLineTable format) const {
    if (offset < 0) return firstLine;
    const auto find = format == PythonLineTable::Increments ? lineByIncrements
                      : format == PythonLineTable::Ranges   ? lineByRanges
                                                            : lineByLocations;
    const int64_t line = find(TableReader(lineTable), firstLine, offset);
    return line > 0 && line <= INT32_MAX ? static_cast<uint32_t>(line) : 0;
}

std::string pythonTextAsUtf8(std::string_view letters, size_t letterBytes) {
    std::string text;
    if (letterBytes == 0 || letterBytes > sizeof(uint32_t)) return text;
    for (; letters.size() >= letterBytes; letters.remove_prefix(letterBytes)) {
        uint32_t letter = 0;
        std::memcpy(&letter, letters.data(), letterBytes);
        appendLetter(text, letter);
    }
    return text;
}

}  // namespace heapscape::recorder
