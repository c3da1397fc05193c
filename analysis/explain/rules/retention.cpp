// Why wholly free pages are still resident. The rules go from the most particular to the most general.
#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/explain/rules/free_pages.h"
#include "analysis/explain/rules/rules.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

// glibc maps a block of this size apart, until it learns better.
constexpr Bytes kFirstMmapThreshold{128 << 10};

class Retention {
public:
    explicit Retention(const Facts& facts)
        : facts_(facts),
          isGlibc_(HeapLayout(facts.heap.reader().properties(), facts.heap.stream()).allocator() ==
                   AllocatorKind::Glibc),
          isGrowing_(facts.growsBy(&ResidentSplit::retained)),
          pages_(facts.residency().idle),
          unexplained_(facts.split().retained) {}

    Findings find() && {
        hugePages();
        lazilyFreed();
        unreusableGaps();
        if (isGlibc_) {
            movedThreshold();
            arenaPeaks();
            heapTop();
        } else {
            unpurged();
        }
        return std::move(findings_);
    }

private:
    bool matters(Bytes bytes) const {
        return std::min(bytes, unexplained_) >= fraction(facts_.split().retained, 4);
    }

    Finding& add(Cause cause, Bytes bytes, std::optional<Origin> origin = {}) {
        bytes = std::min(bytes, unexplained_);
        unexplained_ -= bytes;
        return findings_.emplace_back(Finding{cause, bytes, isGrowing_, {}, origin});
    }

    // The pages that `isWanted` accepts, if they matter. Otherwise they are left to the next rule.
    std::optional<FreePages> claim(const std::function<bool(const IdleSpan&)>& isWanted) {
        FreePages rest = pages_;
        FreePages taken = takeOut(rest, isWanted);
        if (!matters(sizeOf(taken))) return std::nullopt;
        pages_ = std::move(rest);
        return taken;
    }

    // "Set X=Y, which …"; empty if that is in force.
    std::string setting(Purpose purpose, std::string_view effect) const {
        const std::optional<std::string> assignment = facts_.settings.remedy(purpose);
        return assignment ? fmt::format("Set {}, which {}.", printable(*assignment), effect) : "";
    }

    // Empty if that would return little.
    std::string trimming(std::string_view opening, Bytes of) const {
        const KnownAllocator* allocator = facts_.settings.allocator();
        const TrimForecast& trim = facts_.residency().trim;
        if (allocator == nullptr || trim.bytes < fraction(of, 3)) return "";
        return fmt::format(
            "{} {} {}: it would return {} {}.", opening, facts_.settings.trimCall(),
            facts_.trims == 0 ? "after a peak, or from a timer" : "later or more often than the program does",
            trim.upperBound ? "at most" : "about", formatBytes(trim.bytes));
    }

    std::string firstOf(std::vector<std::string> remedies) const {
        std::erase(remedies, "");
        remedies.emplace_back(
            facts_.heap.isInspection() ? "On a recording, `heapscape advise` finds what helps."
            : facts_.isSample()        ? "A recording without --regions can be replayed, to find what helps."
                                       : "`heapscape advise` replays the trace to find what helps.");
        remedies.resize(std::min<size_t>(remedies.size(), 2));
        return joined(remedies, " ");
    }

    void hugePages() {
        const Bytes huge = facts_.residency().point.sample.huge.value_or(Bytes{});
        if (!matters(huge)) return;
        const std::optional<FreePages> unused = claim([](const IdleSpan& span) { return !span.everUsed; });
        if (!unused) return;
        Finding& finding = add(Cause::HugePages, std::min(huge, sizeOf(*unused)));
        finding.explanation = fmt::format(
            "{} is in huge pages, which are resident whole from their first byte on, and no block has ever "
            "lain on {} of them.",
            formatBytes(huge), formatBytes(finding.bytes));
        finding.remedy = setting(Purpose::NoHugePages, "keeps the allocator off huge pages");
        if (finding.remedy.empty()) {
            finding.remedy =
                property::text(facts_.heap.reader().properties(), property::kHugePages) == "always"
                    ? "Write madvise to /sys/kernel/mm/transparent_hugepage/enabled, or call "
                      "prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) at start-up."
                    : "Call prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) at start-up.";
        }
    }

    void lazilyFreed() {
        const Bytes lazy = facts_.residency().point.sample.lazilyFreed.value_or(Bytes{});
        if (!matters(lazy)) return;
        Finding& finding = add(Cause::LazilyFreed, lazy);
        finding.explanation = fmt::format(
            "The allocator has given {} back lazily (MADV_FREE). The kernel takes such pages only when "
            "memory is short, and counts them as resident until then.",
            formatBytes(finding.bytes));
        finding.remedy = setting(Purpose::NoLazyFreeing, "gives pages back for good");
        finding.remedy += finding.remedy.empty() ? "These" : " Or leave it: these";
        finding.remedy +=
            " pages cannot get the process killed, and an alert can subtract LazyFree of "
            "/proc/PID/smaps_rollup.";
    }

    // Large blocks that cannot go where their forerunners were: aligned ones, and those that keep growing.
    // The evidence is that they left many more pages behind than were ever live at once.
    void unreusableGaps() {
        if (facts_.heap.isInspection()) return;
        std::map<SiteId, std::map<EventNumber, LargeUse>> bySite;
        const auto siteOf = [&](const LargeUse& use) { return facts_.sites.siteOf({use.caller, use.stack}); };
        for (const IdleSpan& span : pages_) {
            if (span.lastUse.size != Bytes{}) bySite[siteOf(span.lastUse)][span.lastUse.born] = span.lastUse;
        }
        Bytes peak;
        for (const LivePoint& point : liveCourse(facts_.heap, facts_.at))
            peak = std::max(peak, point.highest);
        const Bytes unreused = excess(facts_.split().heap() - facts_.split().padding, peak);
        for (const auto& entry : bySite) {
            const std::map<EventNumber, LargeUse>& uses = entry.second;
            const LargeUse& last = uses.rbegin()->second;
            if (!last.isAligned && !keepsGrowing(uses)) continue;
            const auto isOfSite = [&](const IdleSpan& span) {
                return span.lastUse.size != Bytes{} && siteOf(span.lastUse) == entry.first;
            };
            FreePages all = pages_;
            const FreePages gaps = takeOut(all, isOfSite);
            // Each arena may well keep one such block's room.
            const bool fillsOneArena = !last.isAligned || sizesByArena(gaps).front() > last.size + last.size;
            if (unreused < fraction(sizeOf(gaps), 2) || !fillsOneArena || !claim(isOfSite)) continue;
            return describeGaps(add(Cause::UnreusableGaps, sizeOf(gaps), ifKnown({last.caller, last.stack})),
                                last, peak);
        }
    }

    static bool keepsGrowing(const std::map<EventNumber, LargeUse>& uses) {
        size_t larger = 0;
        for (auto use = std::next(uses.begin()); use != uses.end(); ++use)
            larger += use->second.size > std::prev(use)->second.size ? 1 : 0;
        return uses.size() < 4 ? uses.rbegin()->second.op == Op::Realloc && larger + 1 == uses.size()
                               : larger >= uses.size() * 3 / 4;
    }

    void describeGaps(Finding& finding, const LargeUse& last, Bytes peak) const {
        finding.explanation = fmt::format(
            "{} is free gaps that later requests did not fit: the heap is {}, though no more than {} was "
            "ever live. They were left by {}{}.",
            formatBytes(finding.bytes), formatBytes(facts_.split().heap()), formatBytes(peak),
            last.isAligned ? "aligned blocks of " + formatBytes(last.size) : "blocks that keep growing",
            finding.origin ? " from " + facts_.describe(*finding.origin) : "");
        if (last.isAligned)
            finding.explanation +=
                " An aligned request looks for its size plus the alignment, so the gap of the last one is "
                "just too small.";
        const std::string bySetting =
            isGlibc_ ? setting(Purpose::FixMmapThreshold, "gives large blocks mappings of their own")
                     : setting(Purpose::PurgeSooner,
                               "gives the gaps back, though the peak still holds an old and a new copy");
        finding.remedy = last.isAligned
                             ? "Reuse one buffer, or take a little more from malloc and align within it."
                             : "Reserve the final size at once, or double the size each time.";
        if (!bySetting.empty()) finding.remedy += " " + bySetting;
    }

    // The room for one block that the program takes again and again, which is what the threshold moves for.
    bool isWorkingRoom(Bytes kept, Bytes block) const {
        constexpr size_t kLeastSwings = 10;
        const Course course = liveCourse(facts_.heap, facts_.at);
        size_t swings = 0;
        for (size_t i = course.size() / 2 + 1; i < course.size(); ++i)
            swings += excess(course[i].highest, std::min(course[i].lowest, course[i - 1].live)) >=
                              fraction(block, 2)
                          ? 1
                          : 0;
        return kept <= block + fraction(block, 2) && swings >= kLeastSwings;
    }

    void movedThreshold() {
        LargeUse mover = facts_.residency().thresholdMover;
        if (const auto read = property::number(facts_.heap.stream().properties, property::kMovedThreshold))
            mover = {Bytes{*read}};
        if (mover.size == Bytes{} || facts_.settings.current("mmap_threshold")) return;
        // glibc trims the top of a heap only once twice the threshold is free there.
        const Bytes keptOnTop = mover.size + mover.size + kFirstMmapThreshold;
        AddressRange top;
        const std::optional<FreePages> kept = claim([&](const IdleSpan& span) {
            const Address end = endOfMapping(facts_.residency().sample, span.range.begin);
            const bool isOnTop = !hasBlockAbove(facts_, span);
            // A sample sees a free top in pieces.
            if (isOnTop && (!facts_.isSample() || top.end != end)) top = {span.range.begin, end};
            return span.lastUse.size >= kFirstMmapThreshold || (isOnTop && top.size() <= keptOnTop);
        });
        if (!kept) return;
        if (isWorkingRoom(sizeOf(*kept), mover.size)) {
            unexplained_ = excess(unexplained_, sizeOf(*kept));
            return;
        }
        Finding& finding = add(Cause::MovedThreshold, sizeOf(*kept), ifKnown({mover.caller, mover.stack}));
        finding.explanation = fmt::format(
            "When a block of {}{} was freed, glibc raised its thresholds: it now takes blocks up to that "
            "size from the heap, and leaves up to twice as much free at the top of each arena. That keeps {} "
            "in {}.",
            formatBytes(mover.size), finding.origin ? " from " + facts_.describe(*finding.origin) : "",
            formatBytes(finding.bytes), counted(sizesByArena(*kept).size(), "arena"));
        // A bound is high because of the tops of arenas, which a trim leaves if they really are tops.
        const bool mayTrim = !facts_.residency().trim.upperBound;
        finding.remedy = firstOf({setting(Purpose::FixMmapThreshold, "stops the thresholds from moving"),
                                  mayTrim ? trimming("Or call", finding.bytes) : ""});
    }

    // The pages are spread over arenas, none of which has most of them.
    void arenaPeaks() {
        const std::vector<Bytes> sizes = sizesByArena(pages_);
        const Bytes total = sizeOf(pages_);
        if (!matters(total) || facts_.heap.summary().grouping != Grouping::ByArena ||
            share(sizes.front(), total) > 0.6)
            return;
        const auto arenas = static_cast<uint64_t>(
            std::ranges::count_if(sizes, [&](Bytes size) { return size >= fraction(sizes.front(), 20); }));
        Finding& finding = add(Cause::ArenaPeaks, total, formerOccupant(facts_, pages_));
        finding.explanation = fmt::format(
            "glibc gives threads heaps of their own, called arenas, and one cannot use another's free pages. "
            "So each keeps its own peak: {} is free in {}.",
            formatBytes(finding.bytes), counted(arenas, "arena"));
        if (finding.origin)
            finding.explanation +=
                fmt::format(" Most of it last held blocks from {}.", facts_.describe(*finding.origin));
        Bytes abandoned;
        for (const GroupRow& group : facts_.measured->groups)
            abandoned += group.abandoned ? group.resident.value_or(Bytes{}) : Bytes{};
        if (abandoned > fraction(total, 4))
            finding.explanation +=
                fmt::format(" {} is in arenas whose threads have all exited.", formatBytes(abandoned));
        std::string fewer = setting(Purpose::FewerArenas, "makes the threads share, at some cost in waiting");
        if (arenas <= 2 && facts_.settings.chosen("arena_max") != "1")
            fewer = fmt::format("Set {}, which makes the threads share, at some cost in waiting.",
                                printable(facts_.settings.assignment("arena_max", "1")));
        finding.remedy = firstOf({fewer, trimming(fewer.empty() ? "Call" : "Or call", finding.bytes)});
        pages_.clear();
    }

    // A thread's arena grows by heaps of 64 MiB, and only the last of them can shrink.
    bool isInEarlierHeap(const IdleSpan& span) const {
        const auto heapOf = [](Address address) { return raw(address) / raw(mebibytes(64)); };
        const std::vector<UsedSpan>& used = facts_.residency().used;
        const Address end =
            facts_.isSample() ? endOfMapping(facts_.residency().sample, span.range.begin) : span.range.end;
        return raw(end - Bytes{1}) % raw(mebibytes(64)) >= raw(mebibytes(60)) &&
               std::ranges::any_of(used, [&](const UsedSpan& other) {
                   return other.group == span.group && heapOf(other.range.begin) != heapOf(span.range.begin);
               });
    }

    void heapTop() {
        if (!matters(sizeOf(pages_))) return;
        const FreePages below = takeOut(pages_, [&](const IdleSpan& span) {
            return hasBlockAbove(facts_, span) || isInEarlierHeap(span);
        });
        if (matters(sizeOf(below))) {
            const std::optional<Holders> holders = holdersOf(facts_, below);
            Finding& finding = add(Cause::HeapTop, sizeOf(below));
            finding.explanation = fmt::format(
                "glibc shrinks a heap only from its top, and {} of free pages lie below live blocks.",
                formatBytes(finding.bytes));
            if (holders) {
                finding.origin = holders->heaviest;
                finding.explanation +=
                    fmt::format(" Most is held by {} in {} from {}.", formatBytes(holders->live),
                                counted(holders->blocks, "block"), facts_.describe(holders->heaviest));
            }
            if (facts_.isSample()) {
                finding.explanation +=
                    fmt::format(" But {}, so a few small blocks that were not seen may hold {}.",
                                facts_.sampleClause(), holders ? "as much" : "them");
            }
            finding.remedy =
                firstOf({trimming("Call", finding.bytes),
                         holders ? "Or allocate those blocks before the peak, or apart from it." : ""});
        }
        if (matters(sizeOf(pages_))) freeTop();
    }

    // No block is in the way, so glibc has been told to keep the top, or takes some freed blocks there for
    // live.
    void freeTop() {
        for (const char* option : {"trim_threshold", "top_pad"}) {
            const std::optional<std::string> chosen = facts_.settings.chosen(option);
            if (!chosen || parseCount(*chosen).value_or(UINT64_MAX) < raw(sizesByArena(pages_).front()) / 2)
                continue;
            Finding& finding = add(Cause::Unpurged, sizeOf(pages_));
            finding.explanation =
                fmt::format("{} is free at the top of the heap, where glibc is set to keep it: its {} is {}.",
                            formatBytes(finding.bytes), option, printable(*chosen));
            finding.remedy = firstOf({fmt::format("Lower the {} to its default, 131072.", option),
                                      trimming("Or call", finding.bytes)});
            return;
        }
        if (facts_.isSample()) return topWithUnseenHolder();
        Finding& finding = add(Cause::HeapTop, sizeOf(pages_), formerOccupant(facts_, pages_));
        finding.explanation = fmt::format(
            "{} is free at the top of the heap, with no live block above it. glibc keeps small freed blocks "
            "in caches, and one of those is enough to stop a heap from shrinking.",
            formatBytes(finding.bytes));
        if (finding.origin)
            finding.explanation +=
                fmt::format(" The pages last held blocks from {}.", facts_.describe(*finding.origin));
        finding.remedy = firstOf({trimming("Call", finding.bytes)});
    }

    void topWithUnseenHolder() {
        Finding& finding = add(Cause::HeapTop, sizeOf(pages_));
        finding.explanation = fmt::format(
            "glibc shrinks a heap only from its top, and {} of free pages have not gone back. One small "
            "block "
            "above them is enough for that, live or in a cache. None was seen, but {}.",
            formatBytes(finding.bytes), facts_.sampleClause());
        if (const std::optional<Origin> former = formerOccupant(facts_, pages_))
            finding.explanation +=
                fmt::format(" The pages last held blocks from {}.", facts_.describe(*former));
        finding.remedy = firstOf(
            {trimming("Call", finding.bytes), "Record without --regions to learn which block it is."});
    }

    void unpurged() {
        // An allocator that purges as fast as it can still has caches and tables.
        if (!matters(unexplained_) || (purgingSetting().empty() && unexplained_ < mebibytes(16))) return;
        const KnownAllocator* allocator = facts_.settings.allocator();
        const bool isOff = facts_.settings.current("dirty_decay_ms") == "-1";
        const bool needsCalls = !facts_.settings.isInForce(Purpose::PurgeWhileIdle);
        Finding& finding = add(Cause::Unpurged, unexplained_);
        finding.explanation =
            fmt::format("{} is free pages that the allocator keeps for later.", formatBytes(finding.bytes));
        if (isOff) {
            finding.explanation += " It is set never to give them back.";
        } else if (allocator != nullptr && allocator->purgesByClock) {
            finding.explanation += needsCalls ? " It gives them back after a delay, but looks at the clock "
                                                "only while it is being called."
                                              : " It gives them back after a delay, which has not run out.";
        }
        const std::string sooner = purgingSetting();
        finding.remedy = firstOf({sooner, trimming(sooner.empty() ? "Call" : "Or call", finding.bytes)});
    }

    // Where the allocator has both remedies, either does little without the other.
    std::string purgingSetting() const {
        const std::optional<std::string> whileIdle = facts_.settings.remedy(Purpose::PurgeWhileIdle);
        if (!whileIdle) return setting(Purpose::PurgeSooner, "gives pages back sooner");
        const StreamInfo& stream = facts_.heap.stream();
        const AllocatorSettings then(
            stream.allocator, property::text(stream.properties, property::kAllocatorVersion).value_or(""),
            {*whileIdle}, prefixOf(stream));
        const bool isSlow = facts_.settings.remedy(Purpose::PurgeSooner).has_value();
        return fmt::format(
            "Set {}, which gives pages back {}while the program is idle too.",
            printable(isSlow ? then.remedy(Purpose::PurgeSooner).value_or(*whileIdle) : *whileIdle),
            isSlow ? "sooner, and " : "");
    }

    const Facts& facts_;
    const bool isGlibc_;
    const bool isGrowing_;
    FreePages pages_;  // that no rule has claimed yet
    Bytes unexplained_;
    Findings findings_;
};

// Whether the program fills much of its heap again and again, and is only between two rounds.
bool isBetweenRounds(const Facts& facts) {
    const Bytes high = fraction(facts.split().heap() + facts.split().heap(), 5);
    const Course course = liveCourse(facts.heap, facts.at);
    std::vector<Instant> rounds;
    bool wasLow = true;
    for (const LivePoint& point : course) {
        if (point.highest >= high && !std::exchange(wasLow, false)) rounds.pop_back();
        if (point.highest >= high) rounds.push_back(point.at);
        wasLow = wasLow || point.live < fraction(high, 2);
    }
    return rounds.size() >= 4 &&
           raw(timeBetween(rounds.back(), facts.at)) <= raw(timeBetween(rounds.end()[-4], rounds.back())) / 3;
}

}  // namespace

Findings findRetention(const Facts& facts) {
    return facts.isLarge(facts.split().retained) && !isBetweenRounds(facts) ? Retention(facts).find()
                                                                            : Findings();
}

}  // namespace heapscape::analysis
