#include "formats/codec/event_encoder.h"

#include <utility>

#include "formats/codec/columns.h"
#include "formats/codec/event_model.h"
#include "formats/codec/segment_codec.h"

namespace heapscape {

using namespace codec;

namespace {

constexpr uint32_t kEventsPerReserve = 256;

// The segment's allocations in order, with the unreleased ones chained by address, newest first.
class Allocations {
public:
    struct Entry {
        uint64_t address;
        uint32_t next;  // a position plus 1, or 0
        uint8_t sizeClass;
    };

    uint32_t count() const { return static_cast<uint32_t>(entries_.size()); }
    const Entry& operator[](uint32_t position) const { return entries_[position]; }

    void add(uint64_t address, uint8_t sizeClass) {
        if (entries_.size() == heads_.size()) grow();
        uint32_t& head = headFor(address);
        entries_.push_back({address, head, sizeClass});
        head = count();
    }
    // The link that points to the address's entry, or that ends its chain with 0.
    uint32_t& find(uint64_t address) {
        uint32_t* link = &headFor(address);
        while (*link != 0 && entries_[*link - 1].address != address) link = &entries_[*link - 1].next;
        return *link;
    }
    void unlink(uint32_t& link) {
        Entry& entry = entries_[link - 1];
        entry.address = 0;
        link = entry.next;
    }
    void clear() {
        entries_.clear();
        std::fill(heads_.begin(), heads_.end(), 0);
    }

private:
    // Neighbours in the heap stay neighbours in the table, which keeps it in the cache.
    uint32_t& headFor(uint64_t address) {
        return heads_[(address / kUnit + mix(address >> 12)) & (heads_.size() - 1)];
    }
    void grow() {
        heads_.assign(2 * heads_.size(), 0);
        for (uint32_t position = 0; position < count(); ++position) {
            Entry& entry = entries_[position];
            if (entry.address != 0) entry.next = std::exchange(headFor(entry.address), position + 1);
        }
    }

    std::vector<Entry> entries_;
    std::vector<uint32_t> heads_ = std::vector<uint32_t>(256);
};

uint64_t inUnits(uint64_t distance) {
    return static_cast<uint64_t>(static_cast<int64_t>(distance) / static_cast<int64_t>(kUnit));
}

}  // namespace

class EventEncoder::State {
public:
    void add(const Event& event) {
        uint8_t op = raw(event.op);
        if (event.thread != model.thread) {
            op |= kNewThread;
            columns[kThreads].putVarint(raw(model.thread = event.thread));
        }
        if (isFree(event.op) || event.op == Op::Realloc) addRelease(event);
        if (!isFree(event.op)) {
            op |= addAttributes(event);
            addPlacement(event);
            addSite(event);
        }
        columns[kOps].putByte(op);
    }

    EventModel model;
    Allocations allocations;
    std::array<ByteWriter, kColumnCount> columns;

private:
    void addRelease(const Event& event) {
        const uint64_t address = raw(event.released);
        if (address == 0) return columns[kReleases].putByte(kReleaseNull);
        uint32_t& link = allocations.find(address);
        if (link == 0) {
            const uint64_t distance = address - std::exchange(model.lastOutside, address);
            const bool whole = distance % kUnit == 0;
            columns[kReleases].putByte(whole ? kReleaseUnits : kReleaseBytes);
            columns[kReleaseDistances].putVarint(zigzag(whole ? inUnits(distance) : distance));
            if (event.releases()) model.freedOutside.push(address);
            return;
        }
        const uint32_t position = link - 1;
        if (const uint32_t ago = allocations.count() - link; ago < kReleaseSkip) {
            columns[kReleases].putByte(static_cast<uint8_t>(ago));
        } else {
            columns[kReleases].putByte(kReleaseSkip);
            columns[kReleaseSkips].putVarint(zigzag(position - std::exchange(model.lastSkip, position)));
        }
        if (!event.releases()) return;
        model.classes[allocations[position].sizeClass].freed.push(address);
        allocations.unlink(link);
    }

    uint8_t addAttributes(const Event& event) {
        uint8_t flags = 0;
        columns[kSizes].putVarint(raw(event.size));
        if (event.arena != model.arena) {
            flags |= kNewArena;
            columns[kAttributes].putVarint(raw(model.arena = event.arena));
        }
        if (event.alignmentLog2 != 0) {
            flags |= kAligned;
            columns[kAttributes].putByte(event.alignmentLog2);
        }
        // 0 stands for an unknown usable size, so that a trace without any needs no corrections.
        const uint64_t slack = event.usable == Bytes{} ? 0 : raw(event.extent() - event.size) + 1;
        if (uint64_t& predicted = model.slackFor(event.size); slack != predicted) {
            flags |= kNewSlack;
            columns[kAttributes].putVarint(predicted = slack);
        }
        return flags;
    }

    void addPlacement(const Event& event) {
        if (!event.allocates()) return columns[kPlacements].putByte(kFailed);
        const uint8_t classIndex = EventModel::classOf(event);
        SizeClass& sizeClass = model.classes[classIndex];
        columns[kPlacements].putByte(choosePlacement(raw(event.returned), sizeClass));
        model.sawPlaced(event, sizeClass);
        allocations.add(raw(event.returned), classIndex);
    }

    uint8_t choosePlacement(uint64_t address, SizeClass& sizeClass) {
        if (const unsigned rank = sizeClass.freed.rankOf(address); rank < kRecentDepth) {
            sizeClass.freed.take(rank);
            return static_cast<uint8_t>(rank);
        }
        const uint64_t afterLast = zigzag(address - model.lastEnd);
        if (afterLast > 2 * kUnit) {
            if (const unsigned rank = model.freedOutside.rankOf(address); rank < kRecentDepth) {
                model.freedOutside.take(rank);
                return static_cast<uint8_t>(kRecentDepth + rank);
            }
        }
        const uint64_t distance = address - sizeClass.lastAddress;
        const bool whole = distance % kUnit == 0;
        const uint64_t inClass = zigzag(whole ? inUnits(distance) : distance);
        const bool isAfterLast = afterLast <= 2 * kUnit || afterLast < inClass;
        columns[kPlacementDistances].putVarint(isAfterLast ? afterLast : inClass);
        return isAfterLast ? kAfterLast : whole ? kInClassUnits : kInClassBytes;
    }

    void addSite(const Event& event) {
        // Ids are given out in order, so a stack seen for the first time is just above the highest yet.
        const uint64_t stack = raw(event.stack);
        columns[kStacks].putVarint(stack > model.highestStack ? 2 * (stack - model.highestStack) - 1
                                                              : 2 * stack);
        columns[kCallers].putVarint(raw(event.caller) ^ raw(model.predictCaller(event.stack)));
        if (event.stack != StackId::None) columns[kThinnings].putByte(event.stackThinning);
        model.sawSite(event);
    }
};

EventEncoder::EventEncoder() : state_(std::make_unique<State>()) {}
EventEncoder::EventEncoder(EventEncoder&&) noexcept = default;
EventEncoder::~EventEncoder() = default;

void EventEncoder::add(const Event& event) {
    if (events_++ % kEventsPerReserve == 0) {
        for (ByteWriter& column : state_->columns) column.makeRoom(kEventsPerReserve * 2 * kMaxVarintBytes);
    }
    state_->add(event);
}

uint32_t EventEncoder::allocations() const {
    return state_->allocations.count();
}

Blob EventEncoder::finish(const SegmentInfo& info) {
    writeSegmentHeader(info, state_->columns[kHeader]);
    Blob packed = packColumns(state_->columns);
    for (ByteWriter& column : state_->columns) column.clear();
    state_->allocations.clear();
    state_->model = {};
    events_ = 0;
    return packed;
}

}  // namespace heapscape
