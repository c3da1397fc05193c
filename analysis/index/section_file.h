// A file to which compressed, checksummed sections are added, and in which none is ever changed.
//
// It has two parts. The *shared* part lies in the cache, where any number of processes read it. What follows
// is this process's own, until share() adds it to the first. Only the holder of the file's lock writes to it,
// and only beyond the shared part, so a reader needs no lock. Everybody else adds to a file without a name.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace heapscape::analysis {

struct Section {
    uint64_t offset = 0;
    uint64_t packedSize = 0;
    uint64_t size = 0;
};

// The values are zstd's levels.
enum class Packing : int16_t {
    Tight = 1,
    Quick = -3,   // for what is written once for each block
    None = -500,  // only a checksum, for what has few repeats
};

class SectionFile {
public:
    // An empty file without a name in `folder`, unless that is empty. Whenever its place cannot be written,
    // or fills up, its own part moves on: to TMPDIR, to /tmp, and at last into memory.
    explicit SectionFile(const std::filesystem::path& folder);
    // Null unless the user has a file at `path`. All of it counts as shared, and it takes the lock if nobody
    // has it.
    static std::unique_ptr<SectionFile> open(const std::filesystem::path& path);
    SectionFile(const SectionFile&) = delete;
    SectionFile& operator=(const SectionFile&) = delete;
    ~SectionFile();

    // These may be called from any thread. read() throws Error if the section is damaged, and then removes
    // the file from the cache.
    Section append(std::span<const uint8_t> bytes, Packing packing);
    std::vector<uint8_t> read(const Section& section) const;
    uint64_t write(std::span<const uint8_t> bytes);  // as they are; returns their offset
    bool readAt(uint64_t offset, std::span<uint8_t> bytes) const;
    uint64_t size() const;

    // Forgets what lies beyond `size`, such as a killed writer's leavings. False if the file is shorter.
    bool cutTo(uint64_t size);
    // Whether another process is adding to the file, or has replaced it.
    bool belongsToAnother() const;
    // Makes all of it shared, under this name. False if that cannot be done; it stays usable either way.
    bool share(const std::filesystem::path& path);
    // Gives up the lock. Whatever is added from now on stays this process's own.
    void withdraw();

private:
    SectionFile(int shared, std::filesystem::path path, uint64_t size);
    void moveToNextPlace();
    void unlock();

    mutable std::mutex mutex_;    // guards what follows
    int shared_ = -1;             // the descriptor of the file in the cache
    std::filesystem::path path_;  // its name
    uint64_t sharedSize_ = 0;
    bool locked_ = false;
    bool lockRefused_ = false;
    int own_ = -1;  // the file that holds the rest; none while that lies in the shared file, or is empty
    uint64_t size_ = 0;
    std::vector<std::string> places_;  // that are left to try, the last first
};

}  // namespace heapscape::analysis
