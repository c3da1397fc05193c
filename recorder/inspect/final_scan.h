// The pointer scan at the end of a recording, where blocks have stacks.
//
// Each process is inspected as it exits, or as the recording stops. The walkers find its blocks, since they
// also know where the allocator's free memory is. Once the trace is whole, the recorded blocks of that
// instant are matched with those by address, which gives each root its sites.
#pragma once

#include "recorder/collector/last_look.h"
#include "recorder/inspect/block_kinds.h"

namespace heapscape::recorder {

class FinalScans final : public LastLook {
public:
    explicit FinalScans(ScanOptions options) : options_(options) {}

    // A failure becomes a warning.
    void lookInto(int64_t pid, StreamId stream, bool isExiting,
                  const std::function<Nanoseconds()>& now) override;
    std::vector<std::string> store(TraceWriter& trace) override;

private:
    struct Taken {
        StreamId stream;
        PointerScan scan;
        // For the roots that are worth it: their blocks' addresses, in order.
        std::vector<std::pair<HolderId, std::vector<Address>>> blocksOfRoots{};
    };

    ScanOptions options_;
    std::vector<Taken> taken_;
    std::vector<std::pair<StreamId, std::string>> failures_;
};

}  // namespace heapscape::recorder
