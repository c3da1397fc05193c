#include "analysis/heap/warnings.h"

#include <fmt/format.h>

#include "analysis/base/amounts.h"
#include "analysis/base/wording.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

std::optional<std::string> aboutEnding(const TraceReader& reader, const StreamInfo& stream) {
    if (property::isInspection(stream)) return std::nullopt;  // each is whole, however they ended
    if (stream.ending == Ending::Open && reader.isBeingWritten())
        return "The trace is still being written; this is the run so far.";
    if (stream.ending == Ending::Open) {
        if (property::text(reader.properties(), property::kWriter) == "")
            return "This is a snapshot of the run so far.";
        return "The recording is unfinished: the recorder was killed or ran out of disk, or the file was "
               "copied without its -wal file, which `heapscape snapshot` avoids.";
    }
    if (stream.ending == Ending::Stopped) return "The recording ended while the process ran on.";
    if (stream.ending != Ending::CutOff) return std::nullopt;
    const auto signal = property::number(stream.properties, property::kExitSignal);
    return fmt::format("The trace is cut off{}, so the blocks live at its end may well have been in use.",
                       signal ? fmt::format(" (the process died of signal {})", *signal) : "");
}

std::optional<std::string> aboutMemoryLimit(const Properties& trace) {
    const uint64_t kills = property::number(trace, property::kCgroupOomKills).value_or(0);
    if (kills == 0) return std::nullopt;
    const auto limit = property::number(trace, property::kCgroupLimit);
    return fmt::format("The kernel killed {} in this control group for lack of memory{}.",
                       counted(kills, "process", "processes"),
                       limit ? "; its limit is " + formatBytes(Bytes{*limit}) : "");
}

}  // namespace

std::vector<std::string> warningsAbout(const TraceReader& reader, const StreamInfo& stream,
                                       const Summary& summary) {
    std::vector<std::string> sentences;
    const Nanoseconds waited{property::number(stream.properties, property::kWaited).value_or(0)};
    // A window has lost the process's start, but not the time waited since then.
    const Nanoseconds run =
        excess(stream.endTime, stream.beginning == Beginning::Baseline ? Nanoseconds{} : stream.startTime);
    for (const auto& sentence : {aboutEnding(reader, stream), aboutMemoryLimit(reader.properties()),
                                 property::aboutWaiting(waited, run, stream.stacks,
                                                        property::regionSample(stream.properties).oneIn())}) {
        if (sentence) sentences.push_back(*sentence);
    }
    if (const auto why = property::text(stream.properties, property::kWhyNoBlocks))
        sentences.push_back(fmt::format("The blocks of this process are unknown. {}", *why));
    if (stream.lostAny()) {
        sentences.push_back(fmt::format(
            "The trace has gaps ({} lost), so some blocks are missing and some that look live were freed.",
            stream.lostEvents == 0 ? "an unknown number of events" : counted(stream.lostEvents, "event")));
    }
    if (stream.beginning == Beginning::MidRun) {
        sentences.emplace_back(
            "The recording began mid-run. Older blocks are unknown, and their memory counts as holes, "
            "retained or outside malloc.");
    }
    if (stream.beginning == Beginning::Baseline && stream.firstEvent != EventNumber{}) {
        sentences.push_back(
            fmt::format("The first {} left the rolling window. The blocks live then are known; which free "
                        "pages were the heap's is inferred.",
                        counted(raw(stream.firstEvent), "event")));
    }
    if (const auto sentence = property::text(reader.properties(), property::kWindowWarning))
        sentences.emplace_back(*sentence);
    if (summary.unmatchedFrees != 0) {
        sentences.push_back(fmt::format("{} released a block that the trace does not know.",
                                        counted(summary.unmatchedFrees, "call")));
    }
    if (summary.displacedBlocks != 0) {
        sentences.push_back(
            fmt::format("{} handed out the address of a live block, which counts as freed from then on.",
                        counted(summary.displacedBlocks, "call")));
    }
    if (property::text(stream.properties, property::kAddresses) == "stand-in") {
        sentences.emplace_back(
            "The addresses are stand-ins, so layout means nothing; `heapscape replay` gives real ones.");
    }
    for (const Properties* properties : {&reader.properties(), &stream.properties}) {
        for (const std::string& sentence : property::warnings(*properties)) sentences.push_back(sentence);
    }
    return sentences;
}

}  // namespace heapscape::analysis
