// Verdicts on traces whose live bytes follow a known course.
#include "analysis/explain/verdict.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cmath>

#include "formats/store/database.h"
#include "tests/analysis/trace_builder.h"

namespace heapscape::analysis {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// A program that holds blocks of 64 KiB, on an allocator that gives no page back.
class Program {
public:
    static constexpr uint64_t kSize = 65536;

    void hold(uint64_t blocks) {
        for (; held_ < blocks; ++held_) builder.allocate(kBase + held_ * kSize, kSize);
        while (held_ > blocks) builder.release(kBase + --held_ * kSize);
        most_ = std::max(most_, held_);
    }
    void churn(uint64_t blocks) {
        for (uint64_t i = 0; i < blocks; ++i) {
            builder.allocate(kPage, 8);
            builder.release(kPage);
        }
    }
    void sample() { builder.sample({rangeAt(kBase, most_ * kSize)}); }
    // A tenth of a second of requests.
    void work() {
        churn(50);
        builder.idle(milliseconds(100));
    }
    Verdict end(Ending ending = Ending::Exited, const char* at = nullptr) {
        builder.close(ending);
        const Heap heap = builder.open();
        return judge(Sites(heap), at != nullptr ? std::optional(heap.resolve(at)) : std::nullopt, Progress());
    }

    TraceBuilder builder;

private:
    static constexpr uint64_t kBase = uint64_t{1} << 32;

    uint64_t held_ = 0;
    uint64_t most_ = 0;
};

std::string textOf(const Verdict& verdict) {
    return fmt::format("{}", fmt::join(verdict.sentences(), " "));
}

template <typename BlocksAt>
Verdict verdictFor(BlocksAt blocksAt, Ending ending = Ending::Exited, bool sampled = true) {
    Program program;
    for (uint64_t step = 0; step < 6000; ++step) {
        program.hold(blocksAt(step));
        program.churn(1);
        if (sampled && step % 100 == 99) program.sample();
    }
    return program.end(ending);
}

TEST(Verdicts, GrowthIsARiseThatGoesOn) {
    EXPECT_EQ(verdictFor([](uint64_t step) -> uint64_t { return step < 5900 ? 100 : 500; }).kind,
              VerdictKind::Growth);
    EXPECT_EQ(verdictFor([](uint64_t step) { return step / 10; }).kind, VerdictKind::Growth);
    EXPECT_EQ(verdictFor([](uint64_t step) { return 1000 + step / 50; }).kind, VerdictKind::Growth);
    EXPECT_EQ(verdictFor([](uint64_t step) { return std::min<uint64_t>(step, 500); }).kind,
              VerdictKind::Healthy);
    EXPECT_EQ(verdictFor([](uint64_t step) { return 300 + step % 500; }).kind, VerdictKind::Healthy);
}

TEST(Verdicts, ACacheThatIsNearlyFullIsNotGrowing) {
    const auto filling = [](uint64_t step) {
        return 1000 - static_cast<uint64_t>(1000 * std::exp(-1e-3 * step));
    };
    EXPECT_EQ(verdictFor(filling).kind, VerdictKind::Healthy);
    const auto recovering = [](uint64_t step) { return step < 3000 ? 1000 : 950 + (step - 3000) / 60; };
    EXPECT_EQ(verdictFor(recovering).kind, VerdictKind::Healthy);
}

TEST(Verdicts, TidyingUpBeforeExitIsNotRetention) {
    EXPECT_EQ(verdictFor([](uint64_t step) -> uint64_t { return step < 5990 ? 500 : 0; }).kind,
              VerdictKind::Healthy);
    EXPECT_EQ(verdictFor([](uint64_t step) -> uint64_t { return step < 3000 ? 500 : 0; }).kind,
              VerdictKind::Retention);
}

TEST(Verdicts, WithoutResidencyOnlyGrowthCanBeTold) {
    EXPECT_EQ(verdictFor([](uint64_t step) { return step / 10; }, Ending::Exited, false).kind,
              VerdictKind::Growth);
    EXPECT_EQ(verdictFor([](uint64_t) -> uint64_t { return 500; }, Ending::Exited, false).kind, std::nullopt);
}

TEST(Verdicts, ACutOffTraceIsNotAccusedOfLeaking) {
    const auto rising = [](uint64_t step) { return step / 10; };
    EXPECT_THAT(textOf(verdictFor(rising)), HasSubstr("leak"));
    const std::string cutOff = textOf(verdictFor(rising, Ending::CutOff));
    EXPECT_THAT(cutOff, Not(HasSubstr("leak")));
    EXPECT_THAT(cutOff, StartsWith("The trace stops short"));
}

// Nearly all events fall into the first few milliseconds of a minute.
TEST(Verdicts, ABusyStartNeitherLooksLikeALeakNorHidesOne) {
    for (const uint64_t leakPerSecond : {0, 2}) {
        Program program;
        for (uint64_t blocks = 0; blocks < 1000; ++blocks) {
            program.hold(leakPerSecond == 0 ? blocks : 1000);
            program.churn(100);
            if (blocks % 100 == 0) program.builder.note();
        }
        for (uint64_t second = 1; second <= 60; ++second) {
            program.builder.idle(milliseconds(1000));
            program.hold(1000 + leakPerSecond * second);
            program.churn(1);
        }
        program.sample();
        EXPECT_EQ(program.end().kind, leakPerSecond == 0 ? VerdictKind::Healthy : VerdictKind::Growth);
    }
}

TEST(Verdicts, ALongWaitBeforeTheWorkIsNoGrowth) {
    Program program;
    program.churn(1);
    program.builder.idle(milliseconds(60'000));
    program.hold(500);
    program.churn(5000);
    program.sample();
    EXPECT_EQ(program.end().kind, VerdictKind::Healthy);
}

TEST(Verdicts, TeardownIsToldWhateverItsShareOfTheEvents) {
    for (const uint64_t churn : {1000, 2000, 3000, 30'000}) {
        for (const bool lingers : {false, true}) {
            Program program;
            program.hold(500);
            program.churn(churn);
            program.sample();
            program.hold(0);
            program.builder.idle(milliseconds(lingers ? 5000 : 100));
            program.sample();
            const Verdict verdict = program.end();
            EXPECT_EQ(verdict.kind, lingers ? VerdictKind::Retention : VerdictKind::Healthy) << churn;
            EXPECT_EQ(raw(verdict.at.event), (lingers ? 1000 : 500) + 2 * churn);
        }
    }
}

TEST(Verdicts, ASwingingHeapIsJudgedAtASampleFromBeforeItsTeardown) {
    Program program;
    for (int cycle = 0; cycle < 40; ++cycle) {
        program.hold(360);
        program.sample();
        program.hold(500);
        program.churn(200);
    }
    program.hold(0);
    program.sample();
    EXPECT_EQ(program.end().kind, VerdictKind::Healthy);
}

TEST(Verdicts, ABurstThatEndsTheRunIsJudgedAtTheEndWithAPointerBack) {
    Program program;
    program.hold(500);
    program.sample();
    program.hold(1);
    program.sample();
    const Verdict verdict = program.end();
    EXPECT_EQ(verdict.kind, VerdictKind::Retention);
    EXPECT_THAT(textOf(verdict), HasSubstr("If that was only tidying up, add `--at "));
}

TEST(Verdicts, AStaleSampleGivesNone) {
    enum Change { Nothing, BlocksFreed, MemoryMapped };
    for (const Change change : {Nothing, BlocksFreed, MemoryMapped}) {
        Program program;
        program.hold(500);
        program.churn(1000);
        program.sample();
        if (change == BlocksFreed) program.hold(200);
        if (change == MemoryMapped) program.builder.reading(5000 * Program::kSize);
        program.churn(10'000);
        const Verdict verdict = program.end(Ending::CutOff);
        EXPECT_EQ(verdict.kind, change == Nothing ? std::optional(VerdictKind::Healthy) : std::nullopt);
        EXPECT_EQ(textOf(verdict).find("No page sample stands for") == std::string::npos, change == Nothing);
    }
}

// The cache turns over more bytes than leak, and the batch is at its fullest at the end.
TEST(Verdicts, GrowthNamesTheSiteThatGained) {
    constexpr uint64_t kSize = 16384;
    TraceBuilder builder;
    builder.begin({.pid = 1, .stacks = StackMode::All});
    const auto slot = [](uint64_t region, uint64_t i) { return (region << 32) + i * kSize; };
    for (uint64_t round = 0; round < 60; ++round) {
        for (uint64_t i = 0; i < 1000; ++i) {
            if (round != 0) builder.release(slot(1, i));
            builder.allocate(slot(1, i), kSize, builder.from({"cache"}));
        }
        for (uint64_t i = 0; i < 10; ++i)
            builder.allocate(slot(2, round * 10 + i), kSize, builder.from({"lose", "serve"}));
        for (uint64_t i = 0; i < 600; ++i) builder.allocate(slot(3, i), kSize, builder.from({"batch"}));
        for (uint64_t i = 0; i < 600 && round != 59; ++i) builder.release(slot(3, i));
    }
    const Heap heap = builder.closeAndOpen();
    const Verdict verdict = judge(Sites(heap), {}, Progress());
    EXPECT_EQ(verdict.kind, VerdictKind::Growth);
    EXPECT_THAT(textOf(verdict), ::testing::ContainsRegex("is lose .* < serve"));
}

TEST(Verdicts, OnlyWorkShowsThatGrowthHasStopped) {
    for (const bool works : {false, true}) {
        Program program;
        for (uint64_t blocks = 0; blocks <= 500; blocks += 10) {
            program.hold(blocks);
            program.work();
        }
        for (int i = 0; i < 300; ++i) works ? program.work() : program.builder.idle(milliseconds(100));
        program.sample();
        const Verdict verdict = program.end();
        EXPECT_EQ(verdict.kind, works ? VerdictKind::Healthy : VerdictKind::Growth);
        EXPECT_EQ(textOf(verdict).find("hardly called malloc") == std::string::npos, works);
    }
}

TEST(Verdicts, ATableFilledInOneGoIsNoLeak) {
    Program program;
    program.hold(500);
    program.sample();
    program.builder.idle(milliseconds(5000));
    EXPECT_EQ(program.end().kind, VerdictKind::Healthy);
}

// An interpreter frees only some of its data, with work between the stages.
TEST(Verdicts, AShutdownInStagesDoesNotHideALeak) {
    Program program;
    for (uint64_t blocks = 0; blocks <= 3000; blocks += 30) {
        program.hold(blocks);
        program.work();
        program.sample();
    }
    for (const uint64_t blocks : {2500, 2000, 1500, 1000}) {
        program.hold(blocks);
        program.churn(500);
        program.work();
    }
    program.sample();
    const Verdict verdict = program.end();
    EXPECT_EQ(verdict.kind, VerdictKind::Growth);
    EXPECT_THAT(textOf(verdict), HasSubstr("as it shut down"));
}

TEST(Verdicts, AnIdlePeriodBetweenABurstAndTheShutdownIsJudged) {
    Program program;
    for (int burst = 0; burst < 5; ++burst) {
        program.hold(3000);
        program.sample();
        program.hold(200);
    }
    const Instant idle = program.builder.sample({rangeAt(uint64_t{1} << 32, 3000 * Program::kSize)});
    program.builder.idle(milliseconds(5000));
    program.hold(0);
    program.sample();
    const Verdict verdict = program.end();
    EXPECT_EQ(verdict.kind, VerdictKind::Retention);
    EXPECT_EQ(verdict.at.event, idle.event);
}

TEST(Verdicts, TheLastOfManyFreesIsNoShutdown) {
    Program program;
    for (int request = 0; request < 40; ++request) {
        program.hold(100);
        program.work();
        program.hold(1);
    }
    program.sample();
    EXPECT_THAT(textOf(program.end()), Not(::testing::AnyOf(HasSubstr("shut down"), HasSubstr("exited"))));
}

TEST(Verdicts, AnInstantThatIsAskedForIsTheOneJudged) {
    Program program;
    program.hold(500);
    program.churn(30'000);
    program.sample();
    program.hold(0);
    program.sample();
    const Verdict verdict = program.end(Ending::Exited, "end");
    EXPECT_EQ(verdict.kind, VerdictKind::Retention);
    EXPECT_THAT(textOf(verdict), HasSubstr("This is after the program freed"));
}

TEST(Verdicts, ADamagedTraceIsNeverHealthy) {
    for (const bool damaged : {false, true}) {
        Program program;
        program.hold(500);
        for (int segment = 0; segment < 3; ++segment) {
            program.churn(3000);
            program.sample();
            program.builder.stream().flush();
        }
        program.builder.close();
        if (damaged)
            Database(program.builder.path, Database::Access::Write, "")
                .executeScript("DELETE FROM event_blocks WHERE position = 2");
        const Heap heap = program.builder.open();
        EXPECT_EQ(judge(Sites(heap), {}, Progress()).kind,
                  damaged ? std::nullopt : std::optional(VerdictKind::Healthy));
    }
}

// On a busy machine, one sample falls early in the load and the next after all the frees.
TEST(Verdicts, WasteIsNotGrowingForHavingBeenDataBetweenTwoSamples) {
    Program program;
    program.hold(1);
    program.sample();
    for (uint64_t blocks = 1; blocks <= 2401; blocks += 100) {
        program.hold(blocks);
        program.builder.idle(milliseconds(10));
        program.builder.reading(std::min<uint64_t>(blocks, 2301) * Program::kSize);
    }
    program.hold(1);
    program.builder.reading(2401 * Program::kSize);
    program.sample();
    program.builder.idle(milliseconds(2000));
    program.sample();
    const Verdict verdict = program.end();
    ASSERT_FALSE(verdict.findings.empty());
    EXPECT_FALSE(verdict.findings[0].growing) << textOf(verdict);
}

TEST(Verdicts, GrowthNeedsNoFreshSample) {
    Program program;
    program.hold(1);
    program.sample();
    program.hold(3000);
    program.builder.reading(3000 * Program::kSize);
    EXPECT_EQ(program.end(Ending::CutOff).kind, VerdictKind::Growth);
}

}  // namespace
}  // namespace heapscape::analysis
