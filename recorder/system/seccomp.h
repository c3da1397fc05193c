// Whether a thread's seccomp filters let it make a system call. A call that they forbid may kill the process,
// so the filters are read and run here first.
#pragma once

#include <linux/filter.h>

#include "recorder/machine/borrowing.h"

namespace heapscape::recorder {

class SeccompFilters {
public:
    using Program = std::vector<sock_filter>;

    explicit SeccompFilters(std::vector<Program> programs = {}) : programs_(std::move(programs)) {}
    // Of a thread that this thread has stopped. Nothing if they cannot be read, which takes CAP_SYS_ADMIN and
    // having no filter ourselves.
    static std::optional<SeccompFilters> of(int64_t thread);

    // `from` is the address after the instruction that makes the call.
    bool allow(const SystemCall& call, Address from) const;

private:
    std::vector<Program> programs_;
};

}  // namespace heapscape::recorder
