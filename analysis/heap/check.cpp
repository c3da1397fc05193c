#include "analysis/heap/check.h"

#include <fmt/format.h>

#include <set>

#include "analysis/base/wording.h"
#include "analysis/heap/open.h"
#include "analysis/heap/sampling.h"
#include "analysis/heap/warnings.h"
#include "analysis/state/fork_walk.h"
#include "analysis/state/occupancy.h"
#include "formats/error.h"
#include "formats/history.h"
#include "formats/pointer_scan.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

// How often one kind of fault occurs, and where it first does.
struct Fault {
    uint64_t count = 0;
    EventNumber event{};
    Address address{};

    void add(EventNumber at, Address where) {
        if (count++ != 0) return;
        event = at;
        address = where;
    }
};

struct StreamCheck {
    Occupancy occupancy;  // of the blocks in ForkedHeap::state
    EventNumber reached{};
    Fault unknownFrees;
    Fault liveTwice;
    Fault overlaps;
    RegionSample sample;
    Fault unsampled;
};

AddressRange extentOf(const LiveBlock& block) {
    return {block.address, std::max(block.range().end, block.address + Bytes{1})};
}

class Checker {
public:
    Checker(const TraceReader& reader, const Progress& progress) : reader_(reader), progress_(progress) {}

    CheckResult run() && {
        checkStructure();
        attempt([&] { reader_.stacks(); });
        if (reader_.streams().empty())
            result_.problems.emplace_back(
                "The trace holds no process. Its recording was killed before the program began, or it was "
                "copied without its -wal file, which `heapscape snapshot` avoids.");
        std::vector<StreamId> all;
        for (const StreamInfo& stream : reader_.streams()) all.push_back(stream.id);
        ForkVisitor visitor{.task = "Checking", .releases = Releases::MayBeMissing};
        visitor.begin = [&](ForkedHeap& heap) { begin(heap); };
        visitor.batch = [&](const auto& heap, const auto& batch, const auto& unknown) {
            follow(heap, batch, unknown);
        };
        visitor.end = [&](const ForkedHeap& heap, const auto& damage) { end(heap.stream, damage); };
        walkForks(reader_, all, visitor, progress_);
        for (auto* sentences : {&result_.problems, &result_.remarks}) {
            std::set<std::string> said;
            std::erase_if(*sentences,
                          [&](const std::string& sentence) { return !said.insert(sentence).second; });
            for (std::string& sentence : *sentences) sentence = printable(sentence);
        }
        return std::move(result_);
    }

private:
    template <typename Read>
    void attempt(Read read) {
        try {
            read();
        } catch (const Damage& error) {
            result_.problems.emplace_back(error.what());
        }
    }

    // One fault brings many lines, which mean nothing to the user beyond the first.
    void checkStructure() {
        std::vector<std::string> faults;
        for (const std::string& text : reader_.checkStructure()) {
            for (std::string& line : split(text, '\n')) {
                if (!line.starts_with("***")) faults.push_back(std::move(line));
            }
        }
        if (faults.empty()) return;
        result_.problems.push_back(fmt::format("SQLite finds the file's structure broken ({}{}).",
                                               faults.front(), faults.size() > 1 ? ", and more" : ""));
    }

    void begin(ForkedHeap& heap) {
        StreamCheck& check = checks_[heap.stream.id];
        check.reached = heap.stream.firstEvent;
        attempt([&] { check.sample = property::regionSample(heap.stream.properties); });
        for (const LiveBlock& block : heap.state.live().sorted()) {
            if (!check.occupancy.claim(extentOf(block))) check.overlaps.add(check.reached, block.address);
        }
    }

    void follow(const ForkedHeap& heap, const Batch& batch, const std::vector<uint32_t>& unknown) {
        StreamCheck& check = checks_[heap.stream.id];
        check.reached = batch.end();
        result_.events += batch.events.size();
        for (const uint32_t at : unknown) check.unknownFrees.add(batch.first + at, batch.events[at].released);
        for (const Departure& lost : batch.displaced)
            check.liveTwice.add(batch.first + lost.at, lost.block.address);
        batch.forEachChange(
            [&](const LiveBlock& block, uint32_t) { check.occupancy.release(extentOf(block)); },
            [&](uint32_t at) {
                if (!batch.events[at].allocates()) return;
                const LiveBlock block = batch.blockAt(at);
                if (!check.occupancy.claim(extentOf(block))) check.overlaps.add(block.born(), block.address);
                if (!check.sample.keeps(block.address, block.size))
                    check.unsampled.add(block.born(), block.address);
            });
    }

    void end(const StreamInfo& stream, const std::optional<std::string>& damage) {
        const StreamCheck check = std::move(checks_.extract(stream.id).mapped());
        const auto named = [&](const std::string& sentence) {
            return reader_.streams().size() > 1 ? describeStream(reader_, stream.id) + ": " + sentence
                                                : sentence;
        };
        if (damage) {
            result_.problems.push_back(named(*damage));
            checkSegmentsAfter(stream, check.reached);
        } else if (check.reached < stream.endEvent) {
            result_.problems.push_back(
                named(fmt::format("The events from {} on are missing.", raw(check.reached))));
        }
        attempt([&] { reader_.threads(stream.id); });
        attempt([&] { reader_.history(stream.id); });
        attempt([&] {
            for (const Nanoseconds time : reader_.pointerScans(stream.id))
                reader_.readPointerScan(stream.id, time);
        });
        attempt([&] {
            for (const PageSampleInfo& sample : reader_.pageSamples(stream.id))
                reader_.readPageSample(stream.id, sample);
        });

        const auto report = [&](const Fault& fault, bool expected, std::string_view what) {
            if (fault.count == 0) return;
            (expected ? result_.remarks : result_.problems)
                .push_back(
                    named(fmt::format("{} {}; the first is event {}, at {:#x}.", counted(fault.count, "call"),
                                      what, raw(fault.event), raw(fault.address))));
        };
        // A fork is not an instant, so a child can have blocks that the trace does not give it.
        const bool hasGaps = stream.lostAny();
        report(check.unknownFrees, hasGaps || stream.beginning != Beginning::Empty,
               "released a block that is not live");
        report(check.liveTwice, hasGaps, "returned the address of a live block");
        report(check.overlaps, hasGaps, "returned a block that overlaps a live one");
        report(check.unsampled, false, "returned a block that lies outside the sampled regions");
        if (const auto sentence = describeSample(check.sample)) result_.remarks.push_back(*sentence);
        for (const std::string& sentence : warningsAbout(reader_, stream, {})) {
            if (!said_.insert(sentence).second) continue;
            result_.remarks.push_back(named(sentence));
        }
    }

    // The heap cannot be followed past damage, but the later segments can still be decoded.
    void checkSegmentsAfter(const StreamInfo& stream, EventNumber reached) {
        uint64_t damaged = 0;
        Segment segment;
        attempt([&] {
            for (const SegmentInfo& info : reader_.segments(stream.id)) {
                try {
                    if (info.first > reached) reader_.readSegment(stream.id, info, segment);
                } catch (const Damage&) {
                    ++damaged;
                }
            }
        });
        if (damaged != 0)
            result_.problems.push_back(
                fmt::format("Further on, {} damaged too.", counted(damaged, "segment is", "segments are")));
    }

    const TraceReader& reader_;
    const Progress& progress_;
    std::map<StreamId, StreamCheck> checks_;
    std::set<std::string> said_;
    CheckResult result_;
};

}  // namespace

CheckResult checkTrace(const TraceReader& reader, const Progress& progress) {
    return Checker(reader, progress).run();
}

}  // namespace heapscape::analysis
