#include "recorder/inspect/image_taker.h"

#include <fmt/format.h>

#include "analysis/base/amounts.h"
#include "formats/allocators.h"
#include "formats/range_map.h"
#include "formats/text.h"
#include "recorder/system/host.h"

namespace heapscape::recorder {
namespace {

using analysis::fraction;
using analysis::mebibytes;
using analysis::real;

// Below this, a copy is as quick as a clone.
constexpr Bytes kLeastToClone = mebibytes(16);
// The kernel copies page tables at about this rate.
constexpr double kClonedBytesPerNanosecond = 40;

Bytes sizeOfAll(const std::vector<AddressRange>& ranges) {
    Bytes total;
    for (const AddressRange range : ranges) total += range.size();
    return total;
}

std::vector<AddressRange> rangesIn(const RangeMap<bool>& map) {
    std::vector<AddressRange> ranges;
    for (const auto& entry : map.entries()) ranges.push_back(entry.range);
    return ranges;
}

// Of two sorted lists.
std::vector<AddressRange> commonTo(const std::vector<AddressRange>& first,
                                   const std::vector<AddressRange>& second) {
    std::vector<AddressRange> common;
    for (auto a = first.begin(), b = second.begin(); a != first.end() && b != second.end();
         a->end < b->end ? ++a : ++b) {
        if (a->overlaps(*b)) common.push_back({std::max(a->begin, b->begin), std::min(a->end, b->end)});
    }
    return common;
}

std::vector<AddressRange> unionOf(const std::vector<AddressRange>& first,
                                  const std::vector<AddressRange>& second) {
    if (second.empty()) return first;
    RangeMap<bool> both;
    for (const auto* ranges : {&first, &second}) {
        for (const AddressRange range : *ranges) both.assign(range, true);
    }
    return rangesIn(both);
}

std::vector<ImageMapping> mappingsIn(std::string_view maps) {
    std::vector<ImageMapping> mappings;
    for (const MapEntry& it : parseMemoryMap(maps)) {
        mappings.push_back({it.range, it.readable, it.writable, it.executable, it.isPrivate,
                            it.device != DeviceId::None, it.fileOffset, std::string(it.name)});
    }
    return mappings;
}

ImageFacts describeProcess(const ProcessFolder& process) {
    ImageFacts facts{
        .pid = process.pid(),
        .parentPid = std::strtol(statusField(process.text("status"), "PPid").c_str(), nullptr, 10),
        .command = split(process.text("cmdline"), '\0'),
        .executable = process.link("exe"),
        .pageSize = Bytes{static_cast<uint64_t>(sysconf(_SC_PAGESIZE))},
        .mappings = mappingsIn(process.text("maps"))};
    // A server that has rewritten its title pads it.
    while (!facts.command.empty() && facts.command.back().empty()) facts.command.pop_back();
    // Like "232 0x4 0x7f00 … 0x7ffc 0x7f01", with the stack pointer last but one; or "running".
    for (const int64_t thread : process.threads()) {
        const std::vector<std::string> words = split(process.threadText(thread, "syscall"), ' ');
        if (words.size() >= 3)
            facts.threads.push_back({static_cast<uint64_t>(thread), "",
                                     Address{std::strtoull(words.end()[-2].c_str(), nullptr, 16)}});
    }
    for (std::string& variable : split(process.text("environ"), '\0')) {
        if (isAllocatorSetting(variable)) facts.allocatorSettings.push_back(std::move(variable));
    }
    return facts;
}

// The first may have exited, and then shows no memory.
int64_t livingThreadOf(const ProcessFolder& process) {
    const std::vector<int64_t> threads = process.threads();
    return threads.empty() ? process.pid() : threads.front();
}

PageWalk walkPages(int64_t pid, ProcessMemory::Detail detail) {
    if (!kernelShowsPages()) {
        throw Refusal(fmt::format("process {}", pid), "the kernel has no /proc/PID/pagemap, as under gVisor",
                      "start the program under `heapscape record`");
    }
    std::optional<PageWalk> walk = ProcessMemory(pid).walk(detail);
    if (!walk) throw Refusal(fmt::format("process {}", pid), "it has exited", "give a process that runs");
    return std::move(*walk);
}

// By copying a part. The process runs meanwhile, so this errs on the slow side.
Nanoseconds timeToCopy(const Descriptor& memory, const std::vector<AddressRange>& resident, Bytes part,
                       Bytes whole) {
    std::vector<AddressRange> some;
    Bytes taken;
    for (auto run = resident.begin(); run != resident.end() && taken < part; ++run) {
        some.push_back({run->begin, std::min(run->end, run->begin + (part - taken))});
        taken += some.back().size();
    }
    MemoryCopy copy(taken);
    const Deadline start = std::chrono::steady_clock::now();
    copy.fill(memory, some, Deadline::max());
    const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
    return Nanoseconds{static_cast<uint64_t>(spent.count() * analysis::share(whole, taken))};
}

bool hasFlag(const MapEntry& entry, std::string_view flag) {
    return entry.flags.find(flag) != std::string_view::npos;
}

}  // namespace

ImageTaker::ImageTaker(const ProcessFolder& process, const ImageOptions& options)
    : process_(process),
      options_(options),
      memory_(openMemory(process)),
      before_(walkPages(livingThreadOf(process), ProcessMemory::Detail::Fresh)),
      outline_(describeProcess(process)) {
    outline_.pages = before_.sample;
    outline_.written = unionOf(before_.sample.resident, before_.sample.swapped);
    facts_ = outline_;
}

std::string ImageTaker::method() const {
    return usesClone_ ? "a clone" : whyNoClone_ ? fmt::format("a copy, since {}", *whyNoClone_) : "a copy";
}

bool ImageTaker::turnToCopy() {
    whyNoClone_ = "its clone ran out of room";
    clone_.reset();
    facts_ = outline_;
    return options_.method == ImageMethod::Best;
}

std::optional<std::string> ImageTaker::objectionToClone() {
    // Its page tables come first, and then each page that the process writes.
    if (Headroom(process_).isBelow(kLeastHeadroom + kLeastHeadroom +
                                   fraction(sizeOfAll(outline_.written), 50)))
        return "it has too little room for a clone";
    notInherited_.clear();
    const std::string smaps = process_.text("smaps");
    for (const MapEntry& entry : parseMemoryMap(smaps)) {
        if (hasFlag(entry, "um") || hasFlag(entry, "uw"))
            return "it uses userfaultfd, which would see a clone";
        if (hasFlag(entry, "ht") && entry.isPrivate) return "a clone could exhaust its reserved huge pages";
        if (hasFlag(entry, "dc") || hasFlag(entry, "wf")) notInherited_.push_back(entry.range);
    }
    try {
        code_ = InjectionCode::find(process_);
    } catch (const CannotInject& error) {
        return error.cause;
    }
    return std::nullopt;
}

NoImage ImageTaker::tooSlow(Nanoseconds needed) const {
    const uint64_t enough = (raw(needed) + raw(needed) / 2) / raw(milliseconds(1)) + 1;
    return NoImage(fmt::format(
        "It would have stood still for about {} (for {}), and --max-pause is {}. `--max-pause {}` would do.",
        formatDuration(needed), method(), formatDuration(options_.maxPause),
        enough > 2000 ? fmt::format("{}s", enough / 1000 + 1) : fmt::format("{}ms", enough)));
}

void ImageTaker::prepare() {
    const Bytes size = sizeOfAll(outline_.written);
    const bool wantsClone = options_.method == ImageMethod::Clone ||
                            (options_.method == ImageMethod::Best && size >= kLeastToClone);
    if (wantsClone && !whyNoClone_) whyNoClone_ = objectionToClone();
    if (whyNoClone_ && options_.method == ImageMethod::Clone)
        throw NoImage(fmt::format("It was not cloned, since {}. Try `--method copy`.", *whyNoClone_));
    usesClone_ = wantsClone && !whyNoClone_;
    if (!usesClone_) return prepareCopy();
    const Bytes inSmallPages = analysis::excess(size, before_.sample.info.huge.value_or(Bytes{}));
    if (const Nanoseconds needed{static_cast<uint64_t>(real(inSmallPages) / kClonedBytesPerNanosecond)};
        needed > options_.maxPause)
        throw tooSlow(needed);
    copy_ = std::make_unique<MemoryCopy>(sizeOfAll(commonTo(outline_.written, notInherited_)));
}

void ImageTaker::prepareCopy() {
    constexpr Bytes kTrial = mebibytes(64);
    const Bytes size = sizeOfAll(outline_.written);
    if (const std::optional<Bytes> room = availableMemory();
        room && *room < size + fraction(size, 8) + kLeastHeadroom) {
        throw NoImage(fmt::format(
            "Its {} would need {}, and only {} is free where heapscape runs. Run it from the host, or "
            "in a cgroup with more room.",
            formatBytes(size), method(), formatBytes(*room)));
    }
    // A trial on the running process shows whether it is worth stopping it.
    if (size > kTrial + kTrial) {
        if (const Nanoseconds needed = timeToCopy(memory_, before_.sample.resident, kTrial, size);
            needed > options_.maxPause + options_.maxPause)
            throw tooSlow(needed);
    }
    copy_ = std::make_unique<MemoryCopy>(size + fraction(size, 64));
}

void ImageTaker::captureThreads(StoppedProcess& stopped) {
    stopped.tracer()->run([&] {
        for (const StoppedThread& thread : stopped.threads()) {
            std::vector<uint64_t> words = vectorWordsIn(extendedStateOf(thread.id));
            std::ranges::copy(thread.registers.words(), std::back_inserter(words));
            facts_.threads.push_back({static_cast<uint64_t>(thread.id), "", thread.registers.stackPointer(),
                                      thread.registers.threadPointer(), std::move(words)});
        }
    });
}

void ImageTaker::copyInTime(const StoppedProcess& stopped, const std::vector<AddressRange>& ranges) {
    const Nanoseconds before = stopped.pause();
    const Deadline deadline = std::chrono::steady_clock::now() +
                              std::chrono::nanoseconds(raw(analysis::excess(options_.maxPause, before)));
    const double done = copy_->fill(memory_, ranges, deadline);
    if (!copy_->isWhole()) throw NoImage("Its memory could not be read; it may have been killed meanwhile.");
    if (done == 1) return;
    constexpr double kUsualBytesPerNanosecond = 1;
    const double copying = done == 0 ? real(sizeOfAll(ranges)) / kUsualBytesPerNanosecond
                                     : static_cast<double>(raw(stopped.pause() - before)) / done;
    throw tooSlow(before + Nanoseconds{static_cast<uint64_t>(copying)});
}

// The detail is from before the pause, since it takes long and a clone would change it.
void ImageTaker::adoptPages(PageSample pages) {
    pages.info.lazilyFreed = before_.sample.info.lazilyFreed;
    pages.info.huge = before_.sample.info.huge;
    pages.detail = before_.sample.detail;
    if (pages.detail) pages.detail->sharedByFork = commonTo(pages.detail->sharedByFork, pages.resident);
    facts_.written = unionOf(pages.resident, pages.swapped);
    facts_.pages = std::move(pages);
}

void ImageTaker::capture(StoppedProcess& stopped) {
    facts_.threads.clear();
    captureThreads(stopped);
    maps_ = process_.text("maps");
    if (!usesClone_ || !notInherited_.empty()) {
        adoptPages(walkPages(stopped.threads().front().id, ProcessMemory::Detail::None).sample);
        copyInTime(stopped, usesClone_ ? commonTo(facts_.written, notInherited_) : facts_.written);
    }
    if (!usesClone_) return;
    try {
        clone_ = std::make_unique<ProcessClone>(stopped, code_, kLeastHeadroom);
    } catch (const CannotInject& error) {
        whyNoClone_ = error.cause;
        throw;
    }
}

std::unique_ptr<ProcessImage> ImageTaker::finish() {
    facts_.mappings = mappingsIn(maps_);
    if (usesClone_ && notInherited_.empty()) {
        std::optional<PageWalk> walk = ProcessMemory(clone_->pid()).walk(ProcessMemory::Detail::None);
        if (!walk) throw LostClone();
        adoptPages(std::move(walk->sample));
    }
    for (ImageThread& thread : facts_.threads) {
        thread.name = process_.threadText(static_cast<int64_t>(thread.systemId), "comm");
        if (thread.name.ends_with('\n')) thread.name.pop_back();
    }
    return std::make_unique<LiveImage>(process_, std::move(facts_), std::move(maps_), std::move(copy_),
                                       std::move(clone_));
}

std::unique_ptr<ProcessImage> ImageTaker::take() {
    for (;;) {
        prepare();
        std::optional<StoppedProcess> stopped;
        const auto resume = [&] {
            if (!stopped) return;
            stopped->resume();
            pause_ = std::max(pause_, stopped->pause());
        };
        try {
            capture(stopped.emplace(process_, options_.maxPause));
            resume();
            return finish();
        } catch (const CannotInject&) {
            resume();
        } catch (const StopTimedOut& error) {
            pause_ = std::max(pause_, options_.maxPause);
            throw NoImage(fmt::format(
                "It did not stand still within {}, as {}. Try again, or give a longer --max-pause.",
                formatDuration(options_.maxPause), error.cause));
        } catch (const NoImage&) {
            resume();
            throw;
        }
    }
}

}  // namespace heapscape::recorder
