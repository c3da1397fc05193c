#include "recorder/system/process_memory.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <filesystem>

#include "formats/hash.h"

namespace heapscape::recorder {
namespace {

// From <linux/fs.h> of Linux 6.7, which older headers lack.
struct ScanRegion {
    uint64_t start, end, categories;
};
struct ScanRequest {
    uint64_t size, flags, start, end, walkEnd, regions, regionCount, maxPages;
    uint64_t inverted, required, anyOf, returned;
};
constexpr unsigned long kPagemapScan = _IOWR('f', 16, ScanRequest);
enum Category : uint64_t {
    kFile = 1 << 2,
    kPresent = 1 << 3,
    kSwapped = 1 << 4,
    kZeroPage = 1 << 5,
    kHuge = 1 << 6
};

// The bits of an entry in pagemap.
constexpr uint64_t kIsPresent = uint64_t{1} << 63;
constexpr uint64_t kIsSwapped = uint64_t{1} << 62;
constexpr uint64_t kIsFile = uint64_t{1} << 61;
constexpr uint64_t kIsGuard = uint64_t{1} << 58;  // from Linux 6.15
constexpr uint64_t kIsExclusive = uint64_t{1} << 56;

// The target's mapping calls wait while its page tables are walked, so walks are made in slices.
constexpr uint64_t kPagesPerSlice = 16384;
// Reading pagemap costs time even where nothing is resident, and sanitizers reserve terabytes.
constexpr Bytes kMaxMappingToRead{uint64_t{1} << 40};

// Below this size a fresh detail is cheap enough for every walk.
constexpr Bytes kMinSizeToRecall{32 << 20};
constexpr Bytes kMaxBackedDrift{256 << 10};
constexpr unsigned kMaxRecalls = 3;
// A recalled detail takes its total from the counter, so that must be about right.
constexpr Bytes kMaxLag{512 << 10};

Descriptor openIn(int64_t pid, const char* name) {
    return Descriptor::reading(fmt::format("/proc/{}/{}", pid, name));
}

void append(std::vector<AddressRange>& ranges, uint64_t begin, uint64_t end) {
    if (ranges.empty() || raw(ranges.back().end) < begin) ranges.push_back({Address{begin}, Address{end}});
    ranges.back().end = std::max(ranges.back().end, Address{end});
}

std::optional<uint64_t> numberAfter(const std::string& text, const std::string& label) {
    const size_t found = text.find("\n" + label);
    if (found == std::string::npos) return std::nullopt;
    return std::strtoull(text.c_str() + found + label.size() + 1, nullptr, 10);
}

std::optional<Bytes> kilobytesAfter(const std::string& text, const std::string& label) {
    const std::optional<uint64_t> number = numberAfter(text, label);
    return number ? std::optional(Bytes{*number * 1024}) : std::nullopt;
}

std::optional<ResidentCounters> countersIn(const std::string& status) {
    const auto counter = [&](const char* label) { return kilobytesAfter(status, label).value_or(Bytes{}); };
    const std::optional<Bytes> anonymous = kilobytesAfter(status, "RssAnon:");
    if (!anonymous) return std::nullopt;
    return ResidentCounters{*anonymous, counter("RssFile:") + counter("RssShmem:"), counter("VmHWM:")};
}

std::optional<MappingKind> privateKindOf(const MapEntry& entry) {
    if (!entry.isPrivate || entry.name.starts_with("[v")) return std::nullopt;
    if (entry.device == DeviceId::None) {
        return entry.name == "[heap]"    ? MappingKind::Break
               : entry.name == "[stack]" ? MappingKind::Stack
                                         : MappingKind::Anonymous;
    }
    // Code never holds anonymous pages, but read-only data does once it has been relocated.
    return entry.executable && !entry.writable ? std::nullopt : std::optional(MappingKind::FileData);
}

bool isTheRecorders(const MapEntry& entry) {
    const std::string_view file = entry.name.substr(entry.name.rfind('/') + 1);
    return file == "memfd:heapscape (deleted)" || file.starts_with("libheapscape-shim.so") ||
           file.starts_with("libhsmalloc-instrumented.so") || file.starts_with("libhsslab-instrumented.so");
}

// A private mapping of a file has both kinds of page, and the kernel gives one share for all. The anonymous
// ones are the dirty ones, unless the file has just been written.
Bytes anonymousShareOf(const MapEntry& entry) {
    if (entry.anonymous >= entry.resident) return entry.proportional;
    return std::min({entry.anonymous, entry.proportional, entry.proportionalDirty.value_or(entry.anonymous)});
}

void addBacked(std::vector<BackedMapping>& all, BackedMapping mapping) {
    // Every piece of anonymous shared memory has the same name, and so may memfds.
    if (all.empty() || mapping.backing != Backing::File || all.back().name != mapping.name ||
        all.back().range.end != mapping.range.begin)
        return all.push_back(std::move(mapping));
    all.back().range.end = mapping.range.end;
    all.back().resident += mapping.resident;
    all.back().proportional += mapping.proportional;
}

void add(Footprint& footprint, Backing backing, Bytes all, Bytes anonymous) {
    footprint.anonymous += anonymous;
    (backing == Backing::File ? footprint.files : footprint.sharedMemory) += all - anonymous;
}

Bytes totalOf(const std::vector<AddressRange>& ranges) {
    Bytes total;
    for (const AddressRange& range : ranges) total += range.size();
    return total;
}

}  // namespace

ProcessMemory::ProcessMemory(int64_t pid, Method method)
    : pid_(pid),
      pageSize_(static_cast<uint64_t>(sysconf(_SC_PAGESIZE))),
      method_(method),
      counters_(openIn(pid, "statm")),
      pagemap_(openIn(pid, "pagemap")),
      maps_(openIn(pid, "maps")),
      smaps_(openIn(pid, "smaps")),
      status_(openIn(pid, "status")) {}

std::string ProcessMemory::readLive(const char* name) const {
    std::error_code error;
    for (std::filesystem::directory_iterator task(fmt::format("/proc/{}/task", pid_), error);
         !error && task != end(task); task.increment(error)) {
        if (Descriptor::reading(task->path() / "statm").contents().starts_with("0 ")) continue;
        if (std::string text = Descriptor::reading(task->path() / name).contents(); !text.empty())
            return text;
    }
    return "";
}

std::string ProcessMemory::read(const Descriptor& file, const char* name) const {
    std::string text = file.contents();
    return text.empty() ? readLive(name) : text;
}

std::string ProcessMemory::commandLine() const {
    std::string text = openIn(pid_, "cmdline").contents();
    return isSameImage() ? text : "";
}

bool ProcessMemory::isSameImage() const {
    uint64_t entry = 0;
    return !pagemap_ || pread(pagemap_.get(), &entry, sizeof entry, 0) == sizeof entry;
}

std::optional<Bytes> ProcessMemory::anonymous() {
    char line[128] = {};
    if (pread(counters_.get(), line, sizeof line - 1, 0) <= 0) return std::nullopt;
    const std::string text = line[0] == '0' ? readLive("statm") : line;
    uint64_t resident = 0;
    uint64_t shared = 0;
    if (std::sscanf(text.c_str(), "%*u %" SCNu64 " %" SCNu64, &resident, &shared) != 2 || !isSameImage())
        return std::nullopt;
    shared_ = Bytes{shared * pageSize_};
    return Bytes{(resident - std::min(resident, shared)) * pageSize_};
}

std::optional<ResidentCounters> ProcessMemory::counters() const {
    return countersIn(status_.contents());
}

std::optional<Bytes> ProcessMemory::exactAnonymous() const {
    return kilobytesAfter(openIn(pid_, "smaps_rollup").contents(), "Anonymous:");
}

bool ProcessMemory::resetHighWater() const {
    const Descriptor file(open(fmt::format("/proc/{}/clear_refs", pid_).c_str(), O_WRONLY | O_CLOEXEC));
    return write(file.get(), "5", 1) == 1;
}

bool ProcessMemory::scan(AddressRange range, PageSample& sample) {
    std::array<ScanRegion, 512> regions{};
    ScanRequest request{sizeof request,
                        0,
                        raw(range.begin),
                        raw(range.end),
                        0,
                        reinterpret_cast<uintptr_t>(regions.data()),
                        regions.size(),
                        kPagesPerSlice,
                        kFile | kZeroPage,
                        kFile | kZeroPage,
                        kPresent | kSwapped,
                        kPresent | kSwapped | kHuge};
    for (; request.start < request.end; request.start = request.walkEnd) {
        const int count = ioctl(pagemap_.get(), kPagemapScan, &request);
        if (count < 0 || request.walkEnd <= request.start) return false;
        for (size_t i = 0; i < static_cast<size_t>(count); ++i) {
            if ((regions[i].categories & kPresent) != 0) {
                append(sample.resident, regions[i].start, regions[i].end);
            } else {
                readPages({Address{regions[i].start}, Address{regions[i].end}}, sample);
            }
            if ((regions[i].categories & (kPresent | kHuge)) == (kPresent | kHuge))
                append(sample.detail->huge, regions[i].start, regions[i].end);
        }
    }
    return true;
}

// Calls visit(entry, begin, end) for each page that is not a file's.
template <typename Visit>
void ProcessMemory::readPagemap(AddressRange range, Visit&& visit) const {
    const uint64_t end = raw(range.end) / pageSize_;
    std::vector<uint64_t> entries(std::min(kPagesPerSlice, raw(range.size()) / pageSize_));
    for (uint64_t page = raw(range.begin) / pageSize_; page < end;) {
        const size_t wanted = std::min(entries.size(), end - page) * sizeof(uint64_t);
        const ssize_t got =
            pread(pagemap_.get(), entries.data(), wanted, static_cast<off_t>(page * sizeof(uint64_t)));
        if (got <= 0) return;
        for (size_t i = 0; i < static_cast<size_t>(got) / sizeof(uint64_t); ++i, ++page) {
            if ((entries[i] & kIsFile) == 0) visit(entries[i], page * pageSize_, (page + 1) * pageSize_);
        }
    }
}

void ProcessMemory::findPages(const MapEntry& entry, PageSample& sample) {
    if (method_ == Method::ScanIfPossible && !scan(entry.range, sample)) method_ = Method::ReadPagemap;
    if (method_ == Method::ReadPagemap && entry.readable && entry.range.size() <= kMaxMappingToRead)
        readPages(entry.range, sample);
}

// The kernel also calls a guard page swapped, such as glibc 2.42 puts below a thread's stack. It holds
// nothing.
void ProcessMemory::readPages(AddressRange range, PageSample& sample) const {
    readPagemap(range, [&](uint64_t bits, uint64_t begin, uint64_t end) {
        if ((bits & (kIsPresent | kIsSwapped)) != 0 && (bits & kIsGuard) == 0)
            append((bits & kIsPresent) != 0 ? sample.resident : sample.swapped, begin, end);
    });
}

// Only a fork leaves anonymous pages shared, so other processes never pay for the read of pagemap.
void ProcessMemory::findSharedByFork(const MapEntry& entry, PageSample& sample) const {
    const bool allCouldBeTheFiles = entry.shared <= entry.resident - entry.anonymous;
    if (entry.anonymous == Bytes{} || allCouldBeTheFiles) return;
    std::vector<AddressRange>& shared = sample.detail->sharedByFork;
    auto run = std::ranges::upper_bound(sample.resident, entry.range.begin, {}, &AddressRange::end);
    const auto last = std::ranges::lower_bound(sample.resident, entry.range.end, {}, &AddressRange::begin);
    const auto inEntry = [&](Address begin, Address end) {
        return AddressRange{std::max(begin, entry.range.begin), std::min(end, entry.range.end)};
    };
    while (run < last) {
        // Runs that lie close together are read in one call, holes and all.
        auto next = run + 1;
        while (next < last && raw(next->begin - (next - 1)->end) < 512 * pageSize_) ++next;
        readPagemap(inEntry(run->begin, (next - 1)->end), [&](uint64_t bits, uint64_t begin, uint64_t end) {
            while (raw(run->end) <= begin) ++run;
            // The zero page has the same bits, but lies in a hole.
            if ((bits & (kIsPresent | kIsExclusive)) == kIsPresent && raw(run->begin) <= begin)
                append(shared, begin, end);
        });
        run = next;
    }
}

Backing ProcessMemory::backingOf(const MapEntry& entry) {
    const auto [known, isNew] = backings_.try_emplace(entry.device, Backing::File);
    // A tmpfs has no disk, and so the major number 0.
    if (isNew && entry.device != DeviceId::None && major(raw(entry.device)) == 0 &&
        std::ranges::count(sharedMemoryDevices(readLive("mountinfo")), entry.device) != 0)
        known->second = Backing::SharedMemory;
    // The mounts of a process under chroot may not show where this came from.
    return entry.name.starts_with("/dev/shm/") ? Backing::SharedMemory : known->second;
}

bool ProcessMemory::measureDetail(PageWalk& walk) {
    const std::string text = read(smaps_, "smaps");
    if (text.empty()) return false;
    PageSample& sample = walk.sample;
    Sharing& sharing = walk.sharing.emplace();
    Bytes anonymous;
    Bytes lazilyFreed;
    Bytes huge;
    for (MapEntry entry : parseMemoryMap(text)) {
        entry.anonymous = std::min(entry.anonymous, entry.resident);
        anonymous += entry.anonymous;
        lazilyFreed += entry.lazilyFreed;
        huge += entry.huge;
        if (entry.resident == Bytes{} || isTheRecorders(entry)) continue;
        if (method_ == Method::ReadPagemap && entry.huge != Bytes{})
            append(sample.detail->huge, raw(entry.range.begin), raw(entry.range.end));
        findSharedByFork(entry, sample);
        const Backing backing = backingOf(entry);
        const Bytes anonymousShare = anonymousShareOf(entry);
        const Bytes exclusive = entry.resident - std::min(entry.shared, entry.resident);
        add(sharing.resident, backing, entry.resident, entry.anonymous);
        add(sharing.proportional, backing, entry.proportional, anonymousShare);
        add(sharing.exclusive, backing, exclusive, std::min(exclusive, anonymousShare));
        if (entry.anonymous == entry.resident) continue;
        addBacked(sample.detail->backed, {entry.range, backing, entry.resident - entry.anonymous,
                                          entry.proportional - anonymousShare, std::string(entry.name)});
    }
    sample.info.lazilyFreed = lazilyFreed;
    sample.info.huge = huge;
    // The counter lags on some kernels, and this sum does not; but in a growing process it is the later one.
    if (kilobytesAfter(readLive("status"), "RssAnon:") == sample.info.anonymous) {
        counterLags_ = counterLags_ || anonymous > sample.info.anonymous + kMaxLag ||
                       anonymous + kMaxLag < sample.info.anonymous;
        sample.info.anonymous = anonymous;
    }
    return isSameImage();
}

bool ProcessMemory::recallDetail(PageWalk& walk, Bytes backedBytes, uint64_t layout) {
    PageSample& sample = walk.sample;
    if (!known_ || counterLags_ || method_ != Method::ScanIfPossible ||
        sample.info.anonymous < kMinSizeToRecall || known_->layout != layout ||
        backedBytes > known_->backedBytes + kMaxBackedDrift ||
        backedBytes + kMaxBackedDrift < known_->backedBytes || known_->uses++ >= kMaxRecalls)
        return false;
    sample.detail->backed = known_->backed;
    sample.info.huge = totalOf(sample.detail->huge);
    Sharing& sharing = walk.sharing.emplace(known_->sharing);
    for (Footprint* footprint : {&sharing.proportional, &sharing.exclusive, &sharing.resident})
        footprint->anonymous = footprint->anonymous + sample.info.anonymous - known_->anonymous;
    return true;
}

std::optional<PageWalk> ProcessMemory::walk(Detail detail) {
    if (!pagemap_) return std::nullopt;
    PageWalk walk;
    PageSample& sample = walk.sample;
    sample.detail.emplace();
    uint64_t layout = 0;  // a hash of where files and shared memory lie
    const std::string maps = read(maps_, "maps");
    for (const MapEntry& entry : parseMemoryMap(maps)) {
        if (entry.device != DeviceId::None)
            layout = mix(mix(layout ^ raw(entry.range.begin)) ^ raw(entry.range.end));
        if (const std::optional<MappingKind> kind = privateKindOf(entry)) {
            sample.mappings.push_back({entry.range, *kind});
            findPages(entry, sample);
        }
    }
    const std::string status = readLive("status");
    const std::optional<ResidentCounters> counters = countersIn(status);
    if (!counters || sample.mappings.empty() || !isSameImage()) return std::nullopt;
    walk.counters = *counters;
    sample.info.anonymous = counters->anonymous;
    sample.info.swapped = kilobytesAfter(status, "VmSwap:").value_or(Bytes{});
    sample.detail->threads = numberAfter(status, "Threads:").value_or(0);

    const Bytes backedBytes = counters->backed;
    if (detail == Detail::Recent && recallDetail(walk, backedBytes, layout)) return walk;
    known_.reset();
    PageWalk detailed = detail == Detail::None ? PageWalk{} : walk;
    if (detail == Detail::None || !measureDetail(detailed)) {
        sample.detail.reset();
        return walk;
    }
    if (const PageSample& found = detailed.sample;
        found.info.lazilyFreed == Bytes{} && found.detail->sharedByFork.empty())
        known_ =
            KnownDetail{found.detail->backed, *detailed.sharing, found.info.anonymous, backedBytes, layout};
    return detailed;
}

}  // namespace heapscape::recorder
