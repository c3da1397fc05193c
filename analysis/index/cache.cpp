#include "analysis/index/cache.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "analysis/index/archive.h"
#include "formats/error.h"
#include "formats/text.h"
#include "formats/version.h"

namespace heapscape::analysis {
namespace {

namespace fs = std::filesystem;

// Raise this with any change to what an index holds, or to how that is worked out.
constexpr int kIndexVersion = 32;
constexpr Bytes kDefaultLimit{uint64_t{4} << 30};
constexpr const char* kHeadExtension = ".index";
constexpr const char* kBodyExtension = ".body";
constexpr const char* kEntrySection = "entry";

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
std::string stampOf(const TraceReader& reader, const struct stat& file) {
    std::string stamp = fmt::format("{} {}.{}", file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
    for (const StreamInfo& stream : reader.streams())
        stamp += fmt::format(" {}-{}@{}", raw(stream.firstEvent), raw(stream.endEvent), raw(stream.endTime));
    return stamp;
}

// Leaves `room` to all entries but the one with this stem.
void makeRoom(const fs::path& stem, uint64_t room) {
    struct Entry {
        fs::file_time_type used = fs::file_time_type::min();
        uint64_t size = 0;
        std::vector<fs::path> files;
    };
    std::error_code ignored;
    std::map<std::string, Entry> byStem;
    for (const fs::directory_entry& file : fs::directory_iterator(stem.parent_path(), ignored)) {
        const std::string name = file.path().filename();
        const size_t dot = std::min(name.find('.'), name.size());
        const std::string_view kind = std::string_view(name).substr(dot);
        std::error_code unreadable;
        const uint64_t size = file.file_size(unreadable);
        if (unreadable || !(kind.starts_with(kHeadExtension) || kind.starts_with(kBodyExtension))) continue;
        Entry& entry = byStem[name.substr(0, dot)];
        entry.used = std::max(entry.used, file.last_write_time(ignored));
        entry.size += size;
        entry.files.push_back(file.path());
    }
    byStem.erase(stem.filename());
    std::multimap<fs::file_time_type, const Entry*, std::greater<>> latestFirst;
    for (const auto& [name, entry] : byStem) latestFirst.emplace(entry.used, &entry);
    for (const auto& [used, entry] : latestFirst) {
        if (entry->size > room) {
            for (const fs::path& file : entry->files) fs::remove(file, ignored);
        }
        room -= std::min(entry->size, room);
    }
}

}  // namespace

CacheEntry::CacheEntry(const TraceReader& reader, const std::string& subject, uint64_t events) {
    const fs::path folder = cacheFolder();
    struct stat file {};
    if (events < kLeastEventsToKeep || folder.empty() || cacheLimit() == Bytes{} ||
        stat(reader.path().c_str(), &file) != 0)
        return;
    const size_t hash = std::hash<std::string>()(
        fmt::format("{} {} {} {} {}", kIndexVersion, kVersion, subject, file.st_dev, file.st_ino));
    stem_ = folder / fmt::format("{:016x}", hash);
    if (!reader.isBeingWritten()) stamp_ = stampOf(reader, file);
}

// The body comes first: whoever gets its lock then reads the newest head that there is.
std::optional<CacheEntry::Kept> CacheEntry::open() const try {
    std::unique_ptr<SectionFile> bodyFile =
        stem_.empty() ? nullptr : SectionFile::open(stem_ + kBodyExtension);
    std::unique_ptr<IndexFile> head = bodyFile ? IndexFile::open(stem_ + kHeadExtension) : nullptr;
    if (!head) return std::nullopt;
    std::string stamp;
    IndexFile::Contents contents;
    ArchiveReader(head->get(kEntrySection))(stamp, contents);
    if (!stamp.empty() && stamp != stamp_) return std::nullopt;
    std::unique_ptr<IndexFile> body = IndexFile::resume(std::move(bodyFile), std::move(contents));
    if (!body) return std::nullopt;
    if (!stamp.empty()) body->file().withdraw();
    return Kept{std::move(head), std::move(body), stamp.empty()};
} catch (const Error&) {
    return std::nullopt;
}

std::unique_ptr<IndexFile> CacheEntry::create() const {
    const fs::path folder = fs::path(stem_).parent_path();
    if (!folder.empty()) {
        std::error_code ignored;
        fs::create_directories(folder.parent_path(), ignored);
        mkdir(folder.c_str(), 0700);
    }
    return std::make_unique<IndexFile>(folder);
}

std::optional<std::string> CacheEntry::keep(IndexFile& head, IndexFile& body) const {
    // Another command that has the body is doing the same work, and will keep it.
    auto failure = stem_.empty() || body.file().belongsToAnother() ? std::nullopt : store(head, body);
    body.file().withdraw();
    return failure;
}

std::optional<std::string> CacheEntry::store(IndexFile& head, IndexFile& body) const {
    ArchiveWriter entry;
    entry(stamp_, body.contents());
    head.put(kEntrySection, entry.bytes());
    head.seal();
    const Bytes size{head.file().size() + body.file().size()};
    const Bytes limit = cacheLimit();
    if (size > limit) {
        return fmt::format(
            "The index takes {}, and the cache may hold {}, so every command builds it again: raise "
            "HEAPSCAPE_CACHE_LIMIT.",
            formatBytes(size), formatBytes(limit));
    }
    makeRoom(stem_, raw(limit - size));
    if (body.file().share(stem_ + kBodyExtension) && head.file().share(stem_ + kHeadExtension))
        return std::nullopt;
    return fmt::format(
        "The index cannot be kept in {}, so every command builds it again: make room there, or set "
        "XDG_CACHE_HOME.",
        fs::path(stem_).parent_path().string());
}

}  // namespace heapscape::analysis
