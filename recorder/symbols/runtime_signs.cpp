#include "recorder/symbols/runtime_signs.h"

#include <gelf.h>

#include <cstring>

#include "formats/unseen_allocators.h"
#include "recorder/symbols/cold_part.h"
#include "recorder/symbols/module_file.h"

namespace heapscape::recorder {
namespace {

constexpr std::string_view kPythonLoop = "_PyEval_EvalFrameDefault";
constexpr std::string_view kPythonRuntime = "_PyRuntime";
constexpr std::string_view kPythonCodeType = "PyCode_Type";
constexpr std::string_view kPythonVersion = "Py_Version";
// Before 3.11 a version is known only by a function that it was the first to have.
constexpr std::string_view kNewInPython310 = "PyIter_Send";
constexpr std::string_view kNewInPython39 = "PyFrame_GetBack";
constexpr std::string_view kV8Export = findUnseenAllocator("v8")->symbols[0];
constexpr std::string_view kJvmExport = findUnseenAllocator("jvm")->symbols[0];

using Exports = std::map<std::string_view, AddressRange>;

// Those of `wanted` that the file defines.
Exports exportsAmong(const Descriptor& file, std::initializer_list<std::string_view> wanted) {
    constexpr uint64_t kLargestTable = 256 << 20;
    const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_begin(file.get(), ELF_C_READ, nullptr), elf_end);
    Exports found;
    GElf_Shdr header;
    GElf_Shdr names;
    for (Elf_Scn* section = nullptr; elf && (section = elf_nextscn(elf.get(), section)) != nullptr;) {
        if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNSYM) continue;
        if (gelf_getshdr(elf_getscn(elf.get(), header.sh_link), &names) == nullptr ||
            std::max(header.sh_size, names.sh_size) > kLargestTable)
            break;
        Elf_Data* data = elf_getdata(section, nullptr);
        GElf_Sym symbol;
        for (int i = 0; data != nullptr && gelf_getsym(data, i, &symbol) != nullptr; ++i) {
            const char* name = elf_strptr(elf.get(), header.sh_link, symbol.st_name);
            if (name == nullptr || symbol.st_shndx == SHN_UNDEF) continue;
            if (const auto* match = std::ranges::find(wanted, std::string_view(name)); match != wanted.end())
                found[*match] = {Address{symbol.st_value}, Address{symbol.st_value + symbol.st_size}};
        }
        break;
    }
    return found;
}

std::vector<uint64_t> wordsOf(const ModuleFile& file, AddressRange symbol, size_t count) {
    const std::vector<uint8_t> bytes = file.copyOf(raw(symbol.begin), count * sizeof(uint64_t));
    std::vector<uint64_t> words(count);
    if (!bytes.empty()) std::memcpy(words.data(), bytes.data(), bytes.size());
    return words;
}

PythonVersion pythonVersionOf(const ModuleFile& file, const Exports& exports) {
    if (exports.contains(kPythonVersion))
        return PythonVersion{static_cast<uint32_t>(wordsOf(file, exports.at(kPythonVersion), 1).front())};
    return exports.contains(kNewInPython310)  ? PythonVersion::released(10)
           : exports.contains(kNewInPython39) ? PythonVersion::released(9)
                                              : PythonVersion{};
}

PythonBuild describePython(const ModuleFile& file, const Exports& exports) {
    PythonBuild build{pythonVersionOf(file, exports), {}, {exports.at(kPythonLoop)}};
    if (!exports.contains(kPythonRuntime) || !exports.contains(kPythonCodeType)) return build;
    build.layout = layoutOf(build.version, wordsOf(file, exports.at(kPythonRuntime), kPublishedPythonWords));
    if (const std::optional<AddressRange> cold = coldPartOf(file, build.loop.front()))
        build.loop.push_back(*cold);
    return build;
}

}  // namespace

RuntimeSigns findRuntimes(const ModuleFile& file) {
    const Exports exports =
        exportsAmong(file.descriptor(), {kPythonLoop, kPythonRuntime, kPythonCodeType, kPythonVersion,
                                         kNewInPython310, kNewInPython39, kGoExport, kV8Export, kJvmExport});
    const auto addressOf = [&](std::string_view name) {
        return exports.contains(name) ? std::optional(raw(exports.at(name).begin)) : std::nullopt;
    };
    return {exports.contains(kPythonLoop) ? std::optional(describePython(file, exports)) : std::nullopt,
            addressOf(kPythonRuntime),
            addressOf(kPythonCodeType),
            addressOf(kGoExport),
            exports.contains(kV8Export),
            exports.contains(kJvmExport)};
}

}  // namespace heapscape::recorder
