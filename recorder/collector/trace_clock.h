// Turns the probe's stamps into the trace's time. The rate of the cycle counter is measured over the whole
// recording so far, and applied only to the short way back from the latest reading.
#pragma once

#include "recorder/probe/protocol.h"

namespace heapscape::recorder {

class TraceClock {
public:
    explicit TraceClock(const probe::Settings& settings)
        : settings_(settings), origin_(read()), latest_(origin_) {}

    // Takes a new reading, and returns its stamp.
    uint64_t update() {
        latest_ = read();
        if (latest_.stamp > origin_.stamp && latest_.time > origin_.time) {
            nanosecondsPerStamp_ =
                static_cast<double>(raw(now())) / static_cast<double>(latest_.stamp - origin_.stamp);
        }
        return latest_.stamp;
    }
    Nanoseconds now() const { return latest_.time - origin_.time; }

    // To the microsecond, which compresses better and is all that it is good for.
    Nanoseconds timeOf(uint64_t stamp) const {
        const double ago =
            stamp < latest_.stamp ? static_cast<double>(latest_.stamp - stamp) * nanosecondsPerStamp_ : 0;
        const double time = static_cast<double>(raw(now())) - ago;
        return Nanoseconds{time > 0 ? static_cast<uint64_t>(time) / 1000 * 1000 : 0};
    }
    uint64_t stampsIn(Nanoseconds time) const {
        return static_cast<uint64_t>(static_cast<double>(raw(time)) / nanosecondsPerStamp_);
    }

private:
    struct Reading {
        uint64_t stamp;
        Nanoseconds time;
    };
    Reading read() const { return {probe::readClock(settings_), probe::monotonicTime()}; }

    probe::Settings settings_;
    Reading origin_;
    Reading latest_;
    double nanosecondsPerStamp_ = 1;
};

}  // namespace heapscape::recorder
