#include "recorder/collector/image_streams.h"

#include <fmt/format.h>

#include "formats/properties.h"

namespace heapscape::recorder {
namespace {

constexpr Nanoseconds kTickPeriod = milliseconds(1);
constexpr size_t kMaxPools = 256;
// Beside a linked-in allocator, glibc mostly serves a few blocks of its own, which are not worth any samples.
constexpr Bytes kLeastSampledHeap{1 << 20};

constexpr const char* kAllocatorKeys[] = {property::kAllocatorPath, property::kAllocatorVersion,
                                          property::kArenas, property::kMaps};

void assignAllocator(StreamInfo& stream, const HeapDescription& heap) {
    stream.allocator = heap.allocator;
    for (const char* key : kAllocatorKeys) stream.properties.erase(key);
    for (const auto& [key, value] : heap.properties) stream.properties[key] = value;
}

StreamInfo describePool(const StreamInfo& heap, StreamId id, const std::string& name, Nanoseconds time) {
    StreamInfo pool{.id = id,
                    .pid = heap.pid,
                    .parent = heap.id,
                    .pool = name,
                    .command = heap.command,
                    .stacks = heap.stacks,
                    .beginning = heap.beginning == Beginning::Empty ? Beginning::Empty : Beginning::MidRun,
                    .hasGaps = heap.hasGaps,
                    .startTime = time};
    for (const char* key : {property::kExecutable, property::kSamplePeriod, property::kSampleBias}) {
        if (const auto value = property::text(heap.properties, key)) pool.properties[key] = *value;
    }
    pool.properties[property::kArenas] = "seen";
    return pool;
}

}  // namespace

ImageStreams::ImageStreams(RecordingStore& store, const TraceClock& clock, StreamInfo heap)
    : store_(store), clock_(clock), heap_(std::move(heap), store.sink()) {
    const StreamInfo& given = heap_.info();
    HeapDescription first{{}, given.allocator, {}, true};
    for (const char* key : kAllocatorKeys) {
        if (const auto value = property::text(given.properties, key)) first.properties[key] = *value;
    }
    describe(first);
}

void ImageStreams::describe(const HeapDescription& heap) {
    descriptions_.insert_or_assign(heap.number, heap);
    infersArenas_.at(raw(heap.number)) = property::text(heap.properties, property::kArenas) == "inferred";
    if (!heap.isMain) return;
    if (heap.number != mainHeap_) descriptions_.at(std::exchange(mainHeap_, heap.number)).isMain = false;
    assignAllocator(heap_.info(), heap);
    heap_.flush();
}

std::vector<HeapDescription> ImageStreams::descriptions() const {
    std::vector<HeapDescription> all;
    for (const auto& entry : descriptions_) all.push_back(entry.second);
    return all;
}

template <typename Visit>
void ImageStreams::forEachPool(Visit&& visit) {
    for (auto& entry : pools_) visit(entry.second);
    for (std::optional<Pool>& heap : furtherHeaps_) {
        if (heap) visit(*heap);
    }
}

// A child whose parent is unknown can have heaps that nobody has described.
ImageStreams::Pool& ImageStreams::furtherHeap(probe::HeapNumber heap, uint64_t stamp) {
    std::optional<Pool>& pool = furtherHeaps_.at(raw(heap));
    if (pool) return *pool;
    const HeapDescription& described =
        descriptions_.try_emplace(heap, HeapDescription{heap, "unknown"}).first->second;
    const std::string name = std::filesystem::path(described.allocator).filename();
    const auto namesakes = std::ranges::count_if(descriptions_, [&](const auto& other) {
        return other.second.allocator == described.allocator &&
               (other.first < heap || other.first == mainHeap_);
    });
    const StreamInfo& main = heap_.info();
    StreamInfo info =
        describePool(main, store_.newStream(),
                     namesakes == 0 ? name : fmt::format("{}-{}", name, namesakes + 1), clock_.timeOf(stamp));
    for (const char* key :
         {property::kAllocatorSettings, property::kAllowedCpus, property::kRegions, property::kRegionSeed}) {
        if (const auto value = property::text(main.properties, key)) info.properties[key] = *value;
    }
    assignAllocator(info, described);
    return pool.emplace(Pool{StreamWriter(std::move(info), store_.sink())});
}

const std::string& ImageStreams::nameOf(probe::HeapNumber heap, uint64_t stamp) {
    return heap == mainHeap_ ? heap_.info().allocator : furtherHeap(heap, stamp).stream.info().pool;
}

std::map<StreamId, EventNumber> ImageStreams::sampledHeaps() {
    std::map<StreamId, EventNumber> positions;
    for (std::optional<Pool>& heap : furtherHeaps_) {
        if (heap && heap->allocated >= kLeastSampledHeap)
            positions[heap->stream.info().id] = heap->stream.nextEvent();
    }
    return positions;
}

void ImageStreams::addToHeap(probe::HeapNumber heap, const Event& event, uint64_t stamp) {
    if (heap != mainHeap_) return add(furtherHeap(heap, stamp), event, stamp);
    reach(stamp);
    heap_.add(event);
}

void ImageStreams::addNote(probe::HeapNumber heap, Note note, uint64_t stamp) {
    if (heap == mainHeap_) return addNote(std::move(note), stamp);
    Pool& pool = furtherHeap(heap, stamp);
    note.time = clock_.timeOf(stamp);
    if (!pool.threads.contains(note.thread)) note.thread = ThreadId::None;
    pool.stream.add(std::move(note));
}

void ImageStreams::tick(uint64_t stamp) {
    heap_.add(Note{.time = clock_.timeOf(stamp)});
    nextTick_ = stamp + clock_.stampsIn(kTickPeriod);
}

void ImageStreams::addToPool(const std::string& name, const Event& event, uint64_t stamp) {
    auto found = pools_.find(name);
    if (found == pools_.end()) {
        if (pools_.size() == kMaxPools) {
            property::addWarning(heap_.info().properties,
                                 fmt::format("Only the first {} pools were recorded.", kMaxPools));
            return;
        }
        StreamWriter stream(describePool(heap_.info(), store_.newStream(), name, clock_.timeOf(stamp)),
                            store_.sink());
        found = pools_.emplace(name, Pool{std::move(stream)}).first;
    }
    add(found->second, event, stamp);
}

void ImageStreams::add(Pool& pool, const Event& event, uint64_t stamp) {
    if (event.allocates()) pool.allocated += event.size;
    if (pool.threads.insert(event.thread).second) {
        saveThread(pool.stream.info().id, threads_[event.thread]);
        pool.stream.add(
            Note{.kind = NoteKind::ThreadStart, .time = clock_.timeOf(stamp), .thread = event.thread});
    }
    if (stamp >= pool.nextTick) {
        pool.stream.add(Note{.time = clock_.timeOf(stamp)});
        pool.nextTick = stamp + clock_.stampsIn(kTickPeriod);
    }
    pool.stream.add(event);
}

void ImageStreams::addNote(Note note, uint64_t stamp) {
    note.time = clock_.timeOf(stamp);
    if (note.kind == NoteKind::Gap || note.kind == NoteKind::Mark) {
        Note shared = note;
        shared.value = 0;  // Nobody knows whose the lost calls were, and they are counted once.
        forEachPool([&](Pool& pool) { pool.stream.add(shared); });
    } else if (note.kind == NoteKind::Resident) {
        for (std::optional<Pool>& heap : furtherHeaps_) {
            if (heap && heap->allocated >= kLeastSampledHeap) heap->stream.add(note);
        }
    }
    heap_.add(std::move(note));
}

void ImageStreams::saveThread(StreamId stream, const ThreadInfo& thread) {
    store_.write([stream, thread](TraceWriter& trace) { trace.saveThread(stream, thread); });
}

ThreadId ImageStreams::startThread(uint64_t systemId, std::string name, uint64_t stamp) {
    const ThreadId id = store_.newThread();
    saveThread(heap_.info().id, threads_[id] = {id, systemId, std::move(name)});
    addNote({.kind = NoteKind::ThreadStart, .thread = id}, stamp);
    return id;
}

void ImageStreams::endThread(ThreadId thread, uint64_t stamp) {
    const Note note{.kind = NoteKind::ThreadExit, .time = clock_.timeOf(stamp), .thread = thread};
    heap_.add(note);
    forEachPool([&](Pool& pool) {
        if (pool.threads.erase(thread) != 0) pool.stream.add(note);
    });
    threads_.erase(thread);
}

void ImageStreams::refreshThreadNames() {
    // Each thread is asked at two refreshes in a row: it may have been born just before the first.
    for (auto entry = threads_.upper_bound(lastRefreshed_); entry != threads_.end(); ++entry) {
        ThreadInfo& thread = entry->second;
        std::string name =
            Descriptor::reading(fmt::format("/proc/{}/task/{}/comm", heap_.info().pid, thread.systemId))
                .contents();
        if (name.empty() || name == thread.name + '\n') continue;
        name.pop_back();
        thread.name = std::move(name);
        saveThread(heap_.info().id, thread);
    }
    if (!threads_.empty()) lastRefreshed_ = std::exchange(lastSeenAtRefresh_, threads_.rbegin()->first);
}

uint64_t ImageStreams::eventsOfFurtherHeaps() {
    uint64_t events = 0;
    for (std::optional<Pool>& heap : furtherHeaps_) events += heap ? raw(heap->stream.nextEvent()) : 0;
    return events;
}

void ImageStreams::flush() {
    if (heap_.hasPending()) heap_.flush();
    forEachPool([](Pool& pool) {
        if (pool.stream.hasPending()) pool.stream.flush();
    });
}

void ImageStreams::finish(Ending ending, Nanoseconds time) {
    heap_.info().endTime = time;
    heap_.finish(ending);
    forEachPool([&](Pool& pool) {
        pool.stream.info().endTime = time;
        pool.stream.finish(ending);
    });
}

}  // namespace heapscape::recorder
