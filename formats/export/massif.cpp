#include "formats/export/massif.h"

#include <algorithm>

#include "formats/text.h"

namespace heapscape::exporting {
namespace {

constexpr size_t kMaxDepth = 200;  // Massif's own limit

// The root is the allocator, and a node's children are its callers.
class CallerTree {
public:
    CallerTree(const Stacks& stacks, const StackTable& table) : stacks_(stacks) {
        nodes_.push_back({.text = "(heap allocation functions) malloc/new/new[], --alloc-fns, etc."});
        for (const StackRow& row : table) {
            if (row.bytes != 0) add(row);
        }
    }

    void write(Output& out, size_t index = 0, size_t depth = 0) const {
        const Node& node = nodes_[index];
        std::vector<size_t> callers;
        uint64_t unexplained = node.bytes;
        for (const auto& [text, caller] : node.callers) {
            callers.push_back(caller);
            unexplained -= nodes_[caller].bytes;
        }
        std::ranges::stable_sort(callers, std::greater{},
                                 [&](size_t caller) { return nodes_[caller].bytes; });
        // Children must add up to their parent, even where some stacks end here and others go on.
        const bool hasRest = !callers.empty() && unexplained != 0;
        out.print("{:{}}n{}: {} {}\n", "", depth, callers.size() + (hasRest ? 1 : 0), node.bytes, node.text);
        for (const size_t caller : callers) write(out, caller, depth + 1);
        if (hasRest) out.print("{:{}}n0: {} 0x0: (no caller)\n", "", depth + 1, unexplained);
    }

private:
    struct Node {
        std::string_view text;
        uint64_t bytes = 0;
        std::map<std::string_view, size_t> callers{};
    };

    void add(const StackRow& row) {
        size_t at = 0;
        size_t depth = 0;
        nodes_[at].bytes += row.bytes;
        for (const FrameId frame : row.frames) {
            for (const std::string& text : textsOf(frame)) {
                if (++depth > kMaxDepth) return;
                at = nodes_[at].callers.try_emplace(text, nodes_.size()).first->second;
                if (at == nodes_.size()) nodes_.push_back({.text = text});
                nodes_[at].bytes += row.bytes;
            }
        }
    }

    const std::vector<std::string>& textsOf(FrameId id) {
        std::vector<std::string>& texts = texts_[id];
        if (!texts.empty()) return texts;
        const Frame& frame = stacks_.frame(id);
        const std::string& module = stacks_.module(frame.module).path;
        for (const SourceLine& line : stacks_.linesOf(id)) {
            std::string text = fmt::format("0x{:X}: {}", frame.offset, line.function);
            if (!line.file.empty()) {
                text += fmt::format(" ({}:{})", line.file.substr(line.file.rfind('/') + 1), line.line);
            } else if (!module.empty()) {
                text += fmt::format(" (in {})", module);
            }
            texts.push_back(printable(text));
        }
        return texts;
    }

    const Stacks& stacks_;
    std::map<FrameId, std::vector<std::string>> texts_;
    std::vector<Node> nodes_;
};

}  // namespace

void writeMassif(Output& out, const Stacks& stacks, const StreamInfo& stream,
                 std::span<const MassifPoint> points) {
    // Times are whole milliseconds, too coarse for a short run. Events then stand in for instructions.
    const bool timed = points.back().time >= milliseconds(kMassifPoints);
    out.print("desc: exported by Heapscape{}{}\ncmd: {}\ntime_unit: {}\n", sampleSuffix(stream),
              timed ? "" : "; time counts allocator calls", commandLine(stream), timed ? "ms" : "i");
    size_t number = 0;
    Nanoseconds time;
    for (const MassifPoint& point : points) {
        // A page sample's instant can be timed before the last tick, and ms_print needs times in order.
        time = std::max(time, point.time);
        out.print("#-----------\nsnapshot={}\n#-----------\ntime={}\n", number++,
                  timed ? raw(time) / raw(milliseconds(1)) : raw(point.event));
        out.print("mem_heap_B={}\nmem_heap_extra_B={}\nmem_stacks_B=0\n", raw(point.live),
                  raw(point.padding));
        out.print("heap_tree={}\n", point.isPeak ? "peak" : point.stacks ? "detailed" : "empty");
        if (point.stacks) CallerTree(stacks, *point.stacks).write(out);
    }
}

}  // namespace heapscape::exporting
