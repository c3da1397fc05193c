// The part of loader.h that needs glibc's loader to have linked us.

#include "recorder/probe/loader.h"
#include "recorder/probe/object_table.h"

extern "C" void* __libc_stack_end;

namespace heapscape::probe {

// _dl_find_object and its answer, under names of our own: glibc and its headers have them only from 2.35.
struct FoundObject {
    uint64_t flags;
    uintptr_t begin;
    uintptr_t end;
    const link_map* object;
    uint64_t rest[12];
};
[[gnu::weak, gnu::visibility("default")]] int findObject(uintptr_t address,
                                                         FoundObject* found) __asm__("_dl_find_object");

namespace {

[[gnu::constructor]] void prepareObjectAt() {
    objectAt(0);
}

}  // namespace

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
    if (findObject == nullptr) return objectInTable(address);
    FoundObject found;
    return findObject(address, &found) == 0 ? found.object : nullptr;
}

}  // namespace heapscape::probe
