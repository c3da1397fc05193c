#include "formats/store/stack_interner.h"

#include <utility>

namespace heapscape {

ModuleId StackInterner::module(const Module& module) {
    const auto [entry, isNew] =
        modules_.try_emplace({module.path, module.buildId}, static_cast<ModuleId>(modules_.size() + 1));
    if (isNew) batch_.modules.emplace_back(entry->second, module);
    return entry->second;
}

FrameId StackInterner::frame(const Frame& frame, uint64_t place) {
    const auto [entry, isNew] =
        frames_.try_emplace({frame.module, place}, static_cast<FrameId>(frames_.size() + 1));
    if (isNew) batch_.frames.emplace_back(entry->second, frame);
    return entry->second;
}

FrameId StackInterner::frame(Language language, const SourceLine& line) {
    const std::hash<std::string> hash;
    const uint64_t place = mix(mix(hash(line.function) + line.line) ^ hash(line.file));
    return frame({module({std::string(modulePathOf(language))}), 0, {line}}, place);
}

FrameId StackInterner::unnamedFrame(Language language, uint64_t address) {
    return frame({module({std::string(modulePathOf(language))}), address}, frames_.size());
}

StackId StackInterner::stack(StackId parent, FrameId frame) {
    const auto next = static_cast<StackId>(nodes_.size() + raw(StackId::CutShort) + 1);
    const auto [entry, isNew] = nodes_.try_emplace(uint64_t{raw(parent)} << 32 | raw(frame), next);
    if (isNew) {
        if (batch_.nodes.empty()) batch_.firstNode = next;
        batch_.nodes.push_back({parent, frame});
    }
    return entry->second;
}

NewStacks StackInterner::takeNew() {
    return std::exchange(batch_, {});
}

}  // namespace heapscape
