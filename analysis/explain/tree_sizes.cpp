#include "analysis/explain/tree_sizes.h"

#include "formats/error.h"
#include "formats/properties.h"

namespace heapscape::analysis {

ImageSizes readImageSizes(const TraceReader& reader, const StreamInfo& stream, Nanoseconds until) {
    ImageSizes sizes{&stream};
    Bytes resident;
    try {
        for (const SegmentInfo& segment : reader.segments(stream.id)) {
            for (const Note& note : reader.readNotes(stream.id, segment)) {
                if (note.time > until) return sizes;
                if (note.kind == NoteKind::Resident) {
                    resident = note.size + Bytes{raw(note.address)};
                    sizes.peakResident = std::max(sizes.peakResident.value_or(Bytes{}), resident);
                } else if (note.kind == NoteKind::Proportional) {
                    // The resident size was read a moment earlier, and cannot be the smaller.
                    sizes.readings.push_back(
                        {note.time, note.size, Bytes{note.value}, std::max(resident, note.size)});
                }
            }
        }
    } catch (const Damage&) {
        sizes.isDamaged = true;
    }
    return sizes;
}

Bytes sharedMemoryAt(const ImageSizes& image, Nanoseconds time) {
    const auto next = std::ranges::upper_bound(image.readings, time, {}, &ShareReading::time);
    return next == image.readings.begin() ? Bytes{} : next[-1].sharedMemory;
}

bool runsAt(const StreamInfo& stream, Nanoseconds time) {
    const bool ranOn = stream.ending == Ending::Open || stream.ending == Ending::Stopped;
    return stream.startTime <= time && (ranOn || time <= stream.endTime);
}

const StreamInfo* forkParentOf(const TraceReader& reader, const StreamInfo& stream) {
    if (!stream.pool.empty() || stream.parent >= stream.id) return nullptr;
    const auto parent = std::ranges::lower_bound(reader.streams(), stream.parent, {}, &StreamInfo::id);
    if (parent->id != stream.parent) return nullptr;
    const bool isSameProgram = property::isInspection(stream)
                                   ? property::text(parent->properties, property::kExecutable) ==
                                         property::text(stream.properties, property::kExecutable)
                                   : parent->command == stream.command;
    const bool seemsForked =
        stream.beginning == Beginning::Baseline && parent->pid != stream.pid && isSameProgram;
    return stream.beginning == Beginning::Forked || seemsForked ? &*parent : nullptr;
}

TreeSizes::TreeSizes(const TraceReader& reader, const Progress& progress) {
    for (const StreamInfo& stream : reader.streams()) {
        progress.update("Sizing processes", images_.size(), reader.streams().size());
        if (!stream.pool.empty()) continue;
        images_.push_back(readImageSizes(reader, stream));
        if (forkParentOf(reader, stream) != nullptr) forks_.push_back(stream.startTime);
    }
    std::ranges::sort(forks_);
    if (std::ranges::none_of(images_, &ImageSizes::isDamaged)) addUp();
    progress.update("Sizing processes", 1, 1);
}

const ImageSizes& TreeSizes::imageOf(StreamId stream) const {
    return *std::ranges::find(images_, stream, [](const ImageSizes& image) { return image.stream->id; });
}

// Processes are read one at a time. A reading from before a fork counts whole the pages that the child's
// first reading counts again, so from the fork on the next reading stands in for it, if that is lower.
const ShareReading* TreeSizes::readingAt(const ImageSizes& image, Nanoseconds time) const {
    const auto next = std::ranges::upper_bound(image.readings, time, {}, &ShareReading::time);
    if (next == image.readings.begin()) return nullptr;
    const ShareReading& last = *std::prev(next);
    if (next == image.readings.end())
        return last.time == time || runsAt(*image.stream, time) ? &last : nullptr;
    const auto fork = std::ranges::upper_bound(forks_, last.time);
    return fork != forks_.end() && *fork <= time && next->proportional < last.proportional ? &*next : &last;
}

void TreeSizes::addUp() {
    struct Change {
        Nanoseconds time;
        size_t image;
        bool isReading = false;
    };
    std::vector<Change> changes;
    for (size_t i = 0; i < images_.size(); ++i) {
        const std::vector<ShareReading>& readings = images_[i].readings;
        if (readings.empty()) continue;
        for (const ShareReading& reading : readings) {
            changes.push_back({reading.time, i, true});
            if (const auto fork = std::ranges::upper_bound(forks_, reading.time); fork != forks_.end())
                changes.push_back({*fork, i});
        }
        changes.push_back({std::max(images_[i].stream->endTime, readings.back().time) + Nanoseconds{1}, i});
    }
    std::ranges::sort(changes, {}, &Change::time);

    std::vector<Bytes> counted(images_.size());
    Bytes total;
    bool wasRead = false;
    for (auto change = changes.begin(); change != changes.end(); ++change) {
        const ShareReading* reading = readingAt(images_[change->image], change->time);
        total -= counted[change->image];
        total += counted[change->image] = reading != nullptr ? reading->proportional : Bytes{};
        wasRead = wasRead || change->isReading;
        const bool isLastAtItsTime = change + 1 == changes.end() || change[1].time != change->time;
        if (isLastAtItsTime && std::exchange(wasRead, false)) totals_.push_back({change->time, total});
    }
}

std::optional<TreeSizes::Total> TreeSizes::peak() const {
    if (totals_.empty()) return std::nullopt;
    return *std::ranges::max_element(totals_, {}, &Total::bytes);
}

Heap openBeside(const Heap& heap, StreamId stream, const Progress& progress) {
    return {{std::shared_ptr<const TraceReader>(), &heap.reader()}, stream, progress};
}

}  // namespace heapscape::analysis
