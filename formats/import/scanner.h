// Reads the tokens of one line from left to right. Blanks before a token are passed over, and a method
// that returns false has consumed no token.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "formats/types.h"

namespace heapscape::importing {

constexpr bool isBlank(char letter) {
    return letter == ' ' || letter == '\t';
}

constexpr bool isDigit(char letter) {
    return letter >= '0' && letter <= '9';
}

// A table, because branches on digit or letter cannot be predicted in an address.
inline constexpr auto kHexValues = [] {
    std::array<uint8_t, 256> values{};
    values.fill(16);
    for (uint8_t value = 0; value < 16; ++value) {
        values[static_cast<uint8_t>("0123456789abcdef"[value])] = value;
        values[static_cast<uint8_t>("0123456789ABCDEF"[value])] = value;
    }
    return values;
}();

// 16 for what is no hex digit.
constexpr unsigned hexValue(char letter) {
    return kHexValues[static_cast<uint8_t>(letter)];
}

class Scanner {
public:
    explicit Scanner(std::string_view text) : next_(text.data()), end_(text.data() + text.size()) {}

    std::string_view rest() {
        skipBlanks();
        return {next_, static_cast<size_t>(end_ - next_)};
    }
    size_t remaining() const { return static_cast<size_t>(end_ - next_); }
    bool atEnd() { return rest().empty(); }
    bool atBlank() const { return next_ != end_ && isBlank(*next_); }

    // Inlined, so that comparing with a literal takes an instruction or two.
    [[gnu::always_inline]] bool take(std::string_view literal) {
        if (rest().size() < literal.size() || std::memcmp(next_, literal.data(), literal.size()) != 0)
            return false;
        next_ += literal.size();
        return true;
    }
    // Up to `count` bytes, whatever they are.
    std::string_view bytes(size_t count) {
        const std::string_view taken = rest().substr(0, count);
        next_ += taken.size();
        return taken;
    }
    // Up to the next blank.
    std::string_view word() {
        return run([](char letter) { return !isBlank(letter); });
    }
    // A C identifier.
    std::string_view name() {
        return run([](char letter) {
            return isDigit(letter) || letter == '_' || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
        });
    }

    bool decimal(uint64_t& value) {
        skipBlanks();
        const char* at = next_;
        uint64_t sum = 0;
        for (; at != end_ && isDigit(*at); ++at) sum = sum * 10 + static_cast<unsigned>(*at - '0');
        constexpr std::string_view kLargest = "18446744073709551615";
        const std::string_view digits(next_, at);
        if (digits.size() > kLargest.size() || (digits.size() == kLargest.size() && digits > kLargest))
            return false;
        return accept(next_, at, sum, value);
    }
    // With or without "0x", in either case.
    bool hex(uint64_t& value) {
        const char* first = hasHexPrefix() ? next_ + 2 : next_;
        const char* at = first;
        uint64_t sum = 0;
        for (; at != end_ && hexValue(*at) < 16; ++at) sum = sum << 4 | hexValue(*at);
        return at - first <= 16 && accept(first, at, sum, value);
    }
    bool hasHexPrefix() { return rest().size() >= 2 && next_[0] == '0' && (next_[1] | 0x20) == 'x'; }

    bool size(Bytes& size) { return decimal(size.value); }
    // As printf's %p has it on any system.
    bool pointer(Address& address) {
        if (hex(address.value)) return true;
        address = {};
        return take("(nil)") || take("(null)") || take("NULL");
    }

private:
    void skipBlanks() {
        const char* at = next_;
        while (at != end_ && isBlank(*at)) ++at;
        next_ = at;
    }
    template <typename Belongs>
    std::string_view run(Belongs belongs) {
        skipBlanks();
        const char* first = next_;
        next_ = std::find_if_not(first, end_, belongs);
        return {first, static_cast<size_t>(next_ - first)};
    }
    bool accept(const char* first, const char* last, uint64_t sum, uint64_t& value) {
        if (first == last) return false;
        next_ = last;
        value = sum;
        return true;
    }

    const char* next_;
    const char* end_;
};

}  // namespace heapscape::importing
