#include "analysis/state/fork_walk.h"

#include <map>
#include <set>

#include "analysis/state/batch_reader.h"
#include "formats/error.h"
#include "formats/properties.h"

namespace heapscape::analysis {
namespace {

// Each level of forks holds a reader with its thread. Below this, a child reads its baseline for itself.
constexpr size_t kMaxDepth = 32;

Bytes scaledSize(const ForkedHeap& heap, Address address, Bytes size) {
    return Bytes{raw(size) * heap.sample.weightOf(address, size)};
}

class ForkWalk {
public:
    ForkWalk(const TraceReader& reader, const ForkVisitor& visitor, const Progress& progress)
        : reader_(reader), visitor_(visitor), progress_(progress) {}

    void run(const std::vector<StreamId>& wanted) {
        for (const StreamId id : wanted) include(&reader_.stream(id));
        std::stable_sort(roots_.begin(), roots_.end(),
                         [](auto* a, auto* b) { return a->events() < b->events(); });
        for (size_t i = 0; i < roots_.size(); ++i) visit(*roots_[i], nullptr, 0);
        progress_.update(visitor_.task, 1, 1);
    }

private:
    void include(const StreamInfo* stream) {
        while (stream != nullptr && included_.insert(stream->id).second) {
            total_ += stream->events();
            const StreamInfo* parent = forkedFrom(reader_, *stream);
            (parent == nullptr ? roots_ : children_[parent->id]).push_back(stream);
            stream = parent;
        }
    }

    void visit(const StreamInfo& stream, const ForkedHeap* parent, size_t depth) {
        ForkedHeap heap{stream, parent,
                        HeapState(visitor_.releases.value_or(releasesOf(reader_.properties(), stream)))};
        heap.sample = property::regionSample(stream.properties);
        std::optional<std::string> damage = begin(heap);
        if (visitor_.begin) visitor_.begin(heap);
        BatchReader batches(reader_, stream.id);
        std::vector<const StreamInfo*>& children = children_[stream.id];
        std::stable_sort(children.begin(), children.end(),
                         [](auto* a, auto* b) { return a->fork.begin < b->fork.begin; });
        for (const StreamInfo* child : children) {
            while (const Batch* batch = batches.next(heap.state, {child->fork.begin, {}}))
                apply(heap, *batch);
            if (depth < kMaxDepth) {
                visit(*child, &heap, depth + 1);
            } else {
                roots_.push_back(child);
            }
        }
        while (!visitor_.enough || !visitor_.enough(heap)) {
            const Batch* batch = batches.next(heap.state);
            if (batch == nullptr) break;
            apply(heap, *batch);
        }
        visitor_.end(heap, damage ? damage : batches.damage());
    }

    std::optional<std::string> begin(ForkedHeap& heap) {
        if (heap.parent != nullptr) {
            heap.live = heap.peak = heap.parent->live;
            return std::nullopt;
        }
        try {
            heap.state.live() = baselineOf(reader_, heap.stream.id);
        } catch (const Damage& error) {
            return error.what();
        }
        for (const LiveBlock& block : heap.state.live().sorted())
            heap.live += scaledSize(heap, block.address, block.size);
        heap.peak = heap.live;
        return std::nullopt;
    }

    void apply(ForkedHeap& heap, const Batch& batch) {
        done_ += batch.events.size();
        progress_.update(visitor_.task, done_, total_ + 1);
        std::vector<uint32_t> unknown;
        auto unmatched = batch.unmatched.begin();
        batch.forEachChange([&](const LiveBlock& block,
                                uint32_t) { heap.live -= scaledSize(heap, block.address, block.size); },
                            [&](uint32_t at) {
                                const Event& event = batch.events[at];
                                if (unmatched != batch.unmatched.end() && *unmatched == at) {
                                    ++unmatched;
                                    if (!disown(heap, event.released)) unknown.push_back(at);
                                }
                                if (event.allocates())
                                    heap.live += scaledSize(heap, event.returned, event.size);
                                heap.peak = std::max(heap.peak, heap.live);
                            });
        if (visitor_.batch) visitor_.batch(heap, batch, unknown);
    }

    static bool disown(ForkedHeap& heap, Address address) {
        const LiveBlock* block = heap.findInherited(address);
        if (block == nullptr) return false;
        heap.live -= scaledSize(heap, block->address, block->size);
        heap.disowned.insert(address);
        return true;
    }

    const TraceReader& reader_;
    const ForkVisitor& visitor_;
    const Progress& progress_;
    std::set<StreamId> included_;
    std::vector<const StreamInfo*> roots_;
    std::map<StreamId, std::vector<const StreamInfo*>> children_;
    uint64_t done_ = 0;
    uint64_t total_ = 0;
};

}  // namespace

const LiveBlock* ForkedHeap::find(Address address) const {
    const LiveBlock* own = state.live().find(address);
    return own != nullptr ? own : findInherited(address);
}

const LiveBlock* ForkedHeap::findInherited(Address address) const {
    return parent == nullptr || disowned.contains(address) ? nullptr : parent->find(address);
}

void walkForks(const TraceReader& reader, const std::vector<StreamId>& wanted, const ForkVisitor& visitor,
               const Progress& progress) {
    ForkWalk(reader, visitor, progress).run(wanted);
}

}  // namespace heapscape::analysis
