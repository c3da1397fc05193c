#include "allocator/common/options.h"

#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "allocator/common/heap.h"
#include "allocator/common/message.h"
#include "allocator/common/text.h"

extern "C" void* __libc_stack_end;

namespace heapscape::allocator {

constinit Options options;

namespace {

using Type = Option::Type;

constexpr Option kOptions[] = {
    {"narenas", Type::Number, &options.arenas, 1, kMaxArenas / 2, nullptr, "arenas that threads share"},
    {"quantum", Type::PowerOfTwo, &options.quantum, 8, 256, nullptr, "least size step and alignment"},
    {"chunk", Type::PowerOfTwo, &options.chunk, 256 * kKiB, 64 * kMiB, "hsmalloc", "bytes mapped at a time"},
    {"zone", Type::PowerOfTwo, &options.chunk, 64 * kKiB, kMiB, "hsslab", "bytes in a zone"},
    {"classes_per_doubling", Type::PowerOfTwo, &options.classesPerDoubling, 1, 16, nullptr,
     "size classes from a size to its double"},
    {"classes_2011", Type::Flag, &options.classes2011, 0, 0, nullptr, "use the size classes of jemalloc 2.1"},
    {"tcache", Type::Flag, &options.threadCache, 0, 0, "hsmalloc", "give each thread a cache"},
    {"magazines", Type::Flag, &options.threadCache, 0, 0, "hsslab", "give each thread magazines"},
    {"tcache_max", Type::Number, &options.cacheMax, 0, 32 * kKiB, nullptr,
     "largest block that a thread keeps"},
    {"tcache_slots", Type::Number, &options.cacheSlots, 2, 1024, nullptr, "most blocks kept of one class"},
    {"tcache_class_bytes", Type::Number, &options.cacheClassBytes, 0, 32 * kMiB, nullptr,
     "most bytes kept of one class, though two blocks always fit"},
    {"purge_ratio", Type::Number, &options.purgeRatio, 0, 1 << 20, "hsmalloc",
     "active pages for each dirty page kept; 0 never purges"},
    {"purge_delay_ms", Type::Number, &options.purgeDelayMs, 0, 3'600'000, nullptr,
     "how long more are kept once purging has proved hasty"},
    {"zone_cache", Type::Number, &options.zoneCache, 0, 64, "hsslab",
     "empty zones kept by an arena; 0 also maps zones singly"},
    {"junk", Type::Flag, &options.junk, 0, 0, nullptr, "fill new blocks with 0xa5 and freed ones with 0x5a"},
    {"zero", Type::Flag, &options.zero, 0, 0, nullptr, "fill new blocks with zeros"},
    {"abort", Type::Flag, &options.abortOnError, 0, 0, nullptr,
     "abort after a warning, such as a wrong option"},
    {"xmalloc", Type::Flag, &options.abortOnExhaustion, 0, 0, nullptr, "abort when memory runs out"},
    {"stats_print", Type::Flag, &options.statsAtExit, 0, 0, nullptr, "print statistics at exit"},
    {"utrace", Type::Path, options.utrace, 0, 0, nullptr,
     "append each call to this file, as kdump prints it"},
    {"file_dir", Type::Path, options.fileDirectory, 0, 0, nullptr,
     "back the arenas with files in this folder"},
    {"help", Type::Flag, &options.help, 0, 0, nullptr, "list the options"},
};

// The first malloc can come before libc has set environ. The initial stack holds argc, argv, envp.
char** environment() {
    if (environ != nullptr) return environ;
    auto* stack = static_cast<uintptr_t*>(__libc_stack_end);
    return reinterpret_cast<char**>(stack + stack[0] + 2);
}

Text settingsText() {
    if (getauxval(AT_SECURE) != 0) return {};
    const size_t length = strlen(heap::kOptionsVariable);
    for (char** entry = environment(); *entry != nullptr; ++entry) {
        if (strncmp(*entry, heap::kOptionsVariable, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    }
    return {};
}

bool parseNumber(Text text, size_t& number) {
    const size_t unit = text.ends_with('k') || text.ends_with('K')   ? kKiB
                        : text.ends_with('m') || text.ends_with('M') ? kMiB
                                                                     : 1;
    if (unit != 1) text.remove_suffix(1);
    if (!parseDigits(text, number)) return false;
    number *= unit;
    return true;
}

bool assign(const Option& option, Text text) {
    if (option.type == Type::Flag) {
        if (text != "true" && text != "false") return false;
        *static_cast<bool*>(option.value) = text == "true";
    } else if (option.type == Type::Path) {
        if (text.empty() || text.size() >= kMaxPath) return false;
        *static_cast<char*>(mempcpy(option.value, text.data(), text.size())) = '\0';
    } else {
        size_t number = 0;
        if (!parseNumber(text, number) || number < option.least || number > option.most) return false;
        if (option.type == Type::PowerOfTwo && !isPowerOfTwo(number)) return false;
        *static_cast<size_t*>(option.value) = number;
    }
    return true;
}

struct Expectation {
    explicit Expectation(const Option& option) {
        if (option.type == Type::Flag) {
            snprintf(text, sizeof text, "true or false");
        } else if (option.type == Type::Path) {
            snprintf(text, sizeof text, "a path of under %zu bytes", kMaxPath);
        } else {
            snprintf(text, sizeof text, "a %s from %zu to %zu",
                     option.type == Type::Number ? "number" : "power of two", option.least, option.most);
        }
    }

    char text[64];
};

const Option* find(Text name) {
    for (const Option& option : kOptions) {
        if (option.applies() && name == option.name) return &option;
    }
    return nullptr;
}

void applySettings(bool complaining) {
    for (Text rest = settingsText(); !rest.empty();) {
        Text value = takeUntil(rest, ',');
        if (value.empty()) continue;
        const Text name = takeUntil(value, ':');
        const Option* option = find(name);
        if ((option != nullptr && assign(*option, value)) || !complaining) continue;
        if (option == nullptr) {
            complain("%s has no option \"%.*s\"; help:true lists them", heap::kOptionsVariable,
                     static_cast<int>(smaller(name.size(), 64)), name.data());
        } else {
            complain("%s: %s must be %s, not \"%.*s\"", heap::kOptionsVariable, option->name,
                     Expectation(*option).text, static_cast<int>(smaller(value.size(), 64)), value.data());
        }
    }
}

void printHelp() {
    for (const Option& option : kOptions) {
        if (!option.applies()) continue;
        char line[200];
        snprintf(line, sizeof line, "%-21s %s (%s)\n", option.name, option.help, Expectation(option).text);
        writeFully(STDERR_FILENO, line, strlen(line));
    }
}

size_t allowedCpus() {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? static_cast<size_t>(CPU_COUNT(&cpus))
                                                         : CPU_SETSIZE;
}

}  // namespace

bool Option::applies() const {
    return onlyFor == nullptr || strcmp(onlyFor, heap::kName) == 0;
}

std::span<const Option> optionTable() {
    return kOptions;
}

void readOptions() {
    options.arenas = smaller(4 * allowedCpus(), kMaxArenas / 2);
    heap::setDefaults();
    // Twice, so that abort:true counts wherever it stands.
    applySettings(false);
    applySettings(true);
    if (options.help) printHelp();
}

}  // namespace heapscape::allocator
