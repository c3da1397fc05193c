#include "analysis/sites/wrappers.h"

#include <cmath>
#include <map>

#include "analysis/index/stack_profile.h"

namespace heapscape::analysis {
namespace {

constexpr int kMaxChain = 3;  // of lines with a single caller
// How many callers make a wrapper, for the innermost one and for one that calls it.
constexpr std::array<size_t, 2> kLeastCallers = {2, 4};

// What the blocks that come through one caller have in common.
struct Behaviour {
    double samples = 0;
    double neverFreed = 0;
    double logSizes = 0;
    double logSizeSquares = 0;

    void add(const StackProfile& profile) {
        samples += static_cast<double>(profile.samples);
        neverFreed += static_cast<double>(profile.neverFreed);
        logSizes += profile.logSizes;
        logSizeSquares += profile.logSizeSquares;
    }
    double squaresAboutMean() const { return std::max(logSizeSquares - logSizes * logSizes / samples, 0.0); }
};

// Whether two callers differ, by more than chance, in the mean of `sum`.
bool differ(const std::vector<Behaviour>& callers, double Behaviour::*sum, double variance) {
    constexpr double kLeastDifference = 0.25;  // of a doubling in size, or of the share that is kept
    double highestFloor = -HUGE_VAL;
    double lowestCeiling = HUGE_VAL;
    for (const Behaviour& caller : callers) {
        const double error = 2 * std::sqrt(variance / caller.samples);
        highestFloor = std::max(highestFloor, caller.*sum / caller.samples - error);
        lowestCeiling = std::min(lowestCeiling, caller.*sum / caller.samples + error);
    }
    return highestFloor - lowestCeiling > kLeastDifference;
}

bool callersDecide(const std::vector<Behaviour>& callers) {
    double squares = 0;
    double freedom = 0;
    for (const Behaviour& caller : callers) {
        squares += caller.squaresAboutMean();
        freedom += caller.samples - 1;
    }
    constexpr double kCoinVariance = 0.25;
    return differ(callers, &Behaviour::logSizes, squares / std::max(freedom, 1.0)) ||
           differ(callers, &Behaviour::neverFreed, kCoinVariance);
}

class WrapperSearch {
public:
    WrapperSearch(const Stacks& stacks, const LineTable& lines) : stacks_(stacks), lines_(lines) {}

    std::set<SiteId> run(const std::vector<StackProfile>& profiles) && {
        std::map<SiteId, std::vector<Cursor>> byPlace;
        for (const StackProfile& profile : profiles) {
            Cursor cursor{&profile, profile.stack, 0};
            if (const Place* place = skipNamed(cursor)) byPlace[place->site].push_back(cursor);
        }
        for (const auto& [place, cursors] : byPlace) examine(cursors, 0, 0);
        return std::move(wrappers_);
    }

private:
    using Place = LineTable::Line;
    // A position on the way out along a stack.
    struct Cursor {
        const StackProfile* profile;
        StackId stack;
        uint32_t line;
    };

    // Moves outwards past the wrappers by name, to a line of the user's; null if anything else comes first.
    const Place* skipNamed(Cursor& cursor) const {
        for (; cursor.stack > StackId::CutShort;
             cursor = {cursor.profile, stacks_.node(cursor.stack).parent, 0}) {
            const std::span<const Place> places = lines_.of(stacks_.node(cursor.stack).frame);
            for (; cursor.line < places.size(); ++cursor.line) {
                const Place& place = places[cursor.line];
                if (place.role < LineRole::Runtime)
                    return place.role == LineRole::Own && !place.isScript ? &place : nullptr;
            }
        }
        return nullptr;
    }

    template <typename Key>
    static std::vector<Behaviour> behavioursOf(const std::map<Key, std::vector<Cursor>>& callers) {
        std::vector<Behaviour> behaviours;
        for (const auto& [key, through] : callers) {
            behaviours.emplace_back();
            for (const Cursor& cursor : through) behaviours.back().add(*cursor.profile);
        }
        return behaviours;
    }

    // The cursors are all in one function. Whether its lines decide as different callers would.
    bool linesDecide(const std::vector<Cursor>& cursors) {
        std::map<SiteId, std::vector<Cursor>> byLine;
        for (Cursor cursor : cursors) byLine[skipNamed(cursor)->site].push_back(cursor);
        return byLine.size() > 1 && callersDecide(behavioursOf(byLine));
    }

    // The cursors are all in one function. Marks their places if that is a wrapper.
    bool examine(const std::vector<Cursor>& cursors, int chain, size_t level) {
        std::map<uint32_t, std::vector<Cursor>> byCaller;
        for (Cursor cursor : cursors) {
            ++cursor.line;
            if (const Place* caller = skipNamed(cursor)) byCaller[caller->function].push_back(cursor);
        }
        if (byCaller.size() == 1) {
            const std::vector<Cursor>& through = byCaller.begin()->second;
            const bool leadsToWrapper = chain < kMaxChain && examine(through, chain + 1, level);
            if (!leadsToWrapper && (chain != 0 || !linesDecide(through))) return false;
        } else {
            const std::vector<Behaviour> callers = behavioursOf(byCaller);
            Cursor first = cursors.front();
            const bool byName = callers.size() > 1 && skipNamed(first)->soundsLikeAllocator;
            if (!byName && (callers.size() < kLeastCallers[level] || !callersDecide(callers))) return false;
            for (const auto& [function, through] : byCaller) {
                if (level + 1 < kLeastCallers.size()) examine(through, kMaxChain, level + 1);
            }
        }
        for (Cursor cursor : cursors) wrappers_.insert(skipNamed(cursor)->site);
        return true;
    }

    const Stacks& stacks_;
    const LineTable& lines_;
    std::set<SiteId> wrappers_;
};

}  // namespace

std::set<SiteId> findWrappers(const Stacks& stacks, const LineTable& lines,
                              const std::vector<StackProfile>& profiles) {
    return WrapperSearch(stacks, lines).run(profiles);
}

}  // namespace heapscape::analysis
