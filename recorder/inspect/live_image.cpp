#include "recorder/inspect/live_image.h"

#include <sys/mman.h>

#include <algorithm>

#include "analysis/base/amounts.h"
#include "analysis/base/parallel.h"

namespace heapscape::recorder {
namespace {

constexpr uint64_t kCopyPiece = 2 << 20;
constexpr size_t kMostOpenFiles = 64;

}  // namespace

LostClone::LostClone()
    : NoImage(
          "Its clone was given up, because the pages that the process wrote meanwhile had filled its cgroup "
          "or "
          "the machine. `--method copy` from outside that cgroup costs it no memory.") {}

MemoryCopy::MemoryCopy(Bytes expected) {
    reserve(expected);
    analysis::inParallel((raw(expected) + kCopyPiece - 1) / kCopyPiece, [&](size_t piece) {
        const uint64_t end = std::min((piece + 1) * kCopyPiece, raw(expected));
        for (uint64_t at = piece * kCopyPiece; at < end; at += 4096) bytes_[at] = std::byte{};
    });
}

MemoryCopy::~MemoryCopy() {
    if (bytes_ != nullptr) munmap(bytes_, raw(capacity_));
}

void MemoryCopy::reserve(Bytes size) {
    if (size <= capacity_) return;
    void* const memory = bytes_ == nullptr ? mmap(nullptr, raw(size), PROT_READ | PROT_WRITE,
                                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                           : mremap(bytes_, raw(capacity_), raw(size), MREMAP_MAYMOVE);
    if (memory == MAP_FAILED)
        throw NoImage("Heapscape may not map enough memory for a copy of it; raise `ulimit -v`.");
    bytes_ = static_cast<std::byte*>(memory);
    capacity_ = size;
    // A core file of ours is no place for another's secrets.
    madvise(memory, raw(size), MADV_DONTDUMP);
    madvise(memory, raw(size), MADV_HUGEPAGE);
}

double MemoryCopy::fill(const Descriptor& memory, const std::vector<AddressRange>& ranges,
                        Deadline deadline) {
    parts_.clear();
    uint64_t total = 0;
    for (const AddressRange range : ranges) {
        parts_.push_back({range, total});
        total += raw(range.size());
    }
    reserve(Bytes{total});
    std::atomic<uint64_t> done = 0;
    std::atomic<bool> hasFailed = false;
    analysis::inParallel((total + kCopyPiece - 1) / kCopyPiece, [&](size_t piece) {
        if (std::chrono::steady_clock::now() > deadline) return;
        const uint64_t end = std::min((piece + 1) * kCopyPiece, total);
        auto part = std::ranges::upper_bound(parts_, piece * kCopyPiece, {}, &Part::offset) - 1;
        for (uint64_t at = piece * kCopyPiece; at < end; ++part) {
            const uint64_t size = std::min(end, part->offset + raw(part->range.size())) - at;
            if (!readMemory(memory, part->range.begin + Bytes{at - part->offset}, {bytes_ + at, size}))
                hasFailed = true;
            at += size;
            done += size;
        }
    });
    isWhole_ = !hasFailed;
    return done == total ? 1 : analysis::share(Bytes{done}, Bytes{total});
}

std::span<const std::byte> MemoryCopy::from(Address address) const {
    const auto part =
        std::ranges::partition_point(parts_, [&](const Part& it) { return it.range.end <= address; });
    if (part == parts_.end() || !part->range.contains(address)) return {};
    return {bytes_ + part->offset + raw(address - part->range.begin), raw(part->range.end - address)};
}

LiveImage::LiveImage(const ProcessFolder& process, ImageFacts facts, std::string maps,
                     std::unique_ptr<MemoryCopy> copy, std::unique_ptr<ProcessClone> clone)
    : process_(process),
      maps_(std::move(maps)),
      entries_(parseMemoryMap(maps_)),
      memory_(process.open("mem")),
      copy_(std::move(copy)),
      clone_(std::move(clone)),
      watch_(Headroom(), kLeastHeadroom, [this] { isShortOfRoom_ = true; }) {
    facts_ = std::move(facts);
}

void LiveImage::requireRoom() const {
    if (isShortOfRoom_) {
        throw NoImage(
            "Memory ran short where heapscape runs, so it gave up. Try --no-scan, which needs less, or run "
            "heapscape in a cgroup with more room.");
    }
}

const std::byte* LiveImage::inPlace(AddressRange range) const {
    requireRoom();
    const std::span<const std::byte> bytes = copy_->from(range.begin);
    return bytes.size() >= raw(range.size()) ? bytes.data() : nullptr;
}

bool LiveImage::read(Address address, std::span<std::byte> into) const {
    requireRoom();
    while (!into.empty()) {
        const size_t got = readSome(address, into);
        if (got == 0) return false;
        into = into.subspan(got);
        address += Bytes{got};
    }
    return true;
}

size_t LiveImage::readSome(Address address, std::span<std::byte> into) const {
    const ImageMapping* mapping = mappingAt(address);
    if (mapping == nullptr) return 0;
    const auto until = [&](Address end) { into = into.first(std::min(into.size(), raw(end - address))); };
    until(mapping->range.end);
    const auto run =
        std::ranges::partition_point(facts_.written, [&](AddressRange it) { return it.end <= address; });
    if (run == facts_.written.end() || !run->contains(address)) {
        if (run != facts_.written.end()) until(run->begin);
        return mapping->readable && readUnwritten(*mapping, address, into) ? into.size() : 0;
    }
    until(run->end);
    if (const std::span<const std::byte> copied = copy_->from(address); !copied.empty()) {
        until(address + Bytes{copied.size()});
        std::memcpy(into.data(), copied.data(), into.size());
        return into.size();
    }
    if (clone_ && clone_->read(address, into)) return into.size();
    if (clone_ && clone_->isLost()) throw LostClone();
    return 0;
}

// From the file where that can be had, since a read through the process makes the page resident there.
bool LiveImage::readUnwritten(const ImageMapping& mapping, Address address, std::span<std::byte> into) const {
    std::ranges::fill(into, std::byte{});
    if (!mapping.hasFile) return true;
    std::shared_ptr<const Descriptor> file;
    {
        const std::lock_guard lock(filesMutex_);
        if (files_.size() > kMostOpenFiles) files_.clear();
        auto& known = files_[mapping.range.begin];
        if (!known) known = std::make_shared<const Descriptor>(openFile(mapping));
        file = known;
    }
    if (!*file)
        return mapping.isPrivate && !mapping.name.starts_with("/dev/") && readMemory(memory_, address, into);
    const auto offset = static_cast<off_t>(mapping.fileOffset + raw(address - mapping.range.begin));
    return pread(file->get(), into.data(), into.size(), offset) >= 0;
}

Descriptor LiveImage::openFile(const ImageMapping& mapping) const {
    const auto entry = std::ranges::partition_point(
        entries_, [&](const MapEntry& it) { return it.range.end <= mapping.range.begin; });
    return entry == entries_.end() ? Descriptor() : process_.openMapped(*entry);
}

}  // namespace heapscape::recorder
