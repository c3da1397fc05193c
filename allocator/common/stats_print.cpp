// malloc_stats_print. Every figure comes through mallctl, so a program can read whatever it shows.
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "allocator/common/heap.h"
#include "allocator/common/options.h"
#include "allocator/hsmalloc.h"

using namespace heapscape::allocator;

namespace {

constexpr unsigned kAll = MALLCTL_ARENAS_ALL;

struct Printer {
    void (*write)(void*, const char*);
    void* context;

    __attribute__((format(printf, 2, 3))) void operator()(const char* format, ...) const {
        char line[kMaxPath + 64];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(line, sizeof line, format, arguments);
        va_end(arguments);
        if (write != nullptr) return write(context, line);
        writeFully(STDERR_FILENO, line, strlen(line));
    }
};

template <typename T = size_t>
__attribute__((format(printf, 1, 2))) T ask(const char* format, ...) {
    char name[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    T value{};
    size_t length = sizeof value;
    const int error = mallctl(name, &value, &length, nullptr, 0);
    HS_VERIFY(error == 0);
    return value;
}

void printSettings(const Printer& print) {
    for (const Option& option : optionTable()) {
        if (!option.applies()) continue;
        print("  %-21s ", option.name);
        if (option.type == Option::Type::Flag) {
            print("%s\n", ask<bool>("opt.%s", option.name) ? "true" : "false");
        } else if (option.type == Option::Type::Path) {
            print("\"%s\"\n", ask<const char*>("opt.%s", option.name));
        } else {
            print("%zu\n", option.value == &options.arenas ? ask<unsigned>("opt.narenas")
                                                           : ask("opt.%s", option.name));
        }
    }
}

void printArena(const Printer& print, unsigned arena) {
    const auto figure = [arena](const char* name) { return ask("stats.arenas.%u.%s", arena, name); };
    const size_t page = ask("arenas.page");
    if (arena == kAll) {
        print("  all");
    } else {
        print("%5u", arena);
    }
    print(" %7u %12zu %12zu %11zu %12zu %12zu", ask<unsigned>("stats.arenas.%u.nthreads", arena),
          figure("small.allocated") + figure("large.allocated"), figure("pactive") * page,
          figure("pdirty") * page, figure("mapped"), figure("unmapped"));
    print(" %7zu %7zu %7zu %9zu %9zu %7zu\n", figure("nmmap"), figure("nmunmap"), figure("dirty_nmadvise"),
          figure("small.nfills"), figure("small.nflushes"), figure("lock_waits"));
}

void printArenas(const Printer& print, bool singly) {
    print("arena threads    allocated       active       dirty       mapped     unmapped");
    print("   mmaps munmaps  purges     fills   flushes   waits\n");
    for (unsigned arena = 0; singly && arena < ask<unsigned>("arenas.narenas"); ++arena) {
        if (ask<bool>("arena.%u.initialized", arena)) printArena(print, arena);
    }
    printArena(print, kAll);
}

void printClasses(const Printer& print) {
    print(" size     blocks    slabs  slab size  used\n");
    for (unsigned bin = 0; bin < ask<unsigned>("arenas.nbins"); ++bin) {
        const size_t slabs = ask("stats.arenas.%u.bins.%u.curslabs", kAll, bin);
        if (slabs == 0) continue;
        const size_t blocks = ask("stats.arenas.%u.bins.%u.curregs", kAll, bin);
        print("%5zu %10zu %8zu %10zu %4zu%%\n", ask("arenas.bin.%u.size", bin), blocks, slabs,
              ask("arenas.bin.%u.slab_size", bin),
              100 * blocks / (slabs * ask<uint32_t>("arenas.bin.%u.nregs", bin)));
    }
}

__attribute__((destructor)) void onExit() {
    if (options.statsAtExit) malloc_stats_print(nullptr, nullptr, nullptr);
}

}  // namespace

void malloc_stats_print(void (*write)(void*, const char*), void* context, const char* omit) {
    const Printer print{write, context};
    const auto shows = [omit](char letter) { return omit == nullptr || strchr(omit, letter) == nullptr; };
    print("%s %s\n", heap::kName, ask<const char*>("version"));
    if (shows('g')) printSettings(print);
    print("Allocated: %zu, active: %zu, metadata: %zu, resident: %zu, mapped: %zu\n", ask("stats.allocated"),
          ask("stats.active"), ask("stats.metadata"), ask("stats.resident"), ask("stats.mapped"));
    printArenas(print, shows('a'));
    if (shows('b')) printClasses(print);
}
