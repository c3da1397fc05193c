#include "formats/allocator_settings.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <cstring>

#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape {
namespace {

bool contains(const Versions& versions, const std::string& version) {
    if (version.empty()) return versions.end == nullptr;
    return (versions.first == nullptr || strverscmp(version.c_str(), versions.first) >= 0) &&
           (versions.end == nullptr || strverscmp(version.c_str(), versions.end) < 0);
}

// Allocators take hexadecimal too, and several spellings of a switch.
std::optional<int64_t> numberIn(const std::string& value) {
    for (const char* yes : {"true", "t", "yes", "y", "on"}) {
        if (strcasecmp(value.c_str(), yes) == 0) return 1;
    }
    for (const char* no : {"false", "f", "no", "n", "off"}) {
        if (strcasecmp(value.c_str(), no) == 0) return 0;
    }
    char* end = nullptr;
    const int64_t number = std::strtoll(value.c_str(), &end, 0);
    return !value.empty() && *end == '\0' ? std::optional(number) : std::nullopt;
}

bool achieves(const AllocatorOption& option, const std::string& value, const std::string& wanted) {
    const std::optional<int64_t> has = numberIn(value);
    const std::optional<int64_t> needs = numberIn(wanted);
    if (!has || !needs) return value == wanted;
    return has == needs || (option.least >= 0 && *has >= option.least && has < needs);
}

}  // namespace

AllocatorSettings::AllocatorSettings(std::string_view allocator, std::string_view version,
                                     const std::vector<std::string>& environment, std::string_view prefix)
    : allocator_(knownAllocator(allocator)),
      version_(version.substr(std::min(version.find_first_of("0123456789"), version.size()))),
      prefix_(prefix) {
    for (const std::string& setting : environment) {
        const size_t equals = setting.find('=');
        if (equals != std::string::npos) environment_[setting.substr(0, equals)] = setting.substr(equals + 1);
    }
}

AllocatorSettings::AllocatorSettings(const StreamInfo& stream)
    : AllocatorSettings(
          stream.allocator, property::text(stream.properties, property::kAllocatorVersion).value_or(""),
          split(property::text(stream.properties, property::kAllocatorSettings).value_or(""), '\n'),
          prefixOf(stream)) {}

void AllocatorSettings::follow(const Note& note) {
    if (note.kind != NoteKind::Tuning || allocator_ == nullptr) return;
    const bool writesControl = note.text.starts_with("mallctl ") && note.size != Bytes{};
    // "mallctl arena.0.dirty_decay_ms" sets dirty_decay_ms.
    const std::string control = note.text.substr(note.text.find_last_of(" .") + 1);
    for (const AllocatorOption& option : allocator_->options) {
        if (note.text == "mallopt" && option.mallopt != 0 &&
            option.mallopt == static_cast<int>(raw(note.address)))
            setByCalls_[option.name] = std::to_string(static_cast<int>(note.value));
        if (writesControl && control == option.name) {
            const bool isSwitch = note.size == Bytes{sizeof(bool)};
            setByCalls_[option.name] = isSwitch ? (note.value != 0 ? "true" : "false")
                                                : std::to_string(static_cast<int64_t>(note.value));
        }
    }
}

std::optional<std::string> AllocatorSettings::chosen(std::string_view option) const {
    if (allocator_ == nullptr) return std::nullopt;
    if (const auto value = property::text(setByCalls_, option)) return std::string(*value);
    std::optional<std::string> value;
    if (const AllocatorOption* known = find(option); known != nullptr && known->variable != nullptr) {
        if (const auto own = property::text(environment_, known->variable); own && !own->empty())
            value = *own;
    }
    const std::string start = startInList(option);
    for (const std::string& item : listed()) {
        if (item.starts_with(start)) value = item.substr(start.size());
    }
    return value;
}

std::optional<std::string> AllocatorSettings::current(std::string_view option) const {
    if (std::optional<std::string> value = chosen(option)) return value;
    const AllocatorOption* known = find(option);
    if (known == nullptr || known->byDefault == nullptr) return std::nullopt;
    const auto stopsIt = [&](const AllocatorOption& other) {
        return other.stopsAdapting && chosen(other.name);
    };
    if (known->adapts && std::ranges::none_of(allocator_->options, stopsIt)) return std::nullopt;
    return known->byDefault;
}

bool AllocatorSettings::isInForce(Purpose purpose) const {
    const Remedy* cure = remedyFor(purpose);
    if (cure == nullptr) return false;
    const std::optional<std::string> value = current(cure->option);
    return value && achieves(*find(cure->option), *value, cure->value);
}

std::optional<std::string> AllocatorSettings::remedy(Purpose purpose) const {
    const Remedy* cure = remedyFor(purpose);
    if (cure == nullptr || isInForce(purpose)) return std::nullopt;
    return assignment(cure->option, cure->value);
}

std::string AllocatorSettings::assignment(std::string_view option, std::string_view value) const {
    const AllocatorOption* known = find(option);
    if (known == nullptr) return {};
    const std::string start = startInList(option);
    std::vector<std::string> items = listed();
    const bool wasListed =
        std::erase_if(items, [&](const std::string& item) { return item.starts_with(start); }) != 0;
    if (known->variable != nullptr && !wasListed)
        return std::string(known->variable) + "=" + std::string(value);
    items.push_back(start + std::string(value));
    return withPrefix(prefix_, allocator_->list.variable) + "=" +
           joined(items, {&allocator_->list.between, 1});
}

std::vector<std::string> AllocatorSettings::assignments(const std::vector<OptionValue>& options) const {
    AllocatorSettings changed = *this;
    std::vector<std::string> lines;
    for (const OptionValue& wanted : options) {
        const AllocatorOption* known = find(wanted.option);
        if (known == nullptr) return {};
        const std::optional<std::string> value = current(wanted.option);
        if (value && achieves(*known, *value, wanted.value)) continue;
        const std::string line = changed.assignment(wanted.option, wanted.value);
        const size_t equals = line.find('=');
        changed.environment_[line.substr(0, equals)] = line.substr(equals + 1);
        std::erase_if(lines,
                      [&](const std::string& old) { return old.starts_with(line.substr(0, equals + 1)); });
        lines.push_back(line);
    }
    return lines;
}

const AllocatorOption* AllocatorSettings::find(std::string_view option) const {
    if (allocator_ == nullptr) return nullptr;
    for (const AllocatorOption& known : allocator_->options) {
        if (option == known.name && contains(known.versions, version_)) return &known;
    }
    return nullptr;
}

const Remedy* AllocatorSettings::remedyFor(Purpose purpose) const {
    if (allocator_ == nullptr) return nullptr;
    for (const Remedy& cure : allocator_->remedies) {
        if (cure.purpose == purpose && find(cure.option) != nullptr) return &cure;
    }
    return nullptr;
}

std::vector<std::string> AllocatorSettings::listed() const {
    const OptionList& list = allocator_->list;
    if (list.variable == nullptr) return {};
    return split(property::text(environment_, withPrefix(prefix_, list.variable)).value_or(""), list.between);
}

std::string AllocatorSettings::startInList(std::string_view option) const {
    return allocator_->list.prefix + std::string(option) + allocator_->list.beforeValue;
}

std::string withPrefix(std::string_view prefix, std::string_view variable) {
    std::string name;
    for (const char letter : prefix)
        name += static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    return name.append(variable);
}

std::string prefixOf(const StreamInfo& stream) {
    const std::string prefix(property::text(stream.properties, property::kAllocatorPrefix).value_or(""));
    const auto isPlain = [](unsigned char letter) { return letter == '_' || std::isalnum(letter) != 0; };
    return stream.allocator == "jemalloc" && std::ranges::all_of(prefix, isPlain) ? prefix : "";
}

std::vector<std::string> knownAllocators() {
    std::vector<std::string> names;
    for (const KnownAllocator& known : kAllocators) names.emplace_back(known.name);
    return names;
}

}  // namespace heapscape
