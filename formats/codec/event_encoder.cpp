#include "formats/codec/event_encoder.h"

#include <utility>

#include "formats/codec/allocations.h"
#include "formats/codec/columns.h"
#include "formats/codec/segment_codec.h"

namespace heapscape {

using namespace codec;

namespace {

constexpr size_t kEventsPerReserve = 256;
constexpr size_t kPrefetchDistance = 8;

uint64_t inUnits(uint64_t distance) {
    return static_cast<uint64_t>(static_cast<int64_t>(distance) / static_cast<int64_t>(kUnit));
}

}  // namespace

class EventEncoder::State {
public:
    [[gnu::flatten]] void addCompactly(std::span<const Event> events) {
        for (size_t i = 0; i < events.size(); ++i) {
            const Event& later = events[std::min(i + kPrefetchDistance, events.size() - 1)];
            allocations.prefetch(raw(later.released) | raw(later.returned));
            const Event& event = events[i];
            uint8_t op = addOp(event);
            if (isFree(event.op) || event.op == Op::Realloc) addRelease(event);
            if (!isFree(event.op)) {
                op |= addAttributes(event);
                addPlacement(event);
                addSite(event);
            }
            columns[kOps].putByte(op);
        }
        allocationCount = allocations.count();
    }

    [[gnu::flatten]] void addQuickly(std::span<const Event> events) {
        for (const Event& event : events) {
            uint8_t op = addOp(event);
            if (isFree(event.op)) {
                addAddress(event.released);
            } else {
                if (event.op == Op::Realloc) addAddress(event.released);
                addAddress(event.returned);
                op |= addAttributes(event);
                addSite(event);
                allocationCount += event.allocates() ? 1U : 0U;
            }
            columns[kOps].putByte(op);
        }
    }

    void makeRoomFor(size_t events) {
        if (room_ < events) {
            room_ = kEventsPerReserve;
            for (ByteWriter& column : columns) column.makeRoom(room_ * 2 * kMaxVarintBytes);
        }
        room_ -= events;
    }

    EventModel model;
    Allocations allocations;
    uint32_t allocationCount = 0;
    std::array<ByteWriter, kColumnCount> columns;

private:
    size_t room_ = 0;  // for so many more events

    uint8_t addOp(const Event& event) {
        if (event.thread == model.thread) return raw(event.op);
        columns[kThreads].putVarint(raw(model.thread = event.thread));
        return raw(event.op) | kNewThread;
    }

    // Lengths vary at random, so this takes no branch on them.
    void addAddress(Address address) {
        const uint64_t distance =
            raw(address) - std::exchange(model.lastAddressOf(model.thread), raw(address));
        const uint64_t steps =
            zigzag(static_cast<uint64_t>(static_cast<int64_t>(distance) / int64_t{kAddressStep}));
        const uint64_t length = (static_cast<uint64_t>(std::bit_width(steps)) + kLengthBits + 7) / 8;
        if (distance % kAddressStep == 0 && length < 1U << kLengthBits) [[likely]]
            return columns[kQuickAddresses].putBytes(steps << kLengthBits | length, length);
        columns[kQuickAddresses].putByte(0);
        columns[kQuickAddresses].putBytes(raw(address), sizeof address);
    }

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

void EventEncoder::setEncoding(Encoding encoding) {
    if (events_ != 0 && encoding != encoding_) throw std::logic_error("a segment has one encoding");
    encoding_ = encoding;
}

void EventEncoder::add(std::span<const Event> events) {
    events_ += static_cast<uint32_t>(events.size());
    while (!events.empty()) {
        const std::span<const Event> some = events.first(std::min(events.size(), kEventsPerReserve));
        state_->makeRoomFor(some.size());
        if (encoding_ == Encoding::Quick) {
            state_->addQuickly(some);
        } else {
            state_->addCompactly(some);
        }
        events = events.subspan(some.size());
    }
}

uint32_t EventEncoder::allocations() const {
    return state_->allocationCount;
}

Blob EventEncoder::finish(const SegmentInfo& info) {
    writeSegmentHeader(info, state_->columns[kHeader]);
    Blob packed = packColumns(state_->columns, encoding_);
    for (ByteWriter& column : state_->columns) column.clear();
    state_->allocations.clear();
    state_->allocationCount = 0;
    state_->model = {};
    events_ = 0;
    return packed;
}

}  // namespace heapscape
