// Puts plain values into an index section and takes them out again, in the same order. A type that is
// not trivially copyable lists its members once, for both ways, in `void archive(auto& a) { a(x, y); }`.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "formats/error.h"

namespace heapscape::analysis {

template <typename T>
concept Sequence = requires(T items) {
    items.resize(0);
    items.data();
};

template <typename T>
concept Dictionary = requires {
    typename T::mapped_type;
};

class ArchiveWriter {
public:
    template <typename... Values>
    void operator()(const Values&... values) {
        (write(values), ...);
    }
    std::span<const uint8_t> bytes() const { return bytes_; }

private:
    template <typename T>
    void write(const T& value) {
        if constexpr (std::is_trivially_copyable_v<T>) {
            append(&value, sizeof value);
        } else if constexpr (Dictionary<T>) {
            write(value.size());
            for (const auto& [key, item] : value) (*this)(key, item);
        } else if constexpr (!Sequence<T>) {
            const_cast<T&>(value).archive(*this);
        } else if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
            write(value.size());
            append(value.data(), value.size() * sizeof value[0]);
        } else {
            write(value.size());
            for (const auto& item : value) write(item);
        }
    }
    void append(const void* data, size_t size) {
        if (size == 0) return;
        bytes_.resize(bytes_.size() + size);
        std::memcpy(bytes_.data() + bytes_.size() - size, data, size);
    }

    std::vector<uint8_t> bytes_;
};

class ArchiveReader {
public:
    explicit ArchiveReader(std::vector<uint8_t> bytes) : bytes_(std::move(bytes)) {}

    template <typename... Values>
    void operator()(Values&... values) {
        (read(values), ...);
    }

private:
    template <typename T>
    void read(T& value) {
        if constexpr (std::is_trivially_copyable_v<T>) {
            take(&value, sizeof value);
        } else if constexpr (Dictionary<T>) {
            size_t count = 0;
            read(count);
            for (value.clear(); count > 0; --count) {
                typename T::key_type key{};
                read(key);
                read(value[key]);
            }
        } else if constexpr (!Sequence<T>) {
            value.archive(*this);
        } else {
            size_t count = 0;
            read(count);
            require(count);
            value.resize(count);
            if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
                take(value.data(), count * sizeof value[0]);
            } else {
                for (auto& item : value) read(item);
            }
        }
    }
    void take(void* into, size_t size) {
        require(size);
        if (size != 0) std::memcpy(into, bytes_.data() + position_, size);
        position_ += size;
    }
    void require(size_t size) const {
        if (size > bytes_.size() - position_) throw Error("an index section is too short");
    }

    std::vector<uint8_t> bytes_;
    size_t position_ = 0;
};

}  // namespace heapscape::analysis
