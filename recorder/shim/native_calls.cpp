#include "recorder/shim/native_calls.h"

#include <sys/auxv.h>

#include <cstring>
#include <utility>

#include "recorder/probe/redirect.h"
#include "recorder/shim/forward.h"
#include "recorder/shim/native_table.h"

namespace heapscape::shim {
namespace {

using probe::Invocation;

probe::AnyFunction originals[std::size(kNativeCalls)];
AddressRange codeBehindProxy;

Request requestOf(const Invocation& call) {
    return call.request(call.shape.manner == Manner::PageAligned ? getauxval(AT_PAGESZ) : 0);
}

void recordPlain(Invocation& call, const probe::CallSite& site) {
    Request request = requestOf(call);
    void* const old = call.oldBlock();
    reallocate(old, request, site, [&] {
        void* const block = call.runForBlock();
        if (block == nullptr && old != nullptr) request.size = call.sizeOfFailedResize(request.size);
        return block;
    });
}

// As with the operators, the real function runs only where the shim has nothing to finish if it throws.
void recordThrowing(Invocation& call, const probe::CallSite& site) {
    const Request request = requestOf(call);
    void* const old = call.oldBlock();
    if (old == nullptr) return probe::allocated(describe(request, call.run()), site);
    call.returned =
        reallocate(old, request, site, [&] { return nextAllocator.realloc.call(old, request.size); });
    if (call.returned != nullptr) return;
    const size_t usable = usableSize(old);
    if (call.run() == nullptr) return;
    const probe::Resizing resizing = probe::resizing(old, usable);
    probe::resized(resizing, describe(request, call.returned), site);
}

void recordCopy(Invocation& call, const probe::CallSite& site) {
    const Manner manner = call.shape.manner;
    // The C library's block is freed in a way that we may not see, so it must not be seen to be made.
    const bool ownedAll = std::exchange(thread.ownsAll, manner == Manner::CopiesPath);
    thread.lastBlock = nullptr;
    void* const block = inAllocator([&] { return call.runForBlock(); });
    thread.ownsAll = ownedAll;
    // One that is built on the C library's strdup has been recorded by malloc.
    if (block == nullptr || block == thread.lastBlock || call.words[call.shape.arguments.buffer] != 0) return;
    const size_t size =
        manner == Manner::CopiesWideText ? usableSize(block) : std::strlen(static_cast<char*>(block)) + 1;
    probe::allocated(describe({Op::Malloc, size}, block), site);
}

[[gnu::noinline]] void* forward(Invocation& call, const probe::CallSite& site) {
    // The allocator also uses these for its own bookkeeping, outside any call of the program's.
    if (isAllocatorCode(site.pc) || codeBehindProxy.contains(Address{site.pc})) return call.run();
    if (isFree(call.shape.op)) {
        release(call.shape.op, call.oldBlock(), reinterpret_cast<void*>(site.pc), [&] { call.run(); });
    } else if (call.shape.manner == Manner::MayThrow) {
        recordThrowing(call, site);
    } else if (call.shape.arguments.size == Arguments::kAbsent) {
        recordCopy(call, site);
    } else {
        recordPlain(call, site);
    }
    return call.returned;
}

template <size_t Index>
void* wrapper(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth, uintptr_t fifth,
              uintptr_t sixth) {
    Invocation call{
        kNativeCalls[Index].shape, originals[Index], {first, second, third, fourth, fifth, sixth, 0}};
    return forward(call, HEAPSCAPE_CALL_SITE());
}

template <size_t... Index>
void wrapAll(const link_map* object, std::index_sequence<Index...>) {
    probe::Redirection redirections[] = {
        {kNativeCalls[Index].name, reinterpret_cast<void*>(&wrapper<Index>)}...};
    probe::redirect(object, redirections);
    for (size_t i = 0; i < std::size(redirections); ++i) {
        if (redirections[i].original != nullptr)
            originals[i] = reinterpret_cast<probe::AnyFunction>(redirections[i].original);
    }
}

}  // namespace

void wrapNativeCalls() {
    constexpr auto kAll = std::make_index_sequence<std::size(kNativeCalls)>();
    wrapAll(nextAllocator.object, kAll);
    // tbb's malloc is in a proxy, and its own names are in the library behind that.
    if (!probe::findIn(nextAllocator.object, "__TBB_malloc_proxy")) return;
    if (const link_map* behind = probe::findNext("scalable_malloc").object;
        behind != nullptr && behind != nextAllocator.object) {
        codeBehindProxy = probe::extentOf(behind);
        wrapAll(behind, kAll);
    }
}

}  // namespace heapscape::shim
