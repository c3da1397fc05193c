#include "analysis/explain/finding.h"

#include <array>

namespace heapscape::analysis {
namespace {

struct CauseRow {
    const char* name;
    VerdictKind verdict;
};

constexpr auto kCauses = std::to_array<CauseRow>({
    {"live-growth", VerdictKind::Growth},
    {"burst", VerdictKind::Growth},
    {"copied-after-fork", VerdictKind::Growth},
    {"unreachable", VerdictKind::Growth},
    {"pinned-holes", VerdictKind::Fragmentation},
    {"padding", VerdictKind::Fragmentation},
    {"heap-top", VerdictKind::Retention},
    {"moved-threshold", VerdictKind::Retention},
    {"arena-peaks", VerdictKind::Retention},
    {"unreusable-gaps", VerdictKind::Retention},
    {"unpurged", VerdictKind::Retention},
    {"lazily-freed", VerdictKind::Retention},
    {"huge-pages", VerdictKind::Retention},
    {"own-mappings", VerdictKind::OutsideMalloc},
    {"shared-mappings", VerdictKind::OutsideMalloc},
    {"thread-stacks", VerdictKind::OutsideMalloc},
    {"unseen-allocator", VerdictKind::OutsideMalloc},
});
static_assert(kCauses.size() == raw(Cause::Count));

}  // namespace

std::string_view nameOf(VerdictKind kind) {
    constexpr std::array kNames = {"healthy", "growth", "fragmentation", "retention", "outside-malloc"};
    return kNames.at(raw(kind));
}

std::string_view nameOf(Cause cause) {
    return kCauses.at(raw(cause)).name;
}

VerdictKind verdictOf(Cause cause) {
    return kCauses.at(raw(cause)).verdict;
}

}  // namespace heapscape::analysis
