#include "analysis/sites/holder_tree.h"

#include <fmt/format.h>

#include <cstring>

#include "formats/error.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

constexpr size_t kLongestHolderName = 100;
constexpr Bytes kLeastDoubtfulSharedMemory = mebibytes(1);

}  // namespace

bool hasPointerScan(const Heap& heap) {
    try {
        return !heap.reader().pointerScans(heap.stream().id).empty();
    } catch (const Damage&) {
        return true;  // Whoever reads it is told.
    }
}

std::optional<Nanoseconds> lastScanAt(const Heap& heap, Instant at) {
    const std::vector<Nanoseconds> times = heap.reader().pointerScans(heap.stream().id);
    const auto after = at == heap.summary().end ? times.end() : std::ranges::upper_bound(times, at.time);
    return after == times.begin() ? std::nullopt : std::optional(after[-1]);
}

std::optional<Nanoseconds> scanShownAt(const Heap& heap, Instant at) {
    if (const std::optional<Nanoseconds> time = lastScanAt(heap, at)) return time;
    const std::vector<Nanoseconds> times = heap.reader().pointerScans(heap.stream().id);
    return times.empty() ? std::nullopt : std::optional(times.front());
}

HolderTree::HolderTree(const Sites& sites, Nanoseconds time)
    : scan_(sites.heap().reader().readPointerScan(sites.heap().stream().id, time)),
      children_(scan_.holders.size() + 1) {
    std::vector<HeldSite> parts = scan_.sites;
    for (uint32_t number = 0; number < scan_.holders.size(); ++number) {
        const HolderId id{number};
        const HolderNode& holder = (*this)[id];
        children_[std::min<size_t>(raw(holder.parent), scan_.holders.size())].push_back(id);
        if (holder.role == HolderRole::NoPointer) noPointer_ = id;
        if (holder.caller == FrameId::None) continue;
        isOfRecording_ = false;
        parts.push_back(
            {pathTo(id).front(), holder.caller, holder.stack, holder.own.blocks, holder.own.bytes});
    }
    wasExiting_ = isOfRecording_ && sites.heap().stream().ending == Ending::Exited;
    isOfCore_ =
        property::text(sites.heap().stream().properties, property::kInspectedBy) == property::kByCoreFile;
    for (std::vector<HolderId>& ids : children_)
        std::ranges::stable_sort(ids, std::greater(), [&](HolderId id) { return (*this)[id].held.bytes; });

    std::ranges::stable_sort(parts, std::greater(), &HeldSite::bytes);
    std::map<std::pair<HolderId, SiteId>, size_t> positions;
    for (const HeldSite& part : parts) {
        const auto [entry, isNew] =
            positions.try_emplace({part.root, sites.siteOf({part.caller, part.stack})}, sites_.size());
        if (isNew) sites_.push_back({part.root, part.caller, part.stack});
        sites_[entry->second].blocks += part.blocks;
        sites_[entry->second].bytes += part.bytes;
        sites_[entry->second].margin += part.margin;
    }
    std::ranges::stable_sort(sites_, std::greater(), &HeldSite::bytes);
}

const std::vector<HolderId>& HolderTree::childrenOf(HolderId id) const {
    return children_[std::min<size_t>(raw(id), scan_.holders.size())];
}

std::vector<HolderId> HolderTree::pathTo(HolderId id) const {
    std::vector<HolderId> path;
    for (; id != HolderId::None; id = (*this)[id].parent) path.insert(path.begin(), id);
    return path;
}

HolderBranch HolderTree::outline(HolderId id, Bytes least) const {
    HolderBranch branch{{id}};
    const auto isHeavy = [&](HolderId child) { return (*this)[child].held.bytes >= least; };
    for (;;) {
        const std::vector<HolderId>& children = childrenOf(branch.chain.back());
        if (children.empty() || (*this)[children[0]].held.bytes < fraction((*this)[id].held.bytes, 2) ||
            (children.size() > 1 && isHeavy(children[1])))
            break;
        branch.chain.push_back(children[0]);
    }
    for (const HolderId child : childrenOf(branch.chain.back())) {
        if (isHeavy(child)) branch.branches.push_back(outline(child, least));
    }
    return branch;
}

std::vector<HeldSite> HolderTree::sitesOf(HolderId root) const {
    std::vector<HeldSite> held;
    std::ranges::copy_if(sites_, std::back_inserter(held),
                         [&](const HeldSite& it) { return it.root == root; });
    return held;
}

std::string HolderTree::describe(std::span<const HolderId> chain) const {
    std::vector<std::string> names;
    for (const HolderId id : chain) names.push_back(printable((*this)[id].name, kLongestHolderName));
    return joined(names, " > ");
}

std::vector<std::string> HolderTree::doubts() const {
    std::vector<std::string> sentences;
    if (wasExiting_) {
        sentences.emplace_back(
            "The program was exiting, so that includes what only main's variables or a destroyed container "
            "pointed to; stop the recording sooner to scan it while it runs.");
    }
    if (isOfCore_)
        sentences.emplace_back(
            "A core file lacks memory that is marked MADV_DONTDUMP, which may have pointers to them.");
    if (scan_.unreadable != Bytes{}) {
        sentences.push_back(fmt::format("{} of the process could not be read, and may have pointers to them.",
                                        formatBytes(scan_.unreadable)));
    }
    if (scan_.sharedMemory >= kLeastDoubtfulSharedMemory) {
        sentences.push_back(
            fmt::format("Its {} of shared memory was not searched.", formatBytes(scan_.sharedMemory)));
    }
    return sentences;
}

std::string_view nameOf(HolderRole role) {
    constexpr std::array kNames = {"blocks", "global", "thread", "mapping", "no-pointer"};
    return kNames.at(raw(role));
}

std::string describeContents(std::string_view bytes) {
    constexpr size_t kLongestText = 64;
    constexpr size_t kMostWords = 4;
    const auto isLetter = [](char byte) { return byte >= ' ' && byte <= '~'; };
    const auto isText = [&](std::string_view text) {
        return std::ranges::count_if(text, isLetter) * 3 >= std::ssize(text) * 2;
    };
    // Text may follow a header, and what follows its terminator is left from earlier blocks.
    constexpr size_t kLongestHeader = 8;
    constexpr size_t kLongestPointer = 6;
    for (size_t begin = 0; begin <= kLongestHeader && begin < bytes.size(); ++begin) {
        const std::string_view text = bytes.substr(begin, bytes.find('\0', begin) - begin);
        const bool isWhole = text.size() == kLongestPointer && std::ranges::all_of(text, isLetter);
        if ((isWhole || text.size() > kLongestPointer) && isLetter(text[0]) && isText(text))
            return '"' + printable(text, kLongestText) + '"';
    }
    std::vector<std::string> words;
    for (uint64_t word = 0; bytes.size() >= sizeof word && words.size() < kMostWords;
         bytes.remove_prefix(sizeof word)) {
        std::memcpy(&word, bytes.data(), sizeof word);
        words.push_back(word == 0 ? "0" : fmt::format("{:#x}", word));
    }
    return joined(words, " ") + (bytes.empty() ? "" : " …");
}

}  // namespace heapscape::analysis
