// Threads, forks and exhaustion. Every block is filled with a byte of its own, so two blocks that
// overlap, or one that loses its contents, are found without asking the allocator.
#include <limits.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <random>
#include <utility>

#include "scenario.h"

namespace {

struct Slot {
    std::mutex mutex;
    void* block = nullptr;
    size_t size = 0;
    unsigned char byte = 0;
};

Slot slots[2000];

size_t randomSize(std::mt19937& random) {
    const size_t kind = random() % 2000;
    return 1 + random() % (kind == 0 ? 6 * kMiB : kind < 40 ? 200000 : kind < 300 ? 9000 : 300);
}

// False if memory was out.
bool change(Slot& slot, std::mt19937& random) {
    CHECK(isFilled(slot.block, slot.size, slot.byte));
    const size_t size = randomSize(random);
    const size_t action = random() % 6;
    if (action > 1) {
        free(slot.block);
        slot.block = nullptr;
        slot.size = 0;
    }
    if (action == 5) return true;
    const size_t alignment = size_t{8} << random() % 12;
    void* block = action <= 1   ? realloc(slot.block, size)
                  : action == 2 ? calloc(size, 1)
                  : action == 3 ? malloc(size)
                                : memalign(alignment, size);
    if (block == nullptr) {
        CHECK(errno == ENOMEM);
        return false;
    }
    CHECK(isFilled(block, std::min(size, slot.size), slot.byte));
    CHECK(action != 2 || isFilled(block, size, 0));
    CHECK(action != 4 || address(block) % alignment == 0);
    slot.byte = static_cast<unsigned char>(random());
    slot.block = memset(block, slot.byte, size);
    slot.size = size;
    return true;
}

// Gives the number of refusals.
size_t churn(unsigned seed, int steps) {
    std::mt19937 random(seed);
    size_t refusals = 0;
    for (int step = 1; step <= steps; ++step) {
        Slot& slot = slots[random() % std::size(slots)];
        // In a forked child, some slots stay locked for ever.
        if (const std::unique_lock lock{slot.mutex, std::try_to_lock})
            refusals += change(slot, random) ? 0 : 1;
        if (step % 1000 == 0) verifyHeap();
        if (random() % 5000 == 0) malloc_trim(0);
    }
    return refusals;
}

void allocateInForkHandler() {
    free(filled(100000, 1));
}

// This runs before the allocator has started, so the handlers run while it holds its locks.
// forkTwice runs with file_dir, which does not support such handlers: see the manual.
void registerEarly(int argc, char** argv) {
    if (argc > 1 && strcmp(argv[1], "forkTwice") == 0) return;
    pthread_atfork(allocateInForkHandler, allocateInForkHandler, allocateInForkHandler);
}
__attribute__((section(".preinit_array"), used)) void (*const kRegisterEarly)(int, char**) = registerEarly;

}  // namespace

SCENARIO(stress) {
    std::vector<std::thread> threads;
    for (unsigned lane = 0; lane < 4; ++lane) {
        threads.emplace_back([lane] {
            for (unsigned life = 0; life < 4; ++life)
                std::thread([=] { CHECK(churn(lane * 100 + life, 4000) == 0); }).join();
        });
    }
    for (unsigned round = 0; round < 10; ++round) {
        const pid_t child = fork();
        if (child == 0) {
            std::thread([round] { churn(1000 + round, 1000); }).join();
            _exit(churn(2000 + round, 1000) == 0 ? 0 : 1);
        }
        CHECK(succeeds(child));
    }
    for (std::thread& thread : threads) thread.join();
}

SCENARIO(exhaustion) {
    std::atomic<bool> full = false;
    std::thread late([&full] {
        full.wait(false);
        churn(1, 3000);  // its first call comes when there is no room for an arena or a cache
    });
    const rlimit limit{addressSpaceBytes() + 64 * kMiB, RLIM_INFINITY};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    void* hoard = nullptr;
    size_t hoarded = 0;
    for (const size_t size : {5 * kMiB, size_t{100000}, size_t{3000}, size_t{64}}) {
        while (void* block = malloc(size)) {
            *static_cast<void**>(block) = hoard;
            hoard = block;
            hoarded += size;
        }
        CHECK(errno == ENOMEM);
    }
    CHECK(hoarded > 48 * kMiB);
    full = true;
    full.notify_one();
    CHECK(churn(2, 3000) > 0);
    late.join();
    while (hoard != nullptr) free(std::exchange(hoard, *static_cast<void**>(hoard)));
    CHECK(malloc(40 * kMiB) != nullptr);
}

SCENARIO(shrinkingWhenExhausted) {
    void* blocks[] = {filled(9 * kMiB, 6), filled(100000, 6), filled(12000, 6)};
    const rlimit limit{addressSpaceBytes(), RLIM_INFINITY};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    while (malloc(1000) != nullptr) continue;
    for (void* block : blocks) {
        CHECK(realloc(block, 20 * kMiB) == nullptr);
        errno = 0;
        void* shrunk = realloc(block, 1000);
        CHECK(shrunk != nullptr && errno == 0 && isFilled(shrunk, 1000, 6));
    }
    verifyHeap();
}

namespace {

pthread_key_t lateKey;

void allocateLate(void* block) {
    free(block);
    static thread_local int rounds = 0;
    if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS) pthread_setspecific(lateKey, filled(3000, 1));
}

void* liveBriefly(void*) {
    volatile char halfTheStack[6000];
    halfTheStack[0] = 1;
    for (const size_t size : {24, 5000, 100000}) free(filled(size, 1));
    pthread_setspecific(lateKey, filled(3000, 1));
    return nullptr;
}

}  // namespace

SCENARIO(threadsComeAndGo) {
    pthread_key_create(&lateKey, allocateLate);
    pthread_attr_t tiny;
    pthread_attr_init(&tiny);
    CHECK(pthread_attr_setstacksize(&tiny, PTHREAD_STACK_MIN) == 0);
    size_t settled = 0;
    for (int i = 0; i < 500; ++i) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &tiny, liveBriefly, nullptr) == 0 &&
              pthread_join(thread, nullptr) == 0);
        if (i == 10) settled = ask("stats.allocated") + ask("stats.metadata");
    }
    CHECK(ask("stats.allocated") + ask("stats.metadata") < settled + 16 * kKiB);
    CHECK(ask<unsigned>("stats.arenas.4096.nthreads") == 1);
}
