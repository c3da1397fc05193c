// A stream from the start of its recording, though a rolling window has dropped most of its events: the
// points of its history, and after them points of the window at about the same spacing, so that the two can
// be compared.
#pragma once

#include "analysis/heap/heap.h"
#include "formats/history.h"

namespace heapscape::analysis {

struct WholeRun {
    // Up to an instant of the window. It reads no event.
    WholeRun(const Heap& heap, Instant until);
    WholeRun() = default;

    // Empty if the stream has no history. The window's points have neither sources nor mappings, nor a count
    // of blocks.
    History points;
    size_t remembered = 0;  // how many of them are the history's
    bool isDamaged = false;

    std::span<const HistoryPoint> history() const { return std::span(points).first(remembered); }
    // Of the history, and so from before the window. Its `resident` is 0 if unknown.
    HistoryPoint::Peak rememberedPeak() const;
};

}  // namespace heapscape::analysis
