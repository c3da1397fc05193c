#include "analysis/index/landmarks.h"

namespace heapscape::map {

void LandmarkChooser::add(const Note& note, Nanoseconds time) {
    const Landmark landmark{{note.event, time}, rangeOf(note.address, note.size), note.value, raw(note.kind)};
    switch (note.kind) {
        case NoteKind::Mark:
            if (firstMarks_.size() == kMaxNames || !firstMarks_.try_emplace(note.text, landmark).second)
                otherMarks_.add(landmark, note.text);
            break;
        case NoteKind::Gap:
            gaps_.add(landmark, {});
            break;
        case NoteKind::Map:
        case NoteKind::Unmap:
        case NoteKind::Purge:
            ranges_.push_back(landmark);
            if (ranges_.size() == kMaxRanges) dropSmallerRanges();
            break;
        default:
            break;
    }
}

void LandmarkChooser::finish(ZoomSummary& summary) const {
    summary.landmarks = ranges_;
    summary.landmarksLeftOut = rangesLeftOut_;
    const auto addMoment = [&](Landmark landmark, const std::string& text) {
        if (landmark.kind() == NoteKind::Mark) {
            landmark.value = summary.marks.size();
            summary.marks.push_back(text);
        }
        summary.landmarks.push_back(landmark);
    };
    for (const auto& [text, landmark] : firstMarks_) addMoment(landmark, text);
    for (const EvenSample* sample : {&otherMarks_, &gaps_}) {
        for (const auto& [landmark, text] : sample->kept) addMoment(landmark, text);
        summary.marksLeftOut += sample->seen - sample->kept.size();
    }
    std::stable_sort(summary.landmarks.begin(), summary.landmarks.end(),
                     [](const Landmark& a, const Landmark& b) { return a.at < b.at; });
}

void LandmarkChooser::EvenSample::add(const Landmark& landmark, const std::string& text) {
    if (seen++ % stride != 0) return;
    if (kept.size() == kMaxMoments) {
        static_assert(kMaxMoments % 2 == 0, "so that this one falls on the doubled stride too");
        for (size_t i = 1; i < kMaxMoments / 2; ++i) kept[i] = std::move(kept[2 * i]);
        kept.resize(kMaxMoments / 2);
        stride *= 2;
    }
    kept.push_back({landmark, text});
}

void LandmarkChooser::dropSmallerRanges() {
    std::vector<Bytes> sizes;
    for (const Landmark& landmark : ranges_) sizes.push_back(landmark.range.size());
    const auto median = sizes.begin() + std::ssize(sizes) / 2;
    std::nth_element(sizes.begin(), median, sizes.end());
    size_t ties = 0;
    rangesLeftOut_ += std::erase_if(ranges_, [&](const Landmark& landmark) {
        return landmark.range.size() < *median || (landmark.range.size() == *median && ties++ % 2 == 0);
    });
}

}  // namespace heapscape::map
