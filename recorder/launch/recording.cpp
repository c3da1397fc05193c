#include "recorder/launch/recording.h"

#include <fmt/format.h>
#include <malloc.h>
#include <sys/resource.h>

#include <random>

#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::recorder {
namespace {

namespace fs = std::filesystem;

constexpr Nanoseconds kExitWaitForLastLook = milliseconds(120'000);

uint64_t regionSeed() {
    const char* fixed = std::getenv("HEAPSCAPE_REGION_SEED");
    return mix(fixed != nullptr ? std::strtoull(fixed, nullptr, 10) : std::random_device()());
}

}  // namespace

probe::Settings settingsFor(const RecordOptions& options) {
    probe::Settings settings{};
    settings.stacks = options.stacks == StackMode::All       ? probe::kAllStacks
                      : options.stacks == StackMode::Sampled ? probe::kSampledStacks
                                                             : probe::kNoStacks;
    settings.cycleCounter = kernelTrustsCycleCounter();
    settings.regions = options.regions;
    settings.regionSeed = regionSeed();
    settings.keepsSecrets = options.keepSecrets;
    settings.maxWait = raw(options.maxWait);
    if (options.lastLook != nullptr) settings.exitWait = raw(kExitWaitForLastLook);
    return settings;
}

// Each process that is recorded takes a few descriptors and a thread, whose stack and arena would
// otherwise soon use up a limit on address space.
void prepareForManyProcesses() {
    mallopt(M_ARENA_MAX, 1);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 2 << 20);
    pthread_setattr_default_np(&attributes);
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    // Naming frames must not wait for a server; `heapscape symbolize` asks those.
    unsetenv("DEBUGINFOD_URLS");
}

void reportRecording(const RecordOptions& options, const fs::path& output, const RecordSummary& summary) {
    for (const std::string& warning : summary.warnings) options.say("warning: " + warning);
    if (const auto warning =
            property::aboutWaiting(summary.waited, summary.length, options.stacks, options.regions))
        options.say("warning: " + *warning);
    if (summary.lostEvents != 0) {
        options.say(
            fmt::format("warning: {} events were lost, and the trace marks where; if the collector could "
                        "not keep up, raise --max-wait or take fewer stacks; a thread also loses its events "
                        "if memory is short, or if {} others are alive",
                        formatCount(summary.lostEvents), formatCount(probe::kMaxRings)));
    }
    for (const std::string& line : summary.lastLook) options.say(line);
    std::error_code ignored;
    const fs::path& trace = equivalent(output, summary.trace, ignored) ? output : summary.trace;
    options.say(fmt::format(
        "recorded {} event{}{} in {} ({})", formatCount(summary.events), summary.events == 1 ? "" : "s",
        summary.processes > 1 ? fmt::format(" of {} processes", formatCount(summary.processes)) : "",
        trace.string(), formatBytes(Bytes{fs::file_size(trace, ignored)})));
}

}  // namespace heapscape::recorder
