#include "recorder/attach/patch_targets.h"

#include <fmt/format.h>
#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "formats/hash.h"
#include "formats/text.h"
#include "recorder/attach/implant_file.h"
#include "recorder/attach/module_code.h"
#include "recorder/launch/program.h"
#include "recorder/system/access.h"

namespace heapscape::recorder {
namespace {

constexpr size_t kMostLoadedModules = 4096;

template <typename Plain>
std::optional<Plain> plainAtAddress(const Descriptor& memory, uint64_t address) {
    Plain value{};
    return readMemory(memory, Address{address}, std::as_writable_bytes(std::span(&value, 1)))
               ? std::optional(value)
               : std::nullopt;
}

std::string baseNameOf(std::string_view path) {
    return printable(path.substr(path.rfind('/') + 1));
}

bool isCLibrary(const std::string& path) {
    const std::string name = baseNameOf(path);
    return name.starts_with("libc.so") || name.starts_with("libc-2") || name.starts_with("ld-");
}

struct MappedModule {
    std::string path;
    uint64_t bias;
    Descriptor file;

    std::string reopenable() const { return fmt::format("/proc/self/fd/{}", file.get()); }
    PatchedModule placed(AddressRange extent) const {
        return {path, bias, {extent.begin + Bytes{bias}, extent.end + Bytes{bias}}};
    }
};

// The process's modules in the order in which the loader looks for a name, so the program first.
class ModuleList {
public:
    ModuleList(const ProcessFolder& process, PatchTargets& targets)
        : process_(process), memory_(openMemory(process)), maps_(process.text("maps")) {
        readAuxiliaryVector(targets.auxiliaryVector);
        const uint64_t headers = targets.auxiliaryVector[AT_PHDR];
        const uint64_t dynamic = readProgramHeaders(targets);
        add(headers, targets.programBias);
        // A static program may have such a list too, once it has started.
        if (targets.auxiliaryVector[AT_BASE] != 0) targets.loaderState = findLoaderState(dynamic);
        const auto state = plainAtAddress<r_debug>(memory_, raw(targets.loaderState));
        if (targets.auxiliaryVector[AT_BASE] != 0 && !state)
            throw Refusal(process.subject(), "it is still being loaded", "try again");
        auto next = state ? reinterpret_cast<uintptr_t>(state->r_map) : 0;
        for (size_t i = 0; i < kMostLoadedModules; ++i) {
            const auto object = plainAtAddress<link_map>(memory_, next);
            if (!object) break;
            if (i != 0) add(reinterpret_cast<uintptr_t>(object->l_ld), object->l_addr);
            next = reinterpret_cast<uintptr_t>(object->l_next);
        }
        if (modules.empty()) throw Refusal(process.subject(), "its program was not found in it", "try again");
    }

    std::vector<MappedModule> modules;

private:
    void readAuxiliaryVector(std::vector<uint64_t>& values) const {
        // A 32-bit process has other entries, which would be read as nonsense.
        const Descriptor program = process_.open("exe");
        if (char ident[EI_NIDENT] = {};
            pread(program.get(), ident, sizeof ident, 0) == sizeof ident && ident[EI_CLASS] != ELFCLASS64)
            throw Refusal(process_.subject(), "it is a 32-bit program",
                          "only 64-bit programs can be recorded");
        values.resize(std::extent_v<decltype(implant::Briefing::auxiliaryVector)>);
        const std::string text = process_.text("auxv");
        for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= text.size(); at += sizeof(Elf64_auxv_t)) {
            Elf64_auxv_t entry;
            std::memcpy(&entry, &text[at], sizeof entry);
            if (entry.a_type < values.size()) values[entry.a_type] = entry.a_un.a_val;
        }
    }

    // Returns the address of the dynamic section.
    uint64_t readProgramHeaders(PatchTargets& targets) const {
        const uint64_t headers = targets.auxiliaryVector[AT_PHDR];
        Elf64_Ehdr file{};
        if (pread(process_.open("exe").get(), &file, sizeof file, 0) != sizeof file) {
            throw Refusal(process_.subject(), "its program cannot be read",
                          "run heapscape as a user who may read that");
        }
        targets.programBias = targets.auxiliaryVector[AT_ENTRY] - file.e_entry;
        for (uint64_t i = 0; i < file.e_phnum; ++i) {
            const auto part = plainAtAddress<Elf64_Phdr>(memory_, headers + i * sizeof(Elf64_Phdr));
            if (part && part->p_type == PT_DYNAMIC) return targets.programBias + part->p_vaddr;
        }
        return 0;
    }

    Address findLoaderState(uint64_t dynamic) const {
        for (std::optional<Elf64_Dyn> entry;
             (entry = plainAtAddress<Elf64_Dyn>(memory_, dynamic)) && entry->d_tag != DT_NULL;
             dynamic += sizeof *entry) {
            if (entry->d_tag == DT_DEBUG) return Address{entry->d_un.d_ptr};
        }
        return {};
    }

    void add(uint64_t inside, uint64_t bias) {
        const auto entry = std::ranges::find_if(
            entries_, [&](const MapEntry& it) { return it.range.contains(Address{inside}); });
        if (entry == entries_.end() || entry->device == DeviceId::None) return;
        const std::string path(entry->name.substr(0, entry->name.rfind(" (deleted)")));
        modules.push_back({path, bias, modules.empty() ? process_.open("exe") : process_.openMapped(*entry)});
    }

    const ProcessFolder& process_;
    const Descriptor memory_;
    const std::string maps_;
    const std::vector<MapEntry> entries_ = parseMemoryMap(maps_);
};

// A static program has glibc's too, beside the one that it chose.
const ModuleAllocator* chiefOf(const std::vector<ModuleAllocator>& found) {
    const auto other = std::ranges::find_if(
        found, [](const ModuleAllocator& it) { return it.allocator->kind != AllocatorKind::Glibc; });
    return other != found.end() ? &*other : found.empty() ? nullptr : &found.front();
}

std::string whyUnpatchable(const ModuleAllocator& allocator, const std::string& path) {
    return fmt::format("calls of the {} in {} would be missed, because {}", allocator.allocator->name,
                       baseNameOf(path), allocator.obstacle);
}

void addSystemFunctions(const MappedModule& module, PatchTargets& targets,
                        std::set<probe::HookFunction>& taken) {
    const ModuleCode code(module.file, module.path);
    SystemModule found{module.placed(code.extent())};
    const std::vector<implant::SystemHook> hooks = ImplantFile::installed().systemHooksAt({});
    for (size_t i = 0; i < hooks.size(); ++i) {
        const ModuleCode::Function* function = code.functionNamed(hooks[i].name);
        if (function == nullptr || !taken.insert(hooks[i].hook).second) continue;
        found.functions.push_back({i, hooks[i].name, function->range.begin + Bytes{module.bias},
                                   code.read(function->range), code.bytesAfter(*function)});
    }
    // Without a loader's list to read, its calls tell nothing.
    if (targets.loaderState == Address{})
        std::erase_if(found.functions, [](const SystemFunction& it) { return it.name.starts_with("_dl_"); });
    if (const auto place = code.variables().find("__curbrk");
        place != code.variables().end() && targets.breakPlace == Address{})
        targets.breakPlace = place->second + Bytes{module.bias};
    if (!found.functions.empty()) targets.system.push_back(std::move(found));
}

}  // namespace

uint64_t PatchTargets::digest() const {
    uint64_t all = mix(ImplantFile::installed().digest() ^ allocatorModule.bias);
    const auto add = [&](Address address, const Code& bytes) {
        all = mix(all ^ raw(address));
        for (const uint8_t byte : bytes) all = mix(all + byte);
    };
    for (const EntryPoint& entry : allocator.entries) add(entry.address, entry.bytes);
    for (const SystemModule& module : system) {
        for (const SystemFunction& function : module.functions) add(function.address, function.bytes);
    }
    return all;
}

PatchTargets PatchTargetFinder::find(const ProcessFolder& process) {
    const auto refusal = [&](const std::string& cause) {
        return Refusal(process.subject(), cause,
                       fmt::format("to follow its memory without recording calls, run: heapscape inspect {} "
                                   "--every 10s",
                                   process.pid()));
    };
    PatchTargets targets{};
    const ModuleList list(process, targets);
    const MappedModule& program = list.modules.front();
    for (const MappedModule& module : list.modules) {
        if (baseNameOf(module.path).starts_with("libheapscape-shim") ||
            module.path.ends_with("-instrumented.so"))
            throw refusal("it was started by `heapscape record`, whose probe it still has");
        struct stat file {};
        if (fstat(module.file.get(), &file) != 0) {
            if (!isCLibrary(module.path)) continue;
            throw Refusal(process.subject(), fmt::format("its {} has been replaced", baseNameOf(module.path)),
                          "run heapscape as root with CAP_SYS_ADMIN, which can still read that");
        }
        // What the program links in is what it uses, whatever the names. Of the libraries, the first malloc
        // is.
        const bool hasMalloc = !lacksMalloc(module.reopenable());
        if (&module != &program && !hasMalloc) continue;
        const auto [known, isNew] = allocators_.try_emplace({file.st_dev, file.st_ino});
        if (isNew) known->second = findAllocators(module.file, module.path);
        const ModuleAllocator* chief = chiefOf(known->second);
        if (chief == nullptr && hasMalloc) {
            throw refusal(targets.loaderState == Address{}
                              ? "it is static, and is stripped or has no allocator that Heapscape knows"
                              : fmt::format("its malloc is in {}, and is none that Heapscape can patch",
                                            baseNameOf(module.path)));
        }
        if (chief == nullptr) continue;
        if (!chief->obstacle.empty()) throw refusal(whyUnpatchable(*chief, module.path));
        targets.allocator = *chief;
        targets.allocatorModule = module.placed(chief->extent);
        break;
    }
    if (targets.allocator.allocator == nullptr)
        throw refusal("no allocator that Heapscape knows was found in it");

    std::set<probe::HookFunction> taken;
    for (const MappedModule& module : list.modules) {
        if (isCLibrary(module.path) || targets.loaderState == Address{})
            addSystemFunctions(module, targets, taken);
    }
    return targets;
}

void requirePatchable(const std::string& program) {
    if (machine::kWhyNoPatching != nullptr) {
        throw Error(program, fmt::format("it is statically linked, and {}", machine::kWhyNoPatching),
                    "record a build that is linked dynamically, or run `heapscape inspect PID --every 10s` "
                    "beside it");
    }
    const std::vector<ModuleAllocator> found = findAllocators(Descriptor::reading(program), program);
    const ModuleAllocator* chief = chiefOf(found);
    if (chief != nullptr && chief->obstacle.empty()) return;
    throw Error(
        program,
        chief != nullptr
            ? whyUnpatchable(*chief, program)
            : "it is statically linked, and is stripped or has no allocator that Heapscape knows",
        "record a build that has its symbols, or run `heapscape inspect PID --every 10s` beside it; if "
        "it only starts other programs, put `heapscape record` in front of those");
}

}  // namespace heapscape::recorder
