#include "formats/properties.h"

#include <algorithm>

#include "formats/text.h"

namespace heapscape::property {

std::optional<std::string_view> text(const Properties& properties, std::string_view key) {
    const auto found = properties.find(key);
    if (found == properties.end()) return std::nullopt;
    return found->second;
}

std::optional<uint64_t> number(const Properties& properties, std::string_view key) {
    return parseCount(text(properties, key).value_or(""));
}

void addWarning(Properties& properties, std::string_view sentence) {
    const std::string line = printable(sentence);
    if (std::ranges::count(warnings(properties), line) == 0) properties[kWarnings] += line + '\n';
}

std::vector<std::string> warnings(const Properties& properties) {
    return split(text(properties, kWarnings).value_or(""), '\n');
}

}  // namespace heapscape::property
