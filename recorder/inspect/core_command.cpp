#include "recorder/inspect/core_command.h"

#include <elf.h>

#include <algorithm>

#include "formats/allocators.h"

namespace heapscape::recorder {
namespace {

// The kernel's limit, for arguments and environment together.
constexpr uint64_t kMostCommandBytes = 6 << 20;

std::optional<Address> findAuxiliaryVector(const CoreContents& core, MemoryReader& memory,
                                           AddressRange stack) {
    const auto first = plainAt<std::array<uint64_t, 4>>(core.auxiliaryVector, 0);
    for (Address at{raw(stack.end) / 8 * 8}; first && at > stack.begin; at = at - Bytes{8}) {
        if (memory.get<std::array<uint64_t, 4>>(at) == first) return at;
    }
    return std::nullopt;
}

std::string commandText(MemoryReader& memory, Address at, uint64_t& budget) {
    std::string text;
    for (char next = 0; budget != 0 && (next = memory.get<char>(at).value_or(0)) != 0;
         at += Bytes{1}, --budget)
        text += next;
    return text;
}

}  // namespace

std::optional<CoreCommand> findCommand(const CoreContents& core, const ProcessImage& image) {
    const Address random{core.auxiliary(AT_RANDOM)};  // of bytes just above the vector
    const ImageMapping* stack = image.mappingAt(random);
    if (stack == nullptr) return std::nullopt;
    const Address lowest = random - std::min(random - stack->range.begin, Bytes{kMostCommandBytes});
    MemoryReader memory(image);
    const std::optional<Address> vector = findAuxiliaryVector(core, memory, {lowest, random});
    if (!vector) return std::nullopt;

    // Below the vector, argc is the first word that is neither null nor a pointer.
    Address at = *vector;
    uint64_t count = 0;
    do {
        if (at <= lowest) return std::nullopt;
        at = at - Bytes{8};
        count = memory.word(at).value_or(0);
    } while (count == 0 || count >= raw(*vector - at) / 8);

    CoreCommand command;
    uint64_t budget = kMostCommandBytes;
    for (uint64_t index = 0; (at += Bytes{8}) < *vector; ++index) {
        std::string text = commandText(memory, memory.pointer(at).value_or(Address{}), budget);
        if (index < count) {
            command.arguments.push_back(std::move(text));
        } else if (isAllocatorSetting(text)) {
            command.allocatorSettings.push_back(std::move(text));
        }
    }
    // A program that sets its title writes it over the arguments, which are stale from then on.
    const std::string& title = command.arguments.front();
    if (title.find(' ') != std::string::npos &&
        core.shortCommand.find_first_not_of(' ', title.size()) == std::string::npos)
        command.arguments.resize(1);
    return command;
}

}  // namespace heapscape::recorder
