// An indexed stream, and the two axes on which it is drawn. Safe for any thread.
#pragma once

#include <mutex>

#include "analysis/map/address_axis.h"
#include "analysis/map/time_axis.h"
#include "analysis/sites/sites.h"

namespace heapscape::map {

// A rectangle of the map, in the units of its axes.
struct Viewport {
    Across across = Across::Events;
    double from = 0;
    double to = 1;
    double low = 0;  // offsets; the range may reach beyond the axis
    double high = 1;

    bool operator==(const Viewport&) const = default;
    double width() const { return to - from; }
    double height() const { return high - low; }
    OffsetRange offsets() const;
};

class HeapMap {
public:
    HeapMap(std::shared_ptr<const TraceReader> reader, StreamId stream, const analysis::Progress& progress,
            const std::vector<std::string>& skipFrames = {});
    HeapMap(analysis::Heap heap, const std::vector<std::string>& skipFrames);
    HeapMap(const HeapMap&) = delete;
    HeapMap& operator=(const HeapMap&) = delete;
    ~HeapMap();

    const analysis::Heap& heap() const { return heap_; }
    const analysis::Sites& sites() const;  // found on first use
    const ZoomSummary& zoom() const { return heap_.zoom(); }
    const AddressAxis& addresses() const { return addresses_; }
    const TimeAxis& time() const { return time_; }

    // Events, unless they are only the differences between inspections.
    Across usualAcross() const;
    Viewport whole(Across across) const;
    bool hasResidency() const { return !heap_.timeline().splits.empty(); }

private:
    analysis::Heap heap_;
    AddressAxis addresses_;
    TimeAxis time_;
    std::vector<std::string> skipFrames_;
    mutable std::once_flag sitesFound_;
    mutable std::optional<analysis::Sites> sites_;
};

// For a trace whose rolling window has moved on, or that was replaced.
[[noreturn]] void throwChangedTrace(const TraceReader& reader);

}  // namespace heapscape::map
