#include "recorder/replay/conditions.h"

#include <fmt/format.h>
#include <gnu/libc-version.h>

#include <algorithm>

#include "analysis/base/wording.h"
#include "formats/allocator_settings.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/system/host.h"

namespace heapscape::replay {
namespace {

using Settings = std::map<std::string, std::string>;

// Three times jemalloc's decay, the slowest default of any allocator that we know.
constexpr Nanoseconds kSettledAfter = milliseconds(30'000);
constexpr Nanoseconds kLongestAutoWait = milliseconds(30'000);

// Without whatever names a file. Empty if nothing is left.
std::string plainPartOf(const std::string& setting, const KnownAllocator* known) {
    const size_t value = setting.find('=') + 1;
    if (value == 0 || !isAllocatorSetting(setting)) return "";
    const auto namesFile = [](const std::string& text) { return text.find('/') != std::string::npos; };
    if (!namesFile(setting)) return setting;
    if (known == nullptr || known->list.variable == nullptr ||
        setting.substr(0, value - 1) != known->list.variable)
        return "";
    std::vector<std::string> items = split(setting.substr(value), known->list.between);
    std::erase_if(items, namesFile);
    return setting.substr(0, value) + joined(items, {&known->list.between, 1});
}

// The player's jemalloc has no prefix.
std::string withoutPrefix(const std::string& setting, const StreamInfo& stream) {
    const std::string prefix = withPrefix(prefixOf(stream), "");
    return setting.starts_with(prefix + "MALLOC_CONF=") ? setting.substr(prefix.size()) : setting;
}

bool wasIgnored(const std::string& setting, const StreamInfo& stream) {
    const std::string variable = setting.substr(0, setting.find('='));
    return variable.ends_with("MALLOC_CONF") && stream.allocator == "jemalloc" &&
           variable != withPrefix(prefixOf(stream), "MALLOC_CONF");
}

void assign(Settings& settings, const std::string& setting) {
    const size_t equals = setting.find('=');
    settings[setting.substr(0, equals)] = setting.substr(equals + 1);
}

std::vector<std::string> environmentOf(const Settings& settings) {
    std::vector<std::string> environment;
    for (const auto& [name, value] : settings) {
        if (!value.empty()) environment.push_back(name + "=" + value);
    }
    return environment;
}

// Left alone, the allocator would count the replaying machine's processors.
std::optional<uint64_t> arenaLimitFor(const Script& script, const KnownAllocator& known,
                                      Conditions& conditions) {
    const ArenaLimit& limit = known.arenas;
    if (conditions.keepsArenas && known.kind == AllocatorKind::Glibc)
        return script.arenaLimit.value_or(kMaxLanes);
    std::optional<uint64_t> cpus = property::number(script.reader->properties(), property::kCpus);
    std::optional<uint64_t> here = property::number(recorder::describeHost(), property::kCpus);
    if (cpus && limit.followsAffinity) {
        cpus = property::number(script.stream.properties, property::kAllowedCpus).value_or(*cpus);
        here = recorder::allowedProcessors().size();
    }
    if (!cpus || cpus == here) return std::nullopt;
    const uint64_t arenas = limit.followsAffinity && cpus == 1 ? 1 : limit.perCpu * *cpus;
    conditions.remarks.push_back(fmt::format("{} gets {}, taken to be its default for {}.", known.name,
                                             analysis::counted(arenas, "arena"),
                                             analysis::counted(*cpus, "processor")));
    return arenas;
}

void chooseArenas(const Script& script, const Settings& recorded, Settings& settings,
                  Conditions& conditions) {
    const std::string& name = conditions.allocator.name;
    const AllocatorSettings given(name, "", environmentOf(settings));
    const KnownAllocator* known = given.allocator();
    if (script.lanes == 1 || known == nullptr || known->arenas.option == nullptr) return;
    const std::optional<std::string> chosen = given.chosen(known->arenas.option);
    conditions.keepsArenas =
        script.knowsArenas && name == script.stream.allocator &&
        chosen == AllocatorSettings(name, "", environmentOf(recorded)).chosen(known->arenas.option);
    if (chosen) return;
    if (const std::optional<uint64_t> limit = arenaLimitFor(script, *known, conditions))
        assign(settings, given.assignment(known->arenas.option, std::to_string(*limit)));
}

Settings recordedSettings(const StreamInfo& stream, Conditions& conditions) {
    Settings settings;
    for (const std::string& setting :
         split(property::text(stream.properties, property::kAllocatorSettings).value_or(""), '\n')) {
        if (wasIgnored(setting, stream)) continue;
        const std::string whole = withoutPrefix(setting, stream);
        const std::string plain = plainPartOf(whole, knownAllocator(stream.allocator));
        if (!plain.empty()) assign(settings, plain);
        const auto replacesIt = [&](const std::string& given) {
            return withoutPrefix(given, stream).starts_with(whole.substr(0, whole.find('=') + 1));
        };
        const char* fate = plain.empty() ? "left out"
                           : std::ranges::any_of(conditions.allocator.settings, replacesIt)
                               ? "replaced, whole, in a row that sets that variable"
                           : plain == whole ? "kept"
                                            : "kept, but for the names of files";
        conditions.remarks.push_back(fmt::format("The recorded {} is {}.", printable(setting), fate));
    }
    return settings;
}

// Two builds of one allocator can differ in any default.
void remarkOnBuild(const StreamInfo& recorded, Conditions& conditions) {
    const recorder::AllocatorChoice& here = conditions.allocator;
    const std::string path(property::text(recorded.properties, property::kAllocatorPath).value_or(""));
    if (path.empty() || path.ends_with("-instrumented.so") || isRecordedLibrary(here.library, recorded))
        return;
    if (recorded.properties.contains(property::kLinkedIn)) {
        return conditions.remarks.push_back(fmt::format(
            "The recorded {}, of version {}, was linked into {}. {} stands in for it, and may differ in its "
            "defaults.",
            printable(here.name),
            printable(property::text(recorded.properties, property::kAllocatorVersion).value_or("unknown")),
            printable(path), printable(here.library.string())));
    }
    conditions.remarks.push_back(fmt::format(
        "The recorded {} was {}, of version {}, and is {} here. To replay on the recorded build, give its "
        "path with --allocator.",
        printable(here.name), printable(path),
        printable(property::text(recorded.properties, property::kAllocatorVersion).value_or("unknown")),
        printable(here.library.string())));
}

Nanoseconds pacedLength(const Script& script, Nanoseconds longestIdle) {
    Nanoseconds length;
    Nanoseconds idle;
    Nanoseconds before = script.stream.startTime;
    for (const Batch& batch : script.batches) {
        if (batch.steps != 0) length += std::min(std::exchange(idle, {}), longestIdle);
        idle += batch.time - std::exchange(before, batch.time);
    }
    return length + std::min(idle, longestIdle);
}

void choosePace(const Script& script, Pace pace, Conditions& conditions) {
    const std::string& name = conditions.allocator.name;
    const KnownAllocator* known = knownAllocator(name);
    const bool isKnown = known != nullptr;
    if (isKnown && !known->purgesByClock) return;
    const auto setsDelay = [](const std::string& setting) {
        return std::ranges::any_of(std::array{"decay", "delay", "DELAY"},
                                   [&](const char* word) { return setting.find(word) != std::string::npos; });
    };
    const bool delaysAreKnown = isKnown && std::ranges::none_of(conditions.settings, setsDelay) &&
                                std::ranges::none_of(script.controls, setsDelay);
    conditions.longestIdle = delaysAreKnown ? kSettledAfter : Nanoseconds{UINT64_MAX};
    const Nanoseconds length = pacedLength(script, conditions.longestIdle);
    if (pace == Pace::Auto) pace = isKnown || length > kLongestAutoWait ? Pace::Simulated : Pace::Recorded;
    conditions.pace = length == Nanoseconds{} ? Pace::None : pace;
    if (conditions.pace == Pace::None) {
        conditions.remarks.push_back(
            fmt::format("Allocators that purge by the clock got no time, since {}, so they may hold pages "
                        "that they would have given back.",
                        length == Nanoseconds{} ? "the trace has no clock" : "--pace is none"));
    } else if (conditions.pace == Pace::Simulated && !isKnown) {
        conditions.remarks.push_back(
            fmt::format("{} saw the recorded time only through clock_gettime, gettimeofday and "
                        "pthread_cond_timedwait. If it "
                        "keeps time in another way, use --pace recorded, which takes {} a run.",
                        printable(name), formatDuration(length)));
    }
}

}  // namespace

Pace paceNamed(const std::string& name) {
    return name == "simulated"  ? Pace::Simulated
           : name == "recorded" ? Pace::Recorded
           : name == "none"     ? Pace::None
                                : Pace::Auto;
}

bool isRecordedLibrary(const std::filesystem::path& library, const StreamInfo& stream) {
    std::error_code ignored;
    return equivalent(library,
                      property::text(stream.properties, property::kAllocatorPath).value_or(stream.allocator),
                      ignored);
}

Conditions conditionsFor(const Script& script, const std::string& allocator, Pace pace,
                         const Adjustment& adjustment) {
    Conditions conditions{recorder::AllocatorChoice::parse(allocator)};
    if (conditions.allocator.name.empty())
        throw Error("'" + allocator + "'", "that names no allocator",
                    "end it with one, as in 'MALLOC_ARENA_MAX=2 glibc'");
    if (isRecordedLibrary(conditions.allocator.library, script.stream))
        conditions.allocator.name = script.stream.allocator;
    Settings recorded;
    if (conditions.allocator.name == script.stream.allocator) {
        remarkOnBuild(script.stream, conditions);
        recorded = recordedSettings(script.stream, conditions);
    }
    Settings settings = recorded;
    for (const std::string& setting : conditions.allocator.settings)
        assign(settings, withoutPrefix(setting, script.stream));
    const AllocatorSettings given(conditions.allocator.name, adjustment.version, environmentOf(settings));
    for (const std::string& setting : given.assignments(adjustment.options)) assign(settings, setting);
    chooseArenas(script, recorded, settings, conditions);
    conditions.settings = environmentOf(settings);
    choosePace(script, pace, conditions);
    return conditions;
}

Nanoseconds waitingTime(const Script& script, const Conditions& conditions) {
    return conditions.pace == Pace::Recorded ? pacedLength(script, conditions.longestIdle) : Nanoseconds{};
}

std::vector<std::string> differencesFromRecording(const Script& script) {
    std::vector<std::string> differences = script.departures;
    const auto compare = [&](const char* what, std::optional<std::string_view> recorded,
                             std::optional<std::string_view> here) {
        if (recorded && here && recorded != here)
            differences.push_back(
                fmt::format("The {} was {}, and is {} here.", what, printable(*recorded), *here));
    };
    const Properties host = recorder::describeHost();
    for (const auto& [key, what] : {std::pair{property::kCpus, "number of processors"},
                                    {property::kPageSize, "page size"},
                                    {property::kHugePages, "huge-page mode"},
                                    {property::kKernel, "kernel"}})
        compare(what, property::text(script.reader->properties(), key), property::text(host, key));
    if (script.stream.allocator == "glibc") {
        compare("version of glibc", property::text(script.stream.properties, property::kAllocatorVersion),
                gnu_get_libc_version());
    }
    return differences;
}

}  // namespace heapscape::replay
