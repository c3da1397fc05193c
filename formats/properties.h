// The keys of trace and stream properties. Numbers are decimal text. A missing key means "unknown".
#pragma once

#include <optional>
#include <string_view>

#include "formats/region_sample.h"
#include "formats/stream.h"

namespace heapscape::property {

// Of the trace.
constexpr const char* kOrigin =
    "origin";  // "record", "inspect", "replay", or "import " and the format's name
constexpr const char* kWriterVersion = "writer_version";
constexpr const char* kStartedAt = "started_at";  // Unix time, in nanoseconds, of the trace's time 0
constexpr const char* kHost = "host";
constexpr const char* kKernel = "kernel";
constexpr const char* kPageSize = "page_size";
constexpr const char* kCpus = "cpus";
constexpr const char* kHugePages = "huge_pages";  // "always", "madvise" or "never"
constexpr const char* kCgroupLimit = "cgroup_limit_bytes";
constexpr const char* kCgroupUsage = "cgroup_usage_bytes";   // the last reading
constexpr const char* kCgroupPeak = "cgroup_peak_bytes";     // the highest reading
constexpr const char* kCgroupOomKills = "cgroup_oom_kills";  // during the recording
// A sentence like those of kWarnings, if live blocks have crowded the events out of a rolling window. It has
// its own key because it is rewritten as they grow.
constexpr const char* kWindowWarning = "window_warning";
// Present only until the trace is closed: which process writes it, and how to reach that process.
constexpr const char* kWriter = "writer";
constexpr const char* kControl = "control";

// Of the trace or a stream: what the reader of a report must be told, one sentence to a line.
constexpr const char* kWarnings = "warnings";

// Of a stream.
constexpr const char* kExecutable = "executable";
constexpr const char* kParentPid = "parent_pid";
constexpr const char* kExitStatus = "exit_status";
constexpr const char* kExitSignal = "exit_signal";
constexpr const char* kAllocatorPath = "allocator_path";
constexpr const char* kAllocatorVersion = "allocator_version";
constexpr const char* kAllocatorSettings = "allocator_settings";  // NAME=VALUE, one to a line
// Present if the allocator is part of the module at kAllocatorPath, so that nothing can be preloaded over it.
constexpr const char* kLinkedIn = "linked_in";
constexpr const char* kAllocatorPrefix = "allocator_prefix";  // of jemalloc's names, such as "_rjem_"
constexpr const char* kAllowedCpus = "allowed_cpus";          // in the process's affinity mask
constexpr const char* kArenas = "arenas";           // "seen" per block, or "inferred" from the thread
constexpr const char* kMaps = "maps";               // "seen" by the allocator's own calls, or "inferred"
constexpr const char* kAddresses = "addresses";     // "stand-in" when an import had none
constexpr const char* kProbeBytes = "probe_bytes";  // shared memory that recording added to the process
constexpr const char* kWaited = "waited_ns";        // for the collector, by all threads together
// The command line as the process last showed it, where it has rewritten that, as servers name their workers.
constexpr const char* kTitle = "title";
constexpr const char* kOwnMappings = "own_mappings";  // "seen" if OwnMap notes were recorded
// Allocators and runtimes in the process whose blocks the trace does not have, one to a line: the name that
// formats/unseen_allocators.h gives it, a space, and the path of the module that holds it.
constexpr const char* kUnseenAllocators = "unseen_allocators";
// Of sampled stacks; see stack_rate.h.
constexpr const char* kSamplePeriod = "sample_period";
constexpr const char* kSampleBias = "sample_bias";
// Present if only one region in so many was recorded; see region_sample.h.
constexpr const char* kRegions = "regions";
constexpr const char* kRegionSeed = "region_seed";
// Of a stream that was inspected, not recorded: how many times. Its baseline is the first inspection, and its
// events are the differences between one and the next, not the program's calls.
constexpr const char* kInspections = "inspections";
constexpr const char* kPause = "pause_ns";                  // the longest for which the process stood still
constexpr const char* kInspectedBy = "inspected_by";        // "a clone", "a copy…" or "a core file"
constexpr const char* kWhyNoBlocks = "why_no_blocks";       // sentences, if only its mappings are known
constexpr const char* kCachedBytes = "cached_bytes";        // freed, but in the allocator's caches
constexpr const char* kMovedThreshold = "moved_threshold";  // glibc's for mmap, if it has raised it by itself

constexpr const char* kByCoreFile = "a core file";

inline bool isInspection(const StreamInfo& stream) {
    return stream.properties.contains(kInspections);
}

std::optional<std::string_view> text(const Properties& properties, std::string_view key);
std::optional<uint64_t> number(const Properties& properties, std::string_view key);

// Throws Damage if the properties name a sample that cannot be.
RegionSample regionSample(const Properties& stream);
void setRegionSample(Properties& stream, RegionSample sample);

// A warning with its remedy, if the program's threads waited for the collector long enough to matter.
std::optional<std::string> aboutWaiting(Nanoseconds waited, Nanoseconds run, StackMode stacks,
                                        uint64_t regions);

// The file name of its program; empty if unknown. A server that has rewritten its title is known by its
// executable.
std::string programName(const StreamInfo& stream);

// Adds a line to kWarnings, unless it is there already.
void addWarning(Properties& properties, std::string_view sentence);
std::vector<std::string> warnings(const Properties& properties);

}  // namespace heapscape::property
