#include "recorder/shim/native_calls.h"

#include <sys/auxv.h>

#include <cstring>
#include <utility>

#include "recorder/probe/redirect.h"
#include "recorder/shim/forward.h"
#include "recorder/shim/native_table.h"

namespace heapscape::shim {
namespace {

// Every argument is one word in a register, and a function ignores those that it does not take.
using Native = void* (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

Native originals[std::size(kNativeCalls)];
AddressRange codeBehindProxy;

struct Invocation {
    const NativeCall& native;
    Native original;
    uintptr_t words[kMaxArguments + 1];  // the last is 0, and stands for an argument that is absent
    void* returned = nullptr;

    void* run() { return returned = original(words[0], words[1], words[2], words[3], words[4], words[5]); }
    void** resultPlace() const { return reinterpret_cast<void**>(words[native.arguments.result]); }
    bool gaveError() const {
        return native.arguments.result != Arguments::kAbsent &&
               static_cast<int>(reinterpret_cast<uintptr_t>(returned)) != 0;
    }

    void* runForBlock() {
        run();
        if (native.arguments.result == Arguments::kAbsent) return returned;
        return gaveError() || resultPlace() == nullptr ? nullptr : *resultPlace();
    }

    void* oldBlock() const {
        const Arguments& at = native.arguments;
        if (at.block != at.result) return reinterpret_cast<void*>(words[at.block]);
        return resultPlace() == nullptr ? nullptr : *resultPlace();
    }

    Request request() const {
        const Arguments& at = native.arguments;
        Request asked{native.op, words[at.size] * at.unit, words[at.alignment]};
        if (at.count != Arguments::kAbsent) asked.size = saturatedProduct(words[at.count], asked.size);
        if (native.manner == Manner::PageAligned) asked.alignment = getauxval(AT_PAGESZ);
        // A trace can only tell of a block whose start is aligned.
        if ((words[at.offset] & (asked.alignment - 1)) != 0)
            asked = {asked.op == Op::Aligned ? Op::Malloc : asked.op, asked.size};
        return asked;
    }
};

void recordPlain(Invocation& call, const probe::CallSite& site) {
    Request request = call.request();
    void* const old = call.oldBlock();
    reallocate(old, request, site, [&] {
        void* const block = call.runForBlock();
        if (block != nullptr || old == nullptr) return block;
        // In a trace, a realloc that returns nothing has freed its block exactly if its size is 0.
        if (call.native.manner == Manner::FreesOnFailure) request.size = 0;
        if (request.size == 0 && (call.native.manner == Manner::InPlace || call.gaveError()))
            request.size = 1;
        return block;
    });
}

// As with the operators, the real function runs only where the shim has nothing to finish if it throws.
void recordThrowing(Invocation& call, const probe::CallSite& site) {
    const Request request = call.request();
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
    const Manner manner = call.native.manner;
    // The C library's block is freed in a way that we may not see, so it must not be seen to be made.
    const bool ownedAll = std::exchange(thread.ownsAll, manner == Manner::CopiesPath);
    thread.lastBlock = nullptr;
    void* const block = inAllocator([&] { return call.runForBlock(); });
    thread.ownsAll = ownedAll;
    // One that is built on the C library's strdup has been recorded by malloc.
    if (block == nullptr || block == thread.lastBlock || call.words[call.native.arguments.buffer] != 0)
        return;
    const size_t size =
        manner == Manner::CopiesWideText ? usableSize(block) : std::strlen(static_cast<char*>(block)) + 1;
    probe::allocated(describe({Op::Malloc, size}, block), site);
}

[[gnu::noinline]] void* forward(Invocation& call, const probe::CallSite& site) {
    // The allocator also uses these for its own bookkeeping, outside any call of the program's.
    if (isAllocatorCode(site.pc) || codeBehindProxy.contains(Address{site.pc})) return call.run();
    if (isFree(call.native.op)) {
        release(call.native.op, call.oldBlock(), reinterpret_cast<void*>(site.pc), [&] { call.run(); });
    } else if (call.native.manner == Manner::MayThrow) {
        recordThrowing(call, site);
    } else if (call.native.arguments.size == Arguments::kAbsent) {
        recordCopy(call, site);
    } else {
        recordPlain(call, site);
    }
    return call.returned;
}

template <size_t Index>
void* wrapper(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth, uintptr_t fifth,
              uintptr_t sixth) {
    Invocation call{kNativeCalls[Index], originals[Index], {first, second, third, fourth, fifth, sixth, 0}};
    return forward(call, HEAPSCAPE_CALL_SITE());
}

template <size_t... Index>
void wrapAll(const link_map* object, std::index_sequence<Index...>) {
    probe::Redirection redirections[] = {
        {kNativeCalls[Index].name, reinterpret_cast<void*>(&wrapper<Index>)}...};
    probe::redirect(object, redirections);
    for (size_t i = 0; i < std::size(redirections); ++i) {
        if (redirections[i].original != nullptr)
            originals[i] = reinterpret_cast<Native>(redirections[i].original);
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
