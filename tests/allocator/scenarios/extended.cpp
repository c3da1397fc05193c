// The extended interface, mallctl, and the options that change what a block holds.
#include <sys/resource.h>

#include <fstream>

#include "scenario.h"

SCENARIO(extendedCalls) {
    const int flags = MALLOCX_ALIGN(512) | MALLOCX_ZERO;
    for (const size_t from : kSizes) {
        for (const size_t to : kSizes) {
            free(filled(to, 0xff));
            auto* block = static_cast<char*>(mallocx(from, flags));
            const size_t usable = sallocx(block, 0);
            CHECK(address(block) % 512 == 0 && usable == nallocx(from, flags) && isFilled(block, usable, 0));
            block = static_cast<char*>(rallocx(memset(block, 5, usable), to, flags));
            CHECK(address(block) % 512 == 0 && isFilled(block, usable < to ? usable : to, 5));
            CHECK(to <= usable || isFilled(block + usable, to - usable, 0));
            sdallocx(block, to, from < to ? MALLOCX_TCACHE_NONE : 0);
        }
    }
    CHECK(nallocx(SIZE_MAX, 0) == 0 && mallocx(1, MALLOCX_ARENA(900)) == nullptr);
}

SCENARIO(unknownArena) {
    void* block = malloc(8);
    errno = 0;
    CHECK(mallocx(8, MALLOCX_ARENA(900)) == nullptr && errno == EINVAL);
    errno = 0;
    CHECK(rallocx(block, 80, MALLOCX_ARENA(900)) == nullptr && errno == EINVAL);
}

SCENARIO(oldMallinfo) {
    CHECK(malloc(kMiB) != nullptr);
    const size_t used = mallinfo().uordblks;
    CHECK(used >= kMiB && used == ask("stats.allocated"));
}

SCENARIO(printSwitches) {
    printf("%d %d", ask<bool>("config.stats"), ask<bool>("thread.tcache.enabled"));
}

SCENARIO(resizingInPlace) {
    void* small = mallocx(100, 0);
    CHECK(xallocx(small, 5000, 0, 0) == nallocx(100, 0) &&
          xallocx(small, 90, SIZE_MAX, 0) == nallocx(100, 0));
    for (const size_t size : {kMiB, 20 * kMiB}) {
        auto* block = static_cast<char*>(filled(size, 9));
        const size_t part = size / 2 + 16 * kKiB;
        CHECK(xallocx(block, part, 0, 0) == nallocx(part, 0));
        const size_t kept = sallocx(block, 0);
        CHECK(xallocx(block, size, 0, MALLOCX_ZERO) == size);
        CHECK(isFilled(block, kept, 9) && isFilled(block + kept, size - kept, 0));
        dallocx(block, 0);
    }
}

SCENARIO(olderSpelling) {
    void* block = nullptr;
    size_t usable = 0;
    size_t predicted = 0;
    CHECK(allocm(&block, &usable, 100, ALLOCM_ALIGN(64) | ALLOCM_ZERO | ALLOCM_ARENA(1)) == ALLOCM_SUCCESS);
    CHECK(nallocm(&predicted, 100, ALLOCM_ALIGN(64)) == ALLOCM_SUCCESS && predicted == usable);
    CHECK(address(block) % 64 == 0 && isFilled(block, usable, 0) && arenaOf(block) == 1);
    void* const before = block;
    CHECK(rallocm(&block, &usable, 5000, 0, ALLOCM_NO_MOVE) == ALLOCM_ERR_NOT_MOVED && block == before);
    CHECK(rallocm(&block, nullptr, 5000, 1000, 0) == ALLOCM_SUCCESS);
    CHECK(sallocm(block, &usable, 0) == ALLOCM_SUCCESS && usable >= 6000);
    CHECK(dallocm(block, 0) == ALLOCM_SUCCESS && allocm(&block, nullptr, SIZE_MAX, 0) == ALLOCM_ERR_OOM);
}

SCENARIO(hugeBlocksGrowWithoutCopying) {
    const auto faults = [] {
        rusage usage{};
        getrusage(RUSAGE_SELF, &usage);
        return usage.ru_minflt;
    };
    void* block = filled(32 * kMiB, 4);
    const long before = faults();
    int moves = 0;
    for (size_t size = 40 * kMiB; size < 200 * kMiB; size *= 2) {
        CHECK(malloc(size / 2) != nullptr);  // in the way
        void* grown = realloc(block, size);
        moves += grown != block;
        block = grown;
    }
    CHECK(moves > 0 && faults() - before < 40 && isFilled(block, 32 * kMiB, 4));
}

SCENARIO(statisticsFollowTheHeap) {
    std::vector<void*> blocks;
    blocks.reserve(1000);
    command("thread.tcache.flush");
    const size_t before = ask("stats.allocated");
    size_t total = 0;
    for (int round = 0; round < 3; ++round) {
        for (const size_t size : kSizes) total += malloc_usable_size(blocks.emplace_back(malloc(size)));
    }
    command("thread.tcache.flush");
    CHECK(ask("stats.allocated") == before + total && mallinfo2().uordblks == before + total);
    CHECK(ask("stats.active") >= before + total && ask("stats.mapped") >= ask("stats.active"));
    for (void* block : blocks) free(block);
    malloc_trim(0);
    CHECK(ask("stats.allocated") == before && ask("stats.arenas.0.pdirty") == 0);

    size_t mib[8];
    size_t mibLength = 8;
    CHECK(mallctlnametomib("arenas.bin.0.size", mib, &mibLength) == 0 && mibLength == 4);
    size_t size = 0;
    size_t length = sizeof size;
    for (mib[2] = 0; mib[2] < ask<unsigned>("arenas.nbins"); ++mib[2]) {
        const size_t expected = nallocx(size + 1, 0);
        CHECK(mallctlbymib(mib, mibLength, &size, &length, nullptr, 0) == 0 && size == expected);
    }
    CHECK(mallctlbymib(mib, mibLength, &size, &length, nullptr, 0) == ENOENT);
}

SCENARIO(wrongControls) {
    size_t value = 0;
    size_t length = sizeof value;
    for (const char* name : {"", "stats", "stats.allocated.x", "opt.", "arena.x.purge",
                             "stats.arenas.4000.pactive", "arenas.bin.99999999999999999999.size"}) {
        CHECK(mallctl(name, &value, &length, nullptr, 0) == ENOENT);
    }
    CHECK(mallctl("stats.allocated", nullptr, nullptr, &value, length) == EPERM);
    CHECK(mallctl("thread.arena", nullptr, nullptr, &value, length) == EINVAL);
    length = 1;
    CHECK(mallctl("stats.allocated", &value, &length, nullptr, 0) == EINVAL);
    const size_t mib[] = {100000};
    CHECK(mallctlbymib(mib, 1, nullptr, nullptr, nullptr, 0) == ENOENT);
}

SCENARIO(ownArenas) {
    auto arena = ask<unsigned>("arenas.create");
    CHECK(arena == ask<unsigned>("opt.narenas") && ask<unsigned>("arenas.narenas") == arena + 1);
    for (const size_t size : kSizes)
        CHECK(arenaOf(mallocx(size, MALLOCX_ARENA(arena))) == arena && arenaOf(malloc(size)) == 0);
    auto cache = ask<unsigned>("tcache.create");
    CHECK(arenaOf(mallocx(24, MALLOCX_ARENA(arena) | (cache + 2) << 8)) == arena);
    CHECK(mallctl("tcache.destroy", nullptr, nullptr, &cache, sizeof cache) == 0);
    std::thread([arena] { CHECK(arenaOf(malloc(24)) != arena); }).join();
    CHECK(mallctl("thread.arena", nullptr, nullptr, &arena, sizeof arena) == 0 &&
          ask<unsigned>("thread.arena") == arena);
    for (const size_t size : kSizes) CHECK(arenaOf(malloc(size)) == arena);
}

namespace {

bool liesInFileUnder(const void* block, const std::string& directory) {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        uintptr_t begin = 0;
        uintptr_t end = 0;
        sscanf(line.c_str(), "%lx-%lx", &begin, &end);
        if (begin <= address(block) && address(block) < end) return line.find(directory) != std::string::npos;
    }
    return false;
}

}  // namespace

SCENARIO(fileBackedArena) {
    unsigned arena = 0;
    size_t length = sizeof arena;
    const char* directory = "/no/such/folder";
    CHECK(mallctl("arenas.create_in_files", &arena, &length, &directory, sizeof directory) == ENOENT);
    directory = argument();
    const int error = mallctl("arenas.create_in_files", &arena, &length, &directory, sizeof directory);
    if (error == EOPNOTSUPP) _exit(77);
    CHECK(error == 0);
    const int flags = MALLOCX_ARENA(arena);
    for (const size_t size : kSizes) {
        dallocx(memset(mallocx(size, flags), 1, size), MALLOCX_TCACHE_NONE);
        command("arena.4096.purge");
        void* block = rallocx(mallocx(size, flags | MALLOCX_ZERO), 2 * size, flags | MALLOCX_ZERO);
        CHECK(liesInFileUnder(block, directory) && isFilled(block, 2 * size, 0));
        memset(block, 2, size);
        const pid_t child = fork();
        if (child == 0) {
            const bool intact = isFilled(block, size, 2);
            dallocx(memset(block, 3, size), MALLOCX_TCACHE_NONE);
            verifyHeap();
            _exit(intact ? 0 : 1);
        }
        CHECK(succeeds(child) && isFilled(block, size, 2));
    }
}

SCENARIO(junkFill) {
    for (const size_t size : kSizes)
        CHECK(isFilled(malloc(size), size, 0xa5) && isFilled(calloc(1, size), size, 0));
    auto* block = static_cast<char*>(realloc(filled(64, 1), 200));
    CHECK(isFilled(block, 64, 1) && isFilled(block + 64, 136, 0xa5));
    free(block);
    CHECK(isFilled(block + 8, 192, 0x5a));
}

SCENARIO(zeroFill) {
    for (const size_t size : kSizes) {
        free(filled(size, 1));
        CHECK(isFilled(malloc(size), size, 0));
    }
}

SCENARIO(printUsableSize) {
    printf("%zu", malloc_usable_size(malloc(atol(argument()))));
}

SCENARIO(printThreeCalls) {
    void* first = malloc(12345);
    void* second = realloc(first, 54321);
    free(second);
    printf("%p = malloc(12345)\n%p = realloc(%p, 54321)\nfree(%p)\n", first, second, first, second);
}

// Between two tunings: the calls that recorded_test.cpp lists.
SCENARIO(oneCallOfEachKind) {
    mallopt(M_ARENA_MAX, 1);
    void* block = realloc(malloc(101), 50002);
    CHECK(realloc(block, SIZE_MAX) == nullptr && realloc(block, 0) == nullptr);
    free(nullptr);
    free(calloc(1, 103));
    free(reallocarray(nullptr, 2, 52));
    free(aligned_alloc(64, 105));
    operator delete(operator new(106, std::nothrow), 106);
    operator delete[](operator new[](107, std::align_val_t{128}), std::align_val_t{128});
    sdallocx(rallocx(mallocx(108, MALLOCX_ARENA(1)), 9 * kMiB, MALLOCX_ARENA(1)), 9 * kMiB, 0);
    // Some callers pass room for an answer to every control. Only the second of these changes the heap.
    unsigned answer = 0;
    size_t length = sizeof answer;
    CHECK(mallctl("thread.arena", &answer, &length, nullptr, 0) == 0);
    CHECK(mallctl("arena.0.decay", &answer, &length, nullptr, 0) == 0);
    command("arena.0.purge");
}

SCENARIO(printStatistics) {
    malloc_stats_print([](void*, const char* text) { fputs(text, stdout); }, nullptr, argument());
}
