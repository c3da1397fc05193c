// The horizontal axis of the map, counted in events or in nanoseconds. Event N takes effect at position
// N, so a block reaches from the position of the event that made it to that of the one that freed it.
#pragma once

#include <vector>

#include "analysis/index/zoom_format.h"
#include "formats/stream.h"

namespace heapscape::map {

enum class Across : uint8_t { Events, Time };

class TimeAxis {
public:
    TimeAxis(const ZoomSummary& summary, Nanoseconds startTime, Nanoseconds endTime);

    bool hasClock() const { return clock_.back().time > clock_.front().time; }
    // The whole stream. It is never empty.
    double begin(Across across) const;
    double end(Across across) const;

    // Events between two readings of the clock are spread evenly.
    double position(Across across, double event) const;
    double position(Across across, EventNumber event) const {
        return position(across, static_cast<double>(raw(event)));
    }
    double eventAt(Across across, double position) const;
    // The heap that is seen at a position, and the first position at which an instant is seen.
    Instant instantAt(Across across, double position) const;
    double positionOfInstant(Across across, Instant instant) const;
    // The instants at the centres of `columns` equal columns.
    std::vector<Instant> instants(Across across, double from, double to, size_t columns) const;

private:
    Nanoseconds timeAt(double event) const;

    std::vector<Instant> clock_;  // from the first event to the end, so at least two
};

}  // namespace heapscape::map
