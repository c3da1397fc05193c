#include "recorder/system/idle_cores.h"

#include <algorithm>

#include "formats/text.h"
#include "recorder/system/descriptor.h"
#include "recorder/system/host.h"

namespace heapscape::recorder {
namespace {

// The kernel counts in hundredths of a second.
constexpr Nanoseconds kIdlePeriod = milliseconds(200);
constexpr Nanoseconds kIdleOutOfDate = milliseconds(2000);

}  // namespace

ProcessorTimes ProcessorTimes::parse(const std::string& statistics, const std::vector<uint32_t>& processors) {
    // After the name: user, nice, system, idle, iowait, irq, softirq, steal. The rest repeat some of those.
    constexpr size_t kIdle = 4;
    constexpr size_t kWaitingForDisk = 5;
    constexpr size_t kLast = 8;
    ProcessorTimes times;
    for (const std::string& line : split(statistics, '\n')) {
        if (!line.starts_with("cpu")) continue;
        const std::vector<std::string> fields = split(line, ' ');
        const std::optional<uint64_t> number = parseCount(fields[0].substr(3));
        if (!number || fields.size() <= kLast || !std::ranges::binary_search(processors, *number)) continue;
        for (size_t field = 1; field <= kLast; ++field) {
            const uint64_t ticks = parseCount(fields[field]).value_or(0);
            times.total += ticks;
            if (field == kIdle || field == kWaitingForDisk) times.idle += ticks;
        }
    }
    return times;
}

IdleCores::IdleCores() : processors_(allowedProcessors()) {}

std::optional<double> IdleCores::at(Nanoseconds now) {
    const std::lock_guard guard(mutex_);
    if (readAt_ && now < *readAt_ + kIdlePeriod) return idle_;
    const ProcessorTimes times =
        ProcessorTimes::parse(Descriptor::reading("/proc/stat").contents(), processors_);
    idle_.reset();
    if (readAt_ && now < *readAt_ + kIdleOutOfDate && times.total > times_.total &&
        times.idle >= times_.idle) {
        idle_ = static_cast<double>((times.idle - times_.idle) * processors_.size()) /
                static_cast<double>(times.total - times_.total);
    }
    readAt_ = now;
    times_ = times;
    return idle_;
}

}  // namespace heapscape::recorder
