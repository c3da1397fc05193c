// What the map's colours stand for. The colours themselves are the painter's business.
#pragma once

#include <array>
#include <cmath>

#include "analysis/map/heap_map.h"
#include "analysis/sites/query.h"

namespace heapscape::map {

enum class Colouring : uint8_t { Fullness, Residency, Arena, Thread, SizeClass, Age, Site };

// As --colour takes them, in the order of the enum.
constexpr std::array<const char*, 7> kColouringNames = {"fullness", "residency", "arena", "thread",
                                                        "size",     "age",       "site"};

// The eye tells about this many colours apart. Arenas and threads beyond them take the colours in turn.
constexpr size_t kHues = 8;

struct Category {
    std::string name;
    // Below kHues, one of the distinct colours. The two after those are for leftovers and the unknown.
    size_t hue = 0;
};
constexpr size_t kOtherHue = kHues;
constexpr size_t kUnknownHue = kHues + 1;

// Whether a block meets the filter.
enum class Light : uint8_t {
    No,
    Perhaps,  // it has no stack, and its caller is that of blocks whose stacks meet the filter
    Yes,
};

// Its functions keep caches, so each copy is for one thread.
struct Classifier {
    Colouring colouring = Colouring::Fullness;
    std::vector<Category> categories{};  // empty where the colours form a scale
    std::function<size_t(const analysis::LiveBlock&)> categoryOf{};
    // Gets the event that released the block too, if that is in view. Null if there is no filter.
    std::function<Light(const analysis::LiveBlock&, std::optional<EventNumber>)> lights{};
    // That a block whose light is Perhaps meets the filter. Null if that is not known.
    std::function<double(const analysis::LiveBlock&)> chanceOf{};

    bool needsBlocks() const { return colouring > Colouring::Residency || lights; }
};

// Those that hold and pin most at `at`, in the order of their hues. It costs a census.
std::vector<analysis::SiteId> mainSites(const analysis::Sites& sites, Instant at,
                                        const analysis::Progress& progress);

// Colouring::Site names the mainSites(). A block without a stack takes the likeliest of them.
Classifier classifierFor(const HeapMap& map, Colouring colouring, Instant at,
                         const analysis::Progress& progress);

// Makes the classifier light the blocks that meet `filter`. A block that is live at `at` is as old as it is
// then, as in analysis::ask(); any other is as old as it gets.
void addFilter(Classifier& classifier, const HeapMap& map, const analysis::BlockFilter& filter, Instant at);

// Gives the blocks in doubt their chances, by those of `at` that have a stack. It costs a census, unless the
// filter leaves no doubt.
void addChances(Classifier& classifier, const HeapMap& map, const analysis::BlockFilter& filter, Instant at,
                const analysis::Progress& progress);

// The hue of an arena or thread among the timeline's groups, the same in every picture.
size_t hueOfGroup(const analysis::Heap& heap, analysis::GroupId group);

// An age, as a share of the whole stream, on a scale that spreads the young out.
inline uint8_t ageKey(double share) {
    return static_cast<uint8_t>(255 * std::cbrt(std::clamp(share, 0.0, 1.0)));
}

}  // namespace heapscape::map
