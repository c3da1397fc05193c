// The bytes of a foreign file, however they arrive: from a file or a pipe, compressed or in UTF-16.
// Each wrapping is told from its first bytes and undone as a stream; nothing is ever read twice.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace heapscape::importing {

class ByteSource {
public:
    virtual ~ByteSource() = default;
    // Returns 0 only at the end. Throws Error.
    virtual size_t read(char* into, size_t capacity) = 0;
    // After the end: whether a compressed stream stopped before its own end mark.
    virtual bool wasCutOff() const { return false; }
};

// "-" is standard input.
std::unique_ptr<ByteSource> openFile(const std::filesystem::path& path);
// The bytes must outlive the source.
std::unique_ptr<ByteSource> openMemory(std::string_view bytes);

// A source with look-ahead.
class Input {
public:
    Input(std::string name, std::unique_ptr<ByteSource> source);

    const std::string& name() const { return name_; }
    // Everything that is buffered, which is at least `count` bytes unless the input ends first.
    // The view lasts until the next peek().
    std::string_view peek(size_t count) {
        if (end_ - begin_ < count) fill(count);
        return {buffer_.data() + begin_, end_ - begin_};
    }
    void skip(size_t count) {
        begin_ += count;
        position_ += count;
    }
    uint64_t position() const { return position_; }
    bool wasCutOff() const { return source_->wasCutOff(); }

private:
    void fill(size_t count);

    std::string name_;
    std::unique_ptr<ByteSource> source_;
    std::string buffer_;
    size_t begin_ = 0;
    size_t end_ = 0;
    uint64_t position_ = 0;
    bool ended_ = false;
};

// Undoes gzip and zstd. Refuses other archives by name.
Input decompressed(Input input);
// UTF-8 without a byte-order mark, with "\n" for every kind of line end.
Input plainText(Input input);

}  // namespace heapscape::importing
