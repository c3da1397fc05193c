// Reads a process's resident memory from outside, without privileges. Its files are opened at once: they
// stay readable when the process later drops privileges, and they fall silent when it execs or exits.
#pragma once

#include <map>

#include "formats/page_sample.h"
#include "recorder/system/descriptor.h"
#include "recorder/system/memory_map.h"

namespace heapscape::recorder {

// Resident memory by what backs it, without the recorder's own.
struct Footprint {
    Bytes anonymous{};
    Bytes sharedMemory{};
    Bytes files{};

    Bytes total() const { return anonymous + sharedMemory + files; }
};

struct Sharing {
    Footprint proportional;  // a page that n processes map counts 1/n
    Footprint exclusive;     // the pages that no other process maps
    Footprint resident;
};

// The kernel's running counts, with the recorder's own memory. Before Linux 6.16 they lag behind the truth,
// by up to 64 pages for each thread or some dozens for each processor.
struct ResidentCounters {
    Bytes anonymous{};
    Bytes backed{};     // shared memory and files
    Bytes highWater{};  // of the two together
};

struct PageWalk {
    PageSample sample;
    std::optional<Sharing> sharing{};  // whenever the sample has its detail
    ResidentCounters counters{};
};

class ProcessMemory {
public:
    // PAGEMAP_SCAN, from Linux 6.7, is faster and can tell the shared zero page from real ones.
    enum class Method { ScanIfPossible, ReadPagemap };
    // The detail takes a second walk, which costs three times as much as the first.
    enum class Detail {
        None,
        // As of a recent walk, if nothing but the private pages of a large process seems to have changed
        // since. The sample then has no figure for lazily freed pages.
        Recent,
        Fresh,
    };

    explicit ProcessMemory(int64_t pid, Method method = Method::ScanIfPossible);

    // A counter, so cheap, but it may lag and even read 0. Nothing if the image is gone.
    std::optional<Bytes> anonymous();
    // Resident in shared and file-backed mappings, as of the last anonymous().
    Bytes shared() const { return shared_; }
    // These two likewise. The first costs a little more, and the second a walk of the page tables.
    std::optional<ResidentCounters> counters() const;
    std::optional<Bytes> exactAnonymous() const;
    // To the present size. Only for a process of our own: a program may read its mark.
    bool resetHighWater() const;
    // Walks the page tables, and may run beside anonymous(). The caller fills in when the sample was taken.
    // Nothing if the image went meanwhile.
    std::optional<PageWalk> walk(Detail detail);
    // The arguments as they are now, each followed by a zero. Empty if the image is gone.
    std::string commandLine() const;

private:
    // What a fresh detail found, and the cheap signs by which to tell that it still holds.
    struct KnownDetail {
        std::vector<BackedMapping> backed;
        Sharing sharing;
        Bytes anonymous;
        Bytes backedBytes;
        uint64_t layout;
        unsigned uses = 0;
    };

    // /proc/PID shows no memory once the first thread has exited, so another thread's folder is used.
    std::string readLive(const char* name) const;
    std::string read(const Descriptor& file, const char* name) const;
    bool isSameImage() const;
    void readPages(AddressRange range, PageSample& sample) const;
    void findPages(const MapEntry& entry, PageSample& sample);
    bool scan(AddressRange range, PageSample& sample);
    template <typename Visit>
    void readPagemap(AddressRange range, Visit&& visit) const;
    bool recallDetail(PageWalk& walk, Bytes backedBytes, uint64_t layout);
    bool measureDetail(PageWalk& walk);
    void findSharedByFork(const MapEntry& entry, PageSample& sample) const;
    Backing backingOf(const MapEntry& entry);

    const int64_t pid_;
    const uint64_t pageSize_;
    Method method_;
    Descriptor counters_;
    Descriptor pagemap_;
    Descriptor maps_;
    Descriptor smaps_;
    Descriptor status_;
    Bytes shared_;
    bool counterLags_ = false;
    std::optional<KnownDetail> known_;
    std::map<DeviceId, Backing> backings_;
};

}  // namespace heapscape::recorder
