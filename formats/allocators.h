// All that is known about each allocator, in one table. The launcher finds its library here, the shim its
// name and version, analysis its layout and remedies, and replay its clock and the settings worth trying.
// A new allocator is one more entry, and what differs between its versions is a row with `versions`.
//
// The table is constant data and needs no library, so code inside the observed process can read it.
// allocator_settings.h tells what a process's environment makes of the options.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace heapscape {

// Whose layout of blocks on pages it has. Of any other, nothing is assumed.
enum class AllocatorKind : uint8_t { Glibc, Jemalloc, Hsmalloc, Other };

// From `first` up to but not including `end`; null for no bound.
struct Versions {
    const char* first = nullptr;
    const char* end = nullptr;
};

// How the shim learns the version. It must not start the allocator, which may be in its own start-up.
struct VersionSource {
    enum class Form : uint8_t {
        Text,            // `symbol` returns it
        TextAndParts,    // likewise, and takes three pointers for its parts
        Digits,          // `symbol` returns 209 for 2.0.9
        AroundLandmark,  // it is the word that holds `landmark`, in the library that defines `symbol`
        AfterLandmark,   // or the word after it
    };

    Form form;
    const char* symbol;
    const char* landmark = nullptr;
};

// An environment variable that holds many options, as in MALLOC_CONF=narenas:2,thp:never.
struct OptionList {
    const char* variable = nullptr;
    char between = ',';
    char beforeValue = ':';
    const char* prefix = "";  // of each name
};

struct AllocatorOption {
    const char* name;
    const char* variable = nullptr;   // that sets it alone; the list overrides it
    const char* byDefault = nullptr;  // null where that depends on the machine
    Versions versions{};
    int64_t least = -1;          // unless -1: from this value up, a lower one keeps less memory
    bool adapts = false;         // the allocator moves it away from its default…
    bool stopsAdapting = false;  // …until any such option is set
    int mallopt = 0;             // the parameter that sets it
};

enum class Purpose : uint8_t {
    PurgeWhileIdle,
    PurgeSooner,
    NoLazyFreeing,
    NoHugePages,
    FewerArenas,
    FixMmapThreshold,
    SmallerCaches,
};

struct Remedy {
    Purpose purpose;
    const char* option;
    const char* value;
};

struct OptionValue {
    const char* option;
    const char* value;
};

// Options that `advise` replays together, over the user's own. It needs a version that has them all.
struct Trial {
    Purpose purpose;
    std::initializer_list<OptionValue> options;
};

// How many arenas threads may have by default. A replay needs that for another machine's processors, unless
// the trace shows the real limit.
struct ArenaLimit {
    const char* option = nullptr;
    unsigned perCpu = 0;
    bool followsAffinity = false;  // it counts only the allowed processors, and makes one arena on one
};

struct KnownAllocator {
    const char* name;  // as in --allocator, and in a trace
    AllocatorKind kind = AllocatorKind::Other;

    std::initializer_list<const char*> libraries;  // the first that is installed serves
    const char* package = nullptr;                 // Debian's; null for ours
    const char* marker;                            // a symbol of the library that serves malloc
    bool markerIsCopied = false;                   // by others, so it counts only if no other marker does
    VersionSource version;
    bool allocatesIfAskedEarly = false;  // for a block's size, before its constructor has run
    bool hasOwnCalls = false;  // that make blocks for free(), and that another allocator would not replace

    std::initializer_list<const char*> variables;  // how its settings begin, in the environment
    OptionList list{};
    std::initializer_list<AllocatorOption> options{};
    ArenaLimit arenas{};
    bool purgesByClock = false;

    const char* trimCall;                      // gives free pages back now
    bool needsTrimming = false;                // no setting makes it give back the pages amid its heaps
    std::initializer_list<Remedy> remedies{};  // for each purpose, the first whose option exists
    std::initializer_list<Trial> trials{};     // the likeliest to help come first

    constexpr bool isOurs() const { return package == nullptr; }
};

// clang-format off
inline constexpr KnownAllocator kAllocators[] = {
    {
        .name = "glibc",
        .kind = AllocatorKind::Glibc,
        .libraries = {"libc.so.6"},
        .package = "libc6",
        .marker = "gnu_get_libc_version",
        .version = {VersionSource::Form::Text, "gnu_get_libc_version"},
        .variables = {"MALLOC_", "GLIBC_TUNABLES="},
        .list = {"GLIBC_TUNABLES", ':', '=', "glibc.malloc."},
        .options = {
            {.name = "arena_max", .variable = "MALLOC_ARENA_MAX", .least = 1, .mallopt = -8},
            {.name = "mmap_threshold", .variable = "MALLOC_MMAP_THRESHOLD_", .byDefault = "131072", .least = 0,
             .adapts = true, .stopsAdapting = true, .mallopt = -3},
            {.name = "trim_threshold", .variable = "MALLOC_TRIM_THRESHOLD_", .byDefault = "131072", .least = 0,
             .adapts = true, .stopsAdapting = true, .mallopt = -1},
            {.name = "top_pad", .variable = "MALLOC_TOP_PAD_", .byDefault = "131072", .least = 0,
             .stopsAdapting = true, .mallopt = -2},
            {.name = "mmap_max", .variable = "MALLOC_MMAP_MAX_", .byDefault = "65536", .stopsAdapting = true,
             .mallopt = -4},
            {.name = "hugetlb", .byDefault = "0", .versions = {.first = "2.35"}},
            {.name = "mxfast", .byDefault = "128", .least = 0, .mallopt = 1},
            {.name = "tcache_count", .least = 0},
        },
        .arenas = {"arena_max", 8},
        .trimCall = "malloc_trim(0)",
        .needsTrimming = true,
        .remedies = {
            {Purpose::PurgeSooner, "trim_threshold", "131072"},
            {Purpose::NoHugePages, "hugetlb", "0"},
            {Purpose::FewerArenas, "arena_max", "2"},
            {Purpose::FixMmapThreshold, "mmap_threshold", "131072"},
        },
        .trials = {
            {Purpose::FewerArenas, {{"arena_max", "2"}}},
            {Purpose::FewerArenas, {{"arena_max", "1"}}},
            {Purpose::FixMmapThreshold, {{"mmap_threshold", "131072"}, {"trim_threshold", "131072"}}},
            {Purpose::NoHugePages, {{"hugetlb", "0"}}},
            {Purpose::SmallerCaches, {{"mxfast", "0"}}},
            {Purpose::FixMmapThreshold, {{"mmap_threshold", "32768"}, {"trim_threshold", "131072"}}},
            {Purpose::SmallerCaches, {{"tcache_count", "0"}, {"mxfast", "0"}}},
        },
    },
    {
        .name = "jemalloc",
        .kind = AllocatorKind::Jemalloc,
        .libraries = {"libjemalloc.so.2"},
        .package = "libjemalloc2",
        .marker = "mallctl",
        .markerIsCopied = true,
        .version = {VersionSource::Form::AroundLandmark, "mallctl", "-0-g"},  // like 5.3.0-0-g54eaed1d
        .hasOwnCalls = true,
        .variables = {"MALLOC_CONF="},
        .list = {"MALLOC_CONF"},
        .options = {
            {.name = "background_thread", .byDefault = "false"},
            {.name = "dirty_decay_ms", .byDefault = "10000", .least = 0},
            {.name = "muzzy_decay_ms", .byDefault = "0", .versions = {.first = "5.2.0"}},
            {.name = "muzzy_decay_ms", .byDefault = "10000", .versions = {.end = "5.2.0"}},
            {.name = "thp", .byDefault = "default"},
            {.name = "narenas", .least = 1},
            {.name = "tcache", .byDefault = "true"},
        },
        .arenas = {"narenas", 4, true},
        .purgesByClock = true,
        .trimCall = "mallctl(\"arena.4096.purge\", NULL, NULL, NULL, 0)",
        .remedies = {
            {Purpose::PurgeWhileIdle, "background_thread", "true"},
            {Purpose::PurgeSooner, "dirty_decay_ms", "1000"},
            {Purpose::NoLazyFreeing, "muzzy_decay_ms", "0"},
            {Purpose::NoHugePages, "thp", "never"},
            {Purpose::FewerArenas, "narenas", "2"},
        },
        .trials = {
            {Purpose::PurgeWhileIdle, {{"background_thread", "true"}}},
            {Purpose::PurgeWhileIdle, {{"background_thread", "true"}, {"dirty_decay_ms", "1000"}}},
            {Purpose::NoLazyFreeing, {{"muzzy_decay_ms", "0"}}},
            {Purpose::NoHugePages, {{"thp", "never"}}},
            {Purpose::PurgeSooner, {{"dirty_decay_ms", "0"}}},
            {Purpose::FewerArenas, {{"narenas", "1"}, {"dirty_decay_ms", "1000"}}},
            {Purpose::SmallerCaches, {{"tcache", "false"}, {"dirty_decay_ms", "0"}}},
        },
    },
    {
        .name = "tcmalloc",
        .libraries = {"libtcmalloc_minimal.so.4"},
        .package = "libtcmalloc-minimal4",
        .marker = "tc_version",
        .version = {VersionSource::Form::TextAndParts, "tc_version"},
        .allocatesIfAskedEarly = true,
        .hasOwnCalls = true,
        .variables = {"TCMALLOC_"},
        .options = {
            {.name = "aggressive_decommit", .variable = "TCMALLOC_AGGRESSIVE_DECOMMIT", .byDefault = "0"},
            {.name = "release_rate", .variable = "TCMALLOC_RELEASE_RATE", .byDefault = "1"},
            {.name = "thread_caches", .variable = "TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES", .byDefault = "33554432",
             .least = 0},
        },
        .trimCall = "MallocExtension_ReleaseFreeMemory()",
        .remedies = {{Purpose::PurgeSooner, "aggressive_decommit", "1"}},
        .trials = {
            {Purpose::PurgeSooner, {{"aggressive_decommit", "1"}}},
            {Purpose::PurgeSooner, {{"release_rate", "10"}}},
            {Purpose::SmallerCaches, {{"thread_caches", "4194304"}}},
        },
    },
    {
        .name = "mimalloc",
        .libraries = {"libmimalloc.so.3", "libmimalloc.so.2"},
        .package = "libmimalloc2.0",
        .marker = "mi_version",
        .version = {VersionSource::Form::Digits, "mi_version"},
        .hasOwnCalls = true,
        .variables = {"MIMALLOC_"},
        .options = {
            {.name = "decommit_delay", .variable = "MIMALLOC_DECOMMIT_DELAY", .byDefault = "25",
             .versions = {.end = "2.1.2"}, .least = 0},
            {.name = "purge_delay", .variable = "MIMALLOC_PURGE_DELAY", .versions = {.first = "2.1.2"}, .least = 0},
            {.name = "purge_decommits", .variable = "MIMALLOC_PURGE_DECOMMITS", .byDefault = "1",
             .versions = {.first = "2.1.2"}},
            {.name = "large_os_pages", .variable = "MIMALLOC_LARGE_OS_PAGES", .byDefault = "0",
             .versions = {.end = "2.1.2"}},
            {.name = "page_reset", .variable = "MIMALLOC_PAGE_RESET", .byDefault = "0", .versions = {.end = "2.1.2"}},
            {.name = "allow_thp", .variable = "MIMALLOC_ALLOW_THP", .byDefault = "1", .versions = {.first = "3.2"}},
        },
        .purgesByClock = true,
        .trimCall = "mi_collect(true)",
        .remedies = {
            {Purpose::PurgeSooner, "purge_delay", "0"},
            {Purpose::PurgeSooner, "decommit_delay", "0"},
            {Purpose::NoLazyFreeing, "purge_decommits", "1"},
            {Purpose::NoHugePages, "large_os_pages", "0"},
            {Purpose::NoHugePages, "allow_thp", "0"},
        },
        .trials = {
            {Purpose::PurgeSooner, {{"purge_delay", "0"}}},
            {Purpose::PurgeSooner, {{"decommit_delay", "0"}}},
            {Purpose::PurgeSooner, {{"page_reset", "1"}}},
            {Purpose::NoLazyFreeing, {{"purge_decommits", "1"}}},
            {Purpose::NoHugePages, {{"large_os_pages", "0"}}},
            {Purpose::NoHugePages, {{"allow_thp", "0"}}},
        },
    },
    {
        .name = "tbb",
        .libraries = {"libtbbmalloc_proxy.so.2"},
        .package = "libtbbmalloc2",
        .marker = "__TBB_malloc_proxy",
        .version = {VersionSource::Form::AfterLandmark, "scalable_malloc", "TBBmalloc: VERSION"},
        .variables = {"TBB_MALLOC_"},
        .options = {{.name = "use_huge_pages", .variable = "TBB_MALLOC_USE_HUGE_PAGES", .byDefault = "0"}},
        .trimCall = "scalable_allocation_command(TBBMALLOC_CLEAN_ALL_BUFFERS, NULL)",
        .remedies = {{Purpose::NoHugePages, "use_huge_pages", "0"}},
        .trials = {{Purpose::NoHugePages, {{"use_huge_pages", "0"}}}},
    },
    {
        .name = "hsmalloc",
        .kind = AllocatorKind::Hsmalloc,
        .libraries = {"libhsmalloc.so"},
        .marker = "hsmalloc_version",
        .version = {VersionSource::Form::Text, "hsmalloc_version"},
        .variables = {"HSMALLOC_"},
        .list = {"HSMALLOC_CONF"},
        .options = {{.name = "purge_delay_ms", .byDefault = "5000", .least = 0}, {.name = "narenas", .least = 1}},
        .purgesByClock = true,
        .trimCall = "malloc_trim(0)",
        .remedies = {{Purpose::PurgeSooner, "purge_delay_ms", "0"}, {Purpose::FewerArenas, "narenas", "2"}},
        .trials = {{Purpose::PurgeSooner, {{"purge_delay_ms", "0"}}}},
    },
    {
        .name = "hsslab",
        .kind = AllocatorKind::Hsmalloc,
        .libraries = {"libhsslab.so"},
        .marker = "hsslab_version",
        .version = {VersionSource::Form::Text, "hsslab_version"},
        .variables = {"HSSLAB_"},
        .list = {"HSSLAB_CONF"},
        .options = {{.name = "purge_delay_ms", .byDefault = "5000", .least = 0}, {.name = "narenas", .least = 1},
                    {.name = "zone_cache", .least = 0}},
        .purgesByClock = true,
        .trimCall = "malloc_trim(0)",
        .remedies = {{Purpose::PurgeSooner, "purge_delay_ms", "0"}, {Purpose::FewerArenas, "narenas", "2"}},
        .trials = {{Purpose::PurgeSooner, {{"purge_delay_ms", "0"}, {"zone_cache", "0"}}}},
    },
};
// clang-format on

// Null for a library's path, a pool, or any other name.
constexpr const KnownAllocator* knownAllocator(std::string_view name) {
    for (const KnownAllocator& known : kAllocators) {
        if (name == known.name) return &known;
    }
    return nullptr;
}

// Whether NAME=VALUE is for an allocator. Nothing else of the environment is stored, since it may hold
// secrets, and nothing else of a trace's is given to a replay.
constexpr bool isAllocatorSetting(std::string_view setting) {
    // A jemalloc with a prefix reads a variable with that prefix, such as _RJEM_MALLOC_CONF.
    constexpr std::string_view kEnding = "_MALLOC_CONF=";
    size_t value = 0;
    while (value < setting.size() && setting[value++] != '=') continue;
    if (value > kEnding.size() &&
        std::string_view(setting.data() + value - kEnding.size(), kEnding.size()) == kEnding)
        return true;
    for (const KnownAllocator& known : kAllocators) {
        for (const std::string_view start : known.variables) {
            if (setting.size() >= start.size() && std::string_view(setting.data(), start.size()) == start)
                return true;
        }
    }
    return false;
}

}  // namespace heapscape
