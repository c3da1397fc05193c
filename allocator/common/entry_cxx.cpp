// The twenty C++ operators.
//
// The standard defines most of them by others: new[] calls new, a sized delete calls the plain one. A
// program that replaces only some relies on that, so each operator here serves a call itself only while
// those that it is defined by are still ours.
#include <new>

#include "allocator/common/calls.h"
#include "allocator/common/cxx_runtime.h"

using namespace heapscape::allocator;
using std::align_val_t;
using std::nothrow_t;

#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmissing-attributes"  // the aliases are compared, never called
#endif

namespace {

// Our definitions, under names that a program cannot replace.
void* ownNew(size_t) __attribute__((alias("_Znwm")));
void* ownNewArray(size_t) __attribute__((alias("_Znam")));
void* ownNew(size_t, align_val_t) __attribute__((alias("_ZnwmSt11align_val_t")));
void* ownNewArray(size_t, align_val_t) __attribute__((alias("_ZnamSt11align_val_t")));
void ownDelete(void*) noexcept __attribute__((alias("_ZdlPv")));
void ownDeleteArray(void*) noexcept __attribute__((alias("_ZdaPv")));
void ownDelete(void*, align_val_t) noexcept __attribute__((alias("_ZdlPvSt11align_val_t")));
void ownDeleteArray(void*, align_val_t) noexcept __attribute__((alias("_ZdaPvSt11align_val_t")));

// Keeps the compiler from taking an operator for its definition in this file.
template <typename Function>
HS_INLINE Function* inForce(Function* function) {
    asm("" : "+r"(function));
    return function;
}

template <typename Function>
HS_INLINE bool isOurs(Function* function, Function* own) {
    return inForce(function) == own;
}

// The plain operators are Operators<>, and the aligned ones Operators<align_val_t>.
template <typename... Alignment>
struct Operators {
    using New = void*(size_t, Alignment...);
    using NothrowNew = void*(size_t, Alignment..., const nothrow_t&);
    using Delete = void(void*, Alignment...) noexcept;

    static HS_INLINE size_t bytes(Alignment... alignment) {
        return (size_t{0} + ... + static_cast<size_t>(alignment));
    }

    static HS_INLINE void* attempt(size_t size, Alignment... alignment) {
        if (sizeof...(alignment) == 0) return allocateFast(size);
        return isPowerOfTwo(bytes(alignment...)) ? allocateAlignedFast(size, bytes(alignment...)) : nullptr;
    }

    __attribute__((noinline, cold)) static void* retryOrThrow(size_t size, Alignment... alignment) {
        for (;;) {
            const cxx_runtime::NewHandler handler = cxx_runtime::newHandler();
            if (handler == nullptr) cxx_runtime::throwBadAlloc();
            handler();
            if (void* block = attempt(size, alignment...)) return block;
        }
    }

    // The refusal is reported before the handler runs, since that may never return.
    static HS_INLINE void* make(Call call, size_t size, Alignment... alignment) {
        void* block = reported(call, attempt(size, alignment...), size, bytes(alignment...));
        if (block != nullptr) [[likely]]
            return block;
        return reported(call, retryOrThrow(size, alignment...), size, bytes(alignment...));
    }

    static HS_INLINE void* makeArray(size_t size, Alignment... alignment) {
        if (isOurs<New>(operator new, ownNew)) [[likely]]
            return make(Call::NewArray, size, alignment...);
        return inForce<New>(operator new)(size, alignment...);
    }

    // We cannot catch exceptions. The runtime's nothrow operator calls the throwing one, and can.
    template <Call kCall>
    static HS_INLINE void* makeOrNull(const char* symbol, size_t size, Alignment... alignment,
                                      const nothrow_t& tag) {
        if (isOurs<New>(operator new, ownNew) &&
            (kCall == Call::New || isOurs<New>(operator new[], ownNewArray))) {
            void* block = attempt(size, alignment...);
            if (block != nullptr || cxx_runtime::newHandler() == nullptr)
                return reported(kCall, block, size, bytes(alignment...));
        }
        static constinit Shared<void*> catching;
        if (catching.load() == nullptr) catching.store(cxx_runtime::find(symbol));
        if (catching.load() != nullptr)
            return reinterpret_cast<NothrowNew*>(catching.load())(size, alignment..., tag);
        return (kCall == Call::New ? inForce<New>(operator new) : inForce<New>(operator new[]))(size,
                                                                                                alignment...);
    }

    static HS_INLINE void viaDelete(Call call, void* block, Alignment... alignment) {
        if (isOurs<Delete>(operator delete, ownDelete)) [[likely]]
            return reportAndRelease(call, block);
        inForce<Delete>(operator delete)(block, alignment...);
    }

    static HS_INLINE void viaDeleteArray(void* block, Alignment... alignment) {
        if (isOurs<Delete>(operator delete[], ownDeleteArray)) [[likely]]
            return viaDelete(Call::DeleteArray, block, alignment...);
        inForce<Delete>(operator delete[])(block, alignment...);
    }
};

using Plain = Operators<>;
using Aligned = Operators<align_val_t>;

}  // namespace

HS_EXPORT void* operator new(size_t size) {
    return Plain::make(Call::New, size);
}
HS_EXPORT void* operator new[](size_t size) {
    return Plain::makeArray(size);
}
HS_EXPORT void* operator new(size_t size, align_val_t alignment) {
    return Aligned::make(Call::New, size, alignment);
}
HS_EXPORT void* operator new[](size_t size, align_val_t alignment) {
    return Aligned::makeArray(size, alignment);
}

HS_EXPORT void* operator new(size_t size, const nothrow_t& tag) noexcept {
    return Plain::makeOrNull<Call::New>("_ZnwmRKSt9nothrow_t", size, tag);
}
HS_EXPORT void* operator new[](size_t size, const nothrow_t& tag) noexcept {
    return Plain::makeOrNull<Call::NewArray>("_ZnamRKSt9nothrow_t", size, tag);
}
HS_EXPORT void* operator new(size_t size, align_val_t alignment, const nothrow_t& tag) noexcept {
    return Aligned::makeOrNull<Call::New>("_ZnwmSt11align_val_tRKSt9nothrow_t", size, alignment, tag);
}
HS_EXPORT void* operator new[](size_t size, align_val_t alignment, const nothrow_t& tag) noexcept {
    return Aligned::makeOrNull<Call::NewArray>("_ZnamSt11align_val_tRKSt9nothrow_t", size, alignment, tag);
}

HS_EXPORT void operator delete(void* block) noexcept {
    reportAndRelease(Call::Delete, block);
}
HS_EXPORT void operator delete(void* block, size_t) noexcept {
    Plain::viaDelete(Call::Delete, block);
}
HS_EXPORT void operator delete(void* block, const nothrow_t&) noexcept {
    Plain::viaDelete(Call::Delete, block);
}
HS_EXPORT void operator delete[](void* block) noexcept {
    Plain::viaDelete(Call::DeleteArray, block);
}
HS_EXPORT void operator delete[](void* block, size_t) noexcept {
    Plain::viaDeleteArray(block);
}
HS_EXPORT void operator delete[](void* block, const nothrow_t&) noexcept {
    Plain::viaDeleteArray(block);
}

HS_EXPORT void operator delete(void* block, align_val_t) noexcept {
    reportAndRelease(Call::Delete, block);
}
HS_EXPORT void operator delete(void* block, size_t, align_val_t alignment) noexcept {
    Aligned::viaDelete(Call::Delete, block, alignment);
}
HS_EXPORT void operator delete(void* block, align_val_t alignment, const nothrow_t&) noexcept {
    Aligned::viaDelete(Call::Delete, block, alignment);
}
HS_EXPORT void operator delete[](void* block, align_val_t alignment) noexcept {
    Aligned::viaDelete(Call::DeleteArray, block, alignment);
}
HS_EXPORT void operator delete[](void* block, size_t, align_val_t alignment) noexcept {
    Aligned::viaDeleteArray(block, alignment);
}
HS_EXPORT void operator delete[](void* block, align_val_t alignment, const nothrow_t&) noexcept {
    Aligned::viaDeleteArray(block, alignment);
}
