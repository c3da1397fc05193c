// Counts and logs a player's mapping calls by ptrace, which sees glibc's too. The player's own seccomp filter
// stops it at those calls alone.
#pragma once

#include <sys/types.h>

#include <future>
#include <mutex>
#include <utility>
#include <vector>

#include "formats/note.h"
#include "recorder/replay/protocol.h"

namespace heapscape::replay {

struct MappingCalls {
    uint64_t mmap = 0;
    uint64_t munmap = 0;
    uint64_t mremap = 0;
    uint64_t madvise = 0;
    uint64_t brk = 0;
    Bytes requested{};  // address space, reservations included
    Bytes released{};   // unmapped or purged
};

struct MappingNote {
    uint32_t step;  // of its batch, during which the call was made; past the last for a call between batches
    Note note;
};

class MappingLog {
public:
    void add(MappingNote note) {
        const std::lock_guard guard(mutex_);
        notes_.push_back(std::move(note));
    }
    std::vector<MappingNote> take() {
        const std::lock_guard guard(mutex_);
        return std::exchange(notes_, {});
    }

private:
    std::mutex mutex_;
    std::vector<MappingNote> notes_;
};

// Attaches to a child of ours. The counts are ready once it has died; reaping it is left to the caller.
// The future is not valid if the system forbids tracing.
std::future<MappingCalls> countMappingCalls(pid_t player, const Stage& stage, MappingLog& log);

}  // namespace heapscape::replay
