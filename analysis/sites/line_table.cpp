#include "analysis/sites/line_table.h"

#include <map>

#include "formats/pointer_scan.h"

namespace heapscape::analysis {

LineTable::LineTable(const Stacks& stacks, const std::vector<std::string>& skipFrames) {
    for (const Module& module : stacks.modules) modules_.emplace_back(module.path);
    tsl::robin_map<std::string, uint32_t> numbers;
    std::map<std::tuple<uint32_t, std::string, uint32_t, LineRole>, SiteId> places;
    for (uint32_t id = 0; id < stacks.frames.size(); ++id) {
        const ModuleTraits& module = moduleOf(stacks.frames[id]);
        const bool isNamed = !stacks.frames[id].lines.empty();
        // As with a library's lines, the innermost is then the site, and none is taken for a wrapper.
        const bool isKind = stacks.module(stacks.frames[id].module).path == kKindsModule;
        firstLines_.push_back(lines_.size());
        uint32_t position = 0;
        for (const SourceLine& line : stacks.linesOf(FrameId{id})) {
            const auto skips = [&](const std::string& part) {
                return !part.empty() && line.function.find(part) != std::string::npos;
            };
            const LineRole role = std::ranges::any_of(skipFrames, skips) ? LineRole::Allocator
                                  : isKind                               ? LineRole::Library
                                  : isNamed                              ? roleOfLine(line, module)
                                                                         : roleOfUnnamed(module);
            const auto [number, isNew] = numbers.try_emplace(line.function, functions_.size());
            if (isNew) functions_.push_back(line.function);
            SiteId site{FrameId{id}, position++};
            const bool isScript = module.language != Language::Native;
            // Without line numbers, every call in a module is a place of its own.
            if (line.line != 0 || isScript)
                site = places.try_emplace({number->second, line.file, line.line, role}, site).first->second;
            lines_.push_back({site, number->second, stacks.frames[id].module, role, isNamed,
                              isNamed && !isScript && soundsLikeAllocator(line.function), isScript,
                              line.line != 0});
        }
    }
    firstLines_.push_back(lines_.size());
}

std::span<const LineTable::Line> LineTable::of(FrameId frame) const {
    const size_t known = raw(frame) + size_t{1} < firstLines_.size() ? raw(frame) : 0;
    return std::span(lines_).subspan(firstLines_[known], firstLines_[known + 1] - firstLines_[known]);
}

const LineTable::Line& LineTable::at(SiteId position) const {
    const std::span<const Line> lines = of(position.frame);
    return lines[std::min<size_t>(position.line, lines.size() - 1)];
}

const ModuleTraits& LineTable::moduleOf(const Frame& frame) const {
    return modules_[raw(frame.module) < modules_.size() ? raw(frame.module) : 0];
}

}  // namespace heapscape::analysis
