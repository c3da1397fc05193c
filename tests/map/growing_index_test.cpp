// An index that is grown in steps, by one process or several, against one that is built at once.
#include <gtest/gtest.h>

#include <future>
#include <random>

#include "analysis/heap/open.h"
#include "analysis/index/digest.h"
#include "analysis/map/raster.h"
#include "tests/analysis/trace_builder.h"
#include "tests/support/process.h"

namespace heapscape::map {
namespace {

namespace fs = std::filesystem;
using analysis::Heap;
using analysis::Progress;

// All that a heap and its map say, by subject.
class Answers {
public:
    explicit Answers(const HeapMap& map) {
        const Heap& heap = map.heap();
        const analysis::Summary& summary = heap.summary();
        add("summary", summary.end, summary.allocations, summary.threads, summary.peakLive,
            summary.peakLiveAt, summary.peakResident.value_or(Bytes{}), summary.displacedBlocks,
            heap.warnings().size());
        addTimeline(heap.timeline());
        for (const Instant tick : heap.clock().ticks()) add("clock", tick);
        for (const auto& each : heap.stackProfiles()) add("stacks", each);
        for (const auto& claim : heap.tileClaims()) add("claims", claim);
        for (const FirstUse& use : map.zoom().firstUses) add("first uses", use);
        for (const Landmark& landmark : map.zoom().landmarks) add("landmarks", landmark);
        for (const Instant point : map.zoom().clock) add("time axis", point);
        for (const uint64_t thirds : {1U, 3U}) {
            const EventNumber event = summary.begin.event + summary.events() * thirds / 3;
            const auto census = heap.census(heap.atEvent(event), Progress());
            for (const auto& block : census->blocks) add("blocks", block.address, block.size, block.birth);
            for (const auto& group : census->groups) add("groups", group.id, group.totals, group.abandoned);
        }
        for (const Source source : {Source::Levels, Source::Pages, Source::Blocks}) {
            for (const Cell& cell : render(map, {map.whole(Across::Time), 60, 40}, source, Progress()).cells)
                add("cells " + std::to_string(raw(source)), cell);
        }
    }

    void expectSameAs(const Answers& other) const {
        EXPECT_EQ(bySubject_.size(), other.bySubject_.size());
        for (const auto& [subject, bytes] : other.bySubject_)
            EXPECT_TRUE(bySubject_.contains(subject) && bySubject_.at(subject) == bytes) << subject;
    }

private:
    void add(const std::string& subject, const auto&... values) {
        (bySubject_[subject].append(reinterpret_cast<const char*>(&values), sizeof values), ...);
    }

    void addTimeline(const analysis::Timeline& timeline) {
        for (const auto& point : timeline.live) add("live", point);
        for (const auto& point : timeline.kernel)
            add("kernel", point.at, point.anonymous, point.shared.value_or(Bytes{}));
        for (const auto& point : timeline.splits)
            add("splits", point.at, point.live, point.split.live, point.split.holes, point.split.retained);
        for (const auto& group : timeline.groups) {
            for (const auto& point : group.points) add("group totals", group.id, point);
            for (const auto& point : group.resident) add("group pages", group.id, point);
        }
    }

    std::map<std::string, std::string> bySubject_;
};

// A recording in progress: a heap that swells and shrinks, with pauses, threads that end, and page samples
// whose walks take a while.
class GrowingIndex : public ::testing::Test {
protected:
    static constexpr uint64_t kBase = 0x10000000;
    static constexpr uint64_t kSlotBytes = 1000;
    static constexpr size_t kSlots = 20'000;

    GrowingIndex() {
        setenv("XDG_CACHE_HOME", cache_.path().c_str(), 1);
        builder_.begin({.pid = 1, .stacks = StackMode::All});
        for (const char* site : {"parse", "cache", "reply"})
            origins_.push_back(builder_.from({site, "main"}));
    }

    void record(uint64_t events) {
        for (uint64_t i = 0; i < events; ++i) {
            step();
            if (random_() % 1000 == 0) builder_.note();
            if (random_() % 4000 == 0) walkPages();
            if (random_() % 90'000 == 0) builder_.stream().flush();
            if (random_() % 60'000 == 0) builder_.idle(milliseconds(random_() % (raw(now()) / 200 + 1)));
            if (random_() % 200'000 == 0) builder_.note({.kind = NoteKind::Mark, .text = "now"});
            if (random_() % 300'000 == 0) endThread();
        }
        builder_.commit();
    }

    void endThread() { builder_.note({.kind = NoteKind::ThreadExit, .thread = ThreadId{firstThread_++}}); }
    EventNumber now() { return builder_.stream().nextEvent(); }

    // Opens the trace with the cache, holds it against a pass without, and returns the share of the events
    // that the cache spared.
    double look() {
        const auto reader = std::make_shared<TraceReader>(builder_.path);
        double spared = 1;
        const Progress progress([&](std::string_view, double done) { spared = std::min(spared, done); });
        const HeapMap grown(reader, StreamId{1}, progress);
        setenv("HEAPSCAPE_CACHE_LIMIT", "0", 1);
        const HeapMap atOnce(reader, StreamId{1}, Progress());
        unsetenv("HEAPSCAPE_CACHE_LIMIT");
        Answers(grown).expectSameAs(Answers(atOnce));
        return spared;
    }

    testing::Outcome report(const std::string& limit = "1G") const {
        return testing::run(
            {testing::buildPath("bin/heapscape"), "report", builder_.path, "--json", "--at", "1000000"},
            {.environment = {"XDG_CACHE_HOME=" + cache_.path().string(), "HEAPSCAPE_CACHE_LIMIT=" + limit}});
    }

    fs::path cached(const std::string& extension) const {
        for (const auto& file : fs::directory_iterator(cache_.path() / "heapscape")) {
            if (file.path().extension() == extension) return file.path();
        }
        return {};
    }

    const testing::Scratch cache_;
    analysis::TraceBuilder builder_{TraceWriter::Mode::Live};

private:
    void step() {
        const size_t slot = random_() % (random_() % 4 == 0 ? kSlots : 50);
        Event event = origins_[(slot + raw(now()) / 100'000) % origins_.size()];
        event.thread = ThreadId{firstThread_ + static_cast<uint32_t>(random_() % 3)};
        taken_[slot].flip();
        if (taken_[slot])
            return builder_.allocate(kBase + slot * kSlotBytes, 1 + random_() % kSlotBytes, event);
        builder_.release(kBase + slot * kSlotBytes, event.thread);
    }

    // Stores the sample whose walk began at the last call.
    void walkPages() {
        const uint64_t pages = 4000 + random_() % (raw(now()) / 1000 + 1);
        if (walk_) {
            walk_->info.endEvent = now();
            builder_.writer().addPageSample(StreamId{1}, *std::exchange(walk_, std::nullopt));
            return builder_.reading(pages * analysis::kPage);
        }
        const AddressRange resident = analysis::rangeAt(kBase, pages * analysis::kPage);
        walk_ = {{now(), now(), builder_.note(), resident.size()}, {}, {resident}, {}};
    }

    std::mt19937_64 random_{1};
    std::vector<Event> origins_;
    std::vector<bool> taken_ = std::vector<bool>(kSlots);
    uint32_t firstThread_ = 1;
    std::optional<PageSample> walk_;
};

// On the way, the strides of the points, of the periods and of the page samples all double.
TEST_F(GrowingIndex, ReadsOnlyTheNewEventsAndGivesTheSameAnswers) {
    record(1'020'000);
    EXPECT_EQ(look(), 0);
    for (const uint64_t events : {0U, 300'000U, 1'000'000U}) {
        const auto before = static_cast<double>(raw(now()));
        record(events);
        EXPECT_GE(look(), (before - 2 * kSegmentEvents) / static_cast<double>(raw(now()))) << raw(now());
    }
    // Whether this thread has left its blocks behind is known only at the end.
    endThread();
    for (int i = 0; i < 20; ++i) {
        builder_.sample({analysis::rangeAt(kBase, 1 << 20)});
        builder_.commit();
    }
    EXPECT_GT(look(), 0.85);
    builder_.close(Ending::CutOff);
    EXPECT_GT(look(), 0.85);
    EXPECT_EQ(look(), 1);
}

TEST_F(GrowingIndex, StartsAgainWhenThePastChanges) {
    record(1'020'000);
    look();
    builder_.note({.kind = NoteKind::Gap, .value = 1});
    record(1000);
    EXPECT_EQ(look(), 0) << "releases may be missing";
    const EventNumber early{5000};
    builder_.writer().addPageSample(StreamId{1},
                                    {{early, early, Nanoseconds{1}, Bytes{1 << 30}}, {}, {}, {}});
    builder_.commit();
    EXPECT_EQ(look(), 0) << "a page sample came very late";
    EXPECT_GT(look(), 0.7);
}

TEST_F(GrowingIndex, SurvivesWhatAKilledCommandLeaves) {
    record(1'020'000);
    look();
    record(300'000);
    Progress cancelling([&](std::string_view, double done) {
        if (done > 0.85) cancelling.cancel();
    });
    EXPECT_THROW(Heap(std::make_shared<TraceReader>(builder_.path), StreamId{1}, cancelling),
                 analysis::Cancelled);
    fs::resize_file(cached(".body"), fs::file_size(cached(".body")) + 12'345);
    EXPECT_GT(look(), 0.5);
    fs::resize_file(cached(".body"), fs::file_size(cached(".body")) - 1);
    EXPECT_EQ(look(), 0);
}

TEST_F(GrowingIndex, AReaderNeitherWaitsForNorDisturbsOneThatIsAddingToIt) {
    record(1'020'000);
    look();
    record(500'000);
    double sparedMeanwhile = 0;
    const Progress interrupting([&](std::string_view, double done) {
        if (done > 0.8 && sparedMeanwhile == 0) sparedMeanwhile = look();
    });
    const Heap first(std::make_shared<TraceReader>(builder_.path), StreamId{1}, interrupting);
    EXPECT_GT(sparedMeanwhile, 0.45);
    EXPECT_LT(sparedMeanwhile, 0.7);
    EXPECT_GT(look(), 0.8);
}

TEST_F(GrowingIndex, SeveralProcessesShareTheCache) {
    for (const uint64_t events : {1'020'000U, 200'000U, 0U}) {
        record(events);
        if (events == 0) builder_.close();
        std::array<std::future<testing::Outcome>, 3> others;
        for (auto& other : others) other = std::async(std::launch::async, [this] { return report(); });
        const testing::Outcome alone = report("0");
        ASSERT_EQ(alone.status, 0) << alone.err;
        for (auto& other : others) EXPECT_EQ(other.get().out, alone.out);
    }
    EXPECT_EQ(look(), 1) << "the map needs no pass after a report";
}

TEST_F(GrowingIndex, ChoosingAProcessReadsNoOldEvents) {
    record(1'020'000);
    StreamWriter& parent = builder_.stream();
    builder_.begin({.pid = 2, .parent = StreamId{1}, .beginning = Beginning::Forked, .fork = {now(), now()}});
    builder_.allocate(0x1000, 5 << 20);
    builder_.commit();
    std::map<std::string, double> began;
    const auto choose = [&] {
        began.clear();
        const Progress progress([&](std::string_view task, double done) { began.emplace(task, done); });
        return analysis::chooseStream(TraceReader(builder_.path), {}, progress);
    };
    EXPECT_EQ(choose(), StreamId{2});
    EXPECT_LT(began.at("Comparing processes"), 0.2);
    parent.add(Event{.size = Bytes{50 << 20}, .returned = Address{0x80000000}});
    builder_.commit();
    EXPECT_EQ(choose(), StreamId{1});
    EXPECT_EQ(began.at("Comparing processes"), 1);
    EXPECT_GT(began.at("Indexing"), 0.7);
}

TEST_F(GrowingIndex, APreviewIsTheHeapAsFarAsItGoes) {
    record(1'300'000);
    builder_.close();
    std::vector<std::unique_ptr<HeapMap>> previews;
    const auto show = [&](Heap heap) {
        previews.push_back(std::make_unique<HeapMap>(std::move(heap), std::vector<std::string>()));
    };
    const HeapMap whole(Heap(std::make_shared<TraceReader>(builder_.path), StreamId{1}, Progress(),
                             {[] { return true; }, show}),
                        {});
    ASSERT_EQ(previews.size(), 1U);
    const HeapMap& preview = *previews[0];
    const Instant end = preview.heap().summary().end;
    EXPECT_TRUE(preview.heap().isPreview() && !preview.heap().complete() && whole.heap().complete());
    EXPECT_TRUE(preview.heap().census(end, Progress())->blocks ==
                whole.heap().census(end, Progress())->blocks);
    const RasterRequest request{preview.whole(Across::Events), 30, 30};
    const Raster early = render(preview, request, Source::Levels, Progress());
    const Raster late = render(whole, request, Source::Levels, Progress());
    EXPECT_TRUE(std::ranges::equal(early.cells, late.cells, {}, &Cell::live, &Cell::live));
}

}  // namespace
}  // namespace heapscape::map
