#include "analysis/index/section_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <cstring>
#include <utility>

#include "formats/error.h"
#include "formats/temporary.h"

namespace heapscape::analysis {
namespace {

// zstd cannot expand its input by more than this, so a larger claim is damage.
constexpr uint64_t kMaxExpansion = 1 << 16;

// Valid until the thread's next call.
std::span<const uint8_t> compress(std::span<const uint8_t> bytes, Packing packing) {
    thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                    ZSTD_freeCCtx);
    thread_local std::vector<uint8_t> packed;
    if (!context) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, static_cast<int>(packing));
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
    packed.resize(std::max(packed.size(), ZSTD_compressBound(bytes.size())));
    const size_t size =
        ZSTD_compress2(context.get(), packed.data(), packed.size(), bytes.data(), bytes.size());
    if (ZSTD_isError(size) != 0) throw std::bad_alloc();
    return std::span(packed).first(size);
}

bool decompress(std::span<const uint8_t> packed, std::span<uint8_t> bytes) {
    thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                    ZSTD_freeDCtx);
    if (!context) throw std::bad_alloc();
    return ZSTD_decompressDCtx(context.get(), bytes.data(), bytes.size(), packed.data(), packed.size()) ==
           bytes.size();
}

bool writeAt(int descriptor, std::span<const uint8_t> bytes, uint64_t offset) {
    while (!bytes.empty()) {
        const ssize_t count = pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) return false;
        bytes = bytes.subspan(static_cast<size_t>(count));
        offset += static_cast<uint64_t>(count);
    }
    return true;
}

// An empty name stands for memory.
int openUnnamed(const std::string& folder) {
    return folder.empty() ? memfd_create("heapscape-index", MFD_CLOEXEC)
                          : ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
}

bool copyRange(int from, uint64_t offset, uint64_t size, int to) {
    for (auto next = static_cast<off_t>(offset); static_cast<uint64_t>(next) < offset + size;) {
        if (sendfile(to, from, &next, offset + size - static_cast<uint64_t>(next)) <= 0) return false;
    }
    return true;
}

// A file without a name cannot replace another at once, so it gets a name of its own first.
bool giveName(int descriptor, const std::filesystem::path& path) {
    const std::string self = fmt::format("/proc/self/fd/{}", descriptor);
    const std::string draft = fmt::format("{}.{}", path.string(), gettid());
    unlink(draft.c_str());
    const bool named = linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft.c_str(), AT_SYMLINK_FOLLOW) == 0 &&
                       rename(draft.c_str(), path.c_str()) == 0;
    if (!named) unlink(draft.c_str());
    return named;
}

std::vector<std::string> lastResorts() {
    return {"", "/tmp", temporaryParent()};
}

}  // namespace

SectionFile::SectionFile(const std::filesystem::path& folder) : places_(lastResorts()) {
    if (!folder.empty()) places_.push_back(folder);
    moveToNextPlace();
}

SectionFile::SectionFile(int shared, std::filesystem::path path, uint64_t size)
    : shared_(shared), path_(std::move(path)), sharedSize_(size), size_(size), places_(lastResorts()) {
    places_.push_back(path_.parent_path());
}

std::unique_ptr<SectionFile> SectionFile::open(const std::filesystem::path& path) {
    int descriptor = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
    const bool locked = descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) == 0;
    const bool refused = descriptor >= 0 && !locked && errno == EWOULDBLOCK;
    if (descriptor < 0) descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return nullptr;
    struct stat status {};
    if (fstat(descriptor, &status) != 0 || status.st_uid != geteuid()) {
        close(descriptor);
        return nullptr;
    }
    futimens(descriptor, nullptr);  // the cache drops what was used longest ago
    std::unique_ptr<SectionFile> file(
        new SectionFile(descriptor, path, static_cast<uint64_t>(status.st_size)));
    file->locked_ = locked;
    file->lockRefused_ = refused;
    return file;
}

SectionFile::~SectionFile() {
    unlock();
    for (const int descriptor : {shared_, own_}) {
        if (descriptor >= 0) close(descriptor);
    }
}

Section SectionFile::append(std::span<const uint8_t> bytes, Packing packing) {
    const std::span<const uint8_t> packed = compress(bytes, packing);
    return {write(packed), packed.size(), bytes.size()};
}

std::vector<uint8_t> SectionFile::read(const Section& section) const {
    if (section.packedSize <= size() && section.size / kMaxExpansion <= section.packedSize) {
        std::vector<uint8_t> packed(section.packedSize);
        if (readAt(section.offset, packed) &&
            ZSTD_getFrameContentSize(packed.data(), packed.size()) == section.size) {
            std::vector<uint8_t> bytes(section.size);
            if (decompress(packed, bytes)) return bytes;
        }
    }
    const std::lock_guard lock(mutex_);
    unlink(path_.c_str());
    throw Error(path_, "the cached index was damaged, and has been removed", "run the command again");
}

uint64_t SectionFile::write(std::span<const uint8_t> bytes) {
    const std::lock_guard lock(mutex_);
    while (
        !(locked_ ? writeAt(shared_, bytes, size_) : own_ >= 0 && writeAt(own_, bytes, size_ - sharedSize_)))
        moveToNextPlace();
    return std::exchange(size_, size_ + bytes.size());
}

bool SectionFile::readAt(uint64_t offset, std::span<uint8_t> bytes) const {
    const std::lock_guard lock(mutex_);
    const bool isOwn = own_ >= 0 && offset >= sharedSize_;
    return pread(isOwn ? own_ : shared_, bytes.data(), bytes.size(),
                 static_cast<off_t>(isOwn ? offset - sharedSize_ : offset)) == std::ssize(bytes);
}

uint64_t SectionFile::size() const {
    const std::lock_guard lock(mutex_);
    return size_;
}

// The lock's holder may have added to the file since it was opened, so its size is asked for again.
bool SectionFile::cutTo(uint64_t size) {
    const std::lock_guard lock(mutex_);
    struct stat status {};
    if (fstat(shared_, &status) != 0 || static_cast<uint64_t>(status.st_size) < size) return false;
    size_ = sharedSize_ = size;
    return !locked_ || ftruncate(shared_, static_cast<off_t>(size)) == 0;
}

bool SectionFile::belongsToAnother() const {
    const std::lock_guard lock(mutex_);
    struct stat status {};
    return lockRefused_ || (shared_ >= 0 && fstat(shared_, &status) == 0 && status.st_nlink == 0);
}

bool SectionFile::share(const std::filesystem::path& path) {
    const std::lock_guard lock(mutex_);
    if (shared_ < 0) {
        // Locked before anybody can see it, so that nobody cuts it to the size of its forerunner.
        flock(own_, LOCK_EX | LOCK_NB);
        if (!giveName(own_, path)) return false;
        shared_ = std::exchange(own_, -1);
        path_ = path;
        locked_ = true;
        places_.push_back(path.parent_path());
    }
    if (locked_) sharedSize_ = size_;
    return locked_;
}

void SectionFile::withdraw() {
    const std::lock_guard lock(mutex_);
    if (locked_ && size_ != sharedSize_) moveToNextPlace();
    unlock();
}

void SectionFile::moveToNextPlace() {
    for (; !places_.empty(); places_.pop_back()) {
        const int next = openUnnamed(places_.back());
        if (next < 0) continue;
        if (!copyRange(locked_ ? shared_ : own_, locked_ ? sharedSize_ : 0, size_ - sharedSize_, next)) {
            close(next);
            continue;
        }
        if (own_ >= 0) close(own_);
        own_ = next;
        places_.pop_back();
        return unlock();
    }
    throw Error("the index cannot be written", std::strerror(errno),
                "set XDG_CACHE_HOME to a folder with more room");
}

void SectionFile::unlock() {
    if (!std::exchange(locked_, false)) return;
    // If this fails, the next holder of the lock cuts the file.
    if (size_ != sharedSize_) std::ignore = ftruncate(shared_, static_cast<off_t>(sharedSize_));
    flock(shared_, LOCK_UN);
}

}  // namespace heapscape::analysis
