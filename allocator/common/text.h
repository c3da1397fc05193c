// Taking names and settings apart, without the heap or anything that can throw.
#pragma once

#include <string_view>

#include "allocator/common/base.h"

namespace heapscape::allocator {

using Text = std::string_view;

// Removes and returns what comes before the separator.
inline Text takeUntil(Text& text, char separator) {
    const Text taken(text.data(), smaller(text.find(separator), text.size()));
    text.remove_prefix(smaller(taken.size() + 1, text.size()));
    return taken;
}

// At most twelve, which leaves room to multiply by a unit.
inline bool parseDigits(Text text, size_t& number) {
    if (text.empty() || text.size() > 12) return false;
    number = 0;
    for (const char digit : text) {
        if (digit < '0' || digit > '9') return false;
        number = number * 10 + static_cast<size_t>(digit - '0');
    }
    return true;
}

}  // namespace heapscape::allocator
