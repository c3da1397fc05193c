// A scenario is a function that runs in a process of its own, with one of our allocators preloaded, and
// ends that process if something is wrong.
#pragma once

#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "allocator/hsmalloc.h"

// The preloaded library supplies these.
#pragma weak mallinfo2
#pragma weak mallocx
#pragma weak rallocx
#pragma weak xallocx
#pragma weak sallocx
#pragma weak nallocx
#pragma weak dallocx
#pragma weak sdallocx
#pragma weak allocm
#pragma weak rallocm
#pragma weak sallocm
#pragma weak nallocm
#pragma weak dallocm
#pragma weak mallctl
#pragma weak mallctlnametomib
#pragma weak mallctlbymib
#pragma weak malloc_stats_print

#define CHECK(condition) ((condition) ? void() : fail(__FILE__, __LINE__, #condition))
#define SCENARIO(name)                              \
    static void name();                             \
    static const Scenario name##Entry(#name, name); \
    static void name()

struct Scenario {
    Scenario(const char* name, void (*run)());
};

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;
// One of each kind of block, in either allocator.
constexpr size_t kSizes[] = {1, 24, 200, 4368, 12000, 30000, 100000, 3 * kMiB, 9 * kMiB};

[[noreturn]] void fail(const char* file, int line, const char* condition);
const char* argument();  // the word after the scenario's name

inline uintptr_t address(const void* block) {
    return reinterpret_cast<uintptr_t>(block);
}
bool isFilled(const void* block, size_t size, unsigned char byte);
void* filled(size_t size, unsigned char byte);
size_t residentBytes();  // anonymous, by the kernel's account
size_t addressSpaceBytes();
bool succeeds(pid_t child);

template <typename T = size_t>
T ask(const char* name) {
    T value{};
    size_t length = sizeof value;
    CHECK(mallctl(name, &value, &length, nullptr, 0) == 0);
    return value;
}

inline void command(const char* name) {
    CHECK(mallctl(name, nullptr, nullptr, nullptr, 0) == 0);
}
inline void verifyHeap() {
    command("arena.4096.verify");
}
unsigned arenaOf(void* block);
