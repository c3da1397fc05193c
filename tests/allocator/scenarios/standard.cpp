// What the C and C++ standards and glibc's manual promise.
#include <sys/mman.h>
#include <sys/resource.h>

#include <new>

#include "scenario.h"

SCENARIO(everySize) {
    const size_t alignment = ask("arenas.quantum");
    for (size_t size = 0; size < 70000; size += 1 + size / 500) {
        void* first = filled(size, 1);
        const size_t usable = malloc_usable_size(first);
        CHECK(usable >= size && usable == nallocx(size, 0) &&
              address(first) % (usable < alignment ? usable : alignment) == 0);
        memset(first, 1, usable);
        void* second = filled(usable, 2);
        CHECK(isFilled(first, usable, 1));
        free(first);
        free(second);
    }
    CHECK(malloc_usable_size(nullptr) == 0);
    free(nullptr);
}

SCENARIO(everyAlignment) {
    for (size_t alignment = sizeof(void*); alignment <= 32 * kMiB; alignment *= 2) {
        for (const size_t size : {size_t{0}, size_t{40}, size_t{3000}, size_t{70000}}) {
            void* blocks[] = {nullptr, aligned_alloc(alignment, size), memalign(alignment, size)};
            CHECK(posix_memalign(&blocks[0], alignment, size) == 0);
            for (void* block : blocks) {
                CHECK(block != nullptr && address(block) % alignment == 0 &&
                      malloc_usable_size(block) >= size);
                free(memset(block, 1, size));
            }
        }
    }
    const size_t page = getpagesize();
    CHECK(address(valloc(1)) % page == 0 && malloc_usable_size(pvalloc(page + 1)) >= 2 * page);
    CHECK(address(memalign(48, 1)) % 64 == 0);
    void* untouched = &untouched;
    for (const size_t wrong : {0, 4, 24})
        CHECK(posix_memalign(&untouched, wrong, 1) == EINVAL && untouched == &untouched);
}

SCENARIO(reallocKeepsContents) {
    for (const size_t from : kSizes) {
        for (const size_t to : kSizes) {
            void* block = realloc(filled(from, 7), to);
            CHECK(malloc_usable_size(block) >= to && isFilled(block, from < to ? from : to, 7));
            CHECK(realloc(block, 0) == nullptr);
        }
    }
    CHECK(realloc(nullptr, 0) != nullptr && malloc_usable_size(reallocarray(nullptr, 30, 40)) >= 1200);
}

SCENARIO(callocGivesZeros) {
    for (const size_t size : kSizes) {
        free(filled(size, 0xff));
        CHECK(isFilled(calloc(size, 1), size, 0));
    }
}

SCENARIO(callocGivesZerosInLockedMemory) {
    std::vector<void*> blocks;
    for (int i = 0; i < 12; ++i) blocks.push_back(filled(100000, 0xff));
    void* keeper = malloc(100000);
    for (void* block : blocks) {
        if (mlock(block, 100000) != 0) _exit(77);
    }
    const size_t purged = ask("stats.arenas.4096.dirty_purged");
    for (void* block : blocks) free(block);
    command("arena.4096.purge");
    CHECK(ask("stats.arenas.4096.dirty_purged") < purged + 25);
    for (int i = 0; i < 12; ++i) CHECK(isFilled(calloc(1, 100000), 100000, 0));
    free(keeper);
}

SCENARIO(absurdSizesFail) {
    const auto refused = [](void* result) {
        const bool wasRefused = result == nullptr && errno == ENOMEM;
        errno = 0;
        return wasRefused;
    };
    void* block = filled(100, 3);
    for (const size_t size :
         {SIZE_MAX, SIZE_MAX - 4096, size_t{PTRDIFF_MAX}, size_t{1} << 47, (size_t{1} << 47) - 1}) {
        CHECK(refused(malloc(size)) && refused(calloc(1, size)) && refused(realloc(block, size)));
        CHECK(refused(memalign(64, size)) && refused(valloc(size)) && refused(pvalloc(size)));
        CHECK(posix_memalign(&block, 64, size) == ENOMEM && errno == 0);
    }
    CHECK(refused(calloc(size_t{1} << 32, size_t{1} << 32)) &&
          refused(reallocarray(block, SIZE_MAX / 2 + 2, 2)));
    CHECK(refused(memalign(size_t{1} << 62, 1)));
    CHECK(isFilled(block, 100, 3));
}

SCENARIO(errnoSurvives) {
    std::thread([] {
        errno = EDOM;
        for (const size_t size : kSizes) free(realloc(realloc(calloc(1, size), 2 * size), 5 * size));
        malloc_trim(0);
        CHECK(errno == EDOM);
    }).join();
}

SCENARIO(everyOperator) {
    const std::align_val_t wide{256};
    const auto checked = [](void* block, size_t alignment) {
        CHECK(address(block) % alignment == 0 && malloc_usable_size(block) >= 100);
        return block;
    };
    command("thread.tcache.flush");
    const size_t before = ask("stats.allocated");
    operator delete(checked(operator new(100), 16));
    operator delete(checked(operator new(100), 16), 100);
    operator delete(checked(operator new(100, std::nothrow), 16), std::nothrow);
    operator delete[](checked(operator new[](100), 16));
    operator delete[](checked(operator new[](100), 16), 100);
    operator delete[](checked(operator new[](100, std::nothrow), 16), std::nothrow);
    operator delete(checked(operator new(100, wide), 256), wide);
    operator delete(checked(operator new(100, wide), 256), 100, wide);
    operator delete(checked(operator new(100, wide, std::nothrow), 256), wide, std::nothrow);
    operator delete[](checked(operator new[](100, wide), 256), wide);
    operator delete[](checked(operator new[](100, wide), 256), 100, wide);
    operator delete[](checked(operator new[](100, wide, std::nothrow), 256), wide, std::nothrow);
    command("thread.tcache.flush");
    CHECK(ask("stats.allocated") == before);
}

namespace {

struct OwnError : std::bad_alloc {};

template <typename Error>
bool newThrows(size_t size) {
    try {
        operator delete[](operator new[](size));
    } catch (const Error&) {
        return true;
    }
    return false;
}

void* reserve;

}  // namespace

SCENARIO(failingNew) {
    const size_t tooMuch = SIZE_MAX / 2;
    CHECK(newThrows<std::bad_alloc>(tooMuch) && operator new(tooMuch, std::nothrow) == nullptr);
    std::set_new_handler([] { throw OwnError(); });
    CHECK(newThrows<OwnError>(tooMuch) && operator new[](tooMuch, std::nothrow) == nullptr);
    CHECK(operator new (tooMuch, std::align_val_t{64}, std::nothrow) == nullptr);

    reserve = malloc(200 * kMiB);
    const rlimit limit{addressSpaceBytes() + 50 * kMiB, RLIM_INFINITY};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    std::set_new_handler([] {
        free(reserve);
        reserve = nullptr;
        std::set_new_handler(nullptr);
    });
    CHECK(!newThrows<std::bad_alloc>(150 * kMiB) && reserve == nullptr);
}

// The scenarios below must abort. Their argument is the block's size.
SCENARIO(doubleFree) {
    const size_t size = atol(argument());
    void* blocks[] = {malloc(size), malloc(size), malloc(size)};
    free(blocks[0]);
    free(blocks[1]);
    free(blocks[0]);
}

SCENARIO(doubleFreeAfterFlush) {
    const size_t size = atol(argument());
    void* blocks[] = {malloc(size), malloc(size)};
    free(blocks[0]);
    command("thread.tcache.flush");
    free(blocks[0]);
}

SCENARIO(reallocAfterFree) {
    void* block = malloc(atol(argument()));
    free(block);
    free(realloc(block, atol(argument())));
}

SCENARIO(interiorFree) {
    free(static_cast<char*>(calloc(1, atol(argument()))) + 16);
    command("thread.tcache.flush");
}

SCENARIO(foreignFree) {
    free(mmap(nullptr, atol(argument()), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

// A live block may hold any bytes, those of a freed one included.
SCENARIO(blockThatLooksFreed) {
    void* freed = malloc(64);
    void* live = malloc(64);
    free(freed);
    free(memcpy(live, freed, 64));
}
