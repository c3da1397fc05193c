// The half of relocation.h that only reads code, and so finds the allocator that a refusal names.

#include <algorithm>
#include <cstring>
#include <optional>

#include "recorder/machine/relocation.h"

namespace heapscape::recorder {

const Bytes kJumpReach{(128 << 20) - 1};

namespace {

constexpr uint32_t kReturn = 0xd65f03c0;

// Without those that do nothing here, such as landing pads.
std::vector<uint32_t> firstInstructions(const FunctionCode& function) {
    std::vector<uint32_t> words(std::min<size_t>(function.bytes.size() / sizeof(uint32_t), 4));
    std::ranges::copy(std::as_bytes(function.bytes.first(words.size() * sizeof(uint32_t))),
                      std::as_writable_bytes(std::span(words)).begin());
    std::erase_if(words, [](uint32_t word) { return (word & 0xfffff01f) == 0xd503201f; });
    return words;
}

// B and BL, which differ in the highest bit.
std::vector<Branch> longBranchesIn(Address start, std::span<const uint8_t> code) {
    std::vector<Branch> branches;
    for (size_t at = 0; at + sizeof(uint32_t) <= code.size(); at += sizeof(uint32_t)) {
        uint32_t word = 0;
        std::memcpy(&word, &code[at], sizeof word);
        if ((word & 0x7c000000) != 0x14000000) continue;
        const int64_t distance = static_cast<int32_t>(word << 6) >> 4;
        branches.push_back({start + Bytes{at}, start + Bytes{at + static_cast<uint64_t>(distance)}});
    }
    return branches;
}

}  // namespace

std::vector<Address> branchTargets(const FunctionCode& function) {
    std::vector<Address> targets;
    for (const Branch branch : longBranchesIn(function.entry, function.bytes)) targets.push_back(branch.to);
    return targets;
}

bool onlyJumps(const FunctionCode& function) {
    const std::vector<uint32_t> words = firstInstructions(function);
    return !words.empty() && (words[0] & 0xfc000000) == 0x14000000;
}

// MOVZ into w0 or x0.
uint64_t constantReturnedBy(const FunctionCode& function) {
    const std::vector<uint32_t> words = firstInstructions(function);
    return words.size() >= 2 && (words[0] & 0x7fe0001f) == 0x52800000 && words[1] == kReturn
               ? words[0] >> 5 & 0xffff
               : 0;
}

std::vector<Branch> branchesTo(std::span<const Address> targets, Address start,
                               std::span<const uint8_t> code) {
    std::vector<Branch> branches = longBranchesIn(start, code);
    std::erase_if(branches, [&](Branch branch) { return !std::ranges::binary_search(targets, branch.to); });
    return branches;
}

// GCC does not split functions here.
std::vector<Address> possibleFarJumps(const FunctionCode&) {
    return {};
}

}  // namespace heapscape::recorder
