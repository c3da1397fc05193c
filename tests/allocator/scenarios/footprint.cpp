// How much memory the allocators hold, by the kernel's account, and where they put blocks.
#include <algorithm>
#include <barrier>

#include "scenario.h"

namespace {

std::vector<void*> fill(size_t bytes, size_t size) {
    std::vector<void*> blocks(bytes / size);
    for (void*& block : blocks) block = filled(size, 1);
    return blocks;
}

void freeAll(const std::vector<void*>& blocks) {
    for (void* block : blocks) free(block);
}

}  // namespace

SCENARIO(freedMemoryGoesBack) {
    const size_t before = residentBytes();
    freeAll(fill(64 * kMiB, atol(argument())));
    CHECK(residentBytes() < before + 7 * kMiB);
    malloc_trim(0);
    CHECK(residentBytes() < before + kMiB && malloc_trim(0) == 0);
}

SCENARIO(hugeMappingsAreKeptOnlyWhenReused) {
    const size_t before = residentBytes();
    free(filled(20 * kMiB, 1));
    CHECK(residentBytes() < before + kMiB);
    free(filled(20 * kMiB, 1));
    const size_t maps = ask("stats.arenas.0.nmmap");
    for (size_t i = 0; i < 10; ++i) free(filled(20 * kMiB - i * 100 * kKiB, 1));
    CHECK(ask("stats.arenas.0.nmmap") == maps);
    CHECK(isFilled(calloc(20, kMiB), 20 * kMiB, 0));
    CHECK(malloc_trim(0) == 1 && residentBytes() < before + kMiB);
}

SCENARIO(metadataIsSmall) {
    const size_t before = ask("stats.metadata");
    for (size_t size = 16; size <= 64 * kKiB; size *= 4) {
        const size_t metadata = ask("stats.metadata");
        for (size_t bytes = 0; bytes < 16 * kMiB; bytes += size) CHECK(malloc(size) != nullptr);
        CHECK(ask("stats.metadata") - metadata < 16 * kMiB / 50);
    }
    CHECK(ask("stats.metadata") > before);
}

SCENARIO(abandonedArenasAreReused) {
    constexpr int kThreads = 3;
    constexpr size_t kEach = 16 * kMiB;
    std::barrier together(kThreads);
    std::vector<std::thread> pool;
    for (int i = 0; i < kThreads; ++i) {
        pool.emplace_back([&together] {
            const std::vector<void*> blocks = fill(kEach, 512);
            together.arrive_and_wait();
            for (size_t j = 0; j < blocks.size(); ++j) {
                if (j % 8 != 0) free(blocks[j]);
            }
        });
    }
    for (std::thread& thread : pool) thread.join();
    const size_t afterPool = residentBytes();
    fill(kThreads * kEach * 3 / 4, 512);
    CHECK(residentBytes() < afterPool + 3 * kMiB);
    std::thread([] { CHECK(ask<unsigned>("thread.arena") == 1); }).join();
}

SCENARIO(abandonedArenasArePurged) {
    const size_t before = residentBytes();
    std::thread([] {
        for (int cycle = 0; cycle < 3; ++cycle) freeAll(fill(8 * kMiB, 2048));
        CHECK(ask("stats.arenas.1.pdirty") > 0);
    }).join();
    CHECK(ask<unsigned>("stats.arenas.1.nthreads") == 0 && ask("stats.arenas.1.pdirty") == 0);
    CHECK(residentBytes() < before + kMiB);
}

SCENARIO(threadsGetArenasInTurn) {
    constexpr unsigned kThreads = 5;  // with the main one, two for each of three arenas
    std::barrier together(kThreads + 1);
    std::vector<std::thread> threads;
    for (unsigned i = 0; i < kThreads; ++i) {
        threads.emplace_back([&together] {
            CHECK(arenaOf(malloc(100000)) == ask<unsigned>("thread.arena"));
            together.arrive_and_wait();
            together.arrive_and_wait();
        });
    }
    together.arrive_and_wait();
    for (const char* name : {"stats.arenas.0.nthreads", "stats.arenas.1.nthreads", "stats.arenas.2.nthreads"})
        CHECK(ask<unsigned>(name) == 2);
    together.arrive_and_wait();
    for (std::thread& thread : threads) thread.join();
}

// Prints where each of a fixed series of blocks lies, relative to the first.
SCENARIO(printLayout) {
    const uintptr_t origin = address(malloc(1));
    void* blocks[50] = {};
    for (size_t i = 0; i < 2000; ++i) {
        void*& block = blocks[i * 7 % 50];
        block = realloc(block, kSizes[i % 7] + i);
        printf("%ld\n", static_cast<long>(address(block) - origin));
    }
}

// The rest are hsmalloc's own.
SCENARIO(lowestAddressFirst) {
    std::vector<void*> blocks = fill(10 * kMiB, 640);
    std::vector<void*> holes;
    holes.reserve(blocks.size());
    for (size_t i = 0; i < blocks.size(); i += 3) holes.push_back(blocks[i * 7 % blocks.size()]);
    freeAll(holes);
    command("thread.tcache.flush");
    for (void*& hole : holes) hole = mallocx(640, MALLOCX_TCACHE_NONE);
    CHECK(std::is_sorted(holes.begin(), holes.end()));
}

SCENARIO(dirtyRunsFirstByLowestBestFit) {
    void* runs[4];
    const size_t sizes[] = {128 * kKiB, 256 * kKiB, 192 * kKiB, 192 * kKiB};
    for (int i = 0; i < 4; ++i) {
        runs[i] = malloc(sizes[i]);
        CHECK(malloc(64 * kKiB) != nullptr);  // keeps them apart
    }
    free(runs[0]);
    command("arena.0.purge");
    for (const int i : {3, 1, 2}) free(runs[i]);
    for (const int i : {2, 3}) CHECK(malloc(128 * kKiB + 1) == runs[i]);
    CHECK(malloc(128 * kKiB) == runs[1]);
}

SCENARIO(dirtyPagesFollowActiveOnes) {
    const std::vector<void*> blocks = fill(128 * kMiB, 64 * kKiB);
    size_t mostDirty = 0;
    for (size_t i = 0; i < blocks.size(); i += 2) {
        free(blocks[i]);
        const size_t dirty = ask("stats.arenas.0.pdirty");
        CHECK(dirty <= ask("stats.arenas.0.pactive") / 8);
        mostDirty = std::max(mostDirty, dirty);
    }
    CHECK(mostDirty * getpagesize() > 8 * kMiB);
}

SCENARIO(cachesAreLimitedAndCollected) {
    const size_t before = ask("stats.allocated");
    void* blocks[1000];
    for (void*& block : blocks) block = malloc(2048);
    for (void* block : blocks) free(block);
    const size_t cached = ask("stats.allocated") - before;
    CHECK(cached > 0 && cached <= ask("opt.tcache_class_bytes"));
    for (int round = 0; round < 3000; ++round) {
        for (void*& block : blocks) block = malloc(16);
        for (void* block : blocks) free(block);
    }
    CHECK(ask("stats.allocated") <= before + 16 * ask("opt.tcache_slots"));
}

// And these hsslab's.
SCENARIO(zonesComeInBatchesAndAreCached) {
    const size_t zone = ask("opt.zone");
    const auto arena = ask<unsigned>("arenas.create");
    const std::string prefix = "stats.arenas." + std::to_string(arena) + ".";
    const std::string mapped = prefix + "mapped";
    std::vector<void*> blocks;
    std::vector<size_t> batches;
    while (ask(mapped.c_str()) < 100 * zone) {
        const size_t before = ask(mapped.c_str());
        blocks.push_back(mallocx(4096, MALLOCX_ARENA(arena)));
        if (const size_t grown = ask(mapped.c_str()) - before) batches.push_back(grown / zone);
    }
    for (void* block : blocks) dallocx(block, MALLOCX_TCACHE_NONE);
    printf("%zu %zu %zu %zu %zu, kept %zu", batches[0], batches[1], batches[2], batches[3], batches[4],
           ask(mapped.c_str()) / zone);
}
