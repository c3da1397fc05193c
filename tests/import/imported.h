// Imports bytes through a real trace file, and replays what was stored on a naive heap.
#pragma once

#include <gtest/gtest.h>

#include "formats/import/import.h"
#include "formats/store/trace_reader.h"
#include "tests/support/process.h"

namespace heapscape::testing {

// Allocations, frees, bytes allocated, peak live bytes, live blocks and live bytes at the end, unknown frees.
using Figures = std::array<uint64_t, 7>;
constexpr Figures kBasic = {11, 8, 209564, 204296, 3, 3664, 0};

struct ImportedStream {
    StreamInfo info;
    std::vector<Event> events;
    std::vector<Nanoseconds> times;
    std::vector<ThreadInfo> threads;
    Figures figures{};
};

struct Imported {
    ImportSummary summary;
    Stacks stacks;
    std::vector<ImportedStream> streams;

    const ImportedStream& only() const;
    bool warns(const std::string& part) const;
};

std::string sample(const std::string& name);
// Fails the test if an address is live twice.
Imported readTrace(const std::string& path);
Imported importBytes(const std::string& bytes, const std::string& format = {});
// The message with which the bytes are refused; empty if they are not.
std::string refusal(const std::string& bytes);
std::string replaced(std::string text, const std::string& from, const std::string& to);

}  // namespace heapscape::testing

#define EXPECT_CONTAINS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)
