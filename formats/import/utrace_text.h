// The spellings of a utrace record in text.
#pragma once

#include <optional>

#include "formats/event.h"
#include "formats/import/scanner.h"

namespace heapscape::importing {

// "R = malloc(S)", "R = realloc(P, S)", "free(P)" or "malloc_init()", which reads as free(NULL).
inline std::optional<Event> parseUtraceCall(Scanner in) {
    Event event;
    bool valid = false;
    if (in.take("free(")) {
        event.op = Op::Free;
        valid = in.pointer(event.released);
    } else if (in.take("malloc_init(")) {
        event.op = Op::Free;
        valid = true;
    } else if (in.pointer(event.returned) && in.take("=")) {
        if (in.take("realloc(")) {
            event.op = Op::Realloc;
            valid = in.pointer(event.released) && in.take(",") && in.size(event.size);
        } else {
            valid = in.take("malloc(") && in.size(event.size);
        }
    }
    return valid && in.take(")") && in.atEnd() ? std::optional(event) : std::nullopt;
}

}  // namespace heapscape::importing
