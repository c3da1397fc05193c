#include "tests/bench/subject.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>

#include "formats/store/trace_reader.h"
#include "recorder/launch/allocator_choice.h"
#include "tests/bench/bench.h"

namespace heapscape::bench {

using namespace testing;

namespace {

void requireEnding(const Subject& subject, const Outcome& outcome) {
    // The loader only warns of a library that it cannot load, and the figures would be another allocator's.
    if (outcome.status != (subject.load ? 128 + SIGKILL : 0) ||
        outcome.err.find("cannot be preloaded") != std::string::npos)
        throw std::runtime_error(
            fmt::format("{} ended with status {}: {}", subject.name, outcome.status, outcome.err));
}

// No word of a subject's command has a single quote.
std::string shellLine(Words words) {
    for (std::string& word : words) {
        if (word.empty() || word.find(' ') != std::string::npos) word = fmt::format("'{}'", word);
    }
    return fmt::format("{}\n", fmt::join(words, " "));
}

Footprint measureOnce(const Subject& subject, const Setup& setup) {
    const Scratch folder;
    Process process(subject.command(setup.wrapper(), folder), {.directory = folder.path()});
    Footprint footprint;
    if (subject.load) {
        std::future<void> load = std::async(std::launch::async, subject.load, std::cref(folder));
        footprint = watchDuring(process.pid(), load);
        load.get();
        kill(process.pid(), SIGKILL);
    } else {
        footprint = watchUntilExit(process.pid(), subject.finalSize);
    }
    requireEnding(subject, process.wait());
    return footprint;
}

}  // namespace

Setup::Setup(const std::string& allocator) {
    const auto choice = recorder::AllocatorChoice::parse(allocator);
    for (const std::string& line : choice.settings) set(line);
    set("LD_PRELOAD=" + choice.library.string());
}

void Setup::set(const std::string& line) {
    const size_t equals = line.find('=');
    if (equals == std::string::npos) throw std::runtime_error(line + " is not NAME=VALUE");
    variables_[line.substr(0, equals)] = line.substr(equals + 1);
}

// Another allocator may leave the call to glibc, whose heap is then empty.
bool Setup::hasMallocTrim() const {
    const std::string& preloaded = variables_.at("LD_PRELOAD");
    return preloaded.empty() || preloaded.ends_with("/libc.so.6");
}

void Setup::trimEvery(uint64_t nanoseconds) {
    variables_["LD_PRELOAD"] += ":" + buildPath("tests/libbench-periodic-trim.so");
    variables_["TRIM_PERIOD_NS"] = std::to_string(nanoseconds);
}

Words Setup::wrapper() const {
    Words removals{"env"}, settings;
    for (const auto& [name, value] : variables_) {
        if (value.empty()) {
            removals.push_back("--unset=" + name);
        } else {
            settings.push_back(name + "=" + value);
        }
    }
    return removals + settings;
}

Words heapscapeCommand(const Words& arguments) {
    return Words{buildPath("bin/heapscape")} + arguments;
}

Words recorderFor(const std::string& trace, const std::string& allocator) {
    return heapscapeCommand({"record", "-o", trace, "--force", "--max-wait", "100s"}) +
           (allocator.empty() ? Words{"--"} : Words{"--allocator", allocator, "--"});
}

std::string recordSubject(const Subject& subject, const std::string& trace) {
    const Scratch folder;
    const Words command = subject.command(recorderFor(trace, subject.allocator), folder);
    Process recorder(command, {.directory = folder.path(), .timeoutSeconds = 600});
    if (subject.load) {
        subject.load(folder);
        kill(childrenOf(recorder.pid()).at(0), SIGKILL);
    }
    requireEnding(subject, recorder.wait());
    const TraceReader reader(trace);
    if (std::ranges::any_of(reader.streams(), &StreamInfo::hasGaps))
        throw std::runtime_error("the recording of " + subject.name + " lost events");
    return shellLine(command);
}

RealRuns measureSubject(const Subject& subject, const Setup& setup, int rounds) {
    std::vector<double> peaks, ends;
    for (int round = 0; round < rounds; ++round) {
        const Footprint footprint = measureOnce(subject, setup);
        peaks.push_back(footprint.peak);
        ends.push_back(footprint.end);
    }
    const auto range = [](const std::vector<double>& values) {
        return std::ranges::max(values) - std::ranges::min(values);
    };
    return {{median(peaks), median(ends)}, {range(peaks), range(ends)}};
}

}  // namespace heapscape::bench
