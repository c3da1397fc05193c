// The image of a process that runs. What it had written comes from a copy or a clone, both made while it
// stood still. The rest is zeros, or comes from the files that it maps.
#pragma once

#include <map>

#include "recorder/inspect/process_clone.h"
#include "recorder/inspect/process_image.h"

namespace heapscape::recorder {

// The heap cannot be had without harm. The message is a sentence or two: why, and what would do.
class NoImage : public Error {
public:
    using Error::Error;
};

// The clone was killed before it had been read.
class LostClone : public NoImage {
public:
    LostClone();
};

// Parts of a process's memory, in ours.
class MemoryCopy {
public:
    // Takes its pages at once, so that the pause need not. Throws NoImage.
    explicit MemoryCopy(Bytes expected);
    ~MemoryCopy();
    MemoryCopy(const MemoryCopy&) = delete;
    MemoryCopy& operator=(const MemoryCopy&) = delete;

    // Replaces what it held. Returns the share of the ranges that it had copied by the deadline, from 0 to 1.
    double fill(const Descriptor& memory, const std::vector<AddressRange>& ranges, Deadline deadline);
    // Whether every read of the last fill() succeeded.
    bool isWhole() const { return isWhole_; }
    // From the address to the end of the range that holds it; empty if none does.
    std::span<const std::byte> from(Address address) const;

private:
    struct Part {
        AddressRange range;
        uint64_t offset;
    };

    void reserve(Bytes size);

    std::byte* bytes_ = nullptr;
    Bytes capacity_;
    bool isWhole_ = true;
    std::vector<Part> parts_;
};

class LiveImage final : public ProcessImage {
public:
    // `maps` is the text from which `facts` has its mappings. The clone, if any, has what the copy lacks.
    LiveImage(const ProcessFolder& process, ImageFacts facts, std::string maps,
              std::unique_ptr<MemoryCopy> copy, std::unique_ptr<ProcessClone> clone);

    bool read(Address address, std::span<std::byte> into) const override;
    Descriptor openFile(const ImageMapping& mapping) const override;
    const std::byte* inPlace(AddressRange range) const override;

private:
    size_t readSome(Address address, std::span<std::byte> into) const;
    bool readUnwritten(const ImageMapping& mapping, Address address, std::span<std::byte> into) const;
    void requireRoom() const;

    const ProcessFolder& process_;
    const std::string maps_;
    const std::vector<MapEntry> entries_;
    const Descriptor memory_;
    const std::unique_ptr<MemoryCopy> copy_;
    const std::unique_ptr<ProcessClone> clone_;
    std::atomic<bool> isShortOfRoom_ = false;
    HeadroomWatch watch_;
    mutable std::mutex filesMutex_;
    mutable std::map<Address, std::shared_ptr<const Descriptor>>
        files_;  // some that are open, by their mapping
};

// What we leave free, in our cgroup and in the process's.
constexpr Bytes kLeastHeadroom{32 << 20};

}  // namespace heapscape::recorder
