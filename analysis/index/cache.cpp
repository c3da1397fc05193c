#include "analysis/index/cache.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "formats/error.h"
#include "formats/text.h"
#include "formats/version.h"

namespace heapscape::analysis {
namespace {

namespace fs = std::filesystem;

// Raise this with any change to what an index holds, or to how that is worked out.
constexpr int kIndexVersion = 11;
constexpr uint64_t kLeastEventsToKeep = 1'000'000;
constexpr Bytes kDefaultLimit{uint64_t{4} << 30};
constexpr const char* kExtension = ".index";

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

fs::path cacheFolder() {
    if (const fs::path base = variable("XDG_CACHE_HOME"); base.is_absolute()) return base / "heapscape";
    if (const fs::path home = variable("HOME"); home.is_absolute()) return home / ".cache/heapscape";
    return {};
}

Bytes cacheLimit() {
    const std::string text = variable("HEAPSCAPE_CACHE_LIMIT");
    if (text.empty()) return kDefaultLimit;
    if (const auto limit = parseBytes(text)) return *limit;
    throw Error("HEAPSCAPE_CACHE_LIMIT", fmt::format("'{}' is not a size", text), "write it like 8G, or 0");
}

// Changes whenever the file does: unlike the time of modification, the time of change cannot be set back.
std::optional<std::string> identityOf(const TraceReader& reader) {
    struct stat file {};
    if (stat(reader.path().c_str(), &file) != 0) return std::nullopt;
    std::string identity = fmt::format("{} {} {} {} {}.{}", kVersion, file.st_dev, file.st_ino, file.st_size,
                                       file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
    for (const StreamInfo& stream : reader.streams()) {
        identity +=
            fmt::format(" {}-{}@{}", raw(stream.firstEvent), raw(stream.endEvent), raw(stream.endTime));
    }
    return identity;
}

void makeRoom(const fs::path& folder, uint64_t room) {
    std::error_code ignored;
    std::vector<std::pair<fs::file_time_type, fs::path>> files;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
        if (entry.path().extension() == kExtension)
            files.emplace_back(entry.last_write_time(ignored), entry.path());
    }
    std::sort(files.rbegin(), files.rend());
    for (const auto& [used, path] : files) {
        std::error_code unreadable;
        const uint64_t size = fs::file_size(path, unreadable);
        if (unreadable) continue;
        if (size > room) fs::remove(path, ignored);
        room -= std::min(size, room);
    }
}

}  // namespace

CacheEntry::CacheEntry(const TraceReader& reader, const std::string& subject, uint64_t events) {
    const fs::path folder = cacheFolder();
    if (events < kLeastEventsToKeep || folder.empty() || reader.isBeingWritten() || cacheLimit() == Bytes{})
        return;
    const auto identity = identityOf(reader);
    if (!identity) return;
    const size_t hash = std::hash<std::string>()(fmt::format("{} {} {}", kIndexVersion, subject, *identity));
    path_ = folder / fmt::format("{:016x}{}", hash, kExtension);
}

std::unique_ptr<IndexFile> CacheEntry::open() const {
    return path_.empty() ? nullptr : IndexFile::open(path_);
}

std::unique_ptr<IndexFile> CacheEntry::create() const {
    if (!path_.empty()) {
        std::error_code ignored;
        fs::create_directories(path_.parent_path().parent_path(), ignored);
        mkdir(path_.parent_path().c_str(), 0700);
    }
    return IndexFile::create(path_.parent_path());
}

std::optional<std::string> CacheEntry::keep(IndexFile& index) const {
    if (path_.empty()) return std::nullopt;
    const Bytes size{index.bytesOnDisk()};
    const Bytes limit = cacheLimit();
    if (size > limit) {
        return fmt::format(
            "The index takes {}, and the cache may hold {}, so every command builds it again: raise "
            "HEAPSCAPE_CACHE_LIMIT.",
            formatBytes(size), formatBytes(limit));
    }
    makeRoom(path_.parent_path(), raw(limit - size));
    if (index.publish(path_)) return std::nullopt;
    return fmt::format(
        "The index cannot be kept in {}, so every command builds it again: make room there, or set "
        "XDG_CACHE_HOME.",
        path_.parent_path().string());
}

}  // namespace heapscape::analysis
