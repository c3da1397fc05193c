// Traces of sampled regions, each held against the whole trace that it was drawn from.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "analysis/explain/verdict.h"
#include "analysis/sites/pinning.h"
#include "formats/properties.h"
#include "tests/analysis/trace_builder.h"
#include "tests/support/process.h"
#include "tests/support/region_samples.h"

namespace heapscape::analysis {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using testing::Words;
using testing::operator+;

constexpr uint64_t kSampledBase = 0x10000000;

// A heap that grows upwards, all of it resident.
class BumpHeap {
public:
    explicit BumpHeap(StreamInfo info) : hasMaps_(info.beginning == Beginning::Empty) {
        info.pid = 1;
        if (info.stacks == StackMode::Sampled) info.properties[property::kSamplePeriod] = "16384";
        builder.begin(info);
        if (!hasMaps_) builder.writer().replaceBaseline(StreamId{1}, {});
    }

    uint64_t place(uint64_t size, Event event, uint64_t room = 0) {
        const uint64_t address = top_;
        top_ += room != 0 ? room : (size + 15) / 16 * 16;
        for (; hasMaps_ && mapped_ < top_; mapped_ += kMebibyte)
            builder.note({.kind = NoteKind::Map, .address = Address{mapped_}, .size = Bytes{kMebibyte}});
        if (std::uniform_real_distribution()(random) >=
            StackSampling(builder.stream().info()).probability(Bytes{size}, 0))
            event.stack = StackId::None;
        builder.allocate(address, size, event);
        return address;
    }
    uint64_t size() const { return top_ - kSampledBase; }

    void samplePages() {
        const AddressRange range = rangeAt(kSampledBase, (size() + kPage - 1) / kPage * kPage);
        const Instant at{builder.stream().nextEvent(), builder.note()};
        builder.writer().addPageSample(
            StreamId{1},
            {{at.event, at.event, at.time, range.size()}, {{range, MappingKind::Break}}, {range}, {}});
    }
    Heap finish() {
        samplePages();
        return builder.closeAndOpen();
    }

    std::string writeSample(uint64_t oneIn, uint64_t seed) const {
        const std::string path = builder.scratch / ("sample-" + std::to_string(seed));
        testing::writeRegionSample(builder.path, path, {oneIn, mix(seed)});
        return path;
    }
    Heap sampled(uint64_t oneIn, uint64_t seed) const {
        return {std::make_shared<TraceReader>(writeSample(oneIn, seed)), StreamId{1}, kQuiet};
    }

    TraceBuilder builder;
    std::mt19937_64 random{1};

private:
    bool hasMaps_;
    uint64_t top_ = kSampledBase;
    uint64_t mapped_ = kSampledBase;
};

// Stretches of very different kinds: dense, sparse, free, large blocks, and one that repeats every 256 KiB.
// Two sites share a wrapper, so only stacks tell them apart.
void fillInClusters(BumpHeap& heap, uint64_t bytes) {
    const Event sites[] = {heap.builder.from({"xmalloc", "dense"}), heap.builder.from({"xmalloc", "sparse"}),
                           heap.builder.from({"periodic"}), heap.builder.from({"freed"}),
                           heap.builder.from({"large"})};
    std::vector<uint64_t> doomed;
    while (heap.size() < bytes) {
        const uint64_t kind = heap.random() % 5;
        const uint64_t end = heap.size() + (uint64_t{32 << 10} << heap.random() % 6);
        while (heap.size() < end) {
            const uint64_t size = kind == 4 ? 10'000 + heap.random() % 90'000 : 100 + heap.random() % 5000;
            const bool dies = kind == 3 || (kind == 1 && heap.random() % 3 != 0) ||
                              (kind == 2 && heap.size() % (256 << 10) >= 64 << 10);
            const uint64_t address = heap.place(size, sites[kind]);
            if (dies) doomed.push_back(address);
        }
    }
    for (const uint64_t address : doomed) heap.builder.release(address);
}

struct Estimated {
    double amount = 0;
    double margin = 0;
};

std::map<std::string, Estimated> estimatesOf(const Heap& heap) {
    const auto census = heap.census(heap.summary().end, kQuiet);
    const ResidentSplit& split = census->residency.value().point.split;
    EXPECT_EQ(split.live + split.padding + split.holes + split.retained + split.outsideMalloc, split.total);
    EXPECT_EQ(heap.timeline().live.back().live, census->live);
    EXPECT_LE(split.live, census->live);
    const GroupRow& group = census->groups.at(0);
    std::map<std::string, Estimated> all = {
        {"live", {real(census->live), real(census->liveMargin)}},
        {"blocks", {static_cast<double>(census->liveBlocks), static_cast<double>(census->liveBlocksMargin)}},
        {"resident live", {real(split.live), real(split.margins.live)}},
        {"holes", {real(split.holes), real(split.margins.holes)}},
        {"retained", {real(split.retained), real(split.margins.retained)}},
        {"thread's live", {real(group.totals.live), real(group.liveMargin)}},
        {"thread's resident", {real(group.resident.value()), real(group.residentMargin)}}};
    const Sites sites(heap, {"xmalloc"});
    for (const SiteCost& site : liveSites(sites, *census))
        all["live of " + sites.lineOf(site.site).function] = {site.cost.bytes, site.margin};
    for (const PinningSite& site : pinningSites(sites, *census, 1))
        all["pinned by " + sites.lineOf(site.site).function] = {real(site.pinned), real(site.margin)};
    return all;
}

TEST(Regions, MarginsHoldOverManySeedsAndAreNotNeedlesslyWide) {
    constexpr int kSeeds = 100;
    BumpHeap heap({.stacks = StackMode::Sampled});
    fillInClusters(heap, 128 * kMebibyte);
    const std::map<std::string, Estimated> truth = estimatesOf(heap.finish());
    ASSERT_TRUE(truth.contains("pinned by sparse"));
    EXPECT_EQ(truth.at("live").margin, 0);

    struct Score {
        int held = 0;
        double errors = 0;
        double squares = 0;
        double margins = 0;
    };
    std::map<std::string, Score> scores;
    for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
        for (const auto& [name, estimate] : estimatesOf(heap.sampled(8, seed))) {
            if (!truth.contains(name)) continue;
            const double error = estimate.amount - truth.at(name).amount;
            Score& score = scores[name];
            score = {score.held + (std::abs(error) <= estimate.margin ? 1 : 0), score.errors + error,
                     score.squares + error * error, score.margins + estimate.margin};
        }
    }
    for (const auto& [name, figure] : truth) {
        const Score& score = scores[name];
        const double deviation = std::sqrt(score.squares / kSeeds);
        EXPECT_GE(score.held, 90) << name;
        EXPECT_LT(std::abs(score.errors / kSeeds), 0.4 * deviation) << name << " is biased";
        if (name == "live" || name == "retained" || name == "live of dense")
            EXPECT_LT(score.margins / kSeeds, 2 * 1.96 * deviation) << name;
    }
}

TEST(Regions, SlabsThatAnEdgeCutsStillCountAsHoles) {
    BumpHeap heap({.allocator = "jemalloc", .stacks = StackMode::All});
    Event event = heap.builder.from({"survivor"});
    event.usable = Bytes{1792};  // sixteen to a slab of seven pages
    std::vector<uint64_t> doomed;
    while (heap.size() < 64 * kMebibyte) {
        const uint64_t survivor = heap.random() % 16;
        for (uint64_t i = 0; i < 16; ++i) {
            const uint64_t address = heap.place(1792, event);
            if (i != survivor) doomed.push_back(address);
        }
    }
    for (const uint64_t address : doomed) heap.builder.release(address);
    const double holes = real(heap.finish().timeline().splits.back().split.holes);
    for (uint64_t seed = 1; seed <= 5; ++seed)
        EXPECT_NEAR(real(heap.sampled(4, seed).timeline().splits.back().split.holes), holes, 0.04 * holes);
}

TEST(Regions, AHeapTopWhoseHolderWasNotSeenBlamesNobody) {
    for (const Beginning beginning : {Beginning::Empty, Beginning::Baseline}) {
        BumpHeap heap({.allocator = "glibc", .stacks = StackMode::All, .beginning = beginning});
        heap.place(100, heap.builder.from({"settings"}));
        std::vector<uint64_t> rows;
        while (heap.size() < 64 * kMebibyte) rows.push_back(heap.place(8000, heap.builder.from({"row"})));
        const uint64_t holder = heap.place(64, heap.builder.from({"holder"}));
        for (const uint64_t address : rows) heap.builder.release(address);
        heap.builder.idle(milliseconds(60'000));
        heap.finish();
        std::set<bool> outcomes;
        for (uint64_t seed = 1; seed <= 12; ++seed) {
            const Heap sample = heap.sampled(4, seed);
            const Sites sites(sample);
            const Finding first = judge(sites, sample.summary().end, kQuiet).findings.at(0);
            EXPECT_EQ(first.cause, Cause::HeapTop);
            EXPECT_NEAR(real(first.bytes), 64 * kMebibyte, real(first.margin));
            EXPECT_THAT(first.explanation, HasSubstr("only one region in 4"));
            EXPECT_THAT(first.remedy, AllOf(HasSubstr("malloc_trim"), Not(HasSubstr("heapscape advise"))));
            const bool isSeen = sample.summary().sample.chooses(Address{holder});
            outcomes.insert(isSeen);
            EXPECT_EQ(first.origin ? sites.lineOf(sites.siteOf(*first.origin)).function : "",
                      isSeen ? "holder" : "");
        }
        EXPECT_EQ(outcomes.size(), 2);
    }
}

// A queue of fixed length moves through the address space, so a sample's estimate of it wanders.
TEST(Regions, TellsALeakFromTheWanderingOfItsEstimate) {
    for (const bool leaks : {false, true}) {
        BumpHeap heap({.stacks = StackMode::All});
        std::deque<uint64_t> queue;
        for (int request = 0; request < 20'000; ++request) {
            queue.push_back(heap.place(8000, heap.builder.from({"request"})));
            if (leaks) heap.place(8000, heap.builder.from({"leak"}));
            if (request % 100 == 0) heap.builder.idle(milliseconds(50));
            if (queue.size() < 1000) continue;
            heap.builder.release(queue.front());
            queue.pop_front();
        }
        heap.builder.close();
        for (uint64_t seed = 1; seed <= 20; ++seed) {
            const Heap sample = heap.sampled(32, seed);
            const Sites sites(sample);
            const Verdict verdict = judge(sites, sample.summary().end, kQuiet);
            ASSERT_EQ(verdict.findings.size(), leaks ? 1 : 0) << seed;
            if (leaks)
                EXPECT_EQ(sites.lineOf(sites.siteOf(verdict.findings[0].origin.value())).function, "leak");
            for (const std::string& remark : verdict.remarks)
                EXPECT_THAT(remark, Not(HasSubstr("heapscape replay")));
        }
    }
}

// After a load, all the work is in one region. A sample without it sees a rise and then a rest.
TEST(Regions, WorkInAHotRegionThatWasMissedDoesNotPutGrowthFirst) {
    BumpHeap heap({.stacks = StackMode::All});
    const uint64_t hot = heap.place(100, heap.builder.from({"reply"}));
    for (int i = 0; heap.size() < 96 * kMebibyte; ++i) {
        heap.place(1500, heap.builder.from({"kept"}));
        heap.builder.release(heap.place(2500, heap.builder.from({"passing"})));
        if (i % 100 == 0) heap.builder.idle(milliseconds(20));
    }
    for (int request = 0; request < 20'000; ++request) {
        heap.builder.release(hot);
        heap.builder.allocate(hot, 100, heap.builder.from({"reply"}));
        if (request % 10 == 0) heap.builder.idle(milliseconds(3));
    }
    const Heap whole = heap.finish();
    ASSERT_EQ(judge(Sites(whole), {}, kQuiet).findings.size(), 1);
    int doubts = 0;
    for (uint64_t seed = 1; seed <= 6; ++seed) {
        const Heap sample = heap.sampled(4, seed);
        const std::vector<Finding> findings = judge(Sites(sample), {}, kQuiet).findings;
        EXPECT_EQ(findings.at(0).cause, Cause::PinnedHoles);
        if (findings.size() == 1) continue;
        ++doubts;
        EXPECT_THAT(findings[1].explanation, HasSubstr("worked on in other regions"));
    }
    EXPECT_GT(doubts, 0);
}

TEST(Regions, ASmallHeapGetsAWarningWithARateThatDoes) {
    BumpHeap heap({.stacks = StackMode::All});
    while (heap.size() < 64 * kMebibyte) heap.place(8000, heap.builder.from({"row"}));
    heap.finish();
    const std::vector<std::string> warnings = heap.sampled(32, 1).warnings();
    ASSERT_EQ(warnings.size(), 1);
    const uint64_t advised = std::stoull(warnings[0].substr(warnings[0].rfind(' ')));
    EXPECT_GT(advised, 1) << warnings[0];
    EXPECT_THAT(heap.sampled(advised, 2).warnings(), IsEmpty());
    // With no more than a region or two, there is no verdict.
    for (uint64_t seed = 3; seed <= 8; ++seed) {
        const Heap sample = heap.sampled(1024, seed);
        EXPECT_EQ(judge(Sites(sample), {}, kQuiet).kind, std::nullopt);
    }
}

class SampledCommands : public ::testing::Test {
protected:
    SampledCommands() {
        fillInClusters(heap, 32 * kMebibyte);
        heap.finish();
        path = heap.writeSample(4, 1);
    }
    static nlohmann::json jsonOf(const Words& arguments) {
        return nlohmann::json::parse(testing::heapscape(arguments + Words{"--json"}).out);
    }

    BumpHeap heap{{.allocator = "glibc", .stacks = StackMode::All}};
    std::string path;
};

TEST_F(SampledCommands, AgreeOnTheScaledTotals) {
    const nlohmann::json report = jsonOf({"report", path});
    EXPECT_EQ(report["regions"]["one_in"], 4);
    EXPECT_EQ(report["resident"]["total"], jsonOf({"report", heap.builder.path})["resident"]["total"]);
    EXPECT_EQ(jsonOf({"report", heap.builder.path})["regions"], nullptr);
    const nlohmann::json ofTree = jsonOf({"report", path, "--tree"})["ranking"];
    EXPECT_EQ(ofTree["bytes"], report["live_bytes"]);
    EXPECT_TRUE(ofTree["margin_bytes"].is_number());
    const nlohmann::json sums = jsonOf(
        {"sql", path, "select sum(size * weight) b, sum(weight) n, sum(pinned) p from live_blocks"})[0];
    EXPECT_EQ(sums["b"], report["live_bytes"]);
    EXPECT_EQ(sums["n"], report["live_blocks"]);
    EXPECT_NEAR(sums["p"].get<double>(), report["resident"]["holes"].get<double>(), 10);
    EXPECT_EQ(jsonOf({"sql", path, "select holes_margin m from samples"})[0]["m"],
              report["margins"]["resident"]["holes"]);

    uint64_t folded = 0;
    std::istringstream lines(testing::heapscape({"export", path, "--format", "folded", "-o", "-"}).out);
    for (std::string line; std::getline(lines, line);) folded += std::stoull(line.substr(line.rfind(' ')));
    EXPECT_EQ(folded, report["live_bytes"]);
}

TEST_F(SampledCommands, AllSayThatItIsASample) {
    for (const Words& command : {Words{"report", path},
                                 {"report", path, "--tree"},
                                 {"check", path},
                                 {"sql", path, "select 1"},
                                 {"diff", heap.builder.path, path}}) {
        const testing::Outcome outcome = testing::heapscape(command);
        EXPECT_EQ(outcome.status, 0) << outcome.err;
        EXPECT_THAT(outcome.out + outcome.err, HasSubstr("is a sample")) << command[0];
    }
    const std::map<std::string, std::string> signs = {{"massif", "one region in 4"},
                                                      {"perfetto", "one region in 4"},
                                                      {"csv", ",weight\n"},
                                                      {"csv-series", "resident_holes_margin"},
                                                      {"prometheus", "heapscape_regions_one_in"},
                                                      {"pprof", ""},
                                                      {"folded", ""}};
    for (const auto& [format, sign] : signs) {
        const testing::Outcome outcome = testing::heapscape({"export", path, "--format", format, "-o", "-"});
        EXPECT_THAT(outcome.out, AllOf(Not(IsEmpty()), HasSubstr(sign))) << format;
        if (format != "prometheus") EXPECT_THAT(outcome.err, HasSubstr("is a sample")) << format;
    }
}

TEST_F(SampledCommands, ThatNeedEveryBlockRefuse) {
    const std::string out = heap.builder.scratch / "out";
    for (const Words& command : {Words{"replay", path, "--allocator", "glibc", "-o", out},
                                 {"diff", path},
                                 {"advise", path},
                                 {"report", path, "--layout"},
                                 {"export", path, "--format", "utrace", "-o", out}}) {
        const testing::Outcome outcome = testing::heapscape(command);
        EXPECT_EQ(outcome.status, 1) << command[0];
        EXPECT_THAT(outcome.err, AllOf(HasSubstr("one region in 4"), HasSubstr("without --regions")));
        EXPECT_FALSE(std::filesystem::exists(out));
    }
}

TEST_F(SampledCommands, CallALimitWithinTheMarginInconclusive) {
    const nlohmann::json report = jsonOf({"report", path});
    const auto live = report["live_bytes"].get<uint64_t>();
    const auto margin = report["margins"]["live_bytes"].get<uint64_t>();
    const auto statusOf = [&](const Words& command, const std::string& key, uint64_t limit) {
        return testing::heapscape(command + Words{"--fail-if", key + " > " + std::to_string(limit)}).status;
    };
    const Words atEnd = {"report", path, "--at", "end"};
    EXPECT_EQ(statusOf(atEnd, "live_bytes", live - margin - 1), 3);
    EXPECT_EQ(statusOf(atEnd, "live_bytes", live + margin / 2), 5);
    EXPECT_EQ(statusOf(atEnd, "live_bytes", live + margin + 1), 0);
    EXPECT_EQ(statusOf(atEnd, "allocations", 1'000'000), 5);
    EXPECT_EQ(statusOf(atEnd, "resident.total", report["resident"]["total"].get<uint64_t>()), 0);

    const Words diff = {"diff", heap.builder.path, path};
    EXPECT_EQ(testing::heapscape(diff + Words{"--fail-if", "holes_bytes > +0.1%"}).status, 5);
    EXPECT_THAT(jsonOf(diff)["sites"], IsEmpty());
}

TEST(Regions, CheckFindsABlockOutsideTheSample) {
    TraceBuilder builder;
    const RegionSample sample(16, 7);
    StreamInfo info{.pid = 1};
    property::setRegionSample(info.properties, sample);
    builder.begin(info);
    uint64_t address = kSampledBase;
    while (sample.chooses(Address{address})) address += raw(RegionSample::kRegion);
    builder.allocate(address, 100);
    builder.close();
    EXPECT_THAT(testing::heapscape({"check", builder.path}).out, HasSubstr("outside the sampled regions"));
}

}  // namespace
}  // namespace heapscape::analysis
