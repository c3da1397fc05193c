// The rolling window, against a model that remembers every block of the whole run.
#include <gmock/gmock.h>

#include <random>
#include <unordered_map>

#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/collector/recording_store.h"
#include "tests/recorder/recorded.h"

namespace heapscape::testing {
namespace {

using recorder::RecordingStore;
using recorder::WindowBudget;

// A heap with random calls. Its addresses are few, so they come back often.
class ModelHeap {
public:
    ModelHeap(StreamInfo info, StreamWriter::Sink sink, size_t addresses)
        : random_(raw(info.id)), addresses_(addresses), writer_(std::move(info), std::move(sink)) {}

    StreamWriter& writer() { return writer_; }

    void inherit(const ModelHeap& parent, ForkPoint fork) {
        for (const BaselineBlock& block : parent.liveThrough(fork)) {
            live_[block.allocation.returned] = lives_.size();
            lives_.push_back({block, EventNumber{}});
        }
    }

    void allocate(Address address, Address released = {}) {
        const Event event{.released = released,
                          .size = Bytes{1 + random_() % (random_() % 200 == 0 ? 200'000 : 500)},
                          .returned = address,
                          .thread = static_cast<ThreadId>(1 + random_() % 3),
                          .op = released == Address{} ? Op::Malloc : Op::Realloc};
        end(released);
        end(address);
        live_[address] = lives_.size();
        lives_.push_back({{event, now_}, writer_.nextEvent() + 1});
        lives_.back().block.allocation.released = {};
        writer_.add(event);
    }

    // In a stream with gaps, some blocks are never released.
    void run(size_t calls) {
        for (size_t call = 0; call < calls; ++call) {
            if (random_() % 100 == 0) writer_.add(Note{.time = now_ += milliseconds(10)});
            if (random_() % 3000 == 0) writer_.flush();
            const Address address = anyAddress();
            const Address other = anyAddress();
            if (!live_.contains(address) || (writer_.info().hasGaps && random_() % 8 == 0)) {
                allocate(address);
            } else if (random_() % 4 == 0) {
                allocate(live_.contains(other) ? address : other, address);
            } else if (random_() % 20 == 0) {
                writer_.add(Event{.released = address, .size = Bytes{1}, .op = Op::Realloc});  // It fails.
            } else {
                end(address);
                writer_.add(Event{.released = address, .op = Op::Free});
            }
        }
        writer_.flush();
    }

    // In order of birth.
    std::vector<BaselineBlock> liveThrough(ForkPoint span) const {
        std::vector<BaselineBlock> blocks;
        for (const Life& life : lives_) {
            if (life.first <= span.begin && span.end <= life.last) blocks.push_back(life.block);
        }
        return blocks;
    }

    // Returns the size of the window's first live set.
    size_t expectExactStart(const TraceReader& trace) {
        const StreamInfo& stream = trace.stream(writer_.info().id);
        EXPECT_EQ(stream.beginning, Beginning::Baseline);
        const std::vector<BaselineBlock> blocks = readBaseline(trace, stream.id);
        EXPECT_TRUE(blocks == liveThrough({stream.firstEvent, stream.firstEvent}))
            << "stream " << raw(stream.id) << " at event " << raw(stream.firstEvent);
        return blocks.size();
    }

    // Returns the number of points.
    size_t expectExactHistory(const TraceReader& trace) {
        const History history = trace.history(writer_.info().id);
        for (const HistoryPoint& point : history) {
            const std::vector<BaselineBlock> blocks = liveThrough({point.event, point.event});
            std::map<uint32_t, Bytes> byThread;
            Bytes live;
            for (const BaselineBlock& block : blocks) {
                byThread[raw(block.allocation.thread)] += block.allocation.size;
                live += block.allocation.size;
            }
            EXPECT_EQ(point.live, live) << raw(point.event);
            EXPECT_EQ(point.blocks, blocks.size());
            EXPECT_EQ(point.groups.size(), byThread.size());
            for (const HistoryPoint::Group& group : point.groups) EXPECT_EQ(group.live, byThread[group.id]);
        }
        return history.size();
    }

private:
    // The block is live just before each of the events from `first` to `last`.
    struct Life {
        BaselineBlock block;
        EventNumber first;
        EventNumber last{UINT64_MAX};
    };

    Address anyAddress() { return Address{0x1000 + 512 * (random_() % addresses_)}; }
    void end(Address address) {
        if (const auto entry = live_.extract(address)) lives_[entry.mapped()].last = writer_.nextEvent();
    }

    std::mt19937_64 random_;
    size_t addresses_;
    StreamWriter writer_;
    Nanoseconds now_{};
    std::vector<Life> lives_;
    std::unordered_map<Address, size_t, MixedHash> live_;
};

class Window : public ::testing::Test {
protected:
    // Commits now and then, as the collector does, so that the window moves while events come in.
    void churn(ModelHeap& heap, int rounds) {
        for (int round = 0; round < rounds; ++round) {
            heap.run(10'000);
            store.commitSoon();
        }
    }

    Scratch scratch;
    RecordingStore store{scratch / "t.heapscape", Overwrite::No, Bytes{256 << 10}};
};

TEST_F(Window, StartsWithTheLiveSetOfTheFullStream) {
    ModelHeap whole({.id = StreamId{1}}, store.sink(), 2000);
    ModelHeap gappy({.id = StreamId{2}, .hasGaps = true}, store.sink(), 2000);
    for (int round = 0; round < 15; ++round) {
        churn(whole, 1);
        churn(gappy, 1);
    }
    const TraceReader trace(store.close());
    EXPECT_GT(whole.expectExactStart(trace), 500);
    EXPECT_GT(gappy.expectExactStart(trace), 500);
    EXPECT_GT(whole.expectExactHistory(trace), 5);
    EXPECT_GT(gappy.expectExactHistory(trace), 5);
    EXPECT_FALSE(trace.properties().contains(property::kWindowWarning));
}

TEST_F(Window, GivesADescendantWhatItInherited) {
    ModelHeap parent({.id = StreamId{1}}, store.sink(), 3000);
    const auto forkOf = [&](ModelHeap& from, StreamId id) {
        from.run(5000);
        const ForkPoint fork{from.writer().nextEvent() - 900, from.writer().nextEvent() - 600};
        const StreamId parentId = from.writer().info().id;
        ModelHeap child({.id = id, .parent = parentId, .beginning = Beginning::Forked, .fork = fork},
                        store.sink(), 3000);
        child.inherit(from, fork);
        return child;
    };
    ModelHeap child = forkOf(parent, StreamId{2});
    ModelHeap grandchild = forkOf(child, StreamId{3});
    grandchild.run(100);
    child.run(10'000);  // A stream's last segment never leaves the window.
    churn(parent, 20);
    const TraceReader trace(store.close());
    for (ModelHeap* heap : {&parent, &child, &grandchild}) EXPECT_GT(heap->expectExactStart(trace), 500);
    for (ModelHeap* heap : {&parent, &child}) EXPECT_GT(heap->expectExactHistory(trace), 0);
}

TEST_F(Window, KeepsAResidentSizeThatHasNotChangedSince) {
    ModelHeap heap({.id = StreamId{1}}, store.sink(), 300);
    for (const Bytes size : {Bytes{10 << 20}, Bytes{20 << 20}})
        heap.writer().add(Note{.kind = NoteKind::Resident, .size = size});
    churn(heap, 40);
    const TraceReader trace(store.close());
    ASSERT_EQ(trace.stream(StreamId{1}).beginning, Beginning::Baseline);
    std::vector<Bytes> sizes;
    for (const Note& note : trace.readNotes(StreamId{1}, trace.segments(StreamId{1}).front())) {
        if (note.kind == NoteKind::Resident) sizes.push_back(note.size);
    }
    EXPECT_THAT(sizes, ::testing::ElementsAre(Bytes{20 << 20}));
}

TEST_F(Window, ThinsItsHistoryEvenly) {
    ModelHeap heap({.id = StreamId{1}}, store.sink(), 300);
    churn(heap, 150);
    const TraceReader trace(store.close());
    const size_t points = heap.expectExactHistory(trace);
    EXPECT_GE(points, 20);
    EXPECT_LE(points, 51);
    const History history = trace.history(StreamId{1});
    EXPECT_EQ(history.front().event, EventNumber{});
    const uint64_t length = raw(trace.stream(StreamId{1}).endTime);
    for (size_t i = 1; i < points; ++i) EXPECT_LT(raw(history[i].time - history[i - 1].time), length / 10);
}

TEST_F(Window, CarriesABaselineOfSeveralParts) {
    ModelHeap heap({.id = StreamId{1}}, store.sink(), 400'000);
    churn(heap, 50);
    const TraceReader trace(store.close());
    EXPECT_GT(heap.expectExactStart(trace), kSegmentEvents);
    EXPECT_TRUE(trace.properties().contains(property::kWindowWarning));
}

TEST(FoldedBaseline, FillsWholePartsAndEmptyOnes) {
    for (const uint64_t count : {0U, 1U, kSegmentEvents, kSegmentEvents + 1}) {
        const Scratch scratch;
        const std::string path = scratch / "t.heapscape";
        TraceWriter file(path, Overwrite::No, TraceWriter::Mode::Live);
        ModelHeap heap(
            {.id = StreamId{1}, .beginning = Beginning::Baseline},
            [&](const StreamInfo& stream, const PackedSegment& segment) { file.addSegment(stream, segment); },
            1);
        file.replaceBaseline(StreamId{1}, {});
        for (uint64_t i = 1; i <= count; ++i) heap.allocate(Address{16 * i});
        heap.writer().flush();
        // First from the events, and then from what that stored.
        for (const size_t segments : {SIZE_MAX, size_t{0}}) {
            file.commit();
            file.replaceBaselineParts(StreamId{1},
                                      foldBaseline(TraceReader(path), StreamId{1}, segments).parts);
        }
        file.close();
        const EventNumber end{count};
        EXPECT_TRUE(TraceReader(path).storedBaseline(StreamId{1}) == heap.liveThrough({end, end})) << count;
    }
}

TEST(WindowLog, StaysSmallWhileEventsAreDroppedAndTheFileShrinks) {
    const Scratch scratch;
    const std::string path = scratch / "t.heapscape";
    TraceWriter file(path, Overwrite::No, TraceWriter::Mode::Live);
    file.limitLog(Bytes{64 << 10});
    uint64_t largestLog = 0;
    const auto commit = [&] {
        file.commit();
        largestLog = std::max(largestLog, std::filesystem::file_size(path + "-wal"));
    };
    for (uint64_t index = 0; index < 100; ++index) {
        file.addSegment({.id = StreamId{1}}, {{.index = index}, Blob(40'000, 1), {}});
        commit();
    }
    file.dropBefore(StreamId{1}, 75, {}, {});
    commit();
    file.shrinkTo(Bytes{2 << 20});
    commit();
    EXPECT_LT(largestLog, 256 << 10);
    EXPECT_NEAR(std::filesystem::file_size(path), 2 << 20, 128 << 10);
}

struct SteadyRun {
    uint64_t moves = 0;
    uint64_t mostOnDisk = 0;
    uint64_t leastHistory = UINT64_MAX;
    std::optional<std::string> warning;
};

// Records 10,000 MiB beside baselines of a constant size. All sizes are in MiB.
SteadyRun runSteadily(uint64_t limit, uint64_t baselines) {
    WindowBudget budget(Bytes{limit << 20});
    budget.moved({{}, Bytes{baselines << 20}, Bytes{baselines << 20}});
    SteadyRun run;
    uint64_t history = 0;
    for (int recorded = 0; recorded < 10'000; ++recorded) {
        const auto fraction = budget.dueMove(Bytes{(baselines + ++history) << 20});
        if (!fraction) continue;
        ++run.moves;
        run.mostOnDisk = std::max(run.mostOnDisk, 2 * baselines + history + (raw(budget.log()) >> 20));
        history -= static_cast<uint64_t>(static_cast<double>(history) * *fraction);
        run.leastHistory = std::min(run.leastHistory, history);
        budget.moved({{}, Bytes{(baselines + history) << 20}, Bytes{baselines << 20}});
    }
    run.warning = budget.warning();
    return run;
}

TEST(WindowBudgets, MeetTheLimitOrWarn) {
    for (uint64_t baselines = 0; baselines < 1000; baselines += 8) {
        const SteadyRun run = runSteadily(256, baselines);
        EXPECT_EQ(run.warning.has_value(), baselines > 64) << baselines;
        EXPECT_TRUE(run.warning || run.mostOnDisk <= 256) << baselines;
        EXPECT_GE(run.leastHistory, 32) << baselines;
        EXPECT_LE(run.moves * baselines, 2 * 10'000) << baselines;
        EXPECT_TRUE(run.mostOnDisk <= std::max<uint64_t>(256, baselines * 5 / 2 + 256 / 4)) << baselines;
    }
}

TEST(WindowBudgets, AdviseALimitThatWouldDo) {
    EXPECT_THAT(runSteadily(16, 18).warning.value_or(""), ::testing::HasSubstr("--keep 128M "));
    EXPECT_FALSE(runSteadily(128, 18).warning);
}

using CrowdedWindow = Recorded;
HEAPSCAPE_ON(CrowdedWindow, "glibc");

TEST_P(CrowdedWindow, IsToldOnceByRecordAndAgainByReport) {
    const Words command{program("many_live"), "100000"};
    const LoadedTrace& trace = record(command, {"--keep", "256K"});
    const std::string warning(
        property::text(trace.reader.properties(), property::kWindowWarning).value_or("none"));
    const std::string advice = warning.substr(warning.find("Record with"));
    const auto advises = [&](const std::string& line) { return line.ends_with(advice); };
    EXPECT_EQ(std::ranges::count_if(split(outcome.err, '\n'), advises), 1) << outcome.err;
    EXPECT_TRUE(contains(heapscape({"report", "--json", path}).out, warning));
    EXPECT_EQ(heapscape({"check", path}).status, 0);
}

}  // namespace
}  // namespace heapscape::testing
