// utrace records as FreeBSD's `kdump -H -T` prints them, with the thread and time columns where a stream
// has those. Importing the text gives back each event's three words, its thread and its order.
#pragma once

#include "formats/event.h"
#include "formats/export/output.h"
#include "formats/export/tables.h"

namespace heapscape::exporting {

class UtraceWriter {
public:
    // `origin` is added to every time; without one there is no time column.
    UtraceWriter(Output& out, const StreamInfo& stream, const std::map<ThreadId, ThreadInfo>& threads,
                 std::optional<Nanoseconds> origin);

    void write(const Event& event, Nanoseconds time);
    void writeGap(ThreadId thread, Nanoseconds time);

private:
    void writeColumns(ThreadId thread, Nanoseconds time);

    Output& out_;
    int64_t pid_;
    std::string command_;
    std::map<ThreadId, uint64_t> systemIds_;
    std::optional<Nanoseconds> origin_;
};

}  // namespace heapscape::exporting
