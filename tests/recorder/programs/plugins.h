#pragma once

#include <dlfcn.h>

#include "program.h"

typedef void* (*Entry)(size_t);

static inline Entry entry_of(void* plugin) {
    CHECK(plugin != NULL);
    return (Entry)dlsym(plugin, "plugin_entry");
}
