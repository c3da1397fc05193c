#include "recorder/probe/environment.h"

#include <algorithm>
#include <cstring>

#include "formats/allocators.h"
#include "recorder/probe/image.h"
#include "recorder/probe/loader.h"
#include "recorder/probe/probe.h"

namespace heapscape::probe {
namespace {

enum class Loaded { No, Missing, Yes };

std::atomic<Loaded> loaded;
SleepingLock loading;
char entry[2 * PATH_MAX + 256];
const char* libraries = "";

char** arguments() {
    return reinterpret_cast<char**>(initialStack() + 1);
}

char** variables() {
    return arguments() + initialStack()[0] + 1;
}

bool parseSettings(const char* text) {
    uint64_t fields[sizeof(Settings) / sizeof(uint64_t)] = {};
    for (uint64_t& field : fields) {
        for (; *text >= '0' && *text <= '9'; ++text) field = field * 10 + static_cast<uint64_t>(*text - '0');
        if (*text++ != ' ') return false;
    }
    std::memcpy(&image.settings, fields, sizeof fields);
    if (!RegionSample::isValid(image.settings.regions)) return false;
    chooseRegions({image.settings.regions, image.settings.regionSeed});
    libraries = text;
    return true;
}

bool findSettings() {
    const char* value = startupVariable(kSettingsVariable);
    if (value == nullptr || std::strlen(kSettingsVariable) + std::strlen(value) + 2 > sizeof entry)
        return false;
    stpcpy(stpcpy(stpcpy(entry, kSettingsVariable), "="), value);
    return parseSettings(valueOf(entry, kSettingsVariable));
}

template <size_t Size>
void copyText(char (&field)[Size], const char* text) {
    if (text != nullptr) std::memcpy(field, text, strnlen(text, Size));
}

const char* pathOf(const link_map* object) {
    return object == firstObject() ? executablePath() : object->l_name;
}

void describeAllocatorIn(Description& description) {
    const AllocatorInfo allocator = describeAllocator();
    const char* path = allocator.path != nullptr ? allocator.path : pathOf(ownObject());
    copyText(description.allocator, allocator.name);
    copyText(description.version, allocator.version);
    copyText(description.arenas, allocator.arenas);
    copyText(description.maps, allocator.maps);
    copyText(description.allocatorPath, path);
    if (const Definition malloc = findFrom(firstObject(), "malloc"); malloc && malloc.object != ownObject()) {
        copyText(description.mallocOwner, pathOf(malloc.object));
    }
    constexpr std::pair<const char*, const char*> kExtensions[] = {{"mallctl", "mallctl and mallocx"},
                                                                   {"mallocx", "mallctl and mallocx"},
                                                                   {"mi_malloc", "mi_malloc and its kin"},
                                                                   {"tc_malloc", "tc_malloc and its kin"}};
    for (const auto& [name, inWords] : kExtensions) {
        const Definition found = findFrom(firstObject(), name);
        if (!found || std::strcmp(pathOf(found.object), path) == 0) continue;
        copyText(description.extensionOwner, pathOf(found.object));
        copyText(description.extensionNames, inWords);
        break;
    }
}

void describeSettings(Description& description) {
    size_t used = 0;
    for (char** variable = variables(); *variable != nullptr; ++variable) {
        const size_t length = std::strlen(*variable);
        if (!isAllocatorSetting({*variable, length})) continue;
        if (used + length + 1 >= sizeof description.settings) {
            ++description.settingsLeftOut;
            continue;
        }
        std::memcpy(description.settings + used, *variable, length);
        used += length;
        description.settings[used++] = '\n';
    }
}

}  // namespace

bool loadSettings() {
    if (loaded == Loaded::No) {
        loading.lock();
        if (loaded == Loaded::No) loaded = findSettings() ? Loaded::Yes : Loaded::Missing;
        loading.unlock();
    }
    return loaded == Loaded::Yes;
}

const char* settingsEntry() {
    return entry;
}

const char* preloadedLibraries() {
    return libraries;
}

const char* startupVariable(const char* name) {
    for (char** variable = variables(); *variable != nullptr; ++variable) {
        if (const char* value = valueOf(*variable, name)) return value;
    }
    return nullptr;
}

const char* valueOf(const char* variable, const char* name) {
    const size_t length = std::strlen(name);
    return std::strncmp(variable, name, length) == 0 && variable[length] == '=' ? variable + length + 1
                                                                                : nullptr;
}

const char* afterOurLibraries(const char* preload) {
    const size_t length = std::strlen(libraries);
    if (std::strncmp(preload, libraries, length) != 0) return nullptr;
    return preload[length] == 0                            ? preload + length
           : std::strchr(": ", preload[length]) != nullptr ? preload + length + 1
                                                           : nullptr;
}

void describeProcess(Description& description) {
    describeAllocatorIn(description);
    describeSettings(description);
    copyText(description.executable, executablePath());
    for (char** argument = arguments(); *argument != nullptr; ++argument) {
        const size_t length = std::strlen(*argument) + 1;
        if (description.commandBytes < sizeof description.command) {
            std::memcpy(description.command + description.commandBytes, *argument,
                        std::min(length, sizeof description.command - description.commandBytes));
        }
        description.commandBytes += length;
    }
}

}  // namespace heapscape::probe
