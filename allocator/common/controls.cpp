#include "allocator/common/controls.h"

#include <type_traits>

#include "allocator/common/arenas.h"
#include "allocator/common/blocks.h"
#include "allocator/common/file_backing.h"
#include "allocator/common/statistics.h"
#include "allocator/hsmalloc.h"

namespace heapscape::allocator {
namespace {

using Call = const ControlCall&;
using S = Statistics;

// Every automatic arena counts from the start, as in jemalloc, though it is made only when needed.
unsigned arenaCount() {
    return static_cast<unsigned>(larger(allArenas().count, options.arenas));
}

template <typename Visit>
int forChosenArenas(Call call, Visit visit) {
    const size_t chosen = call.indexes[0];
    // Before jemalloc 5, the number of arenas meant all of them.
    const bool all = chosen == MALLCTL_ARENAS_ALL || chosen == arenaCount();
    if (!all && chosen > arenaCount()) return ENOENT;
    for (Arena& arena : allArenas()) {
        if (all || arena.index == chosen) visit(arena);
    }
    return 0;
}

// Gives the sum over the chosen arenas.
template <typename Result = size_t, typename Measure>
int sum(Call call, Measure measure) {
    size_t total = 0;
    const int error = forChosenArenas(call, [&](Arena& arena) { total += measure(arena); });
    return error != 0 ? error : call.readOnly(static_cast<Result>(total));
}

template <auto kFigure>
size_t figure(Arena& arena) {
    if constexpr (std::is_member_function_pointer_v<decltype(kFigure)>) {
        return (statisticsOf(arena).*kFigure)();
    } else {
        return statisticsOf(arena).*kFigure;
    }
}

template <auto kFigure, typename Result = size_t>
int perArena(Call call) {
    return sum<Result>(call, figure<kFigure>);
}

template <auto kFigure>
int pagesPerArena(Call call) {
    return sum(call, [](Arena& arena) { return figure<kFigure>(arena) >> geometry.pageShift; });
}

template <auto kFigure>
int overall(Call call) {
    ControlCall forAll = call;
    forAll.indexes[0] = MALLCTL_ARENAS_ALL;
    return perArena<kFigure>(forAll);
}

// mallctl counts classes from 0.
template <typename Answer>
int forClass(size_t number, Answer answer) {
    return number < sizeClasses.end() - 1 ? answer(classAt(number + 1)) : ENOENT;
}

template <size_t ClassUsage::*kFigure>
int perClass(Call call) {
    return forClass(call.indexes[1], [&call](SizeClass sizeClass) {
        return sum(call, [sizeClass](Arena& arena) { return heap::usage(arena, sizeClass).*kFigure; });
    });
}

int classSize(Call call) {
    return forClass(call.indexes[0],
                    [&call](SizeClass sizeClass) { return call.readOnly(sizeClasses.size(sizeClass)); });
}

int slabSize(Call call) {
    return forClass(call.indexes[0],
                    [&call](SizeClass sizeClass) { return call.readOnly(heap::slabShape(sizeClass).bytes); });
}

int blocksPerSlab(Call call) {
    return forClass(call.indexes[0], [&call](SizeClass sizeClass) {
        return call.readOnly(static_cast<uint32_t>(heap::slabShape(sizeClass).blocks));
    });
}

// Statistics are always current; this is for programs that ask to refresh them.
int epoch(Call call) {
    static constinit Shared<uint64_t> number;
    return call.give(number.add(call.writes() ? 1 : 0));
}

int flushThreadCache(Call) {
    if (Thread* thread = currentThread()) heap::flushCache(*thread);
    return 0;
}

int threadArena(Call call) {
    Thread* thread = currentThread();
    if (thread == nullptr) return EAGAIN;
    unsigned wanted = thread->arena->index;
    if (call.writes() && call.take(wanted) != 0) return EINVAL;
    Arena* arena = requireArena(wanted);
    if (arena == nullptr || call.give(thread->arena->index) != 0) return EINVAL;
    moveThread(*thread, *arena);
    return 0;
}

int create(Call call, const char* directory) {
    if (const int error = call.give(0U)) return error;
    // The automatic arenas keep the first numbers.
    const Arena* arena = requireArena(options.arenas - 1) != nullptr ? createArena(directory) : nullptr;
    return arena != nullptr ? call.give(arena->index) : EAGAIN;
}

int createInMemory(Call call) {
    return call.writes() ? EPERM : create(call, "");
}

int createInFiles(Call call) {
    const char* directory = nullptr;
    if (call.take(directory) != 0 || directory == nullptr) return EINVAL;
    if (strlen(directory) >= kMaxPath) return ENAMETOOLONG;
    const int error = checkFileDirectory(directory);
    return error != 0 ? error : create(call, directory);
}

int lookUp(Call call) {
    const void* block = nullptr;
    if (call.take(block) != 0) return EINVAL;
    const Span span = spanAt(addressOf(block));
    return span.kind == Span::Kind::None || span.kind == Span::Kind::Unused ? EINVAL : call.give(span.arena);
}

constexpr Control kControls[] = {
    {"version", [](Call call) { return call.readOnly<const char*>(HEAPSCAPE_VERSION); }},
    {"epoch", epoch},
    {"config.stats", [](Call call) { return call.readOnly(true); }},
    // redis stops unless it can switch this on. Nothing here waits for a timer, so nothing is lost.
    {"background_thread", [](Call call) { return call.give(false); }, Tunes::WhenWritten},
    {"thread.arena", threadArena, Tunes::WhenWritten},
    {"thread.tcache.enabled", [](Call call) { return call.readOnly(options.threadCache); }},
    {"thread.tcache.flush", flushThreadCache, Tunes::Always},
    {"tcache.flush", flushThreadCache, Tunes::Always},
    // redis 8 stops unless it gets a cache for its scripts. Naming any cache only bypasses the thread's.
    {"tcache.create", [](Call call) { return call.readOnly(0U); }},
    {"tcache.destroy", [](Call) { return 0; }},
    {"arena.#.purge", [](Call call) { return forChosenArenas(call, purgeArena); }, Tunes::Always},
    {"arena.#.decay", [](Call call) { return forChosenArenas(call, decayArena); }, Tunes::Always},
    {"arena.#.verify", [](Call call) { return forChosenArenas(call, heap::verify); }},
    {"arena.#.initialized", [](Call call) { return call.readOnly(arenaAt(call.indexes[0]) != nullptr); }},
    {"arenas.create", createInMemory, Tunes::Always},
    {"arenas.create_in_files", createInFiles, Tunes::Always},
    {"arenas.lookup", lookUp},
    {"arenas.narenas", [](Call call) { return call.readOnly(arenaCount()); }},
    {"arenas.quantum", [](Call call) { return call.readOnly(options.quantum); }},
    {"arenas.page", [](Call call) { return call.readOnly(geometry.pageSize()); }},
    {"arenas.tcache_max", [](Call call) { return call.readOnly(options.cacheMax); }},
    {"arenas.nbins", [](Call call) { return call.readOnly(static_cast<unsigned>(sizeClasses.end() - 1)); }},
    {"arenas.bin.#.size", classSize},
    {"arenas.bin.#.slab_size", slabSize},
    {"arenas.bin.#.nregs", blocksPerSlab},
    {"stats.allocated", overall<&S::allocated>},
    {"stats.active", overall<&S::active>},
    {"stats.metadata", overall<&S::metadata>},
    {"stats.resident", overall<&S::resident>},
    {"stats.mapped", overall<&S::mapped>},
    {"stats.retained", [](Call call) { return call.readOnly(size_t{0}); }},
    {"stats.arenas.#.nthreads", perArena<&S::threads, unsigned>},
    {"stats.arenas.#.pactive", pagesPerArena<&S::active>},
    {"stats.arenas.#.pdirty", pagesPerArena<&S::dirty>},
    {"stats.arenas.#.pmuzzy", [](Call call) { return sum(call, [](Arena&) { return size_t{0}; }); }},
    {"stats.arenas.#.mapped", perArena<&S::mapped>},
    {"stats.arenas.#.resident", perArena<&S::resident>},
    {"stats.arenas.#.metadata", perArena<&S::metadata>},
    {"stats.arenas.#.small.allocated", perArena<&S::smallAllocated>},
    {"stats.arenas.#.large.allocated", perArena<&S::largeAllocated>},
    {"stats.arenas.#.small.nfills", perArena<&S::fills>},
    {"stats.arenas.#.small.nflushes", perArena<&S::flushes>},
    {"stats.arenas.#.dirty_nmadvise", perArena<&S::purges>},
    {"stats.arenas.#.dirty_purged", pagesPerArena<&S::purged>},
    {"stats.arenas.#.nmmap", perArena<&S::maps>},
    {"stats.arenas.#.nmunmap", perArena<&S::unmaps>},
    {"stats.arenas.#.unmapped", perArena<&S::unmapped>},
    {"stats.arenas.#.lock_waits", perArena<&S::lockWaits>},
    {"stats.arenas.#.bins.#.curregs", perClass<&ClassUsage::blocks>},
    {"stats.arenas.#.bins.#.curslabs", perClass<&ClassUsage::slabs>},
};

size_t bytesGivenBack() {
    size_t bytes = 0;
    for (const Arena& arena : allArenas()) bytes += arena.purgedBytes.load() + arena.unmappedBytes.load();
    return bytes;
}

}  // namespace

std::span<const Control> controlTable() {
    return kControls;
}

int readOption(const Option& option, const ControlCall& call) {
    if (option.type == Option::Type::Flag) return call.readOnly(*static_cast<const bool*>(option.value));
    if (option.type == Option::Type::Path) return call.readOnly(static_cast<const char*>(option.value));
    if (option.value == &options.arenas)
        return call.readOnly(static_cast<unsigned>(options.arenas));  // as in jemalloc
    return call.readOnly(*static_cast<const size_t*>(option.value));
}

bool trimHeap() {
    const size_t before = bytesGivenBack();
    flushThreadCache({});
    for (Arena& arena : allArenas()) purgeArena(arena);
    return bytesGivenBack() != before;
}

}  // namespace heapscape::allocator
