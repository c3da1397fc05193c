// The collector's end of the shared memory. The target can write anything there at any time, so every
// length is read once and checked, and a ring that makes no sense is a BrokenRing, never a wild access.
#pragma once

#include <bit>
#include <cstring>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "recorder/probe/protocol.h"
#include "recorder/system/descriptor.h"

namespace heapscape::recorder {

class BrokenRing : public std::runtime_error {
public:
    BrokenRing() : std::runtime_error("the program overwrote the recorder's shared memory") {}
};

class SharedImage {
public:
    // Throws unless the memory is large enough, and sealed against shrinking.
    explicit SharedImage(Descriptor memory);

    // Any thread may call this, even during nextRing().
    probe::ImageHeader& header() const { return *header_; }
    // Lets the program begin; see ImageHeader::admitted.
    void admit() const;
    // Maps the next ring; null if the probe has made no more.
    probe::Ring* nextRing();
    Bytes backedBytes() const;

private:
    void* map(size_t offset, size_t bytes);

    Descriptor memory_;
    size_t size_ = 0;
    std::vector<std::shared_ptr<void>> mappings_;  // the header, then each ring
    probe::ImageHeader* header_ = nullptr;
};

struct Record {
    // The fields of RecordHead that every record has, unpacked.
    struct Head {
        probe::RecordKind kind;
        uint8_t detail;
        uint32_t words;
    };

    Head head;
    const uint64_t* words;
    uint64_t firstWord;

    // Of a record that is not short.
    probe::RecordHead fullHead() const { return std::bit_cast<probe::RecordHead>(firstWord); }
    template <typename Fixed>
    Fixed as() const {
        if (head.words < probe::kWordsIn<Fixed>) throw BrokenRing();
        Fixed fixed;
        std::memcpy(static_cast<void*>(&fixed), words, sizeof fixed);
        return fixed;
    }
    // Reads one field of the fixed part, which is much faster than copying all of it.
    [[gnu::always_inline]] uint64_t wordAt(size_t offset) const {
        if (offset / sizeof(uint64_t) >= head.words) throw BrokenRing();
        return __atomic_load_n(words + offset / sizeof(uint64_t), __ATOMIC_RELAXED);
    }
    uint64_t value() const { return wordAt(offsetof(probe::ValueRecord, value)); }
    template <typename Fixed>
    std::span<const uint64_t> wordsAfter() const {
        if (head.words < probe::kWordsIn<Fixed>) throw BrokenRing();
        return {words + probe::kWordsIn<Fixed>, head.words - probe::kWordsIn<Fixed>};
    }
    template <typename Fixed>
    std::string textAfter() const {
        const auto rest = wordsAfter<Fixed>();
        const auto* text = reinterpret_cast<const char*>(rest.data());
        return {text, strnlen(text, rest.size_bytes())};
    }
};

class RingReader {
public:
    RingReader(probe::Ring& ring, uint32_t index) : ring_(ring), mask_(probe::ringWords(index) - 1) {}

    // Takes in what has been published since.
    void refresh() {
        head_ = ring_.head.load(std::memory_order_acquire);
        if (head_ - position_ > mask_ + 1) throw BrokenRing();
    }
    bool isEmpty() const { return position_ == head_; }
    double fullness() const {
        return static_cast<double>(head_ - position_) / static_cast<double>(mask_ + 1);
    }

    // Moves to the next record, after which stamp() is that record's. False if there is none.
    [[gnu::always_inline]] bool peek(Record& record) {
        using probe::RecordKind;
        for (; position_ != head_; ++position_) {
            const uint64_t* words = ring_.words() + (position_ & mask_);
            const uint64_t word = __atomic_load_n(words, __ATOMIC_RELAXED);
            const RecordKind kind = probe::kindOf(word);
            if (kind == RecordKind::Stamp) {
                stamp_ = probe::StampWord::clock(word, now_);
                continue;
            }
            __builtin_prefetch(words + 96);
            const auto full = std::bit_cast<probe::RecordHead>(word);
            const uint32_t length = kind == RecordKind::ShortRelease      ? 1
                                    : kind == RecordKind::ShortAllocation ? probe::AllocationWord::kWords
                                                                          : full.words;
            if (length - 1 >= probe::kMaxRecordWords || length > head_ - position_) throw BrokenRing();
            record = {{kind, static_cast<uint8_t>(full.detail), length}, words, word};
            return true;
        }
        return false;
    }
    // Stamps are read as the times nearest to this one.
    void setClock(uint64_t now) { now_ = now; }
    uint64_t stamp() const { return stamp_; }
    void lowerStampTo(uint64_t stamp) { stamp_ = stamp; }

    // The record's words may be overwritten from now on.
    void consume(const Record& record) {
        position_ += record.head.words;
        if (position_ - released_ > kReleaseStep) release();
    }
    void release();

    uint64_t lost() const { return ring_.lost.load(std::memory_order_relaxed); }
    bool hasWriter() const;
    // Ask before refresh(): a writer that was gone then has published its last.
    bool writerIsGone() const;
    void offerForReuse() { ring_.use.store(probe::RingUse::Free, std::memory_order_release); }

private:
    static constexpr uint64_t kReleaseStep = 8192;

    probe::Ring& ring_;
    const uint64_t mask_;
    uint64_t head_ = 0;
    uint64_t position_ = 0;
    uint64_t released_ = 0;
    uint64_t stamp_ = 0;
    uint64_t now_ = 0;
};

}  // namespace heapscape::recorder
