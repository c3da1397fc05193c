// A process as it was at one instant: its mappings, threads and memory. It comes from a copy, a clone that
// never runs, or a core file, and whoever reads it need not know which.
//
// Nothing in it can be trusted. Every read says whether it succeeded, and none touches a page that the
// process never used. An image does not change, and several threads may read it at once.
#pragma once

#include <cstring>
#include <span>

#include "formats/page_sample.h"
#include "recorder/system/descriptor.h"

namespace heapscape::recorder {

struct ImageMapping {
    AddressRange range;
    bool readable = false;
    bool writable = false;
    bool executable = false;
    bool isPrivate = true;
    bool hasFile = false;  // shared memory always has one
    uint64_t fileOffset = 0;
    std::string name{};  // the path as the process sees it, a name such as "[heap]", or empty
};

struct ImageThread {
    uint64_t systemId = 0;
    std::string name{};
    Address stackPointer{};
    Address threadPointer{};            // next to its thread-local variables
    std::vector<uint64_t> registers{};  // all that could hold a pointer
};

// All but the memory.
struct ImageFacts {
    int64_t pid = 0;
    int64_t parentPid = 0;
    std::vector<std::string> command{};
    std::string executable{};
    std::vector<std::string> allocatorSettings{};  // NAME=VALUE, from its environment
    Bytes pageSize{4096};
    std::vector<ImageMapping> mappings{};  // in order of address, and apart
    std::vector<ImageThread> threads{};
    // What the process has written to, in order: resident or swapped private pages. The rest of an anonymous
    // mapping reads as zeros, and the rest of a file's mapping as the file.
    std::vector<AddressRange> written{};
    PageSample pages{};
    std::vector<std::string> warnings{};  // sentences on what the image cannot tell
};

class ProcessImage {
public:
    virtual ~ProcessImage() = default;

    const ImageFacts& facts() const { return facts_; }
    // Null if nothing is mapped there.
    const ImageMapping* mappingAt(Address address) const;
    // The parts of facts().written that lie within the range.
    std::vector<AddressRange> writtenIn(AddressRange range) const;

    // False unless all of it could be read. Throws Error if the inspection must be given up, for want of
    // memory say.
    virtual bool read(Address address, std::span<std::byte> into) const = 0;
    // The file behind a mapping, even in a container. Closed if it cannot be had, or is another file by now.
    virtual Descriptor openFile(const ImageMapping& mapping) const = 0;
    // The bytes where they lie, if the image has them in one piece; else null. MemoryReader is the way to use
    // this.
    virtual const std::byte* inPlace(AddressRange /*range*/) const { return nullptr; }

protected:
    ImageFacts facts_;
};

// One thread's way to read an image. A read of the image itself may cost a system call, so this keeps
// windows.
class MemoryReader {
public:
    explicit MemoryReader(const ProcessImage& image);

    // For following pointers, and for walking upwards in small steps.
    template <typename Plain>
    std::optional<Plain> get(Address address) {
        Plain value{};
        if (raw(address) - raw(last_.begin) < last_.size &&
            raw(address) - raw(last_.begin) + sizeof value <= last_.size) {
            std::memcpy(&value, last_.bytes + raw(address - last_.begin), sizeof value);
        } else if (!readSlowly(address, std::as_writable_bytes(std::span(&value, 1)))) {
            return std::nullopt;
        }
        return value;
    }
    std::optional<uint64_t> word(Address address) { return get<uint64_t>(address); }
    std::optional<Address> pointer(Address address) { return get<Address>(address); }

    // For scanning. At most kLongestView bytes, valid until the next view; empty unless all can be read.
    static constexpr Bytes kLongestView{1 << 20};
    std::span<const std::byte> view(AddressRange range);

    // Shows `visit` the address and value of each aligned word in the written parts of the range, in order.
    template <typename Visit>
    void forEachWord(AddressRange range, Visit&& visit) {
        for (const AddressRange part : image_.writtenIn(range)) {
            for (Address at{(raw(part.begin) + 7) & ~uint64_t{7}}; at < part.end; at += kLongestView) {
                const std::span<const std::byte> bytes = view({at, std::min(at + kLongestView, part.end)});
                for (size_t offset = 0; offset + 8 <= bytes.size(); offset += 8) {
                    uint64_t value = 0;
                    std::memcpy(&value, bytes.data() + offset, 8);
                    visit(at + Bytes{offset}, value);
                }
            }
        }
    }

private:
    struct Window {
        Address begin{};
        uint64_t size = 0;
        const std::byte* bytes = nullptr;
    };
    struct Slot {
        Window window;
        std::vector<std::byte> copy;
    };

    bool readSlowly(Address address, std::span<std::byte> into);
    bool load(Slot& slot, AddressRange range);

    const ProcessImage& image_;
    Window last_;
    Slot ahead_;  // grows while the reads go upwards
    std::vector<Slot> pages_;
    std::vector<std::byte> viewed_;
};

}  // namespace heapscape::recorder
