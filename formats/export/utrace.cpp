#include "formats/export/utrace.h"

#include <algorithm>

namespace heapscape::exporting {
namespace {

// One short word that cannot be taken for another column: a number, a time or a record's type.
std::string commandColumn(const StreamInfo& stream) {
    constexpr size_t kLongest = 18;
    std::string name = programName(stream).substr(0, kLongest);
    std::ranges::replace_if(
        name, [](char letter) { return letter <= ' ' || letter > '~'; }, '_');
    const bool distinct =
        std::ranges::any_of(name, [](char letter) { return letter >= 'a' && letter <= 'z'; });
    return distinct ? name : name + '_';
}

}  // namespace

UtraceWriter::UtraceWriter(Output& out, const StreamInfo& stream,
                           const std::map<ThreadId, ThreadInfo>& threads, std::optional<Nanoseconds> origin)
    : out_(out), pid_(stream.pid), command_(commandColumn(stream)), origin_(origin) {
    for (const auto& [id, thread] : threads) systemIds_[id] = thread.systemId;
}

void UtraceWriter::writeColumns(ThreadId thread, Nanoseconds time) {
    constexpr uint64_t kSecond = raw(milliseconds(1000));
    out_.print("{:6} ", pid_);
    if (thread != ThreadId::None)
        out_.print("{:6} ", systemIds_.try_emplace(thread, raw(thread)).first->second);
    out_.print("{:8} ", command_);
    if (origin_) out_.print("{}.{:09} ", raw(*origin_ + time) / kSecond, raw(*origin_ + time) % kSecond);
}

void UtraceWriter::write(const Event& event, Nanoseconds time) {
    writeColumns(event.thread, time);
    if (event.releases() && !event.allocates()) {
        out_.print("USER  free({:#x})\n", raw(event.released));
    } else if (event.released == Address{}) {
        out_.print("USER  {:#x} = malloc({})\n", raw(event.returned), raw(event.size));
    } else {
        out_.print("USER  {:#x} = realloc({:#x}, {})\n", raw(event.returned), raw(event.released),
                   raw(event.size));
    }
}

void UtraceWriter::writeGap(ThreadId thread, Nanoseconds time) {
    writeColumns(thread, time);
    out_.print("Events dropped.\n");
}

}  // namespace heapscape::exporting
