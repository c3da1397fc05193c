#include "formats/export/folded.h"

#include <algorithm>

#include "formats/text.h"

namespace heapscape::exporting {
namespace {

// The format has no escapes: ";" parts the frames, and a space before a final number starts a column.
std::string foldedName(std::string_view function) {
    std::string name = printable(function);
    std::ranges::replace(name, ';', ':');
    const size_t beforeNumber = name.find_last_not_of("0123456789.");
    if (beforeNumber != std::string::npos && name[beforeNumber] == ' ') name[beforeNumber] = '_';
    return name;
}

// Each of the frame's functions, outermost first, with ";" after it.
std::string foldedFrame(const Stacks& stacks, FrameId frame) {
    const std::vector<SourceLine> lines = stacks.linesOf(frame);
    std::string text;
    for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
        text += foldedName(line->function) + (line == lines.rbegin() ? ";" : "_[i];");
    }
    return text;
}

}  // namespace

void writeFolded(Output& out, const Stacks& stacks, const StackTable& table) {
    std::map<FrameId, std::string> frames;
    std::map<std::string, uint64_t> weights;  // calls on different lines of a function merge here
    for (const StackRow& row : table) {
        if (row.bytes == 0) continue;
        std::string stack;
        for (auto frame = row.frames.rbegin(); frame != row.frames.rend(); ++frame) {
            std::string& text = frames[*frame];
            if (text.empty()) text = foldedFrame(stacks, *frame);
            stack += text;
        }
        stack.pop_back();
        weights[stack] += row.bytes;
    }
    for (const auto& [stack, bytes] : weights) out.print("{} {}\n", stack, bytes);
}

}  // namespace heapscape::exporting
