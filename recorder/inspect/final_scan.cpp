#include "recorder/inspect/final_scan.h"

#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/sites/query.h"
#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/inspect/image_taker.h"
#include "recorder/inspect/kind_store.h"
#include "recorder/inspect/walkers.h"

namespace heapscape::recorder {
namespace {

// Each costs a pass over the live blocks.
constexpr size_t kRootsWithSites = 20;
constexpr size_t kSitesOfRoot = 100;
constexpr size_t kMostFailuresSaid = 5;
// Nobody is served by a process that is exiting.
constexpr Nanoseconds kLongestPauseAtExit = milliseconds(30'000);

using BlocksOfRoots = std::vector<std::pair<HolderId, std::vector<Address>>>;

// The roots are numbered as in summariseKinds().
BlocksOfRoots blocksOfHeaviestRoots(const BlockKinds& kinds, std::span<const FoundHeap> heaps) {
    const std::vector<HolderId> stored = kinds.heaviest();
    std::vector<HolderId> roots;
    std::ranges::copy_if(stored, std::back_inserter(roots),
                         [&](HolderId id) { return kinds.rootOf(id) == id; });
    std::ranges::stable_sort(roots, std::greater(), [&](HolderId id) {
        const HolderNode& root = kinds.holders[raw(id)];
        return std::pair(root.role == HolderRole::NoPointer, root.held.bytes);
    });
    roots.resize(std::min(roots.size(), kRootsWithSites));

    BlocksOfRoots lists;
    for (const HolderId root : roots) {
        lists.push_back({static_cast<HolderId>(std::ranges::lower_bound(stored, root) - stored.begin()), {}});
        lists.back().second.reserve(kinds.holders[raw(root)].held.blocks);
    }
    std::vector<size_t> listOfKind;
    for (uint32_t kind = 0; kind < kinds.holders.size(); ++kind)
        listOfKind.push_back(
            static_cast<size_t>(std::ranges::find(roots, kinds.rootOf(HolderId{kind})) - roots.begin()));
    for (size_t heap = 0; heap < heaps.size(); ++heap) {
        for (size_t i = 0; i < heaps[heap].blocks.size(); ++i) {
            if (const size_t list = listOfKind[raw(kinds.ofBlocks[heap][i])]; list < lists.size())
                lists[list].second.push_back(heaps[heap].blocks[i].address);
        }
    }
    for (auto& [root, addresses] : lists) {
        if (heaps.size() > 1) std::ranges::sort(addresses);
    }
    return lists;
}

void addSitesOfRoots(const analysis::Heap& heap, const BlocksOfRoots& blocksOfRoots, PointerScan& scan) {
    const analysis::Sites sites(heap);
    const analysis::Instant at = heap.atTime(scan.time);
    scan.event = at.event;
    for (const auto& [root, addresses] : blocksOfRoots) {
        const auto isHeld = [&list = addresses](const analysis::LiveBlock& block) {
            return std::ranges::binary_search(list, block.address);
        };
        const std::vector<analysis::SiteCost> ranked =
            bySite(sites, ask(sites, {.to = at, .admits = isHeld}, {}));
        for (const analysis::SiteCost& each :
             std::span(ranked).first(std::min(ranked.size(), kSitesOfRoot))) {
            const Bytes margin = std::max(analysis::wholeBytes(each.margin), Bytes{each.estimated ? 1U : 0U});
            scan.sites.push_back({root, each.heaviest.caller, each.heaviest.stack, wholeBlocks(each.cost),
                                  analysis::wholeBytes(each.cost.bytes), margin});
        }
    }
}

}  // namespace

void FinalScans::lookInto(int64_t pid, StreamId stream, bool isExiting,
                          const std::function<Nanoseconds()>& now) {
    // A thread that is stopped between two of the allocator's writes makes a sound heap look broken.
    constexpr unsigned kAttempts = 3;
    try {
        const ProcessFolder process(pid);
        for (unsigned attempt = 1;; ++attempt) {
            ImageTaker taker(process,
                             isExiting ? ImageOptions{.maxPause = kLongestPauseAtExit} : ImageOptions{});
            const std::unique_ptr<ProcessImage> image = taker.take();
            const Nanoseconds time = now();
            const HeapSurvey survey = surveyHeaps(*image);
            if (survey.isBroken && attempt < kAttempts) continue;
            if (survey.heaps.empty()) throw Error(survey.whyNone);
            const BlockKinds kinds = findBlockKinds(*image, survey.heaps, options_);
            taken_.push_back({stream, summariseKinds(kinds, {}), blocksOfHeaviestRoots(kinds, survey.heaps)});
            taken_.back().scan.time = time;
            return;
        }
    } catch (const std::exception& error) {
        const std::string_view cause = error.what();
        failures_.emplace_back(stream, fmt::format("Process {} was not scanned for pointers: {}{}", pid,
                                                   cause, cause.ends_with('.') ? "" : "."));
    }
}

std::vector<std::string> FinalScans::store(TraceWriter& trace) {
    const auto reader = std::make_shared<const TraceReader>(trace.path());
    // A rolling window may have dropped a process.
    const auto isKept = [&](StreamId id) {
        return std::ranges::count(reader->streams(), id, &StreamInfo::id) != 0;
    };
    std::vector<std::string> lines;
    BlockTotal unreachable;
    for (Taken& each : taken_) {
        unreachable += each.scan.unreachable;
        if (!isKept(each.stream)) continue;
        try {
            addSitesOfRoots(analysis::Heap(reader, each.stream, {}), std::exchange(each.blocksOfRoots, {}),
                            each.scan);
        } catch (const std::exception& error) {
            failures_.emplace_back(each.stream,
                                   fmt::format("The pointer scan has no sites: {}.", error.what()));
        }
        trace.addPointerScan(each.stream, each.scan);
    }
    for (const auto& [id, sentence] : failures_) {
        if (lines.size() < kMostFailuresSaid) lines.push_back("warning: " + sentence);
        if (!isKept(id)) continue;
        StreamInfo stream = reader->stream(id);
        property::addWarning(stream.properties, sentence);
        trace.saveStream(stream);
    }
    if (failures_.size() > kMostFailuresSaid)
        lines.push_back(fmt::format("warning: {} more scans failed", failures_.size() - kMostFailuresSaid));
    if (!taken_.empty()) {
        lines.push_back(fmt::format("scanned {}: no pointer was found to {} in {}",
                                    analysis::counted(taken_.size(), "process", "processes"),
                                    formatBytes(unreachable.bytes),
                                    analysis::counted(unreachable.blocks, "block")));
    } else if (failures_.empty()) {
        lines.emplace_back(
            "warning: nothing was scanned for pointers, since no process called exit or outlived the "
            "recording");
    }
    return lines;
}

}  // namespace heapscape::recorder
