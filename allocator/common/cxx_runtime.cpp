#include "allocator/common/cxx_runtime.h"

#include <dlfcn.h>

#include "allocator/common/message.h"

// Bound at load time if the program has a C++ runtime. That is the usual case, and unlike a look-up it
// needs no memory at a moment when there may be none.
extern "C" {
HS_EXPORT __attribute__((weak)) heapscape::allocator::cxx_runtime::NewHandler _ZSt15get_new_handlerv();
HS_EXPORT __attribute__((weak)) void _ZSt17__throw_bad_allocv();
}

namespace heapscape::allocator::cxx_runtime {
namespace {

template <typename Function>
Function* boundOrFound(Function* bound, const char* symbol) {
    return bound != nullptr ? bound : reinterpret_cast<Function*>(find(symbol));
}

}  // namespace

void* find(const char* symbol) {
    const KeepErrno keep;
    const char* const libraries[] = {"libstdc++.so.6", "libc++.so.1"};
    for (const char* name : libraries) {
        // The handle is never closed: the caller is about to run the library's code.
        void* library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
        if (void* found = library != nullptr ? dlsym(library, symbol) : nullptr) return found;
    }
    dlerror();
    return nullptr;
}

NewHandler newHandler() {
    const auto get = boundOrFound(_ZSt15get_new_handlerv, "_ZSt15get_new_handlerv");
    return get != nullptr ? get() : nullptr;
}

void throwBadAlloc() {
    if (const auto raise = boundOrFound(_ZSt17__throw_bad_allocv, "_ZSt17__throw_bad_allocv")) raise();
    die("operator new is out of memory, and there is no C++ runtime to throw std::bad_alloc");
}

}  // namespace heapscape::allocator::cxx_runtime
