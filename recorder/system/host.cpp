#include "recorder/system/host.h"

#include <sched.h>
#include <sys/utsname.h>

#include <chrono>
#include <filesystem>

#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/machine/machine.h"
#include "recorder/system/descriptor.h"

namespace heapscape::recorder {
namespace {

// Version 1 spells "no limit" as a number near 2^63.
constexpr uint64_t kNoLimit = uint64_t{1} << 62;

std::string firstLineOf(const std::string& path) {
    const std::string text = Descriptor::reading(path).contents();
    return text.substr(0, text.find('\n'));
}

std::optional<uint64_t> countIn(const std::string& path, std::string_view label) {
    for (const std::string& line : split(Descriptor::reading(path).contents(), '\n')) {
        if (line.starts_with(label)) return parseCount(line.substr(label.size()));
    }
    return std::nullopt;
}

utsname system() {
    utsname names{};
    uname(&names);
    return names;
}

}  // namespace

std::string hostName() {
    return system().nodename;
}

bool kernelShowsPages() {
    std::error_code ignored;
    return std::filesystem::exists("/proc/self/pagemap", ignored);
}

Properties describeHost() {
    const auto now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch());
    Properties properties{{property::kHost, hostName()},
                          {property::kKernel, system().release},
                          {property::kStartedAt, std::to_string(now.count())},
                          {property::kPageSize, std::to_string(sysconf(_SC_PAGESIZE))},
                          {property::kCpus, std::to_string(sysconf(_SC_NPROCESSORS_ONLN))}};
    // Like "always [madvise] never".
    const std::string modes = firstLineOf("/sys/kernel/mm/transparent_hugepage/enabled");
    if (const size_t open = modes.find('['); open != std::string::npos) {
        properties[property::kHugePages] = modes.substr(open + 1, modes.find(']') - open - 1);
    }
    return properties;
}

std::vector<uint32_t> allowedProcessors() {
    cpu_set_t allowed;
    std::vector<uint32_t> numbers;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {0};
    for (uint32_t number = 0; number < CPU_SETSIZE; ++number) {
        if (CPU_ISSET(number, &allowed)) numbers.push_back(number);
    }
    return numbers;
}

bool kernelTrustsCycleCounter() {
    return firstLineOf("/sys/devices/system/clocksource/clocksource0/current_clocksource") ==
           machine::kCounterClockSource;
}

CgroupWatch::CgroupWatch(const std::string& membership, const std::string& root) {
    std::string path;
    for (const std::string& line : split(membership, '\n')) {
        if (const size_t found = line.find(":memory:"); found != std::string::npos) {
            isVersion1_ = true;
            path = line.substr(found + 8);
        } else if (line.starts_with("0::") && !isVersion1_) {
            path = line.substr(3);
        }
    }
    mount_ = isVersion1_ ? root + "/memory" : root;
    // A container may see the host's path and have its own cgroup mounted at the root.
    std::error_code ignored;
    isFound_ = !path.starts_with("/..") && std::filesystem::is_directory(mount_ + path, ignored);
    folder_ = isFound_ ? mount_ + path : mount_;
    oomKillsAtStart_ = oomKills().value_or(0);
}

std::optional<uint64_t> CgroupWatch::oomKills() const {
    return countIn(folder_ + (isVersion1_ ? "/memory.oom_control" : "/memory.events"), "oom_kill ");
}

std::optional<Bytes> CgroupWatch::room() const {
    std::optional<uint64_t> least;
    for (std::string folder = folder_; folder.size() >= mount_.size(); folder.resize(folder.rfind('/'))) {
        const uint64_t limit = limitOf(folder);
        if (limit >= kNoLimit) continue;
        // Cached files make way, though those in use should not all have to.
        const auto cached = [&](const std::string& label) {
            return countIn(folder + "/memory.stat", (isVersion1_ ? "total_" : "") + label).value_or(0);
        };
        const uint64_t droppable = cached("inactive_file ") + cached("active_file ") / 2;
        const uint64_t used = usageOf(folder).value_or(0);
        const uint64_t room = limit - std::min(limit, used - std::min(used, droppable));
        least = std::min(least.value_or(room), room);
    }
    return least ? std::optional(Bytes{*least}) : std::nullopt;
}

uint64_t CgroupWatch::limitOf(const std::string& folder) const {
    return parseCount(firstLineOf(folder + (isVersion1_ ? "/memory.limit_in_bytes" : "/memory.max")))
        .value_or(kNoLimit);
}

std::optional<uint64_t> CgroupWatch::usageOf(const std::string& folder) const {
    return parseCount(firstLineOf(folder + (isVersion1_ ? "/memory.usage_in_bytes" : "/memory.current")));
}

Properties CgroupWatch::read() {
    Properties properties;
    uint64_t limit = kNoLimit;
    // An ancestor's limit binds too.
    for (std::string folder = folder_; folder.size() >= mount_.size(); folder.resize(folder.rfind('/'))) {
        limit = std::min(limit, limitOf(folder));
    }
    if (limit != kNoLimit) properties[property::kCgroupLimit] = std::to_string(limit);
    if (const auto usage = usageOf(folder_)) {
        properties[property::kCgroupUsage] = std::to_string(*usage);
        properties[property::kCgroupPeak] = std::to_string(peak_ = std::max(peak_, *usage));
    }
    if (const auto kills = oomKills())
        properties[property::kCgroupOomKills] = std::to_string(*kills - oomKillsAtStart_);
    return properties;
}

}  // namespace heapscape::recorder
