#include "formats/codec/allocations.h"
#include "formats/codec/columns.h"
#include "formats/codec/segment_codec.h"

namespace heapscape {

using namespace codec;

namespace {

// As varint(), for a column whose numbers take one byte or two at random. That needs no branch.
uint64_t shortVarint(ByteReader& column) {
    ByteReader ahead = column;
    const uint64_t first = ahead.byte();
    const uint64_t second = ahead.atEnd() ? 0x80 : ahead.peek();
    if ((first & second & 0x80) != 0) return column.varint();
    const uint64_t more = first >> 7;
    column.take(1 + more);
    return (first & 0x7f) | second * more << 7;
}

class EventDecoder {
public:
    EventDecoder(std::span<const uint8_t> packed, const SegmentInfo& info) : columns_(packed) {
        checkSegmentHeader(info, columns_[kHeader]);
        made_.reserve(info.allocations);
    }

    size_t allocations() const { return made_.size(); }

    bool isQuick() { return !columns_[kQuickAddresses].atEnd(); }

    void decodeQuick(uint32_t index, Event& event) {
        const uint8_t op = decodeOp(event);
        if (isFree(event.op) || event.op == Op::Realloc) event.released = decodeAddress();
        if (!isFree(event.op)) {
            event.returned = decodeAddress();
            decodeAttributes(op, event);
            decodeSite(event);
        }
        if (event.released != Address{}) {
            uint32_t& link = unreleased_.find(raw(event.released));
            if (link != 0) event.releasedAgo = index - made_[link - 1].event;
            if (link != 0 && event.releases()) unreleased_.unlink(link);
        }
        if (!event.allocates()) return;
        unreleased_.add(raw(event.returned), 0);
        made_.push_back({raw(event.returned), index, 0});
    }

    void decodeCompact(uint32_t index, Event& event) {
        const uint8_t op = decodeOp(event);
        if (isFree(event.op)) return decodeRelease(index, true, event);

        decodeAttributes(op, event);
        const uint8_t placement = columns_[kPlacements].byte();
        if (event.op == Op::Realloc)
            decodeRelease(index, placement != kFailed || event.size == Bytes{}, event);
        if (placement != kFailed) decodePlacement(index, placement, event);
        decodeSite(event);
    }

private:
    struct Made {
        uint64_t address;  // 0 once released
        uint32_t event;
        uint8_t sizeClass;
    };

    uint8_t decodeOp(Event& event) {
        const uint8_t op = columns_[kOps].byte();
        if ((op & 0xf) >= kOpCount) ByteReader::fail("an operation is unknown");
        if ((op & kNewThread) != 0) model_.thread = columns_[kThreads].id<ThreadId>();
        event = {.thread = model_.thread, .op = static_cast<Op>(op & 0xf)};
        return op;
    }

    Address decodeAddress() {
        ByteReader& column = columns_[kQuickAddresses];
        uint64_t& last = model_.lastAddressOf(model_.thread);
        const unsigned length = column.peek() % (1U << kLengthBits);
        if (length != 0) return Address{last += unzigzag(column.word(length) >> kLengthBits) * kAddressStep};
        column.byte();
        return Address{last = column.word(sizeof last)};
    }

    void decodeRelease(uint32_t index, bool releases, Event& event) {
        const uint8_t token = columns_[kReleases].byte();
        if (token > kReleaseSkip) {
            if (token == kReleaseNull) return;
            const uint64_t distance = unzigzag(columns_[kReleaseDistances].varint());
            model_.lastOutside += token == kReleaseUnits ? distance * kUnit : distance;
            event.released = Address{model_.lastOutside};
            if (releases) model_.freedOutside.push(model_.lastOutside);
            return;
        }
        const uint64_t position = token < kReleaseSkip
                                      ? made_.size() - 1 - token
                                      : model_.lastSkip += unzigzag(shortVarint(columns_[kReleaseSkips]));
        if (position >= made_.size() || made_[position].address == 0)
            ByteReader::fail("a free names no block");
        Made& made = made_[position];
        event.released = Address{made.address};
        event.releasedAgo = index - made.event;
        if (!releases) return;
        model_.classes[made.sizeClass].freed.push(made.address);
        made.address = 0;
    }

    void decodeAttributes(uint8_t op, Event& event) {
        event.size = Bytes{shortVarint(columns_[kSizes])};
        if ((op & kNewArena) != 0) model_.arena = columns_[kAttributes].id<ArenaId>();
        event.arena = model_.arena;
        if ((op & kAligned) != 0) event.alignmentLog2 = columns_[kAttributes].byte() % 64;
        uint64_t& slack = model_.slackFor(event.size);
        if ((op & kNewSlack) != 0) slack = columns_[kAttributes].varint();
        if (slack != 0) event.usable = event.size + Bytes{slack - 1};
    }

    void decodePlacement(uint32_t index, uint8_t token, Event& event) {
        const uint8_t classIndex = EventModel::classOf(event);
        SizeClass& sizeClass = model_.classes[classIndex];
        uint64_t address = 0;
        if (token < kRecentDepth) {
            address = sizeClass.freed.take(token);
        } else if (token < kAfterLast) {
            address = model_.freedOutside.take(token - kRecentDepth);
        } else {
            const uint64_t distance = unzigzag(columns_[kPlacementDistances].varint());
            address = token == kAfterLast
                          ? model_.lastEnd + distance
                          : sizeClass.lastAddress + distance * (token == kInClassUnits ? kUnit : 1);
        }
        if (address == 0) ByteReader::fail("an allocation has no address");
        event.returned = Address{address};
        model_.sawPlaced(event, sizeClass);
        made_.push_back({address, index, classIndex});
    }

    void decodeSite(Event& event) {
        const uint64_t stack = columns_[kStacks].varint();
        event.stack = static_cast<StackId>(stack % 2 == 0 ? stack / 2 : model_.highestStack + stack / 2 + 1);
        event.caller =
            static_cast<FrameId>(shortVarint(columns_[kCallers]) ^ raw(model_.predictCaller(event.stack)));
        if (event.stack != StackId::None && !columns_[kThinnings].atEnd())
            event.stackThinning = columns_[kThinnings].byte() & kMostStackThinning;
        model_.sawSite(event);
    }

    Columns columns_;
    EventModel model_;
    std::vector<Made> made_;
    Allocations unreleased_;  // of the quick encoding
};

}  // namespace

[[gnu::flatten]] void unpackEvents(std::span<const uint8_t> packed, const SegmentInfo& info,
                                   std::vector<Event>& events) {
    EventDecoder decoder(packed, info);
    events.resize(info.events);
    if (decoder.isQuick()) {
        for (uint32_t index = 0; index < info.events; ++index) decoder.decodeQuick(index, events[index]);
    } else {
        for (uint32_t index = 0; index < info.events; ++index) decoder.decodeCompact(index, events[index]);
    }
    if (decoder.allocations() != info.allocations) ByteReader::fail("its count of allocations is wrong");
}

}  // namespace heapscape
