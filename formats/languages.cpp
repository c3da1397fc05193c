#include "formats/languages.h"

#include <algorithm>

#include "formats/stacks.h"

namespace heapscape {
namespace {

// "python3.11", "python" or "libpython3.13t.so.1.0".
bool isCPython(std::string_view path) {
    std::string_view file = path.substr(path.rfind('/') + 1);
    if (file.starts_with("lib")) file.remove_prefix(3);
    return file == "python" || file.starts_with("python3");
}

}  // namespace

bool hasPythonFrames(const Stacks& stacks) {
    return std::ranges::any_of(
        stacks.modules, [](const Module& module) { return languageOf(module.path) == Language::Python; });
}

// A stack that has no Python frame keeps all of its own, and shares its outer nodes with those that have. So
// a Python frame is given a parent further out, and a frame of the interpreter inside it becomes its caller.
void foldInterpreterFrames(Stacks& stacks) {
    enum class Whose : uint8_t { Other, Script, Interpreter };
    std::vector<Whose> modules;
    for (const Module& module : stacks.modules) {
        modules.push_back(languageOf(module.path) == Language::Python ? Whose::Script
                          : isCPython(module.path)                    ? Whose::Interpreter
                                                                      : Whose::Other);
    }
    std::vector<bool> hasScript(stacks.nodes.size());
    // For each node, the innermost one of its stack that is not the interpreter's.
    std::vector<StackId> kept{StackId::None, StackId::CutShort};
    for (auto id = static_cast<uint32_t>(kept.size()); id < stacks.nodes.size(); ++id) {
        StackNode& node = stacks.nodes[id];
        const Whose whose = modules[raw(stacks.frame(node.frame).module)];
        const StackId outer = kept[raw(node.parent)];
        kept.push_back(whose == Whose::Interpreter ? outer : StackId{id});
        hasScript[id] = whose == Whose::Script || hasScript[raw(node.parent)];
        if (hasScript[id])
            node = whose == Whose::Interpreter ? stacks.nodes[raw(outer)] : StackNode{outer, node.frame};
    }
}

}  // namespace heapscape
