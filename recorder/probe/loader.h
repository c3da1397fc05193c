// Reads the dynamic loader's tables directly. dlsym would take the loader's lock, use the heap when it
// fails, and disturb the program's dlerror().
//
// The list of objects is safe to walk only while nothing is being unloaded, as at start-up.
#pragma once

#include <link.h>

#include <span>

#include "formats/types.h"

namespace heapscape::probe {

// The process's first words of stack: argc, the arguments, a null, the environment, a null.
uintptr_t* initialStack();

const link_map* firstObject();
const link_map* ownObject();
// The object that holds this code or data, or null. Takes no lock, and is safe at any time.
const link_map* objectAt(uintptr_t address);
std::span<const Elf64_Phdr> programHeaders(const link_map* object);
// Empty if its headers cannot be read.
AddressRange extentOf(const link_map* object);
// The value of a tag in the dynamic section, or 0.
uintptr_t dynamicValue(const link_map* object, int64_t tag);
// The same, for a tag whose value is an address.
uintptr_t dynamicAddress(const link_map* object, int64_t tag);

struct Definition {
    const link_map* object = nullptr;
    const Elf64_Sym* symbol = nullptr;

    explicit operator bool() const { return symbol != nullptr; }
    void* address() const;
    template <typename Function>
    Function as() const {
        return reinterpret_cast<Function>(address());
    }
};

// The default version of a symbol that the object itself defines; else an older one. libc_malloc_debug.so has
// only those, and the loader binds a program's calls to them.
Definition findIn(const link_map* object, const char* name);
// The first definition in load order, from `object` on.
Definition findFrom(const link_map* object, const char* name);
inline Definition findNext(const char* name) {
    return findFrom(ownObject()->l_next, name);
}

// The function that a wrapper stands in front of. Call get() in a constructor too, while looking is safe.
template <typename Function>
class Original {
public:
    constexpr explicit Original(const char* name) : name_(name) {}
    Function get() {
        if (function_ == nullptr) function_ = findNext(name_).as<Function>();
        return function_;
    }

private:
    const char* name_;
    Function function_ = nullptr;
};

}  // namespace heapscape::probe
