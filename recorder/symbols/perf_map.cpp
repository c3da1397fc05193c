#include "recorder/symbols/perf_map.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <charconv>

#include "formats/text.h"
#include "recorder/probe/system.h"

namespace heapscape::recorder {
namespace {

constexpr size_t kLongestMapLine = 4096;
constexpr size_t kMapBytesAtOnce = 4 << 20;
// File times are coarse, and so is a process's.
constexpr Nanoseconds kClockSlack = milliseconds(100);
// For a process that has gone before it was looked at, which a collector that keeps up does at once.
constexpr Nanoseconds kAssumedAge = milliseconds(5000);

// The words behind "Key:" in /proc/PID/status.
std::vector<std::string> statusField(const std::string& status, const std::string& key) {
    const size_t begin = status.find("\n" + key + ":\t");
    if (begin == std::string::npos) return {};
    const size_t first = begin + key.size() + 3;
    return split(std::string_view(status).substr(first, status.find('\n', first) - first), '\t');
}

Nanoseconds ageOf(int64_t pid) {
    constexpr size_t kStartField = 19;  // after the command's name
    const std::string stat = Descriptor::reading(fmt::format("/proc/{}/stat", pid)).contents();
    const size_t nameEnd = stat.rfind(") ");
    const auto fields = split(nameEnd == std::string::npos ? "" : stat.substr(nameEnd + 2), ' ');
    if (fields.size() <= kStartField) return kAssumedAge;
    const Nanoseconds start{parseCount(fields[kStartField]).value_or(0) *
                            (1'000'000'000 / static_cast<uint64_t>(sysconf(_SC_CLK_TCK)))};
    return std::max(probe::timeOn(CLOCK_BOOTTIME), start) - start;
}

// Takes a hexadecimal number and the space behind it off the line.
std::optional<uint64_t> takeHex(std::string_view& line) {
    if (line.starts_with("0x")) line.remove_prefix(2);
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), value, 16);
    line.remove_prefix(static_cast<size_t>(end - line.data()));
    if (error != std::errc() || !line.starts_with(' ')) return std::nullopt;
    line.remove_prefix(1);
    return value;
}

void visitLine(std::string_view line, const PerfMap::Visit& visit) {
    const std::optional<uint64_t> begin = takeHex(line);
    const std::optional<uint64_t> size = takeHex(line);
    if (begin && size && *begin + *size > *begin && !line.empty())
        visit({Address{*begin}, Address{*begin + *size}}, line);
}

// Takes ":12" off the end.
std::optional<uint64_t> takeLastNumber(std::string_view& text) {
    const size_t colon = text.rfind(':');
    const auto number = colon == text.npos ? std::nullopt : parseCount(text.substr(colon + 1));
    if (number) text = text.substr(0, colon);
    return number;
}

// "JS:*handle /srv/app.js:12:16": the kind, a sign for the compiler, a name that may be empty, the place.
// Both the name and the path can have spaces. V8's own pieces have no place.
SourceLine parseJavaScript(std::string_view whole) {
    std::string_view name = whole;
    const auto column = takeLastNumber(name);
    const auto line = takeLastNumber(name);
    const size_t kindEnd = name.find(':');
    if (!column || !line || kindEnd == name.npos || name.starts_with("RegExp")) return {std::string(whole)};
    name.remove_prefix(std::min(name.find_first_not_of("*~^+'", kindEnd + 1), name.size()));
    size_t gap = std::min({name.find(" /"), name.find(" file://"), name.find(" node:")});
    if (gap == name.npos) gap = name.rfind(' ');
    if (gap == name.npos) return {std::string(whole)};
    std::string_view file = name.substr(gap + 1);
    if (file.starts_with("file://")) file.remove_prefix(sizeof "file://" - 1);
    return {gap == 0 ? "(anonymous)" : std::string(name.substr(0, gap)), std::string(file),
            static_cast<uint32_t>(std::min<uint64_t>(*line, INT32_MAX))};
}

// "byte[] com.shop.Codec.unpack(byte[], int)" loses its result's type. The JVM's own pieces stay as they are.
SourceLine parseJava(std::string_view name) {
    const size_t space = name.substr(0, name.find('(')).rfind(' ');
    const bool isMethod = name.ends_with(')') && space != name.npos && name.find('.', space) < name.find('(');
    return {std::string(isMethod ? name.substr(space + 1) : name)};
}

}  // namespace

PerfMap::PerfMap(int64_t pid, Kind kind)
    : kind_(kind),
      folder_(open(fmt::format("/proc/{}/root/tmp", pid).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)),
      startedAt_(probe::timeOn(CLOCK_REALTIME) - ageOf(pid) - kClockSlack) {
    if (!folder_) folder_ = Descriptor(open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC));
    const std::string status = Descriptor::reading(fmt::format("/proc/{}/status", pid)).contents();
    const std::vector<std::string> pids = statusField(status, "NSpid");
    const std::vector<std::string> users = statusField(status, "Uid");
    name_ = fmt::format("perf-{}.map", pids.empty() ? std::to_string(pid) : pids.back());
    user_ = static_cast<uid_t>((users.empty() ? std::nullopt : parseCount(users.back())).value_or(geteuid()));
}

bool PerfMap::readOn(const Visit& visit) {
    struct stat status {};
    const auto changedAt = [&] {
        return Nanoseconds{static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 +
                           static_cast<uint64_t>(status.st_mtim.tv_nsec)};
    };
    const auto hasNews = [&] {
        return S_ISREG(status.st_mode) && (status.st_uid == user_ || status.st_uid == 0) &&
               changedAt() >= startedAt_ && (changedAt() != writtenAt_ || status.st_size != position_);
    };
    // Asked before, since merely opening a device can have effects, and after, since the file may be another.
    if (fstatat(folder_.get(), name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 || !hasNews()) return false;
    const Descriptor file(
        openat(folder_.get(), name_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
    if (!file || fstat(file.get(), &status) != 0 || !hasNews()) return false;
    if (status.st_size < position_ || (kind_ == Kind::Dump && changedAt() != writtenAt_)) {
        position_ = 0;
        unfinished_.clear();
    }
    writtenAt_ = changedAt();
    std::string text(std::min(static_cast<size_t>(status.st_size - position_), kMapBytesAtOnce), 0);
    const ssize_t got = pread(file.get(), text.data(), text.size(), position_);
    if (got <= 0) return false;
    position_ += got;
    for (std::string_view rest(text.data(), static_cast<size_t>(got));;) {
        const size_t end = rest.find('\n');
        unfinished_ += rest.substr(0, std::min(end, kLongestMapLine - unfinished_.size()));
        if (end == rest.npos) return true;
        visitLine(unfinished_, visit);
        unfinished_.clear();
        rest.remove_prefix(end + 1);
    }
}

SourceLine parseGeneratedName(std::string_view name, Language language) {
    return language == Language::JavaScript ? parseJavaScript(name)
           : language == Language::Java     ? parseJava(name)
                                            : SourceLine{std::string(name)};
}

}  // namespace heapscape::recorder
