// Memory on pages that live blocks need: the holes between the blocks, and the padding around each.
#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/explain/rules/rules.h"
#include "analysis/sites/pinning.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

std::string remedyFor(const Heap& heap, const PinningSite& site) {
    if (site.cause == PinningCause::Mixed)
        return "These blocks lie among other sites' freed ones: allocate them apart, from a pool or an arena "
               "of their own.";
    if (site.cause == PinningCause::Thinned) {
        return fmt::format(
            "Their freed neighbours came from the same site, so only moving them helps: copied together they "
            "would take {}.",
            formatBytes(site.compacted));
    }
    return fmt::format(
        "Together they would take {}: allocate them apart, or copy them together. Whose blocks lay between "
        "them is unknown{}.",
        formatBytes(site.compacted),
        heap.isInspection()                      ? " (`heapscape record` sees that)"
        : heap.stream().stacks == StackMode::All ? ""
                                                 : " (`record --stacks all` sees more)");
}

// The alignment of the site's blocks, if it keeps them so far apart that it explains their holes.
std::optional<Bytes> wideAlignment(const Facts& facts, const PinningSite& site) {
    const auto block = std::ranges::find_if(facts.measured->blocks, [&](const LiveBlock& each) {
        return each.caller == site.heaviest.caller &&
               (site.heaviest.stack == StackId::None || each.stack == site.heaviest.stack);
    });
    if (block == facts.measured->blocks.end()) return std::nullopt;
    const Bytes alignment{uint64_t{1} << std::min<int>(block->alignmentLog2, 32)};
    const Bytes gap = excess(alignment, block->size);
    return real(gap) * static_cast<double>(site.blocks) > real(site.pinned) / 2 ? std::optional(alignment)
                                                                                : std::nullopt;
}

}  // namespace

Finding pinnedHoles(const Facts& facts) {
    Finding finding{Cause::PinnedHoles, facts.split().holes};
    finding.growing = facts.growsBy(&ResidentSplit::holes);
    finding.explanation = fmt::format(
        "{} is holes between live blocks, and a page cannot go back to the kernel while one block lies on "
        "it.",
        formatBytes(finding.bytes));
    finding.remedy = "Keep blocks that live long apart from those that do not.";
    const std::vector<PinningSite> top = pinningSites(facts.sites, *facts.measured, 1);
    if (top.empty() || top[0].site.frame == FrameId::None) return finding;
    const PinningSite& site = top[0];
    finding.origin = site.heaviest;
    if (const std::optional<Bytes> alignment = wideAlignment(facts, site)) {
        finding.cause = Cause::Padding;
        finding.explanation =
            fmt::format("{} lies unused between {} from {}, which hold {} and are each aligned to {}.",
                        formatBytes(site.pinned), counted(site.blocks, "block"),
                        facts.describe(site.heaviest), formatBytes(site.live), formatBytes(*alignment));
        finding.remedy = "Ask for less alignment, or put several items in one aligned block.";
        return finding;
    }
    finding.explanation +=
        fmt::format(" {}{} of them is pinned by {} in {} from {}.", site.estimated ? "About " : "",
                    formatBytes(site.pinned), formatBytes(site.live), counted(site.blocks, "block"),
                    facts.describe(site.heaviest));
    finding.remedy = remedyFor(facts.heap, site);
    return finding;
}

namespace {

Finding padding(const Facts& facts) {
    Finding finding{Cause::Padding, facts.split().padding};
    finding.growing = facts.growsBy(&ResidentSplit::padding);
    finding.explanation =
        fmt::format("{} is padding: what the allocator adds to the sizes that were asked for.",
                    formatBytes(finding.bytes));
    finding.remedy = "Put several items in one block, or ask for sizes that round up less.";
    if (!facts.isSample() && !facts.heap.isInspection())
        finding.remedy += " `heapscape diff` shows what other allocators add.";

    const std::vector<LiveBlock>& blocks = facts.measured->blocks;
    const HeapLayout layout(facts.heap.reader().properties(), facts.heap.stream());
    ResidentCursor pages(facts.residency().sample.resident);
    const std::vector<SiteCost> ranked = rankSites(facts.sites, *facts.measured, [&](size_t i) {
        return real(excess(pages.bytesIn(layout.footprint(blocks[i])), blocks[i].size));
    });
    if (ranked.empty() || !(finding.origin = ifKnown(ranked[0].heaviest))) return finding;
    finding.explanation +=
        fmt::format(" {} of it is on {} from {}.", formatBytes(wholeBytes(ranked[0].cost.bytes)),
                    counted(wholeBlocks(ranked[0].cost), "block"), facts.describe(*finding.origin));

    const LiveBlock* worst = nullptr;
    for (const LiveBlock& block : blocks) {
        const bool isOfSite =
            block.caller == finding.origin->caller &&
            (finding.origin->stack == StackId::None || block.stack == finding.origin->stack);
        if (isOfSite && (worst == nullptr || block.slack > worst->slack)) worst = &block;
    }
    if (worst == nullptr) return finding;
    finding.explanation += fmt::format(" One of {} takes {}.", formatBytes(worst->size),
                                       formatBytes(layout.footprint(*worst).size()));
    if (worst->op == Op::Realloc && layout.isMappedApart(*worst) && worst->size < layout.pageSize()) {
        finding.explanation +=
            " It began large, in a mapping of its own, and realloc cannot shrink that below a page.";
        finding.remedy =
            "Copy the data into a new small block, and free the large one, instead of shrinking it.";
    }
    return finding;
}

}  // namespace

Findings findFragmentation(const Facts& facts) {
    const ResidentSplit& split = facts.split();
    const Bytes both = split.holes + split.padding;
    if (!facts.isLarge(both)) return {};
    Findings findings;
    if (split.holes >= fraction(both, 3)) findings.push_back(pinnedHoles(facts));
    if (split.padding >= fraction(both, 3)) findings.push_back(padding(facts));
    return findings;
}

}  // namespace heapscape::analysis
