#include <fmt/format.h>

#include <set>

#include "analysis/base/amounts.h"
#include "analysis/heap/open.h"
#include "analysis/heap/process_heaps.h"
#include "analysis/heap/stream_peaks.h"
#include "analysis/index/archive.h"
#include "analysis/index/cache.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kLongestName = 60;

std::string listSome(const std::set<std::string>& names) {
    constexpr size_t kMostListed = 10;
    std::string list;
    size_t listed = 0;
    for (const std::string& name : names) {
        if (listed++ == kMostListed) return list + fmt::format(" and {} more", names.size() - kMostListed);
        list += (list.empty() ? "" : ", ") + name;
    }
    return list;
}

[[noreturn]] void explainMismatch(const TraceReader& reader, const StreamChoice& choice) {
    if (reader.streams().empty())
        throw Error(reader.path(), "the trace holds no process",
                    reader.isUnfinished() ? "its recording was killed before the program began, or it was "
                                            "copied without its -wal file, which `heapscape snapshot` avoids"
                                          : "record it again, and read what `heapscape record` says");
    std::set<std::string> pids;
    std::set<std::string> pools;
    uint64_t images = 0;
    for (const StreamInfo& stream : reader.streams()) {
        if (stream.pid != 0) pids.insert(std::to_string(stream.pid));
        if (choice.pid && stream.pid != *choice.pid) continue;
        if (stream.pool.empty()) ++images;
        if (!stream.pool.empty()) pools.insert(printable(stream.pool, kLongestName));
    }
    if (images == 0 && pools.empty())
        throw Error(reader.path(), fmt::format("it has no process {}", *choice.pid),
                    pids.empty() ? "it names none, so leave out --pid" : "--pid takes " + listSome(pids));
    if (choice.image && (choice.pool.empty() || pools.contains(choice.pool))) {
        throw Error(reader.path(), fmt::format("nothing matches image {}", *choice.image),
                    "`heapscape report` lists the processes and their images");
    }
    throw Error(
        reader.path(),
        choice.pool.empty() ? "it has only pools" : fmt::format("it has no pool named '{}'", choice.pool),
        pools.empty() ? "leave out --pool" : "--pool takes " + listSome(pools));
}

StreamId largestOf(const TraceReader& reader, const std::vector<StreamId>& candidates,
                   const Progress& progress) {
    std::map<StreamId, Bytes> peaks = peaksOf(reader, candidates, progress);
    // Among equals, the one with the fewest events.
    StreamId best = std::ranges::max(
        candidates, {}, [&](StreamId id) { return std::pair(peaks[id], ~reader.stream(id).events()); });
    const Bytes nearly = peaks[best] - Bytes{raw(peaks[best]) / 50};
    for (const StreamInfo* child = &reader.stream(best);
         child->beginning == Beginning::Forked && child->parent < child->id;) {
        const auto parent = peaks.find(child->parent);
        if (parent == peaks.end() || parent->second < nearly ||
            reader.stream(parent->first).events() < child->events())
            break;
        best = parent->first;
        child = &reader.stream(best);
    }
    return best;
}

// The anonymous and shared memory that was a process's to pay for, during a fifth of its life or more. For a
// moment, the last worker to exit pays for all that was shared. Zero where the trace does not say.
Bytes lastingShare(const TraceReader& reader, StreamId stream) try {
    std::multimap<Bytes, Nanoseconds, std::greater<>> spells;
    std::optional<Note> last;
    const auto endSpell = [&](Nanoseconds end) {
        if (last) spells.emplace(Bytes{raw(last->address) + last->value}, excess(end, last->time));
    };
    for (const SegmentInfo& segment : reader.segments(stream)) {
        for (const Note& note : reader.readNotes(stream, segment)) {
            if (note.kind != NoteKind::Proportional) continue;
            endSpell(note.time);
            last = note;
        }
    }
    const StreamInfo& info = reader.stream(stream);
    endSpell(info.endTime);
    Nanoseconds held;
    for (const auto& [share, time] : spells) {
        if (raw(held += time) >= raw(excess(info.endTime, info.startTime)) / 5) return share;
    }
    return {};
} catch (const Damage&) {
    return {};
}

// Live bytes say little of a process whose memory lies in mappings, so one that is far larger takes over.
StreamId orFarLarger(const TraceReader& reader, StreamId best, const std::vector<StreamId>& candidates) {
    const Bytes own = lastingShare(reader, best);
    if (own == Bytes{}) return best;
    Bytes toBeat = own + std::max(mebibytes(16), fraction(own, 2));
    for (const StreamId id : candidates) {
        if (const Bytes share = lastingShare(reader, id); share > toBeat) {
            toBeat = share;
            best = id;
        }
    }
    return best;
}

StreamId rememberedLargestOf(const TraceReader& reader, const std::vector<StreamId>& candidates,
                             const Progress& progress) {
    constexpr const char* kSection = "stream";
    std::string subject = "largest of";
    uint64_t events = 0;
    for (const StreamId id : candidates) {
        subject += fmt::format(" {}", raw(id));
        events += reader.stream(id).events();
    }
    const CacheEntry cached(reader, subject, events);
    StreamId largest = StreamId::None;
    if (const auto known = cached.open(); known && !known->ofGrowingTrace) {
        ArchiveReader(known->head->get(kSection))(largest);
        return largest;
    }
    largest = orFarLarger(reader, largestOf(reader, candidates, progress), candidates);
    if (cached.traceIsGrowing()) return largest;
    ArchiveWriter answer;
    answer(largest);
    const auto file = cached.create();
    file->put(kSection, answer.bytes());
    cached.keep(*file, *cached.create());
    return largest;
}

// The main heap gives way only to one that matters, so that a large one is not read twice for glibc's few
// blocks.
StreamId orLargerHeap(const TraceReader& reader, StreamId main, const Progress& progress) {
    std::vector<StreamId> heaps{main};
    for (const StreamInfo* other : heapsBeside(reader, reader.stream(main))) {
        const bool matters = other->events() > reader.stream(main).events() / 8 ||
                             peaksOf(reader, {other->id}, progress)[other->id] >= mebibytes(4);
        if (matters) heaps.push_back(other->id);
    }
    return heaps.size() == 1 ? main : rememberedLargestOf(reader, heaps, progress);
}

}  // namespace

StreamId chooseStream(const TraceReader& reader, const StreamChoice& choice, const Progress& progress) {
    const std::map<StreamId, uint64_t> images = imageNumbers(reader);
    std::vector<StreamId> candidates;
    for (const StreamInfo& stream : reader.streams()) {
        const bool isNamed = stream.pool == choice.pool || nameOfHeap(stream) == choice.pool;
        if (!isNamed || (choice.pid && stream.pid != *choice.pid)) continue;
        if (!choice.image || images.at(stream.id) == *choice.image) candidates.push_back(stream.id);
    }
    if (candidates.empty()) explainMismatch(reader, choice);
    const StreamId best =
        candidates.size() == 1 ? candidates.front() : rememberedLargestOf(reader, candidates, progress);
    return choice.pool.empty() ? orLargerHeap(reader, best, progress) : best;
}

std::map<StreamId, uint64_t> imageNumbers(const TraceReader& reader) {
    std::map<StreamId, uint64_t> numbers;
    std::map<int64_t, uint64_t> counts;
    for (const StreamInfo& stream : reader.streams()) {
        const auto owner = numbers.find(stream.parent);
        numbers[stream.id] = stream.pool.empty()      ? ++counts[stream.pid]
                             : owner == numbers.end() ? 1
                                                      : owner->second;
    }
    return numbers;
}

uint64_t imageNumber(const TraceReader& reader, StreamId stream) {
    return imageNumbers(reader).at(stream);
}

std::string describeStream(const TraceReader& reader, StreamId id) {
    const StreamInfo& stream = reader.stream(id);
    const auto isImage = [&](const StreamInfo& other) {
        return other.pid == stream.pid && other.pool.empty();
    };
    std::vector<std::string> details;
    // Some logs name no process.
    if (stream.pid != 0) details.push_back(fmt::format("pid {}", stream.pid));
    if (std::count_if(reader.streams().begin(), reader.streams().end(), isImage) > 1)
        details.push_back(fmt::format("image {}", imageNumber(reader, id)));
    if (!stream.pool.empty()) details.push_back("pool " + printable(stream.pool, kLongestName));
    if (stream.command.empty() && stream.pid != 0) return joined(details, ", ");
    const std::string program =
        stream.command.empty() ? reader.path().string() : property::programName(stream);
    const std::string name = printable(program.substr(program.rfind('/') + 1), kLongestName);
    return details.empty() ? name : fmt::format("{} ({})", name, joined(details, ", "));
}

}  // namespace heapscape::analysis
