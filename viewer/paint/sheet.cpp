#include "viewer/paint/sheet.h"

#include "viewer/paint/labels.h"

namespace heapscape::viewer {

Entry Entry::bytes(double bytes) {
    return {bytesLabel(bytes), bytes};
}

Entry Entry::bytes(std::optional<Bytes> bytes) {
    return bytes ? Entry{label(*bytes), static_cast<double>(raw(*bytes))} : unknown();
}

Entry Entry::count(double count) {
    return {countLabel(static_cast<uint64_t>(count < 1 ? std::ceil(count) : std::round(count))), count};
}

Entry Entry::change(double change, analysis::Unit unit) {
    change = std::round(change);
    return {(change > 0 ? "+" : change < 0 ? "−" : "") + label(formatAmount(std::abs(change), unit)), change};
}

}  // namespace heapscape::viewer
