// Every line of a trace's frames, with its role.
#pragma once

#include <span>

#include "analysis/sites/line_roles.h"
#include "analysis/sites/sites.h"

namespace heapscape::analysis {

class LineTable {
public:
    struct Line {
        SiteId site;  // the first frame that has this line of source names it, however often it was inlined
        uint32_t function;  // equal for equal names
        ModuleId module;
        LineRole role;
        bool isNamed;
        bool soundsLikeAllocator;
        bool isScript;  // and no machine code of a module
        bool hasSource;
    };

    // Functions whose names contain one of `skipFrames` count as allocators.
    LineTable(const Stacks& stacks, const std::vector<std::string>& skipFrames);

    // Innermost first, and never empty. An id from a damaged trace reads as the blank entry.
    std::span<const Line> of(FrameId frame) const;
    const Line& at(SiteId position) const;
    const ModuleTraits& moduleOf(const Frame& frame) const;
    const std::vector<std::string>& functions() const { return functions_; }

private:
    std::vector<ModuleTraits> modules_;
    std::vector<std::string> functions_;
    std::vector<Line> lines_;
    std::vector<size_t> firstLines_;  // by frame, and then the end
};

}  // namespace heapscape::analysis
