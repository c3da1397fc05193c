#include "analysis/base/wording.h"

#include <fmt/format.h>

#include "formats/text.h"

namespace heapscape::analysis {
std::string counted(uint64_t count, const std::string& one, const std::string& several) {
    return formatCount(count) + " " + (count == 1 ? one : several.empty() ? one + "s" : several);
}

std::string threadName(const ThreadInfo& thread) {
    constexpr size_t kLongestName = 32;
    const std::string name = thread.name.empty() ? "" : " (" + printable(thread.name, kLongestName) + ")";
    return "thread " + std::to_string(thread.systemId) + name;
}

std::string percent(Bytes part, Bytes whole) {
    if (whole == Bytes{}) return "-";
    return fmt::format("{:.0f}%", 100 * static_cast<double>(raw(part)) / static_cast<double>(raw(whole)));
}

std::string withMargin(Bytes bytes, Bytes margin) {
    if (margin == Bytes{}) return formatBytes(bytes);
    if (margin >= bytes) return fmt::format("~{} (rough)", formatBytes(bytes));
    return fmt::format("~{} ±{}", formatBytes(bytes),
                       percent(std::max(margin, Bytes{raw(bytes) / 100}), bytes));
}

}  // namespace heapscape::analysis
