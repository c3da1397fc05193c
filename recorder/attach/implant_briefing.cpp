#include "recorder/attach/implant_briefing.h"

#include <algorithm>
#include <sstream>

#include "formats/allocator_settings.h"
#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/attach/implant_file.h"
#include "recorder/collector/linked_heaps.h"
#include "recorder/shim/glibc.h"

namespace heapscape::recorder {
namespace {

template <size_t Size>
void fillField(char (&field)[Size], std::string_view text) {
    text.copy(field, Size - 1);
}

uint64_t pidInside(const ProcessFolder& process) {
    const std::string ids = statusField(process.text("status"), "NSpid");
    return parseCount(ids.substr(ids.rfind('\t') + 1)).value_or(static_cast<uint64_t>(process.pid()));
}

uint64_t ourUserInside(const ProcessFolder& process) {
    if (std::error_code ignored;
        process.link("ns/user") == std::filesystem::read_symlink("/proc/self/ns/user", ignored))
        return geteuid();
    std::istringstream map(process.text("uid_map"));
    for (uint64_t inside = 0, outside = 0, count = 0; map >> inside >> outside >> count;) {
        if (geteuid() - outside < count) return inside + (geteuid() - outside);
    }
    return std::strtoull(Descriptor::reading("/proc/sys/kernel/overflowuid").contents().c_str(), nullptr, 10);
}

uint64_t initialStackOf(const ProcessFolder& process) {
    constexpr size_t kFieldsAfterName = 25;
    const std::string stat = process.text("stat");
    const std::vector<std::string> fields =
        split(stat.substr(std::min(stat.rfind(')') + 2, stat.size())), ' ');
    return fields.size() > kFieldsAfterName ? std::strtoull(fields[kFieldsAfterName].c_str(), nullptr, 10)
                                            : 0;
}

std::string textBehind(const ProcessFolder& process, Address pointer) {
    const Descriptor memory = process.open("mem");
    Address text;
    char letters[1024] = {};
    const bool isThere = readMemory(memory, pointer, std::as_writable_bytes(std::span(&text, 1))) &&
                         pread(memory.get(), letters, sizeof letters - 1, static_cast<off_t>(raw(text))) > 0;
    return isThere ? letters : "";
}

void describeFromOutside(const ProcessFolder& process, const PatchTargets& targets,
                         implant::Briefing& briefing) {
    probe::Description& description = briefing.description;
    std::string settings;
    briefing.glibcAlignsHeaps = true;
    for (const std::string& variable : split(process.text("environ"), '\0')) {
        if (variable.starts_with("GLIBC_TUNABLES="))
            briefing.glibcAlignsHeaps = shim::glibc::alignsHeaps(variable.c_str());
        if (!isAllocatorSetting(variable)) continue;
        if (settings.size() + variable.size() + 1 < sizeof description.settings) {
            settings += variable + '\n';
        } else {
            ++description.settingsLeftOut;
        }
    }
    const ModuleAllocator& allocator = targets.allocator;
    if (allocator.builtInSettings != Address{}) {
        settings = withBuiltIn(
            {{property::kAllocatorSettings, settings}}, withPrefix(allocator.prefix, "MALLOC_CONF"),
            textBehind(process, allocator.builtInSettings + Bytes{targets.allocatorModule.bias}));
    }
    fillField(description.settings, settings);
    fillField(description.prefix, allocator.prefix);
    fillField(description.linkedIn,
              allocator.isOwnLibrary || allocator.allocator->kind == AllocatorKind::Glibc ? "" : "1");
    const bool isGlibc = allocator.allocator->kind == AllocatorKind::Glibc;
    const bool tellsArenas = std::ranges::any_of(allocator.entries, [](const EntryPoint& entry) {
        return entry.shape.manner == probe::Manner::Controls;
    });
    fillField(description.allocator, allocator.allocator->name);
    fillField(description.version, allocator.version);
    fillField(description.arenas, isGlibc && briefing.glibcAlignsHeaps ? "seen"
                                  : tellsArenas                        ? "inferred"
                                                                       : "");
    fillField(description.maps, isGlibc ? "inferred" : "seen");
    fillField(description.allocatorPath, targets.allocatorModule.path);
    const std::string program = process.link("exe");
    fillField(description.executable, program.substr(0, program.rfind(" (deleted)")));
    // A server that has rewritten its title pads it.
    std::string command = process.text("cmdline");
    command.erase(command.find_last_not_of('\0') + 1);
    description.commandBytes = command.size() + 1;
    command.copy(description.command, sizeof description.command);
    description.isImplanted = 1;
}

}  // namespace

std::unique_ptr<implant::Briefing> briefingFor(const ProcessFolder& process, const PatchTargets& targets,
                                               const probe::Settings& settings) {
    auto briefing = std::make_unique<implant::Briefing>();
    briefing->settings = settings;
    briefing->settings.collectorUser = ourUserInside(process);
    for (uint64_t* pid : {&briefing->settings.onlyPid, &briefing->settings.programPid}) {
        if (*pid != 0) *pid = pidInside(process);
    }
    std::ranges::copy(targets.auxiliaryVector, briefing->auxiliaryVector);
    briefing->initialStack = initialStackOf(process);
    briefing->programBias = targets.programBias;
    briefing->loaderState = raw(targets.loaderState);
    briefing->breakPlace = raw(targets.breakPlace);
    fillField(briefing->implantPath, ImplantFile::installed().path().string());
    describeFromOutside(process, targets, *briefing);
    return briefing;
}

// Each begins with the address of its arena, which lies just behind the header of that arena's first heap.
std::vector<GlibcHeap> findGlibcHeaps(const ProcessFolder& process, const Descriptor& memory) {
    using shim::glibc::kHeapAlignment;
    constexpr uint64_t kLongestHeader = 256;
    constexpr size_t kMostPlaces = 2 * implant::kMostGlibcHeaps;
    const std::string maps = process.text("maps");
    std::vector<GlibcHeap> heaps;
    std::vector<uint64_t> arenas;
    size_t places = 0;
    for (const MapEntry& entry : parseMemoryMap(maps)) {
        if (!entry.writable || !entry.isPrivate || entry.device != DeviceId::None) continue;
        for (uint64_t base = (raw(entry.range.begin) + kHeapAlignment - 1) & ~(kHeapAlignment - 1);
             base < raw(entry.range.end) && ++places < kMostPlaces && heaps.size() < implant::kMostGlibcHeaps;
             base += kHeapAlignment) {
            uint64_t arena = 0;
            uint64_t again = 0;
            const auto read = [&](uint64_t at, uint64_t& word) {
                return readMemory(memory, Address{at}, std::as_writable_bytes(std::span(&word, 1)));
            };
            if (!read(base, arena) || arena % kHeapAlignment - 1 >= kLongestHeader ||
                !read(arena & ~(kHeapAlignment - 1), again) || again != arena)
                continue;
            if (std::ranges::count(arenas, arena) == 0) arenas.push_back(arena);
            heaps.push_back(
                {Address{base}, static_cast<ArenaId>(std::ranges::find(arenas, arena) - arenas.begin() + 1)});
        }
    }
    return heaps;
}

}  // namespace heapscape::recorder
