#include "recorder/shim/operators.h"

#include <new>

#include "recorder/shim/forward.h"

namespace heapscape::shim {
namespace {

enum Form : unsigned { kArray = 1, kAligned = 2, kNothrow = 4, kSized = 8, kDelete = 16, kForms = 32 };

struct Operator {
    unsigned form;
    const char* name;
};

constexpr Operator kOperators[] = {
    {0, "_Znwm"},
    {kArray, "_Znam"},
    {kAligned, "_ZnwmSt11align_val_t"},
    {kAligned | kArray, "_ZnamSt11align_val_t"},
    {kNothrow, "_ZnwmRKSt9nothrow_t"},
    {kNothrow | kArray, "_ZnamRKSt9nothrow_t"},
    {kNothrow | kAligned, "_ZnwmSt11align_val_tRKSt9nothrow_t"},
    {kNothrow | kAligned | kArray, "_ZnamSt11align_val_tRKSt9nothrow_t"},
    {kDelete, "_ZdlPv"},
    {kDelete | kArray, "_ZdaPv"},
    {kDelete | kAligned, "_ZdlPvSt11align_val_t"},
    {kDelete | kAligned | kArray, "_ZdaPvSt11align_val_t"},
    {kDelete | kNothrow, "_ZdlPvRKSt9nothrow_t"},
    {kDelete | kNothrow | kArray, "_ZdaPvRKSt9nothrow_t"},
    {kDelete | kNothrow | kAligned, "_ZdlPvSt11align_val_tRKSt9nothrow_t"},
    {kDelete | kNothrow | kAligned | kArray, "_ZdaPvSt11align_val_tRKSt9nothrow_t"},
    {kDelete | kSized, "_ZdlPvm"},
    {kDelete | kSized | kArray, "_ZdaPvm"},
    {kDelete | kSized | kAligned, "_ZdlPvmSt11align_val_t"},
    {kDelete | kSized | kAligned | kArray, "_ZdaPvmSt11align_val_t"},
};

// By form. Every operator takes at most three words, and ignores those that it does not take.
using Real = void* (*)(uintptr_t, uintptr_t, uintptr_t);
Real reals[kForms];
bool standsAside[kForms];
// libstdc++ asks for at least a byte, and for a multiple of the alignment.
bool roundsUp[kForms];
decltype(NextAllocator::alignedAlloc) behindAlignedNew;

// True of the C++ runtime, and of an allocator, even one that `--allocator` has displaced.
bool hasStockOperators(const link_map* object) {
    return probe::findIn(object, "_ZSt15get_new_handlerv") || probe::findIn(object, "malloc");
}

// A C program may have loaded its C++ runtime since start-up.
Real realOperator(unsigned form) {
    for (const Operator& candidate : kOperators) {
        if (reals[form] == nullptr && candidate.form == form)
            return probe::findNext(candidate.name).as<Real>();
    }
    return reals[form];
}

void* callRealNew(unsigned form, size_t size, size_t alignment) {
    static constexpr std::nothrow_t kTag{};
    const auto tag = reinterpret_cast<uintptr_t>(&kTag);
    const Real real = realOperator(form);
    if (real != nullptr) return real(size, (form & kAligned) != 0 ? alignment : tag, tag);
    if ((form & kNothrow) == 0) __builtin_abort();
    return nullptr;
}

// Out of line, and with nothing to undo, since the real operator may run a new-handler or throw.
[[gnu::noinline]] void* retryNew(unsigned form, const Request& request, const probe::CallSite& site) {
    void* block = callRealNew(form, request.size, request.alignment);
    if (block != nullptr && block != thread.lastBlock) probe::allocated(describe(request, block), site);
    return block;
}

[[gnu::always_inline]] inline void* forwardNew(unsigned form, size_t size, std::align_val_t align,
                                               const probe::CallSite& site) {
    const NextAllocator& allocator = next();
    const auto alignment = static_cast<size_t>(align);
    if (standsAside[form]) [[unlikely]]
        return callRealNew(form, size, alignment);
    const Request request{(form & kArray) != 0 ? Op::NewArray : Op::New, size, alignment,
                          (form & kAligned) == 0 || behindAlignedNew.isOwn};
    void* block = allocate(request, site, [&] {
        const size_t asked = size == 0 && roundsUp[form] ? 1 : size;
        if ((form & kAligned) == 0) return allocator.malloc.call(asked);
        const size_t rounded = (asked + alignment - 1) & ~(alignment - 1);
        const bool rounds = rounded >= asked && (roundsUp[form] || allocator.family == Family::Other);
        return behindAlignedNew.call(alignment, rounds ? rounded : asked);
    });
    return block != nullptr ? block : retryNew(form, request, site);
}

[[gnu::always_inline]] inline void forwardDelete(unsigned form, void* block, const void* caller,
                                                 size_t second = 0, size_t third = 0) {
    const auto call = next().free.call;
    if (standsAside[form | kDelete]) [[unlikely]] {
        realOperator(form | kDelete)(reinterpret_cast<uintptr_t>(block), second, third);
        return;
    }
    release((form & kArray) != 0 ? Op::DeleteArray : Op::Delete, block, caller, [&] { call(block); });
}

template <typename Value>
size_t asWord(const Value& value) {
    if constexpr (std::is_enum_v<Value>) {
        return static_cast<size_t>(value);
    } else {
        return reinterpret_cast<size_t>(&value);
    }
}

}  // namespace

void resolveOperators() {
    // A jemalloc built against an old C library lacks aligned_alloc, and could not free another's block.
    const bool lacksAlignedAlloc = !nextAllocator.alignedAlloc.isOwn && nextAllocator.memalign.isOwn;
    behindAlignedNew = lacksAlignedAlloc ? nextAllocator.memalign : nextAllocator.alignedAlloc;
    bool anyReplaced = false;
    for (const Operator& candidate : kOperators) {
        const probe::Definition real = probe::findNext(candidate.name);
        const bool shadowed =
            probe::findFrom(probe::firstObject(), candidate.name).object != probe::ownObject();
        anyReplaced |= shadowed || (real && !hasStockOperators(real.object));
    }
    for (const Operator& candidate : kOperators) {
        const probe::Definition real = probe::findNext(candidate.name);
        reals[candidate.form] = real.as<Real>();
        roundsUp[candidate.form] = real.object != nextAllocator.object;
        standsAside[candidate.form] =
            (nextAllocator.isShadowed || (anyReplaced && real)) && real.object != nextAllocator.object;
    }
}

}  // namespace heapscape::shim

using namespace heapscape::shim;
using std::align_val_t;
using std::nothrow_t;

// Each macro defines the scalar and the array operator for one list of parameters.
#define HEAPSCAPE_NEW(form, alignment, specifier, ...)                              \
    HEAPSCAPE_EXPORT void* operator new(__VA_ARGS__) specifier {                    \
        return forwardNew(form, size, alignment, HEAPSCAPE_CALL_SITE());            \
    }                                                                               \
    HEAPSCAPE_EXPORT void* operator new[](__VA_ARGS__) specifier {                  \
        return forwardNew((form) | kArray, size, alignment, HEAPSCAPE_CALL_SITE()); \
    }
#define HEAPSCAPE_DELETE(form, second, third, ...)                                         \
    HEAPSCAPE_EXPORT void operator delete(__VA_ARGS__) noexcept {                          \
        forwardDelete(form, block, __builtin_return_address(0), second, third);            \
    }                                                                                      \
    HEAPSCAPE_EXPORT void operator delete[](__VA_ARGS__) noexcept {                        \
        forwardDelete((form) | kArray, block, __builtin_return_address(0), second, third); \
    }

HEAPSCAPE_NEW(0, align_val_t{}, , size_t size)
HEAPSCAPE_NEW(kNothrow, align_val_t{}, noexcept, size_t size, const nothrow_t&)
HEAPSCAPE_NEW(kAligned, align, , size_t size, align_val_t align)
HEAPSCAPE_NEW(kAligned | kNothrow, align, noexcept, size_t size, align_val_t align, const nothrow_t&)

HEAPSCAPE_DELETE(0, 0, 0, void* block)
HEAPSCAPE_DELETE(kNothrow, asWord(tag), 0, void* block, const nothrow_t& tag)
HEAPSCAPE_DELETE(kAligned, asWord(align), 0, void* block, align_val_t align)
HEAPSCAPE_DELETE(kAligned | kNothrow, asWord(align), asWord(tag), void* block, align_val_t align,
                 const nothrow_t& tag)
HEAPSCAPE_DELETE(kSized, size, 0, void* block, size_t size)
HEAPSCAPE_DELETE(kSized | kAligned, size, asWord(align), void* block, size_t size, align_val_t align)
