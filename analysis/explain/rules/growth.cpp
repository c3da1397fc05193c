// Live data that keeps growing: the sites that gained between the start of the rise and now.
//
// It is the bytes asked for that grow, or else only their resident part. A vector that doubles asks for more
// ever more rarely, and a large reservation never does, but both take pages as steadily as a leak.
#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/explain/rules/rules.h"
#include "analysis/explain/unseen.h"
#include "analysis/heap/sample_fit.h"
#include "analysis/sites/resident_sites.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kMostSites = 3;
constexpr double kLeastShareOfGain = 0.2;
constexpr Bytes kLeastResidentRise = mebibytes(4);
// A collector that runs late lets this much pile up in a healthy program.
constexpr Bytes kMostGarbage = mebibytes(24);

struct Gain {
    SiteCost site;
    double now = 0;
    double bytes = 0;

    // A site that gains this much has been gaining all along. One that gains less has a steady part too.
    double blame() const { return bytes >= now / 5 ? now : bytes; }
};

class Growth {
public:
    Growth(const Facts& facts, const Rise& rise, bool isOfPages)
        : facts_(facts), rise_(rise), isOfPages_(isOfPages), gains_(findGains()) {
        for (const Gain& gain : gains_) gained_ += gain.bytes;
    }

    Findings find() const {
        if (isFilledBuffer() || mayBeGarbage()) return {};
        if (isDrainedQueue()) {
            Finding burst = findingOf(wholeBytes(gains_[0].now), gains_.data(), "The site that gained most");
            burst.cause = Cause::Burst;
            burst.growing = false;
            describeQueue(burst);
            return {burst};
        }
        Findings findings;
        double named = 0;
        for (const Gain& gain : std::span(gains_).first(std::min(gains_.size(), kMostSites))) {
            if (gain.bytes < kLeastShareOfGain * gained_ || !ifKnown(gain.site.heaviest)) break;
            named += gain.bytes;
            findings.push_back(
                findingOf(wholeBytes(gain.blame()), &gain,
                          findings.empty() ? "The site that gained most" : "Another site that gained"));
        }
        if (named >= gained_ / 2 && !findings.empty()) return findings;
        double all = 0;
        for (const Gain& gain : gains_) all += gain.blame();
        const bool hasSite = !gains_.empty() && ifKnown(gains_[0].site.heaviest);
        return {findingOf(std::max(wholeBytes(all), rise_.risen), hasSite ? gains_.data() : nullptr,
                          fmt::format("The gain is spread over {}. The one that gained most",
                                      counted(gains_.size(), facts_.heap.isInspection() ? "kind" : "site")))};
    }

private:
    const Census& now() const { return isOfPages_ ? *facts_.measured : *facts_.census; }

    std::map<SiteId, Gain> amountsIn(const Census& census) const {
        std::map<SiteId, Gain> amounts;
        for (const BlockSite& each : blockSites(facts_.sites, census, isOfPages_))
            amounts[each.live.site] = {each.live,
                                       each.resident ? real(*each.resident) : each.live.cost.bytes};
        return amounts;
    }

    std::map<SiteId, Gain> amountsAt(Instant at) const {
        return amountsIn(
            *facts_.heap.census(isOfPages_ ? at : facts_.heap.atEvent(at.event), facts_.progress));
    }

    // Largest first. A cache that has filled meanwhile is left out, if something else is still gaining.
    std::vector<Gain> findGains() const {
        std::map<SiteId, Gain> before = amountsAt(rise_.from.at);
        std::vector<Gain> gains;
        for (auto [site, gain] : amountsIn(now())) {
            gain.bytes = gain.now - before[site].now;
            if (gain.bytes > 0) gains.push_back(gain);
        }
        std::ranges::stable_sort(gains, std::greater(), &Gain::bytes);
        if (isOfPages_ || facts_.heap.isInspection() || !rise_.isGradual || gains.size() < 2 ||
            gains[1].bytes < gains[0].bytes / 10)
            return gains;
        const EventNumber end = std::max(rise_.reached.event, rise_.from.at.event);
        std::map<SiteId, Gain> late = amountsAt({end - (end - rise_.from.at.event) / 3, {}});
        std::vector<Gain> going = gains;
        std::erase_if(
            going, [&](const Gain& gain) { return gain.now - late[gain.site.site].now < gain.bytes / 20; });
        return going.empty() || going[0].bytes < gains[0].bytes / 10 ? gains : going;
    }

    // A single buffer that was filled quickly and then left alone, as when a file is read into memory.
    bool isFilledBuffer() const {
        return rise_.isResting && !gains_.empty() && gains_[0].site.cost.blocks < 2 &&
               gains_[0].bytes >= gained_ / 2 &&
               raw(timeBetween(rise_.from.at, rise_.reached)) < raw(rise_.levelFor) / 3;
    }

    // A backlog that is worked off at the end looks like a leak that is tidied away, but for its order.
    bool isDrainedQueue() const {
        const Heap& heap = facts_.heap;
        return !isOfPages_ && !gains_.empty() && heap.timeline().live.back().live < fraction(now().live, 2) &&
               timeBetween(now().at, heap.summary().end) >= milliseconds(100) &&
               pilesUp(facts_, gains_[0].site.site,
                       *heap.census(heap.atEvent(rise_.from.at.event), facts_.progress), now());
    }

    bool mayBeGarbage() const {
        return facts_.census->live < kMostGarbage &&
               std::ranges::any_of(unseenHeaps(facts_.heap.stream()), [](const UnseenHeap& unseen) {
                   return unseen.allocator->kind == UnseenAllocator::Kind::LazyRuntime;
               });
    }

    Finding findingOf(Bytes bytes, const Gain* gain, const std::string& introduction) const {
        // Blocks that were never written to take no memory.
        if (facts_.measured) bytes = std::min(bytes, facts_.split().live + facts_.split().padding);
        Finding finding{Cause::LiveGrowth, bytes, true, now().at, {}, {}, remedy()};
        finding.explanation =
            isOfPages_ ? fmt::format("Of the {} in live blocks, {} has been written to, and so is resident. ",
                                     formatBytes(now().live), formatBytes(facts_.split().live))
                       : fmt::format("Live data is {}. ", formatBytes(now().live));
        finding.explanation += describeRise(facts_.heap, rise_);
        if (gain == nullptr) return finding;
        finding.origin = gain->site.heaviest;
        if (facts_.isSample()) finding.margin = wholeBytes(gain->site.margin);
        finding.explanation +=
            fmt::format(" {}, {}{}, is {}, which now has {}.", introduction,
                        gain->site.estimated ? "about " : "", formatBytes(wholeBytes(gain->bytes)),
                        facts_.describe(gain->site.heaviest), formatBytes(wholeBytes(gain->now)));
        return finding;
    }

    std::string remedy() const {
        const Heap& heap = facts_.heap;
        const char* doubt =
            rise_.isResting
                ? " If it was only loading data, a recording that goes on into steady work will show that."
                : "";
        if (!rise_.isGradual)
            return "It came in one jump, which may be one large piece of work and no leak: check whether it "
                   "is freed afterwards, and whether it could be done in smaller pieces.";
        if (heap.stream().lostAny() || heap.isDamaged() || heap.stream().ending == Ending::CutOff)
            return "These blocks may be in use: check whether that data is meant to grow, and give it a "
                   "limit.";
        if (isOfPages_)
            return "Look for a buffer or a vector that is only ever added to, and give it a limit. A table "
                   "of fixed size will stop when it is full." +
                   std::string(doubt);
        if (excess(heap.timeline().live.back().live, rise_.from.live) < fraction(rise_.risen, 2)) {
            return "The program frees these blocks in the end, so a leak checker would pass them: limit the "
                   "cache, "
                   "list or queue that holds them." +
                   std::string(doubt);
        }
        return "Look for a leak, or a cache without a limit. No allocator or setting will stop this." +
               std::string(doubt);
    }

    const Facts& facts_;
    const Rise rise_;
    const bool isOfPages_;
    const std::vector<Gain> gains_;
    double gained_ = 0;
};

// A buffer of fixed size, such as a compressor's, is written bit by bit too, and that is by design. It
// matters only in a service that keeps adding to a reservation far larger still.
bool canGrowFar(const Facts& facts, const Rise& rise) {
    constexpr uint64_t kLeastCalls = 1000;
    const Timeline& timeline = facts.heap.timeline();
    const Instant early = facts.heap.atTime(
        rise.from.at.time - Nanoseconds{raw(timeBetween(facts.heap.summary().begin, rise.from.at)) * 2 / 3});
    const bool hasAskedForMore =
        timeline.pointBefore(early.event).live + fraction(rise.risen, 2) < facts.measured->live;
    const bool isServing =
        (facts.at.event - rise.from.at.event) * facts.heap.summary().sample.oneIn() >= kLeastCalls;
    return hasAskedForMore || (isServing && facts.split().live < fraction(facts.measured->live, 2));
}

}  // namespace

std::string describeRise(const Heap& heap, const Rise& rise) {
    const std::string text = fmt::format("It has grown from {} at {}", formatBytes(rise.from.live),
                                         describeInstant(heap, rise.from.at));
    if (!rise.isResting) return text + ".";
    if (!heap.summary().sample.isWhole()) {
        return fmt::format(
            "{}. In the last {} the sampled regions saw hardly a call. The program may have rested, which "
            "does "
            "not show that the growth is over, or have worked on in other regions.",
            text, formatDuration(rise.levelFor));
    }
    return fmt::format(
        "{}, for as long as the program worked. In the last {} it hardly called malloc, which does not show "
        "that the growth is over.",
        text, formatDuration(rise.levelFor));
}

Findings findGrowth(const Facts& facts) {
    const std::optional<Rise> rise = facts.beyondChance(growthAt(facts.heap, facts.at));
    // A block whose release was lost looks like a leak, but takes no more pages.
    if (rise && facts.heap.stream().lostAny()) {
        const KernelPoint* then = readingAt(facts.heap, rise->from.at);
        const KernelPoint* now = readingAt(facts.heap, facts.at);
        if (then != nullptr && now != nullptr &&
            excess(now->anonymous, then->anonymous) < fraction(rise->risen, 4))
            return {};
    }
    const bool hasUnwritten = facts.measured && facts.measured->live >= facts.split().live + mebibytes(1);
    if (hasUnwritten && !(rise && rise->isGradual)) {
        const std::optional<Rise> ofPages =
            facts.growthOf([](const SplitPoint& point) { return point.split.live; });
        if (ofPages && ofPages->risen >= kLeastResidentRise && canGrowFar(facts, *ofPages))
            return Growth(facts, *ofPages, true).find();
    }
    return rise ? Growth(facts, *rise, false).find() : Findings();
}

}  // namespace heapscape::analysis
