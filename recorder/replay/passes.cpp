#include "recorder/replay/passes.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <numeric>
#include <thread>

#include "formats/text.h"
#include "recorder/machine/machine.h"
#include "recorder/replay/replay_writer.h"

namespace heapscape::replay {
namespace {

using analysis::Figures;
using analysis::Metric;
using Clock = std::chrono::steady_clock;

double real(uint64_t number) {
    return static_cast<double>(number);
}

// Turns the lanes' cycle counts into the figures of time.
class Stopwatch {
public:
    Stopwatch(const Stage& stage, uint32_t lanes) : stage_(stage), lanes_(stage.lanes, lanes) {}

    void lap() {
        Lap total;
        for (const LaneAccount& lane : lanes_) total = {total.calls + lane.calls, total.cycles + lane.cycles};
        if (total.calls != laps_.back().calls) laps_.push_back(total);
    }

    void addTo(Figures& figures) const {
        const double nanosecondsEach =
            std::chrono::duration<double, std::nano>(Clock::now() - started_).count() /
            real(machine::cycleCounter() - startCycles_);
        figures.add(Metric::AllocatorTime, real(laps_.back().cycles) * nanosecondsEach);
        figures.add(Metric::CpuTime, real(stage_.cpuMicroseconds) * 1000);
        figures.add(Metric::PageFaults, real(stage_.pageFaults));
        figures.add(Metric::MedianLatency, quantile(0.5) * nanosecondsEach);
        figures.add(Metric::TailLatency, quantile(0.99) * nanosecondsEach);
        figures.add(Metric::WorstLatency, worst() * nanosecondsEach);
        const Lap& all = laps_.back();
        const Lap& early = lapAfter(all.calls / 3);
        const Lap& late = lapAfter(all.calls / 3 * 2);
        if (early.cycles == 0 || late.calls == all.calls) return;
        figures.add(Metric::LatencyTrend, real(all.cycles - late.cycles) / real(all.calls - late.calls) /
                                              (real(early.cycles) / real(early.calls)));
    }

private:
    struct Lap {
        uint64_t calls = 0;
        uint64_t cycles = 0;
    };

    const Lap& lapAfter(uint64_t calls) const {
        return *std::ranges::find_if(laps_, [&](const Lap& lap) { return lap.calls >= calls; });
    }

    double worst() const {
        uint64_t cycles = 0;
        for (const LaneAccount& lane : lanes_) cycles = std::max(cycles, lane.worstCycles);
        return real(cycles);
    }

    // Interpolates within a bucket, but never past the slowest call.
    double quantile(double share) const {
        double wanted = share * real(laps_.back().calls);
        for (size_t bucket = 0; bucket < latencyBucket(UINT64_MAX); ++bucket) {
            double calls = 0;
            for (const LaneAccount& lane : lanes_) calls += real(lane.latencies[bucket]);
            const uint64_t least = leastCyclesIn(bucket);
            if (calls > wanted)
                return std::min(real(least) + real(leastCyclesIn(bucket + 1) - least) * wanted / calls,
                                worst());
            wanted -= calls;
        }
        return 0;
    }

    const Stage& stage_;
    std::span<const LaneAccount> lanes_;
    const Clock::time_point started_ = Clock::now();
    const uint64_t startCycles_ = machine::cycleCounter();
    std::vector<Lap> laps_{1};  // running totals
};

// Gives a player the recorded time: by setting its clock, or by keeping it from getting ahead.
class Pacer {
public:
    Pacer(const Script& script, const Conditions& conditions, PlayerProcess& player)
        : conditions_(conditions), player_(player), start_(script.stream.startTime), recorded_(start_) {}

    void awaitEndOf(const Batch& batch) {
        if (conditions_.pace == Pace::Simulated) player_.advanceClockTo(batch.time - start_);
        if (conditions_.pace != Pace::Recorded) return;
        if (batch.steps != 0) idle_ = {};
        const Nanoseconds wait =
            std::min(batch.time - std::exchange(recorded_, batch.time), conditions_.longestIdle - idle_);
        idle_ += wait;
        due_ += std::chrono::nanoseconds(raw(wait));
        std::this_thread::sleep_until(due_);
    }

private:
    const Conditions& conditions_;
    PlayerProcess& player_;
    const Nanoseconds start_;
    Nanoseconds recorded_;
    Nanoseconds idle_;
    Clock::time_point due_ = Clock::now();
};

// For Conditions::purgePeriod. Ask either for each batch in turn, or for rising counts of steps.
class PurgeSchedule {
public:
    PurgeSchedule(const Script& script, const Conditions& conditions)
        : batches_(script.batches), period_(conditions.purgePeriod), last_(script.stream.startTime) {}

    bool isDueAfter(const Batch& batch) {
        if (!period_ || batch.time - last_ < *period_) return false;
        last_ = batch.time;
        return true;
    }

    bool fallsDueBy(uint64_t steps) {
        bool due = false;
        for (; !batches_.empty() && steps_ + batches_.front().steps <= steps;
             batches_ = batches_.subspan(1)) {
            steps_ += batches_.front().steps;
            due = isDueAfter(batches_.front()) || due;
        }
        return due;
    }

private:
    std::span<const Batch> batches_;
    std::optional<Nanoseconds> period_;
    Nanoseconds last_;
    uint64_t steps_ = 0;
};

Setup setupInOrder(const Script& script, const Conditions& conditions) {
    return {.slots = script.slots,
            .lanes = script.lanes,
            .longestBatch = kOrderedSteps,
            .simulatesClock = conditions.pace == Pace::Simulated,
            .keepsArenas = conditions.keepsArenas};
}

Bytes heapOf(Bytes anonymous) {
    return anonymous - std::min(anonymous, playersOwnMemory());
}

// Calls afterBatch(batch, anonymous) while the player stands still.
template <typename AfterBatch>
Pass follow(const Script& script, const Conditions& conditions, PlayerProcess& player,
            const analysis::Progress& progress, AfterBatch&& afterBatch) {
    Pass pass;
    Stage& stage = player.stage();
    Pacer pacer(script, conditions, player);
    const std::string task = "Replaying on " + printable(conditions.allocator.name);
    PurgeSchedule purges(script, conditions);
    uint64_t done = 0;
    for (const Batch& batch : script.batches) {
        progress.update(task, done, script.steps.count());
        script.read(std::exchange(done, done + batch.steps), {stage.steps, batch.steps});
        stage.stepCount = batch.steps;
        if (batch.steps != 0) player.carryOut(Order::Play);
        stage.currentStep = batch.steps;
        pacer.awaitEndOf(batch);
        if (purges.isDueAfter(batch)) player.carryOut(Order::Purge);
        const bool isChecked = batch.wasSampled || &batch == &script.batches.back();
        const auto [now, highest] = player.anonymous(MemoryGauge::Need{isChecked});
        pass.readings.push_back({{batch.end, batch.time}, heapOf(now), heapOf(highest)});
        if (heapOf(highest) > conditions.ceiling) throw Hopeless();
        stage.currentStep = 0;
        afterBatch(batch, now);
    }
    player.carryOut(Order::Finish);
    // A setting that it does not understand would otherwise pass for one that makes no difference.
    if (const std::string words = player.lastWords(); !words.empty())
        pass.remark = fmt::format("{} said \"{}\".", printable(conditions.allocator.name), words);
    progress.update(task, 1, 1);
    return pass;
}

// Pages are walked where the recording's were, at each new height, and at even steps of events. A height is
// seldom the peak if live bytes go on rising, so those are taken further apart.
class WalkSchedule {
public:
    explicit WalkSchedule(const Script& script) : script_(script), last_(script.stream.firstEvent) {}

    bool isDue(const Batch& batch, Bytes anonymous) {
        constexpr uint64_t kParts = 50;
        const bool due = batch.wasSampled || &batch == &script_.batches.back() ||
                         raw(anonymous) > raw(highest_) + raw(highest_) / (batch.liveRises ? 8 : kParts) ||
                         batch.end - last_ > script_.stream.events() / kParts;
        if (!due) return false;
        last_ = batch.end;
        highest_ = std::max(highest_, anonymous);
        return true;
    }

private:
    const Script& script_;
    EventNumber last_;
    Bytes highest_;
};

void addMappingCalls(const MappingCalls& calls, Figures& figures) {
    figures.add(Metric::MmapCalls, real(calls.mmap));
    figures.add(Metric::MunmapCalls, real(calls.munmap));
    figures.add(Metric::MremapCalls, real(calls.mremap));
    figures.add(Metric::MadviseCalls, real(calls.madvise));
    figures.add(Metric::BrkCalls, real(calls.brk));
    figures.add(Metric::Requested, calls.requested);
    figures.add(Metric::Released, calls.released);
}

// Sorts steps by lane, keeping each lane's order, and numbers each slot's steps.
void stageFreely(std::span<const Step> steps, uint32_t lanes, std::vector<uint32_t>& turns, Stage& stage) {
    std::vector<uint32_t> next(lanes + 1);
    for (const Step& step : steps) ++next[step.lane + 1U];
    std::partial_sum(next.begin(), next.end(), next.begin());
    for (uint32_t lane = 0; lane < lanes; ++lane) {
        stage.lanes[lane].begin = next[lane];
        stage.lanes[lane].end = next[lane + 1];
    }
    for (const Step& step : steps) {
        const uint32_t at = next[step.lane]++;
        stage.steps[at] = step;
        if (usesSlot(step.action)) stage.turns[at] = turns[step.slot]++;
    }
    stage.stepCount = stage.freeStepCount = static_cast<uint32_t>(steps.size());
}

}  // namespace

Pass playInOrder(const Script& script, const Conditions& conditions, const analysis::Progress& progress) {
    PlayerProcess player(conditions, setupInOrder(script, conditions), script.controls);
    Stopwatch stopwatch(player.stage(), 1);
    Pass pass = follow(script, conditions, player, progress, [&](const Batch&, Bytes) { stopwatch.lap(); });
    if (script.lanes == 1) stopwatch.addTo(pass.figures);
    pass.figures.add(Metric::OrderedCpuTime, real(player.stage().cpuMicroseconds) * 1000);
    if (player.stage().canPurge) {
        player.carryOut(Order::Purge);
        pass.figures.add(Metric::PurgedResident, heapOf(player.anonymous().now));
    }
    return pass;
}

Pass playFreely(const Script& script, const Conditions& conditions, const analysis::Progress& progress) {
    constexpr uint64_t kLeastBatches = 6;  // for the trend
    const uint64_t total = script.steps.count();
    const auto longest =
        static_cast<uint32_t>(std::clamp<uint64_t>(total / kLeastBatches, kOrderedSteps, kFreeSteps));
    PlayerProcess player(
        conditions, {.slots = script.slots, .lanes = script.lanes, .longestBatch = longest, .runsFree = true},
        script.controls);
    Stage& stage = player.stage();
    Stopwatch stopwatch(stage, script.lanes);
    const std::string task = "Timing " + printable(conditions.allocator.name);
    PurgeSchedule purges(script, conditions);
    std::vector<uint32_t> turns(script.slots);
    std::vector<Step> steps;
    for (uint64_t done = 0; done < total; done += steps.size()) {
        steps.resize(std::min<uint64_t>(longest, total - done));
        script.read(done, steps);
        // A thread's exit waits for all steps before it, since its lane may go to another.
        for (auto begin = steps.begin(); begin != steps.end();) {
            const auto exit = std::find_if(begin, steps.end(),
                                           [](const Step& step) { return step.action == Action::Retire; });
            stageFreely({begin, exit}, script.lanes, turns, stage);
            begin = exit;
            if (begin != steps.end()) stage.steps[stage.stepCount++] = *begin++;
            player.carryOut(Order::Play);
            stopwatch.lap();
        }
        if (purges.fallsDueBy(done + steps.size())) player.carryOut(Order::Purge);
        progress.update(task, done + steps.size(), total);
    }
    player.carryOut(Order::Finish);
    Pass pass;
    stopwatch.addTo(pass.figures);
    return pass;
}

Pass playIntoTrace(const Script& script, const Conditions& conditions, TraceWriter trace,
                   const analysis::Progress& progress) {
    Setup setup = setupInOrder(script, conditions);
    setup.describes = setup.trapsMappingCalls = true;
    PlayerProcess player(conditions, setup, script.controls);
    const Stage& stage = player.stage();
    ReplayWriter writer(script, conditions, std::move(trace));
    writer.begin({stage.arenas, strnlen(stage.arenas, sizeof stage.arenas)}, stage.isTrapping);
    WalkSchedule walks(script);
    Pass pass = follow(script, conditions, player, progress, [&](const Batch& batch, Bytes anonymous) {
        writer.add({batch,
                    {stage.steps, stage.steps + batch.steps},
                    {stage.results, stage.results + batch.steps},
                    player.takeMappingNotes(),
                    anonymous,
                    walks.isDue(batch, anonymous) ? std::optional(player.samplePages()) : std::nullopt});
    });
    if (const std::optional<MappingCalls> calls = player.stopAndCount())
        addMappingCalls(*calls, pass.figures);
    writer.close();
    return pass;
}

}  // namespace heapscape::replay
