// Varints and their relatives. A reader never passes the end of its input: it throws Damage instead.
#pragma once

#include <bit>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "formats/codec/segment.h"
#include "formats/error.h"

namespace heapscape {

constexpr size_t kMaxVarintBytes = 10;

// A difference modulo 2^64, folded so that it is small when it is near zero on either side.
constexpr uint64_t zigzag(uint64_t difference) {
    return (difference << 1) ^ (0 - (difference >> 63));
}
constexpr uint64_t unzigzag(uint64_t folded) {
    return (folded >> 1) ^ (0 - (folded & 1));
}

class ByteWriter {
public:
    // The put functions are unchecked, for the encoder's sake: make room first.
    void makeRoom(size_t bytes) {
        if (size_ + bytes > buffer_.size()) buffer_.resize(std::max(size_ + bytes, 2 * buffer_.size()));
    }
    void putByte(uint8_t byte) { buffer_[size_++] = byte; }
    void putVarint(uint64_t value) {
        for (; value >= 0x80; value >>= 7) putByte(static_cast<uint8_t>(value | 0x80));
        putByte(static_cast<uint8_t>(value));
    }
    // The lowest `count` bytes of the word, the least significant first. Needs room for all eight.
    void putBytes(uint64_t word, size_t count) {
        static_assert(std::endian::native == std::endian::little);
        std::memcpy(&buffer_[size_], &word, sizeof word);
        size_ += count;
    }

    void varint(uint64_t value) {
        makeRoom(kMaxVarintBytes);
        putVarint(value);
    }
    void text(std::string_view text) {
        varint(text.size());
        makeRoom(text.size());
        for (const char letter : text) putByte(static_cast<uint8_t>(letter));
    }

    std::span<const uint8_t> bytes() const {
        return {reinterpret_cast<const uint8_t*>(buffer_.data()), size_};
    }
    void clear() { size_ = 0; }

private:
    // After a store of a uint8_t, which may alias anything, the encoder would reload all its state.
    std::vector<char8_t> buffer_;
    size_t size_ = 0;
};

class ByteReader {
public:
    ByteReader() = default;
    explicit ByteReader(std::span<const uint8_t> bytes)
        : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

    bool atEnd() const { return next_ == end_; }
    uint8_t peek() const {
        if (atEnd()) fail("a column ends early");
        return *next_;
    }
    uint8_t byte() {
        const uint8_t byte = peek();
        ++next_;
        return byte;
    }
    // The counterpart of putBytes(), for 1 to 8 bytes.
    uint64_t word(size_t count) {
        uint64_t word = 0;
        const bool isFarFromEnd = static_cast<size_t>(end_ - next_) >= sizeof word;
        const uint8_t* bytes = take(count).data();
        if (isFarFromEnd) {
            std::memcpy(&word, bytes, sizeof word);
        } else {
            std::memcpy(&word, bytes, count);
        }
        return word & UINT64_MAX >> 8 * (sizeof word - count);
    }
    uint64_t varint() {
        const uint8_t first = byte();
        if (first < 0x80) return first;
        uint64_t value = first & 0x7fU;
        for (unsigned shift = 7; shift < 64; shift += 7) {
            const uint8_t next = byte();
            value |= uint64_t{next & 0x7fU} << shift;
            if (next < 0x80) return value;
        }
        fail("a number is too long");
    }
    template <typename Id>
    Id id() {
        const uint64_t value = varint();
        if (raw(static_cast<Id>(value)) != value) fail("an id is out of range");
        return static_cast<Id>(value);
    }
    std::span<const uint8_t> take(uint64_t count) {
        if (count > static_cast<uint64_t>(end_ - next_)) fail("a length runs past the end");
        next_ += count;
        return {next_ - count, count};
    }
    std::string text() {
        const auto bytes = take(varint());
        return {bytes.begin(), bytes.end()};
    }

    [[noreturn, gnu::cold, gnu::noinline]] static void fail(const char* cause) { throw Damage(cause); }

private:
    const uint8_t* next_ = nullptr;
    const uint8_t* end_ = nullptr;
};

}  // namespace heapscape
