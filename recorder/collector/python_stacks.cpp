#include "recorder/collector/python_stacks.h"

#include <fmt/format.h>

#include "formats/properties.h"

namespace heapscape::recorder {
namespace {

// A program that compiles new code all the time must not take the collector's memory with it.
constexpr size_t kMostPythonCodeBytes = 256 << 20;

}  // namespace

void PythonStacks::notice(const LoadedModule& module) {
    const RuntimeSigns& signs = module.file->runtimes();
    if (!runtime_ && signs.pythonRuntime) runtime_ = module.bias + *signs.pythonRuntime;
    if (!codeType_ && signs.pythonCodeType) codeType_ = module.bias + *signs.pythonCodeType;
    if (!signs.python || std::exchange(hasInterpreter_, true)) return;
    const PythonBuild& build = *signs.python;
    if (!build.layout || !runtime_ || !codeType_) {
        property::addWarning(
            stream_.properties,
            fmt::format(
                "Stacks have no Python frames: the interpreter's version is {}, and Heapscape can read "
                "CPython {}.",
                build.version.name(), knownPythonVersions()));
        return;
    }
    lineTable_ = lineTableOf(build.version);
    for (size_t i = 0; i < std::min(build.loop.size(), loop_.size()); ++i)
        loop_[i] = {build.loop[i].begin + Bytes{module.bias}, build.loop[i].end + Bytes{module.bias}};
    probe::PythonLayout layout = *build.layout;
    layout.module = module.range;
    layout.interpreters += *runtime_;
    layout.codeType = *codeType_;
    shared_.python = layout;
    shared_.hasPython.store(true, std::memory_order_release);
}

void PythonStacks::learnCode(const Record& record) {
    const auto fields = record.as<probe::PythonCodeRecord>();
    if (code_.contains(fields.key)) return;
    if (codeBytes_ > kMostPythonCodeBytes) {
        property::addWarning(
            stream_.properties,
            "The program made more Python code than Heapscape keeps, so later stacks are cut short.");
        return;
    }
    std::span<const uint64_t> rest = record.wordsAfter<probe::PythonCodeRecord>();
    const auto take = [&](size_t bytes) {
        if (bytes > rest.size_bytes()) throw BrokenRing();
        const std::string_view part(reinterpret_cast<const char*>(rest.data()), bytes);
        rest = rest.subspan((bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t));
        return part;
    };
    PythonCode code{pythonTextAsUtf8(take(fields.nameBytes), fields.nameLetterBytes),
                    pythonTextAsUtf8(take(fields.fileBytes), fields.fileLetterBytes), fields.firstLine,
                    std::string(take(fields.tableBytes))};
    if (code.name.empty()) code.name = "(unnamed)";
    codeBytes_ += sizeof code + code.name.size() + code.file.size() + code.lineTable.size();
    code_.emplace(fields.key, std::move(code));
}

FrameId PythonStacks::frameOf(StackInterner& stacks, uint64_t code, int32_t offset) {
    const uint64_t place = mix(code + static_cast<uint64_t>(offset));
    if (const auto known = frames_.find(place); known != frames_.end()) return known->second;
    const auto found = code_.find(code);
    if (found == code_.end()) return FrameId::None;
    const PythonCode& source = found->second;
    return frames_[place] =
               stacks.frame(Language::Python, {source.name, source.file, source.lineAt(offset, lineTable_)});
}

}  // namespace heapscape::recorder
