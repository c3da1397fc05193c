// Memory that is no block's: the program's own mappings, shared memory, thread stacks, and the heaps of
// allocators that were not recorded. A trace cannot tell whether it is in use, so a steady amount of it must
// be large to matter, and what grows is judged as live data is.
#include <fmt/format.h>

#include "analysis/base/region_spread.h"
#include "analysis/base/wording.h"
#include "analysis/explain/rules/rules.h"
#include "analysis/explain/tree_sizes.h"
#include "analysis/explain/unseen.h"
#include "analysis/sites/resident_sites.h"
#include "formats/languages.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

// An interpreter or a virtual machine takes this much to do nothing, and grows to it as it warms up.
constexpr Bytes kLeastSteady = mebibytes(32);
constexpr Bytes kLeastGrowing = mebibytes(4);
constexpr size_t kLongestName = 80;
constexpr uint64_t kLeastArenas = 4;

// Some of the mappings, with what they have resident.
struct Holding {
    std::vector<OwnSpan> spans;
    Bytes resident{};
    Bytes mapped{};

    void add(const OwnSpan& span, Bytes bytes) {
        spans.push_back(span);
        resident += bytes;
        mapped += span.range.size();
    }
};

// The memory outside malloc at one page sample, by whose it is.
struct Holdings {
    Holding own;
    Holding stacks;
    Holding shared;
    std::vector<Holding> unseen;  // one for each of the unseen heaps
    Bytes rest{};                 // in no mapping that was recorded

    Holdings(const Heap& heap, const Residency& residency, const std::vector<UnseenHeap>& heaps)
        : unseen(heaps.size()), rest(residency.point.split.outsideMalloc) {
        for (const OwnSpan& span : residency.own) {
            const auto maker = std::ranges::find_if(
                heaps, [&](const UnseenHeap& each) { return each.made(heap.stacks(), span.mapping); });
            if (span.mapping.kind == OwnMappingKind::Shared) {
                shared.add(span, span.backed);
            } else if (span.mapping.kind == OwnMappingKind::ThreadStack) {
                stacks.add(span, span.anonymous);
            } else if (span.mapping.kind == OwnMappingKind::OtherHeap) {
                // It is judged by its own stream.
            } else if (span.mapping.kind != OwnMappingKind::File || span.anonymous != Bytes{}) {
                (maker != heaps.end() ? unseen[static_cast<size_t>(maker - heaps.begin())] : own)
                    .add(span, span.anonymous);
            }
            rest = excess(rest, span.anonymous);
        }
        // Go asks the kernel itself, so none of its mappings may have been seen.
        if (unseen.size() == 1 && unseen[0].resident == Bytes{} && heaps[0].allocator->name == "go")
            std::swap(unseen[0].resident, rest);
    }
};

// The kernel's mapping with the most resident bytes that are neither the heap's nor in a recorded mapping.
std::pair<Mapping, Bytes> largestUnclaimed(const Residency& residency, RegionSample sample) {
    RangeMap<bool> claimed;
    for (const UsedSpan& span : residency.used) claimed.assign(span.range, true);
    for (const IdleSpan& span : residency.idle) claimed.assign(span.range, true);
    for (const OwnSpan& span : residency.own) claimed.assign(span.range, true);
    ResidentCursor resident(residency.sample.resident);
    std::pair<Mapping, Bytes> largest;
    for (const Mapping& mapping : residency.sample.mappings) {
        Bytes bytes;
        claimed.cover(mapping.range, [&](AddressRange piece, const bool* isClaimed) {
            if (isClaimed != nullptr) return;
            if (sample.isWhole()) {
                bytes += resident.bytesIn(piece);
                return;
            }
            // Other regions' pages are unclaimed even where they are the heap's.
            resident.forEachIn(piece, [&](AddressRange pages) {
                forEachChosen(sample, pages, [&](AddressRange chosen) {
                    bytes += Bytes{raw(chosen.size()) * sample.oneIn()};
                });
            });
        });
        if (bytes > largest.second) largest = {mapping, bytes};
    }
    return largest;
}

class OutsideMalloc {
public:
    explicit OutsideMalloc(const Facts& facts)
        : facts_(facts),
          heaps_(unseenHeaps(facts.heap.stream())),
          now_(facts.heap, facts.residency(), heaps_) {}

    Findings find() && {
        privateMemory();
        threadStacks();
        sharedMemory();
        return std::move(findings_);
    }

private:
    Holdings atStartOf(const Rise& rise) const {
        return {facts_.heap, facts_.heap.census(rise.from.at, facts_.progress)->residency.value(), heaps_};
    }

    bool isLargeAndSteady(Bytes bytes, Bytes besides = {}) const {
        return bytes >= kLeastSteady && bytes >= fraction(facts_.split().total + besides, 3);
    }

    // The site that has gained most since `before`, if that is given, else the one that has most. None
    // if that is a small part: an allocator of the program's own maps from whichever call finds it short of
    // room.
    std::optional<MappingSite> siteOf(const Holding& now, const Holding* before) const {
        std::map<SiteId, Bytes> earlier;
        if (before != nullptr) {
            for (const MappingSite& site : mappingSites(facts_.sites, before->spans))
                earlier[site.site] += site.resident();
        }
        const std::vector<MappingSite> all = mappingSites(facts_.sites, now.spans);
        const auto most = std::ranges::max_element(
            all, {}, [&](const MappingSite& site) { return excess(site.resident(), earlier[site.site]); });
        if (most == all.end() || !ifKnown(most->heaviest)) return std::nullopt;
        const Bytes gain = excess(now.resident, before != nullptr ? before->resident : Bytes{});
        return excess(most->resident(), earlier[most->site]) < fraction(gain, 5) ||
                       most->resident() < fraction(now.resident, 10)
                   ? std::nullopt
                   : std::optional(*most);
    }

    // `opening` says what the bytes are. `before` is given if they are growing.
    Finding& add(Cause cause, Bytes bytes, std::string opening, const Holding& now, const Holding* before,
                 const char* unit) {
        Finding& finding =
            findings_.emplace_back(Finding{cause, bytes, before != nullptr, {}, {}, std::move(opening)});
        if (const std::optional<MappingSite> site = siteOf(now, before)) {
            finding.origin = site->heaviest;
            const std::string part = formatBytes(site->resident());
            finding.explanation +=
                fmt::format(" {} of it is in {}{} {}.", part == formatBytes(bytes) ? "All" : part,
                            counted(site->mappings, unit), facts_.heap.isInspection() ? ":" : " from",
                            facts_.describe(site->heaviest));
        } else if (now.spans.size() > 1) {
            finding.explanation += " No one line accounts for much of it.";
        }
        return finding;
    }

    std::string course(const Rise* rise, Bytes from) const {
        if (rise == nullptr) return "";
        Rise own = *rise;
        own.from.live = from;
        return " " + describeRise(facts_.heap, own);
    }

    void privateMemory() {
        const std::optional<Rise> rise = facts_.growthOf(
            [](const SplitPoint& point) { return point.split.outsideMalloc - point.threadStacks; });
        const std::optional<Holdings> before = rise ? std::optional(atStartOf(*rise)) : std::nullopt;
        const auto riseOf = [&](Bytes now, Bytes then, Bytes least) {
            return now >= least && excess(now, then) >= fraction(rise->risen, 3) ? &*rise : nullptr;
        };
        for (size_t i = 0; i < heaps_.size(); ++i) {
            const bool isMalloc = heaps_[i].allocator->kind == UnseenAllocator::Kind::Malloc;
            const Bytes bytes = now_.unseen[i].resident;
            const Rise* growth = before ? riseOf(bytes, before->unseen[i].resident,
                                                 isMalloc ? kLeastGrowing : fraction(kLeastSteady, 2))
                                        : nullptr;
            // With a malloc unseen, a healthy verdict would be about a fraction of the heap.
            if (growth != nullptr || isLargeAndSteady(bytes) ||
                (isMalloc && bytes >= kLeastGrowing && bytes >= fraction(facts_.split().total, 3)))
                unseenAllocator(heaps_[i], now_.unseen[i], growth,
                                growth != nullptr ? &before->unseen[i] : nullptr);
        }
        const Rise* growth =
            before ? riseOf(now_.own.resident, before->own.resident, kLeastGrowing) : nullptr;
        if (growth != nullptr || isLargeAndSteady(now_.own.resident))
            ownMappings(growth, growth != nullptr ? &before->own : nullptr);
        growth = before ? riseOf(now_.rest, before->rest, fraction(kLeastSteady, 2)) : nullptr;
        if (growth != nullptr || isLargeAndSteady(now_.rest))
            unrecorded(growth, before ? before->rest : Bytes{});
    }

    // Its mappings are made by whichever call happens to find it short of room, so no line is to blame.
    // But Python's are small and many, so they fall to its lines much as its objects do.
    void unseenAllocator(const UnseenHeap& unseen, const Holding& now, const Rise* growth,
                         const Holding* before) {
        const Bytes bytes = now.resident;
        const std::string file = printable(unseen.module.substr(unseen.module.rfind('/') + 1), kLongestName);
        const std::string whose =
            unseen.allocator->kind == UnseenAllocator::Kind::Malloc
                ? fmt::format("a {} that is linked into {}", unseen.allocator->displayName, file)
                : fmt::format("the heap that {} keeps for its own objects", unseen.allocator->displayName);
        findings_.push_back({Cause::UnseenAllocator,
                             bytes,
                             growth != nullptr,
                             {},
                             {},
                             fmt::format("{} belongs to {}.{} That allocator was not recorded, so the trace "
                                         "cannot tell how much of this is live.",
                                         formatBytes(bytes), whose,
                                         course(growth, before != nullptr ? before->resident : Bytes{})),
                             unseen.remedy()});
        if (unseen.allocator->name != "python") return;
        const std::optional<MappingSite> site = siteOf(now, before);
        const Stacks& stacks = facts_.heap.stacks();
        // A build without the GIL has a few vast ones.
        if (!site || site->mappings < kLeastArenas ||
            languageOf(stacks.module(stacks.frame(site->site.frame).module).path) != Language::Python)
            return;
        findings_.back().origin = site->heaviest;
        findings_.back().explanation += fmt::format(
            " {} of it is in {} that Python took for {}. That line needed room at the time; the objects that "
            "stay there may be another line's.",
            formatBytes(site->resident()), counted(site->mappings, "arena"), facts_.describe(site->heaviest));
    }

    void ownMappings(const Rise* growth, const Holding* before) {
        Finding& finding =
            add(Cause::OwnMappings, now_.own.resident,
                fmt::format("{} is in mappings that the program made itself, outside malloc.{}",
                            formatBytes(now_.own.resident),
                            course(growth, before != nullptr ? before->resident : Bytes{})),
                now_.own, before, "mapping");
        const bool mapsMore =
            before != nullptr && excess(now_.own.mapped, before->mapped) >= fraction(growth->risen, 2);
        finding.remedy =
            mapsMore ? "Look for a path that skips munmap, or a pool without a limit."
                     : "Unmap what is no longer needed, or drop its pages with madvise(MADV_DONTNEED).";
        if (facts_.heap.isInspection()) guessWhoMapped(finding);
        const Bytes lazy =
            excess(facts_.residency().point.sample.lazilyFreed.value_or(Bytes{}), facts_.split().retained);
        if (lazy < fraction(finding.bytes, 2)) return;
        finding.cause = Cause::LazilyFreed;
        finding.bytes = std::min(finding.bytes, lazy);
        finding.explanation += fmt::format(
            " The program has given {} of it back lazily (MADV_FREE), and the kernel counts such pages until "
            "memory is short.",
            formatBytes(finding.bytes));
        finding.remedy = "Use MADV_DONTNEED instead. Or leave it: these pages cannot get the process killed.";
    }

    // An inspection sees which runtime a process has, but not who made a mapping.
    void guessWhoMapped(Finding& finding) const {
        if (heaps_.empty()) {
            finding.remedy += " `heapscape record` names the calls that map it.";
            return;
        }
        finding.cause = Cause::UnseenAllocator;
        finding.explanation = fmt::format(
            "{} The process has {}, which keeps its own objects in such mappings; an inspection cannot tell "
            "whether these are "
            "those, nor how much of them is live.",
            finding.explanation, heaps_.front().allocator->displayName);
        finding.remedy = heaps_.front().remedy();
    }

    void unrecorded(const Rise* growth, Bytes before) {
        if (facts_.heap.stream().beginning == Beginning::MidRun && growth == nullptr) {
            findings_.push_back(
                {Cause::UnseenAllocator,
                 now_.rest,
                 false,
                 {},
                 {},
                 fmt::format("{} was in use before the recording began. It may be live blocks, free pages or "
                             "mappings: the trace cannot tell.",
                             formatBytes(now_.rest)),
                 "Record the program from its start, or see what `heapscape inspect` says of it."});
            return;
        }
        constexpr std::array kKinds = {"an anonymous mapping", "the program break", "the main thread's stack",
                                       "a file's static data"};
        const bool sawMappings = facts_.heap.stream().properties.contains(property::kOwnMappings);
        Finding& finding = findings_.emplace_back(Finding{Cause::OwnMappings, now_.rest, growth != nullptr});
        finding.explanation = fmt::format("{} is outside malloc, and {}.{}", formatBytes(now_.rest),
                                          sawMappings ? "in no mapping whose making was seen"
                                                      : "the trace does not have the program's own mappings",
                                          course(growth, before));
        finding.remedy =
            sawMappings
                ? "Look for large static arrays, and for code that calls the kernel without the C library."
                : "Record the program again to learn which calls mapped it.";
        finding.margin = facts_.split().margins.outsideMalloc;
        const HeapLayout layout(facts_.heap.reader().properties(), facts_.heap.stream());
        if (facts_.isSample() && (layout.lacksEarlyMaps() || !facts_.heap.knowsMaps())) {
            finding.explanation += fmt::format(
                " It may also be the allocator's free pages: not all its mappings are known, and {}.",
                facts_.sampleClause());
        }
        const auto [mapping, bytes] = largestUnclaimed(facts_.residency(), facts_.heap.summary().sample);
        if (bytes < fraction(now_.rest, 4)) return;
        finding.explanation +=
            fmt::format(" The largest piece is {} in {} at {:#x}.", formatBytes(std::min(bytes, now_.rest)),
                        kKinds.at(raw(mapping.kind)), raw(mapping.range.begin));
        if (mapping.kind != MappingKind::Stack || bytes < fraction(now_.rest, 2)) return;
        finding.cause = Cause::ThreadStacks;
        finding.remedy =
            "A stack keeps the pages of its deepest call: look for deep recursion, or large arrays on it.";
    }

    void threadStacks() {
        const Holding& stacks = now_.stacks;
        const std::optional<PageDetail>& detail = facts_.residency().sample.detail;
        const uint64_t count = stacks.spans.size();
        // The first thread has a stack that no call made, so a recording lacks it.
        const uint64_t unlisted = facts_.heap.isInspection() ? 0 : 1;
        const uint64_t ended =
            detail ? count - std::min(count, detail->threads - std::min(detail->threads, unlisted)) : 0;
        const bool isUnjoined = ended > count / 2;
        std::optional<Rise> rise =
            facts_.growthOf([](const SplitPoint& point) { return point.threadStacks; });
        if (stacks.resident < kLeastGrowing) rise.reset();
        if (!rise && !facts_.isLarge(stacks.resident)) return;
        const std::optional<Holdings> before = rise ? std::optional(atStartOf(*rise)) : std::nullopt;
        Finding& finding =
            add(Cause::ThreadStacks, stacks.resident,
                fmt::format("{} is in the stacks of {}.{}", formatBytes(stacks.resident),
                            counted(count, "thread"), rise ? " " + describeRise(facts_.heap, *rise) : ""),
                stacks, before ? &before->stacks : nullptr, "stack");
        if (isUnjoined)
            finding.explanation += fmt::format(
                " {} of those threads have ended, and were neither joined nor detached.", formatCount(ended));
        finding.remedy = isUnjoined ? "Join each thread, or detach it."
                                    : "Run fewer threads, or keep large arrays and deep recursion off their "
                                      "stacks: a stack keeps the pages of its deepest call.";
    }

    // A few mappings that a parent shares with its workers, as a database's buffers are.
    bool isPoolOfFamily() const {
        constexpr size_t kMostMappings = 8;
        const TraceReader& reader = facts_.heap.reader();
        const StreamId own = facts_.heap.stream().id;
        return now_.shared.spans.size() <= kMostMappings &&
               std::ranges::any_of(reader.streams(), [&](const StreamInfo& stream) {
                   return (stream.id == own || stream.parent == own) &&
                          forkParentOf(reader, stream) != nullptr && stream.ending != Ending::Execed;
               });
    }

    void sharedMemory() {
        if (!facts_.residency().sample.detail) return;
        std::vector<BackedFile> files = backedFiles(*facts_.residency().sample.detail);
        std::erase_if(files, [](const BackedFile& file) { return file.backing != Backing::SharedMemory; });
        Bytes resident;
        Bytes proportional;
        for (const BackedFile& file : files) {
            resident += file.resident;
            proportional += file.proportional;
        }
        std::optional<Rise> rise =
            facts_.growthOf([](const SplitPoint& point) { return point.sharedMemory; });
        if (resident < kLeastGrowing) rise.reset();
        const std::optional<Holdings> before = rise ? std::optional(atStartOf(*rise)) : std::nullopt;
        // A pool of fixed size fills as it is used.
        const bool isFixed =
            !before || (now_.shared.resident >= fraction(resident, 2) &&
                        excess(now_.shared.mapped, before->shared.mapped) < fraction(rise->risen, 2));
        if (isFixed && (isPoolOfFamily() || !isLargeAndSteady(proportional, resident))) return;
        Finding& finding =
            add(Cause::SharedMappings, resident,
                fmt::format("{} is shared memory (MAP_SHARED, a memfd, or POSIX or System V memory), which "
                            "the kernel cannot drop as it does a file's pages. The largest is {}.{}",
                            formatBytes(resident), describeFile(files.front()),
                            before ? " " + describeRise(facts_.heap, *rise) : ""),
                now_.shared, before ? &before->shared : nullptr, "mapping");
        finding.remedy =
            !isFixed ? "Unmap each one when it is done with: closing its descriptor does not free it."
            : before
                ? fmt::format(
                      "It is filling mappings of a fixed size, and can grow to {}. Map less, or drop what is "
                      "no longer needed with madvise(MADV_REMOVE).",
                      formatBytes(now_.shared.mapped))
                : "It is not growing. If it is a buffer pool, its size is probably a setting of the program.";
    }

    const Facts& facts_;
    const std::vector<UnseenHeap> heaps_;
    const Holdings now_;
    Findings findings_;
};

}  // namespace

Findings findOutsideMalloc(const Facts& facts) {
    return OutsideMalloc(facts).find();
}

}  // namespace heapscape::analysis
