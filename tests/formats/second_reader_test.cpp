// Each version must stay readable, and as documented. The fixtures are real recordings that are never
// rewritten. The reader here follows docs/format.md and shares no code with the codec.

#include <gtest/gtest.h>
#include <sqlite3.h>
#include <zstd.h>

#include <deque>

#include "formats/history.h"
#include "formats/properties.h"
#include "formats/store/baseline.h"
#include "formats/store/segment_cursor.h"
#include "tests/support/paths.h"

namespace heapscape {
namespace {

const std::string kVersion1 = testing::sourcePath("tests/formats/fixtures/version1.heapscape");
// Of one region in two, in a rolling window, by a collector that was short of time.
const std::string kVersion2 = testing::sourcePath("tests/formats/fixtures/version2.heapscape");

struct Column {
    uint64_t byte() { return static_cast<uint8_t>(bytes.at(next++)); }
    uint64_t number() {
        const uint64_t low = byte();
        return low < 128 ? low : low - 128 + (number() << 7);
    }
    uint64_t signedNumber() {
        const uint64_t value = number();
        return value % 2 == 0 ? value / 2 : ~(value / 2);
    }

    std::string bytes;
    size_t next = 0;
};

class SecondReader {
public:
    SecondReader(const void* blob, size_t size) {
        Column all{std::string(ZSTD_getFrameContentSize(blob, size), 0)};
        ZSTD_decompress(all.bytes.data(), all.bytes.size(), blob, size);
        while (all.next < all.bytes.size()) {
            const uint64_t tag = all.number();
            const uint64_t length = all.number();
            columns_[tag].bytes = all.bytes.substr(all.next, length);
            all.next += length;
        }
    }

    Event next() {
        const uint64_t op = columns_[1].byte();
        if ((op & 0x10) != 0) thread_ = columns_[2].number();
        Event event{.thread = ThreadId(thread_), .op = Op(op & 15)};
        if ((op & 15) >= 6) {
            event.released = Address{isQuick() ? quickAddress() : release(true)};
            return event;
        }
        const uint64_t size = columns_[6].number();
        if ((op & 0x20) != 0) arena_ = columns_[9].number();
        if ((op & 0x40) != 0) event.alignmentLog2 = columns_[9].byte();
        if ((op & 0x80) != 0) slack_[size % 1024] = columns_[9].number();
        const uint64_t usable = slack_[size % 1024] == 0 ? 0 : size + slack_[size % 1024] - 1;
        if (isQuick()) {
            if ((op & 15) == 2) event.released = Address{quickAddress()};
            event.returned = Address{quickAddress()};
        } else {
            const uint64_t placement = columns_[7].byte();
            if ((op & 15) == 2) event.released = Address{release(placement != 35 || size == 0)};
            if (placement != 35) event.returned = Address{place(placement, size, usable)};
        }
        const uint64_t code = columns_[11].number();
        const uint64_t stack = code % 2 == 0 ? code / 2 : highestStack_ + code / 2 + 1;
        const uint64_t caller =
            columns_[10].number() ^ (stack != 0 && lastHadStack_ ? callers_[stack % 4096] : 0);
        lastHadStack_ = stack != 0;
        if (lastHadStack_) callers_[stack % 4096] = caller;
        highestStack_ = std::max(highestStack_, stack);
        if (stack != 0 && !columns_[12].bytes.empty()) event.stackThinning = columns_[12].byte();
        event.size = Bytes{size};
        event.usable = Bytes{usable};
        event.arena = ArenaId(arena_);
        event.stack = StackId(stack);
        event.caller = FrameId(caller);
        return event;
    }

    bool isQuick() { return !columns_[13].bytes.empty(); }

private:
    static constexpr uint64_t kOutside = 256;

    uint64_t quickAddress() {
        const uint64_t first = columns_[13].byte();
        const bool isWhole = first % 8 == 0;
        uint64_t value = isWhole ? 0 : first;
        for (uint64_t i = isWhole ? 0 : 1; i < (isWhole ? 8 : first % 8); ++i)
            value += columns_[13].byte() << 8 * i;
        uint64_t& last = lastOfThread_[thread_ % 64];
        return last = isWhole ? value : last + 8 * ((value >> 3) % 2 == 0 ? value >> 4 : ~(value >> 4));
    }

    uint64_t release(bool releases) {
        const uint64_t code = columns_[3].byte();
        if (code == 67) return 0;
        const auto [address, list] =
            code < 64 ? made_.at(made_.size() - 1 - code)
            : code == 64
                ? made_.at(lastSkip_ += columns_[4].signedNumber())
                : std::pair(lastOutside_ += columns_[5].signedNumber() * (code == 65 ? 16 : 1), kOutside);
        if (releases) freed_[list].push_front(address);
        if (freed_[list].size() > 16) freed_[list].pop_back();
        return address;
    }

    uint64_t place(uint64_t code, uint64_t size, uint64_t usable) {
        const uint64_t s = usable != 0 ? usable : (size + 15) / 16 * 16;
        const uint64_t c = s <= 1024 ? s / 8 : 129 + s / 8 % 127;
        uint64_t address = 0;
        if (code < 32) {
            std::deque<uint64_t>& list = freed_[code < 16 ? c : kOutside];
            address = list.at(code % 16);
            list.erase(list.begin() + code % 16);
        } else {
            address = (code == 32 ? lastEnd_ : lastAddress_[c]) +
                      columns_[8].signedNumber() * (code == 33 ? 16 : 1);
        }
        made_.emplace_back(address, c);
        lastEnd_ = address + (usable != 0 ? usable : size);
        return lastAddress_[c] = address;
    }

    std::map<uint64_t, Column> columns_;
    std::map<uint64_t, uint64_t> slack_, callers_, lastAddress_, lastOfThread_;
    std::map<uint64_t, std::deque<uint64_t>> freed_;
    std::vector<std::pair<uint64_t, uint64_t>> made_;
    uint64_t thread_ = 0, arena_ = 65535, lastSkip_ = 0, lastOutside_ = 0, lastEnd_ = 0, highestStack_ = 0;
    bool lastHadStack_ = false;
};

struct Compared {
    size_t events = 0;
    size_t quick = 0;
    size_t thinned = 0;
};

void compareReaders(const std::string& fixture, Compared& compared) {
    sqlite3* database = nullptr;
    sqlite3_stmt* rows = nullptr;
    sqlite3_open_v2(fixture.c_str(), &database, SQLITE_OPEN_READONLY, nullptr);
    sqlite3_prepare_v2(database, "SELECT stream, position, packed_events FROM event_blocks", -1, &rows,
                       nullptr);
    const TraceReader reader(fixture);
    while (sqlite3_step(rows) == SQLITE_ROW) {
        const auto stream = StreamId(sqlite3_column_int(rows, 0));
        Segment segment;
        const std::vector<SegmentInfo>& all = reader.segments(stream);
        reader.readSegment(stream, all.at(sqlite3_column_int(rows, 1) - all.front().index), segment);
        SecondReader second(sqlite3_column_blob(rows, 2), sqlite3_column_bytes(rows, 2));
        for (Event event : segment.events) {
            event.releasedAgo = 0;
            ASSERT_TRUE(second.next() == event) << compared.events;
            ++compared.events;
            compared.quick += second.isQuick();
            compared.thinned += event.stackThinning != 0;
        }
    }
    sqlite3_finalize(rows);
    sqlite3_close(database);
}

TEST(Version1, TheDocumentedReaderAgreesWithOurs) {
    Compared compared;
    compareReaders(kVersion1, compared);
    EXPECT_EQ(compared.events, 5639);
}

TEST(Version1, OpensWhole) {
    const TraceReader reader(kVersion1);
    ASSERT_EQ(reader.streams().size(), 2);
    const StreamInfo& parent = reader.streams()[0];
    EXPECT_EQ(parent.allocator, "glibc");
    EXPECT_EQ(reader.threads(parent.id).size(), 1);
    EXPECT_FALSE(reader.readPageSample(parent.id, reader.pageSamples(parent.id).back()).resident.empty());
    EXPECT_FALSE(reader.readNotes(parent.id, reader.segments(parent.id).at(0)).empty());
    const BaselineBlock inherited = readBaseline(reader, reader.streams()[1].id).at(0);
    EXPECT_EQ(reader.stacks().linesOf(inherited.allocation.caller).at(0).function, "perl_alloc");
    EXPECT_GT(reader.stacks().framesOf(inherited.allocation.stack).size(), 1);
}

TEST(Version2, TheDocumentedReaderAgreesWithOurs) {
    Compared compared;
    compareReaders(kVersion2, compared);
    EXPECT_EQ(compared.events, 157'894);
    EXPECT_EQ(compared.quick, compared.events);
    EXPECT_EQ(compared.thinned, 524);
}

TEST(Version2, TheDocumentedReaderAgreesOnAnotherProcessorsTrace) {
    Compared compared;
    compareReaders(testing::sourcePath("tests/formats/fixtures/version2-aarch64.heapscape"), compared);
    EXPECT_EQ(compared.events, 3592);
}

TEST(Version2, OpensWhole) {
    const TraceReader reader(kVersion2);
    const StreamInfo& stream = reader.streams().at(0);
    const RegionSample regions = property::regionSample(stream.properties);
    EXPECT_EQ(regions.oneIn(), 2);
    EXPECT_EQ(reader.history(stream.id).size(), 29);
    const std::vector<BaselineBlock> baseline = readBaseline(reader, stream.id);
    EXPECT_EQ(baseline.size(), 1373);
    // The choice of regions is part of the format.
    for (const BaselineBlock& block : baseline)
        ASSERT_TRUE(regions.keeps(block.allocation.returned, block.allocation.size));
}

}  // namespace
}  // namespace heapscape
