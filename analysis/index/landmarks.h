// Chooses the notes that the map draws. A service can make millions, so there are limits, and what is left
// out is counted for the legend. Late notes have the same chance as early ones.
#pragma once

#include <map>

#include "analysis/index/zoom_format.h"

namespace heapscape::map {

class LandmarkChooser {
public:
    static constexpr size_t kMaxRanges = 100'000;  // maps, unmaps and purges: the largest are kept
    static constexpr size_t kMaxMoments = 10'000;  // marks, and as many gaps: every n-th is kept
    static constexpr size_t kMaxNames = 10'000;    // and so is the first mark of each of this many names

    void add(const Note& note, Nanoseconds time);
    // Fills in the landmarks, the marks, and how many of each were left out.
    void finish(ZoomSummary& summary) const;

    void archive(auto& a) { a(ranges_, rangesLeftOut_, firstMarks_, otherMarks_, gaps_); }

private:
    struct Chosen {
        Landmark landmark;
        std::string text;

        void archive(auto& a) { a(landmark, text); }
    };
    // Every stride-th of those seen.
    struct EvenSample {
        std::vector<Chosen> kept;
        uint64_t seen = 0;
        uint64_t stride = 1;

        void add(const Landmark& landmark, const std::string& text);
        void archive(auto& a) { a(kept, seen, stride); }
    };

    void dropSmallerRanges();

    std::vector<Landmark> ranges_;
    uint64_t rangesLeftOut_ = 0;
    std::map<std::string, Landmark> firstMarks_;
    EvenSample otherMarks_;
    EvenSample gaps_;
};

}  // namespace heapscape::map
