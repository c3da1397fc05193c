#include "analysis/index/index_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <cstdlib>

#include "analysis/index/archive.h"

namespace heapscape::analysis {
namespace {

constexpr uint64_t kMagic = 0x7865646e69736821;
// zstd cannot expand its input by more than this, so a larger claim is damage.
constexpr uint64_t kMaxExpansion = 1 << 16;

std::vector<uint8_t> compress(std::span<const uint8_t> bytes) {
    thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                    ZSTD_freeCCtx);
    if (!context) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
    std::vector<uint8_t> packed(ZSTD_compressBound(bytes.size()));
    const size_t size =
        ZSTD_compress2(context.get(), packed.data(), packed.size(), bytes.data(), bytes.size());
    if (ZSTD_isError(size) != 0) throw std::bad_alloc();
    packed.resize(size);
    return packed;
}

void writeAt(int descriptor, const void* data, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = pwrite(descriptor, static_cast<const char*>(data) + done, size - done,
                                     static_cast<off_t>(offset + done));
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) {
            throw Error("the index cannot be written", std::strerror(errno),
                        "set XDG_CACHE_HOME to a folder with more room");
        }
        done += static_cast<size_t>(count);
    }
}

bool readAt(int descriptor, void* data, size_t size, uint64_t offset) {
    return pread(descriptor, data, size, static_cast<off_t>(offset)) == static_cast<ssize_t>(size);
}

int openUnnamed(const char* folder) {
    return folder == nullptr ? -1 : ::open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
}

}  // namespace

std::unique_ptr<IndexFile> IndexFile::create(const std::filesystem::path& folder) {
    int descriptor = -1;
    for (const char* place :
         std::initializer_list<const char*>{folder.c_str(), std::getenv("TMPDIR"), "/tmp"}) {
        if (descriptor < 0) descriptor = openUnnamed(place);
    }
    if (descriptor < 0) descriptor = memfd_create("heapscape-index", MFD_CLOEXEC);
    if (descriptor < 0)
        throw Error("the index cannot be made", std::strerror(errno),
                    "set XDG_CACHE_HOME to a folder that can be written");
    return std::unique_ptr<IndexFile>(new IndexFile(descriptor, {}));
}

std::unique_ptr<IndexFile> IndexFile::open(const std::filesystem::path& path) {
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return nullptr;
    std::unique_ptr<IndexFile> index(new IndexFile(descriptor, path));
    struct stat status {};
    Footer footer;
    if (fstat(descriptor, &status) != 0 || status.st_uid != geteuid()) return nullptr;
    index->end_ = static_cast<uint64_t>(status.st_size);
    if (!readAt(descriptor, &footer, sizeof footer, index->end_ - sizeof footer) || footer.magic != kMagic)
        return nullptr;
    try {
        std::vector<std::string> names;
        std::vector<Section> sections;
        ArchiveReader(index->read(footer.contents))(names, sections);
        for (size_t i = 0; i < names.size(); ++i) index->sections_[names[i]] = sections.at(i);
    } catch (const Error&) {
        return nullptr;
    }
    futimens(descriptor, nullptr);  // the cache drops the indexes that were used longest ago
    return index;
}

IndexFile::~IndexFile() {
    close(descriptor_);
}

void IndexFile::put(const std::string& name, std::span<const uint8_t> bytes) {
    const Section section = append(bytes);
    const std::lock_guard lock(mutex_);
    sections_[name] = section;
}

bool IndexFile::has(const std::string& name) const {
    const std::lock_guard lock(mutex_);
    return sections_.contains(name);
}

std::vector<uint8_t> IndexFile::get(const std::string& name) const {
    std::unique_lock lock(mutex_);
    const auto found = sections_.find(name);
    if (found == sections_.end()) throw Error("the index has no section " + name);
    const Section section = found->second;
    lock.unlock();
    return read(section);
}

uint64_t IndexFile::bytesOnDisk() const {
    const std::lock_guard lock(mutex_);
    return end_;
}

bool IndexFile::publish(const std::filesystem::path& path) {
    std::vector<std::string> names;
    std::vector<Section> sections;
    for (const auto& [name, section] : sections_) {
        names.push_back(name);
        sections.push_back(section);
    }
    ArchiveWriter contents;
    contents(names, sections);
    const Footer footer{append(contents.bytes()), kMagic};
    writeAt(descriptor_, &footer, sizeof footer, end_);
    end_ += sizeof footer;

    unlink(path.c_str());
    const std::string self = "/proc/self/fd/" + std::to_string(descriptor_);
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) != 0) return false;
    path_ = path;
    return true;
}

IndexFile::Section IndexFile::append(std::span<const uint8_t> bytes) {
    const std::vector<uint8_t> packed = compress(bytes);
    std::unique_lock lock(mutex_);
    const Section section{end_, packed.size(), bytes.size()};
    end_ += packed.size();
    lock.unlock();
    writeAt(descriptor_, packed.data(), packed.size(), section.offset);
    return section;
}

std::vector<uint8_t> IndexFile::read(const Section& section) const {
    if (section.packedSize <= bytesOnDisk() && section.size / kMaxExpansion <= section.packedSize) {
        std::vector<uint8_t> packed(section.packedSize);
        if (readAt(descriptor_, packed.data(), packed.size(), section.offset) &&
            ZSTD_getFrameContentSize(packed.data(), packed.size()) == section.size) {
            std::vector<uint8_t> bytes(section.size);
            if (ZSTD_decompress(bytes.data(), bytes.size(), packed.data(), packed.size()) == bytes.size())
                return bytes;
        }
    }
    unlink(path_.c_str());
    throw Error(path_, "the cached index was damaged, and has been removed", "run the command again");
}

}  // namespace heapscape::analysis
