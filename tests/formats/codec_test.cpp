#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <map>
#include <random>

#include "formats/codec/event_encoder.h"
#include "formats/codec/segment_codec.h"
#include "formats/codec/table_codec.h"

namespace heapscape {
namespace {

// Mixes what the predictions expect with what they do not: wild numbers, failures, unknown and double frees.
std::vector<Event> randomEvents(uint64_t seed, size_t count) {
    std::mt19937_64 random(seed);
    const auto oneIn = [&](uint64_t n) { return random() % n == 0; };
    const auto wild = [&] { return random() >> random() % 64; };
    const auto address = [&] { return Address{oneIn(10) ? wild() : 0x7f0000000000 + random() % 500 * 16}; };
    const bool manyStacks = oneIn(2);
    std::vector<Event> events;
    while (events.size() < count) {
        Event event{.thread = ThreadId(oneIn(8) ? wild() : 1), .op = Op(random() % kOpCount)};
        if (isFree(event.op) || event.op == Op::Realloc) {
            event.released = events.empty() || oneIn(4)
                                 ? address()
                                 : events[events.size() - 1 - wild() % events.size()].returned;
        }
        if (!isFree(event.op)) {
            event.size = Bytes{oneIn(10) ? wild() : random() % 5 * 24};
            event.returned = oneIn(20) ? Address{} : address();
            if (raw(event.size) < UINT64_MAX / 2 && !oneIn(5))
                event.usable = event.size + Bytes{random() % 2 * 8};
            event.caller = FrameId(oneIn(10) ? wild() : random() % 9);
            if (manyStacks || oneIn(8)) event.stack = StackId(oneIn(10) ? wild() : random() % 50);
            if (event.stack != StackId::None && oneIn(3)) event.stackThinning = random() % 16;
            event.arena = oneIn(4) ? ArenaId(random()) : ArenaId::None;
            event.alignmentLog2 = oneIn(8) ? random() % 64 : 0;
        }
        events.push_back(event);
    }
    return events;
}

// What the decoder must say, worked out the slow way.
void addReleasedAgo(std::vector<Event>& events) {
    std::map<Address, std::vector<size_t>> unreleased;
    for (size_t i = 0; i < events.size(); ++i) {
        if (auto& makers = unreleased[events[i].released]; !makers.empty()) {
            events[i].releasedAgo = i - makers.back();
            if (events[i].releases()) makers.pop_back();
        }
        if (events[i].allocates()) unreleased[events[i].returned].push_back(i);
    }
}

PackedSegment pack(EventEncoder& encoder, const std::vector<Event>& events) {
    for (const Event& event : events) encoder.add(event);
    const SegmentInfo info{.events = encoder.events(), .allocations = encoder.allocations()};
    return {info, encoder.finish(info), {}};
}

RC_GTEST_PROP(Codec, EventsRoundTripAndSegmentsAreIndependent,
              (uint64_t seed, uint16_t count, bool quickBefore, bool quick)) {
    EventEncoder encoder;
    encoder.setEncoding(quickBefore ? Encoding::Quick : Encoding::Compact);
    pack(encoder, randomEvents(seed + 1, 100));
    encoder.setEncoding(quick ? Encoding::Quick : Encoding::Compact);
    std::vector<Event> events = randomEvents(seed, count % 3000);
    const PackedSegment segment = pack(encoder, events);
    std::vector<Event> decoded;
    unpackEvents(segment.events, segment.info, decoded);
    addReleasedAgo(events);
    RC_ASSERT(decoded == events);
}

RC_GTEST_PROP(Codec, NotesRoundTrip, (uint64_t seed, const std::vector<std::string>& texts)) {
    std::mt19937_64 random(seed);
    const SegmentInfo info{.first = EventNumber{77}, .events = 1000, .time = Nanoseconds{5}};
    std::vector<Note> notes;
    Note last{.event = info.first, .time = info.time};
    for (const std::string& text : texts) {
        last = {NoteKind(random() % kNoteKindCount), last.event + random() % 3,
                last.time + Nanoseconds{random() >> 20}};
        if (last.kind != NoteKind::Tick) {
            last = {last.kind,          last.event,        last.time,
                    ThreadId(random()), ArenaId(random()), Address{random()},
                    Bytes{random()},    random(),          text};
        }
        notes.push_back(last);
    }
    RC_ASSERT(unpackNotes(packNotes(notes, info), info) == notes);
}

TEST(Codec, NoFlippedBitChangesTheEventsUnnoticed) {
    EventEncoder encoder;
    const PackedSegment segment = pack(encoder, randomEvents(1, 60));
    std::vector<Event> original;
    unpackEvents(segment.events, segment.info, original);
    size_t noticed = 0;
    for (size_t bit = 0; bit < segment.events.size() * 8; ++bit) {
        Blob flipped = segment.events;
        flipped[bit / 8] ^= 1 << bit % 8;
        try {
            std::vector<Event> decoded;
            unpackEvents(flipped, segment.info, decoded);
            ASSERT_TRUE(decoded == original) << "bit " << bit;
        } catch (const Damage&) {
            ++noticed;
        }
    }
    EXPECT_GT(noticed, segment.events.size() * 7);
}

TEST(Codec, ASegmentUnderAnotherRowIsDamage) {
    EventEncoder encoder;
    PackedSegment segment = pack(encoder, randomEvents(1, 10));
    segment.info.first += 1;
    std::vector<Event> decoded;
    EXPECT_THROW(unpackEvents(segment.events, segment.info, decoded), Damage);
}

TEST(Codec, PageSamplesRoundTrip) {
    const auto pages = [](uint64_t first, uint64_t end) {
        return AddressRange{Address{first << 12}, Address{end << 12}};
    };
    const PageSample sample{
        {EventNumber{3}, EventNumber{9}, Nanoseconds{7}, Bytes{8192}, Bytes{}, Bytes{}, std::nullopt},
        {{pages(5, 90), MappingKind::Break}, {pages(1ULL << 34, 1ULL << 35), MappingKind::Stack}},
        {pages(5, 6), pages(80, 90)},
        {pages(6, 8)}};
    EXPECT_TRUE(unpackPageSample(packPageSample(sample), sample.info) == sample);
}

}  // namespace
}  // namespace heapscape
