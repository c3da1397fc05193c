// What the recorder asks of jemalloc's mallctl, and what it notes of the program's own calls of it.
#pragma once

#include <cstddef>

#include "formats/types.h"

namespace heapscape::probe {

using Mallctl = int (*)(const char* name, void* oldValue, size_t* oldSize, void* newValue, size_t newSize);

// The arenas that serve one thread.
struct JemallocArenas {
    bool known;
    ArenaId own;
    ArenaId oversize;
    size_t oversizeThreshold;

    // Must not be called from inside the allocator.
    static JemallocArenas ask(Mallctl mallctl) {
        const auto read = [&](const char* name, auto fallback) {
            auto value = fallback;
            size_t size = sizeof value;
            return mallctl(name, &value, &size, nullptr, 0) == 0 ? value : fallback;
        };
        const unsigned none = raw(ArenaId::None);
        const unsigned thread = read("thread.arena", none);
        const unsigned automatic = read("opt.narenas", none);
        // Only threads on automatic arenas send their largest blocks to the one after those.
        const size_t threshold = thread < automatic ? read("opt.oversize_threshold", size_t{0}) : 0;
        return {true, static_cast<ArenaId>(thread), static_cast<ArenaId>(automatic),
                threshold == 0 ? SIZE_MAX : threshold};
    }

    ArenaId arenaFor(size_t usable) const { return usable >= oversizeThreshold ? oversize : own; }
};

// A call of mallctl, as the fields of a Tuning note.
struct JemallocTuning {
    JemallocTuning(const char* name, const void* oldValue, const void* newValue, size_t newSize)
        : size(newValue != nullptr ? newSize : 0) {
        constexpr size_t kStart = sizeof "mallctl " - 1;
        for (size_t i = 0; name[i] != 0 && kStart + i + 1 < sizeof text; ++i) text[kStart + i] = name[i];
        for (size_t i = 0; i < size && i < sizeof value; ++i)
            value |= uint64_t{static_cast<const uint8_t*>(newValue)[i]} << 8 * i;
        bool isEpoch = true;
        for (size_t i = 0; i < sizeof "epoch"; ++i) isEpoch &= text[kStart + i] == "epoch"[i];
        // A command, such as a purge, neither reads nor writes. Writing "epoch" only refreshes statistics.
        acts = (newValue != nullptr || oldValue == nullptr) && !isEpoch;
    }

    size_t size;
    uint64_t value = 0;
    char text[128] = "mallctl ";
    bool acts;
};

}  // namespace heapscape::probe
