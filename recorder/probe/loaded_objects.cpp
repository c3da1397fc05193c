// The part of loader.h that needs glibc's loader to have linked us.

#include <dlfcn.h>

#include "recorder/probe/loader.h"

extern "C" void* __libc_stack_end;

namespace heapscape::probe {

uintptr_t* initialStack() {
    return static_cast<uintptr_t*>(__libc_stack_end);
}

const link_map* firstObject() {
    return _r_debug.r_map;
}

const link_map* ownObject() {
    const link_map* object = firstObject();
    while (object->l_ld != _DYNAMIC && object->l_next != nullptr) object = object->l_next;
    return object;
}

const link_map* objectAt(uintptr_t address) {
    dl_find_object found;
    return _dl_find_object(reinterpret_cast<void*>(address), &found) == 0 ? found.dlfo_link_map : nullptr;
}

}  // namespace heapscape::probe
