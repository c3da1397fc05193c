// The options, read once from HSMALLOC_CONF or HSSLAB_CONF as "name:value,name:value". One table
// serves the parser, mallctl's "opt." names, the statistics and the option help.
#pragma once

#include <span>

#include "allocator/common/base.h"

namespace heapscape::allocator {

constexpr unsigned kMaxArenas = 1024;
constexpr size_t kMaxPath = 256;

struct Options {
    size_t arenas = 0;
    size_t quantum = 16;
    size_t chunk = 0;  // heap::setDefaults() chooses
    size_t classesPerDoubling = 8;
    size_t cacheMax = 0;  // likewise
    size_t cacheSlots = 128;
    size_t cacheClassBytes = 32 * kKiB;
    size_t purgeRatio = 32;
    size_t purgeDelayMs = 5000;
    size_t zoneCache = 64;
    bool classes2011 = false;
    bool threadCache = true;
    bool junk = false;
    bool zero = false;
    bool abortOnError = false;
    bool abortOnExhaustion = false;
    bool statsAtExit = false;
    bool help = false;
    char utrace[kMaxPath] = {};
    char fileDirectory[kMaxPath] = {};

    // Whether every call must take the slow path.
    bool watchesEveryCall() const { return junk || zero || utrace[0] != '\0'; }
};

extern HS_HIDDEN Options options;

struct Option {
    enum class Type { Flag, Number, PowerOfTwo, Path };

    const char* name;
    Type type;
    void* value;  // bool, size_t or char[kMaxPath]
    size_t least;
    size_t most;
    const char* onlyFor;  // an allocator's name, or null for both
    const char* help;

    bool applies() const;
};

std::span<const Option> optionTable();
// Names what is wrong on standard error, and keeps the default for it.
void readOptions();

}  // namespace heapscape::allocator
