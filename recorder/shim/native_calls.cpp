#include "recorder/shim/native_calls.h"

#include <utility>

#include "recorder/shim/forward.h"
#include "recorder/shim/redirect.h"

namespace heapscape::shim {
namespace {

// What the first two arguments are.
enum class Shape { Size, CountAndSize, AlignmentAndSize, SizeAndAlignment, BlockAndSize, Block };

struct NativeCall {
    const char* name;
    Op op;
    Shape shape;
};

constexpr NativeCall kCalls[] = {
    {"tc_malloc", Op::Malloc, Shape::Size},
    {"tc_calloc", Op::Calloc, Shape::CountAndSize},
    {"tc_memalign", Op::Aligned, Shape::AlignmentAndSize},
    {"tc_realloc", Op::Realloc, Shape::BlockAndSize},
    {"tc_free", Op::Free, Shape::Block},
    {"tc_free_sized", Op::Free, Shape::Block},
    {"mi_malloc", Op::Malloc, Shape::Size},
    {"mi_zalloc", Op::Calloc, Shape::Size},
    {"mi_calloc", Op::Calloc, Shape::CountAndSize},
    {"mi_malloc_aligned", Op::Aligned, Shape::SizeAndAlignment},
    {"mi_realloc", Op::Realloc, Shape::BlockAndSize},
    {"mi_free", Op::Free, Shape::Block},
    {"scalable_malloc", Op::Malloc, Shape::Size},
    {"scalable_calloc", Op::Calloc, Shape::CountAndSize},
    {"scalable_aligned_malloc", Op::Aligned, Shape::SizeAndAlignment},
    {"scalable_realloc", Op::Realloc, Shape::BlockAndSize},
    {"scalable_free", Op::Free, Shape::Block},
    {"scalable_aligned_free", Op::Free, Shape::Block},
};

// Each takes at most two words, and ignores one that it does not take.
using Native = void* (*)(uintptr_t, uintptr_t);
Native originals[std::size(kCalls)];

[[gnu::noinline]] void* forward(size_t index, uintptr_t first, uintptr_t second,
                                const probe::CallSite& site) {
    const NativeCall& native = kCalls[index];
    const auto call = [&] { return originals[index](first, second); };
    // The allocator also uses these for its own bookkeeping, outside any call of the program's.
    if (isAllocatorCode(site.pc)) return call();
    if (native.shape == Shape::Block) {
        release(native.op, reinterpret_cast<void*>(first), reinterpret_cast<void*>(site.pc), [&] { call(); });
        return nullptr;
    }
    Request request{native.op, first};
    if (native.shape == Shape::CountAndSize) request.size = saturatedProduct(first, second);
    if (native.shape == Shape::AlignmentAndSize) request = {native.op, second, first};
    if (native.shape == Shape::SizeAndAlignment) request.alignment = second;
    if (native.shape == Shape::BlockAndSize) request.size = second;
    return reallocate(native.shape == Shape::BlockAndSize ? reinterpret_cast<void*>(first) : nullptr, request,
                      site, call);
}

template <size_t Index>
void* wrapper(uintptr_t first, uintptr_t second) {
    return forward(Index, first, second, HEAPSCAPE_CALL_SITE());
}

template <size_t... Index>
void wrapAll(const link_map* object, std::index_sequence<Index...>) {
    ((originals[Index] = reinterpret_cast<Native>(
          redirect(object, kCalls[Index].name, reinterpret_cast<void*>(&wrapper<Index>)))),
     ...);
}

}  // namespace

void wrapNativeCalls() {
    // tbb's malloc is in a proxy, and its own names are in the library behind that.
    const bool isProxy = static_cast<bool>(probe::findIn(nextAllocator.object, "__TBB_malloc_proxy"));
    const link_map* object = isProxy ? probe::findNext("scalable_malloc").object : nextAllocator.object;
    if (object != nullptr) wrapAll(object, std::make_index_sequence<std::size(kCalls)>());
}

}  // namespace heapscape::shim
