// A site is the line of the user's own code that asked for memory: the innermost line of a stack that is in
// no library, no interpreter and no wrapper of malloc. All that is allocated below it counts as its own.
// A stack without such a line has the innermost named function of a library as its site, a script's by
// choice.
//
// Whose code a line is follows from that line alone (line_roles.h). Only among the user's own lines does the
// data say which are wrappers (wrappers.h), so heaps that are compared or added up must agree on those.
#pragma once

#include <set>

#include "analysis/heap/heap.h"

namespace heapscape::analysis {

// Where a block came from. Every recorded block has a caller; only some have a stack.
struct Origin {
    FrameId caller = FrameId::None;
    StackId stack = StackId::None;

    constexpr auto operator<=>(const Origin&) const = default;
    constexpr uint64_t key() const { return uint64_t{raw(caller)} << 32 | raw(stack); }
};

struct SiteId {
    FrameId frame = FrameId::None;
    uint32_t line = 0;  // which of Stacks::linesOf(frame), since wrappers may be inlined

    constexpr auto operator<=>(const SiteId&) const = default;
};

// Safe to use from several threads. It must not outlive the heap.
class Sites {
public:
    // Functions whose names contain one of `skipFrames` count as wrappers too.
    explicit Sites(const Heap& heap, const std::vector<std::string>& skipFrames = {});
    // With these functions as the user's wrappers, in place of those that the heap's data shows.
    Sites(const Heap& heap, const std::vector<std::string>& skipFrames,
          const std::set<std::string>& wrappers);
    // For another heap of the same trace, at no cost. The two have the same sites.
    Sites(const Heap& heap, const Sites& like);

    // A block without a stack has only the lines of its caller to choose from.
    SiteId siteOf(Origin origin) const;
    // The user's line, and no wrapper's.
    bool isOwn(SiteId site) const;
    // Of malloc, or a language's standard library. As a site, it stands for callers that are unknown.
    bool isWrapper(SiteId site) const;
    SourceLine lineOf(SiteId site) const;
    // Innermost first, with inlined functions, from the site outwards.
    std::vector<SourceLine> linesFromSite(Origin origin) const;
    // As linesFromSite, but each for lineOf().
    std::vector<SiteId> pathFromSite(Origin origin) const;
    // The outermost line below the site that is a library's: what the user's line called.
    std::optional<SiteId> libraryBelow(Origin origin) const;

    const Heap& heap() const { return heap_; }
    const std::vector<std::string>& skipFrames() const;
    // The functions in which the data showed a wrapper.
    std::set<std::string> wrapperFunctions() const;

private:
    class Choices;

    const Heap& heap_;
    std::shared_ptr<const Choices> choices_;
};

}  // namespace heapscape::analysis
