#include "analysis/resident/sampled_pages.h"

#include <array>
#include <numeric>

#include "analysis/base/region_spread.h"

namespace heapscape::analysis {
namespace {

enum PagePart : uint8_t { kLive, kPadding, kHoles, kRetained, kNeverUsed, kTables, kPageParts };
using PartBytes = std::array<double, kPageParts>;

double sumOf(const PartBytes& parts) {
    return std::accumulate(parts.begin(), parts.end(), 0.0);
}

// Resident bytes that may be the heap's or not: no note says who mapped them.
struct Unclaimed {
    double all = 0;
    double heap = 0;
};

struct ChosenRegion {
    PartBytes parts{};
    Unclaimed unclaimed;
};

// A slab that a region's edge cuts looks free if its blocks all lie on the other side. The slabs that are
// seen whole tell how often that happens: these are the holes that such slabs as this one lose, for each
// seen.
double holesLostAtEdges(const UsedSpan& span, const SampledHeap& heap) {
    const uint64_t page = raw(heap.layout.pageSize());
    const uint64_t pages = raw(span.range.size()) / page;
    const AddressRange region = regionAround(span.range.begin);
    if (pages < 2 || heap.layout.allocator() != AllocatorKind::Jemalloc) return 0;
    // One that touches an edge may have been cut.
    if (span.range.begin == region.begin || span.range.end == region.end) return 0;
    uint64_t lost = 0;
    for (uint64_t i = 1; i < pages && !heap.holdsBlock(span.range.begin + Bytes{(i - 1) * page}); ++i)
        lost += i;
    for (uint64_t i = 1; i < pages && !heap.holdsBlock(span.range.end - Bytes{i * page}); ++i) lost += i;
    const uint64_t places = raw(RegionSample::kRegion) / page - pages - 1;
    return real(span.resident) * static_cast<double>(lost) / static_cast<double>(pages * places);
}

// Without the notes of early mappings, free pages are told by the blocks around them, which a sample may
// lack. But the program break is glibc's, and so is a mapping that begins where its arenas do.
void presumeGlibcHeaps(PageAccount& account, const SampledHeap& heap) {
    constexpr uint64_t kArenaAlignment = 64 << 20;
    RangeMap<bool> claimed;
    for (const UsedSpan& span : account.used) claimed.assign(span.range, true);
    for (const IdleSpan& span : account.idle) claimed.assign(span.range, true);
    for (const OwnSpan& span : heap.ranges.own().account(heap.pages)) claimed.assign(span.range, true);
    std::vector<IdleSpan> presumed;
    ResidentCursor resident(heap.pages.resident);
    for (const Mapping& mapping : heap.pages.mappings) {
        const bool isArena =
            mapping.kind == MappingKind::Anonymous && raw(mapping.range.begin) % kArenaAlignment == 0;
        if (mapping.kind != MappingKind::Break && !isArena) continue;
        const auto used = std::ranges::lower_bound(account.used, mapping.range.begin, {},
                                                   [](const UsedSpan& span) { return span.range.begin; });
        const bool hasBlock = used != account.used.end() && mapping.range.contains(used->range.begin);
        claimed.cover(mapping.range, [&](AddressRange gap, const bool* isClaimed) {
            if (isClaimed != nullptr) return;
            resident.forEachIn(gap, [&](AddressRange piece) {
                presumed.push_back({piece, hasBlock ? used->group : GroupId::None, true});
            });
        });
    }
    keepChosen(presumed, heap.layout.sample());
    account.idle.insert(account.idle.end(), presumed.begin(), presumed.end());
    std::ranges::sort(account.idle, {}, [](const IdleSpan& span) { return span.range.begin; });
}

class PageEstimator {
public:
    PageEstimator(PageAccount& account, const SampledHeap& heap)
        : account_(account), heap_(heap), sample_(heap.layout.sample()) {}

    void run() {
        countSpans();
        countResident();
        const double heapShare = chosenUnclaimed_.all > 0 ? chosenUnclaimed_.heap / chosenUnclaimed_.all : 0;
        const double sampled = mapped_ + unclaimed_ * heapShare;
        const double seen = sumOf(chosen_);
        const double weight = seen > 0 ? sampled / seen : 0;
        // Cut slabs were taken for free pages, so there can be no more of them than of those.
        const double regained = std::min(lostHoles_, chosen_[kRetained] + chosen_[kNeverUsed]);
        weighSpans(weight, regained);

        PartBytes whole = exact_;
        for (size_t part = 0; part < kPageParts; ++part) whole[part] += weight * chosen_[part];
        whole[kHoles] += weight * regained;
        const double fromRetained = std::min(regained, chosen_[kRetained]);
        whole[kRetained] -= weight * fromRetained;
        whole[kNeverUsed] -= weight * (regained - fromRetained);
        if (seen == 0) whole[kLive] += sampled;
        const Bytes overLive = excess(wholeBytes(whole[kLive]), heap_.live);

        PageEstimate& estimate = account_.estimate.emplace();
        estimate.neverUsed = wholeBytes(whole[kNeverUsed]);
        estimate.parts = {.live = wholeBytes(whole[kLive]) - overLive,
                          .padding = wholeBytes(whole[kPadding]),
                          .holes = wholeBytes(whole[kHoles]),
                          .retained = wholeBytes(whole[kRetained]) + overLive,
                          .margins = margins(weight, heapShare, wholeBytes(weight * regained / 2))};
        estimate.parts.margins.live += overLive;
        estimate.parts.margins.retained += overLive;
        settleRounding(wholeBytes(sumOf(exact_) + sampled));
    }

private:
    static bool isExact(const UsedSpan& span) { return span.weight == 1; }

    void count(AddressRange range, PagePart part, Bytes bytes) {
        ChosenRegion& region = regions_[runOf(sample_, range.begin)];
        region.parts[part] += real(bytes);
        chosen_[part] += real(bytes);
    }

    void countSpans() {
        for (const UsedSpan& span : account_.used) {
            if (isExact(span)) {
                exact_[kLive] += real(span.live);
                exact_[kPadding] += real(span.occupied - span.live);
                exact_[kHoles] += real(span.holes());
                known_.assign(span.range, true);
                continue;
            }
            count(span.range, kLive, span.live);
            count(span.range, kPadding, span.occupied - span.live);
            count(span.range, kHoles, span.holes());
            lostHoles_ += holesLostAtEdges(span, heap_);
        }
        for (const IdleSpan& span : account_.idle)
            count(span.range, span.everUsed ? kRetained : kNeverUsed, span.range.size());
        if (!account_.tables) return;
        for (const IdleSpan& span : *account_.tables) count(span.range, kTables, span.range.size());
    }

    void countResident() {
        for (const OwnSpan& span : heap_.ranges.own().account(heap_.pages)) known_.assign(span.range, true);
        std::map<uint64_t, double> chosenMapped;
        const auto countPiece = [&](AddressRange piece, const HeapRanges::Region* mapped) {
            (mapped != nullptr ? mapped_ : unclaimed_) += real(piece.size());
            forEachChosen(sample_, piece, [&](AddressRange chosen) {
                const uint64_t run = runOf(sample_, chosen.begin);
                (mapped != nullptr ? chosenMapped[run] : regions_[run].unclaimed.all) += real(chosen.size());
            });
        };
        for (const AddressRange resident : heap_.pages.resident) {
            known_.cover(resident, [&](AddressRange piece, const bool* isKnown) {
                if (isKnown == nullptr) heap_.ranges.mapped().cover(piece, countPiece);
            });
        }
        for (auto& [run, region] : regions_) {
            region.unclaimed.heap =
                std::clamp(sumOf(region.parts) - chosenMapped[run], 0.0, region.unclaimed.all);
            chosenUnclaimed_.all += region.unclaimed.all;
            chosenUnclaimed_.heap += region.unclaimed.heap;
        }
    }

    // What lies outside the heap is the rest of the kernel's total, so the parts must add up to the byte.
    void settleRounding(Bytes heap) {
        ResidentSplit& parts = account_.estimate->parts;
        Bytes sum = parts.live + parts.padding + parts.holes + parts.retained + account_.estimate->neverUsed;
        if (account_.tables) {
            for (const IdleSpan& span : *account_.tables) sum += span.bytes();
        }
        parts.retained += excess(heap, sum);
        Bytes& largest = *std::max({&parts.live, &parts.padding, &parts.holes, &parts.retained},
                                   [](const Bytes* a, const Bytes* b) { return *a < *b; });
        largest = excess(largest, excess(sum, heap));
    }

    void weighSpans(double weight, double regained) {
        for (UsedSpan& span : account_.used) {
            if (!isExact(span)) span.weight = static_cast<float>(weight);
        }
        const double free = chosen_[kRetained] + chosen_[kNeverUsed];
        for (IdleSpan& span : account_.idle) span.weight = static_cast<float>(weight * (1 - regained / free));
        if (!account_.tables) return;
        for (IdleSpan& span : *account_.tables) span.weight = static_cast<float>(weight);
    }

    // Each figure is a share of a known total, so only the regions' departures from that share count.
    template <typename Departure>
    double varianceOf(Departure departure) const {
        RegionSpread spread;
        for (const auto& [run, region] : regions_) spread.add(run, departure(region));
        return spread.variance(sample_);
    }

    SplitMargins margins(double weight, double heapShare, Bytes ofCutSlabs) const {
        const double seen = sumOf(chosen_);
        const double unclaimedWeight = chosenUnclaimed_.all > 0 ? unclaimed_ / chosenUnclaimed_.all : 0;
        const auto ofHeap = [&](const ChosenRegion& region) {
            return unclaimedWeight * (region.unclaimed.heap - heapShare * region.unclaimed.all);
        };
        // With few regions, a part that they all lack can still be large: n draws can miss 3/n of the whole.
        const auto missed = [&](double all, double chosen) {
            const double draws = chosen / real(RegionSample::kRegion);
            return wholeBytes(draws > 3 ? all * 3 / draws : all);
        };
        const auto marginOf = [&](std::initializer_list<PagePart> parts) {
            const auto pick = [&](const PartBytes& bytes) {
                double sum = 0;
                for (const PagePart part : parts) sum += bytes[part];
                return sum;
            };
            const double share = seen > 0 ? pick(chosen_) / seen : 0;
            const double variance = varianceOf([&](const ChosenRegion& region) {
                return weight * (pick(region.parts) - share * sumOf(region.parts)) + share * ofHeap(region);
            });
            const double sampled = mapped_ + unclaimed_ * heapShare;
            const Bytes margin = std::max(marginOfTotal(sample_, variance), missed(sampled, seen));
            return std::min(margin, wholeBytes(mapped_ + unclaimed_));
        };
        // glibc's mappings are not seen but inferred.
        const bool mayLackMaps = heapShare > 0 || mapped_ == 0 || heap_.layout.lacksEarlyMaps() ||
                                 heap_.layout.allocator() == AllocatorKind::Glibc;
        const Bytes outside =
            std::max(marginOfTotal(sample_, varianceOf(ofHeap)), missed(unclaimed_, chosenUnclaimed_.all));
        const Bytes tables = account_.tables ? marginOf({kTables}) : Bytes{};
        return {.live = marginOf({kLive}),
                .padding = marginOf({kPadding}),
                .holes = marginOf({kHoles}) + ofCutSlabs,
                .retained = marginOf({kRetained, kNeverUsed}) + ofCutSlabs,
                .metadata = tables,
                .outsideMalloc = mayLackMaps ? std::min(outside, wholeBytes(unclaimed_)) : Bytes{}};
    }

    PageAccount& account_;
    const SampledHeap& heap_;
    const RegionSample sample_;
    RangeMap<bool> known_;                      // inside large blocks, or in the program's own mappings
    std::map<uint64_t, ChosenRegion> regions_;  // by run
    PartBytes exact_{};
    PartBytes chosen_{};
    Unclaimed chosenUnclaimed_;
    double lostHoles_ = 0;
    // Of all the resident bytes that are not known, chosen or not.
    double mapped_ = 0;
    double unclaimed_ = 0;
};

}  // namespace

void keepChosen(std::vector<IdleSpan>& idle, RegionSample sample) {
    std::vector<IdleSpan> chosen;
    for (IdleSpan span : idle) {
        span.weight = static_cast<float>(sample.oneIn());
        forEachChosen(sample, span.range,
                      [&](AddressRange piece) { chosen.emplace_back(span).range = piece; });
    }
    idle = std::move(chosen);
}

void estimateUnseenPages(PageAccount& account, const SampledHeap& heap) {
    if (heap.layout.lacksEarlyMaps() && heap.layout.allocator() == AllocatorKind::Glibc)
        presumeGlibcHeaps(account, heap);
    PageEstimator(account, heap).run();
}

}  // namespace heapscape::analysis
