#include "formats/import/byte_source.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "formats/error.h"

namespace heapscape::importing {
namespace {

constexpr size_t kReadBytes = size_t{64} << 10;

class FileSource : public ByteSource {
public:
    explicit FileSource(const std::filesystem::path& path)
        : path_(path),
          descriptor_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
        if (descriptor_ < 0) throw failure();
    }
    ~FileSource() override { close(descriptor_); }

    size_t read(char* into, size_t capacity) override {
        const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_, into, capacity));
        if (count < 0) throw failure();
        return static_cast<size_t>(count);
    }

private:
    Error failure() const {
        return {path_, fmt::format("cannot read it ({})", std::strerror(errno)),
                "give the name of a file that you can read"};
    }

    std::filesystem::path path_;
    int descriptor_;
};

class MemorySource : public ByteSource {
public:
    explicit MemorySource(std::string_view bytes) : bytes_(bytes) {}

    size_t read(char* into, size_t capacity) override {
        const size_t count = bytes_.copy(into, capacity);
        bytes_.remove_prefix(count);
        return count;
    }

private:
    std::string_view bytes_;
};

}  // namespace

std::unique_ptr<ByteSource> openFile(const std::filesystem::path& path) {
    return std::make_unique<FileSource>(path);
}

std::unique_ptr<ByteSource> openMemory(std::string_view bytes) {
    return std::make_unique<MemorySource>(bytes);
}

Input::Input(std::string name, std::unique_ptr<ByteSource> source)
    : name_(std::move(name)), source_(std::move(source)) {}

void Input::fill(size_t count) {
    if (ended_) return;
    std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    end_ -= begin_;
    begin_ = 0;
    while (end_ < count && !ended_) {
        if (buffer_.size() < end_ + kReadBytes) buffer_.resize(end_ + kReadBytes);
        const size_t added = source_->read(buffer_.data() + end_, buffer_.size() - end_);
        end_ += added;
        ended_ = added == 0;
    }
}

}  // namespace heapscape::importing
