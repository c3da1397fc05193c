#include "analysis/explain/copied_pages.h"

#include <fmt/format.h>

#include "analysis/base/wording.h"
#include "analysis/explain/tree_sizes.h"
#include "analysis/sites/cost_table.h"
#include "analysis/sites/site_names.h"
#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::analysis {
namespace {

// Every worker copies a few MiB of an interpreter's or a library's data, and nothing is to be done about it.
constexpr Bytes kLeastCopyOfOne{16 << 20};
constexpr uint64_t kLeastPartOfFamily = 4;  // the copies are at least a quarter of its anonymous memory
constexpr size_t kMostWorkers = 256;        // the longest-lived are looked at

constexpr const char* kRemedyForCopies =
    "Keep what is written after the fork, such as reference counts and a collector's marks, apart from the "
    "data that workers only read (in Python, call gc.freeze() before forking), or use threads for workers.";

using Ranges = std::vector<AddressRange>;

Bytes sizeOf(const Ranges& ranges) {
    Bytes size;
    for (const AddressRange range : ranges) size += range.size();
    return size;
}

Ranges common(const Ranges& first, const Ranges& second) {
    Ranges both;
    for (auto a = first.begin(), b = second.begin(); a != first.end() && b != second.end();) {
        if (a->overlaps(*b)) both.push_back({std::max(a->begin, b->begin), std::min(a->end, b->end)});
        ++(a->end < b->end ? a : b);
    }
    return both;
}

Ranges allBut(const Ranges& ranges) {
    Ranges rest;
    Address from;
    for (const AddressRange range : ranges) rest.push_back({std::exchange(from, range.end), range.begin});
    rest.push_back({from, Address{UINT64_MAX}});
    return rest;
}

Bytes bytesWithin(const Ranges& ranges, AddressRange range) {
    Bytes bytes;
    for (auto each = std::ranges::upper_bound(ranges, range.begin, {}, &AddressRange::end);
         each != ranges.end() && each->begin < range.end; ++each)
        bytes += std::min(each->end, range.end) - std::max(each->begin, range.begin);
    return bytes;
}

// No more can be copied than the worker was born with.
std::optional<Bytes> firstAnonymous(const TraceReader& reader, const StreamInfo& worker) {
    for (const SegmentInfo& segment : reader.segments(worker.id)) {
        for (const Note& note : reader.readNotes(worker.id, segment)) {
            if (note.kind == NoteKind::Resident) return note.size;
        }
    }
    return std::nullopt;
}

struct Copy {
    const StreamInfo* worker;
    PageSampleInfo sample;
    Ranges pages;
    InheritedPages sizes;
    Bytes parentsAnonymous;
};

std::optional<Copy> copyAt(const TraceReader& reader, const StreamInfo& worker, Nanoseconds time) try {
    const StreamInfo* parent = forkParentOf(reader, worker);
    if (parent == nullptr) return std::nullopt;
    std::vector<PageSampleInfo> own = reader.pageSamples(worker.id);
    // A sample is stamped as it begins, so a parent that is about to end may have gone before it was done.
    constexpr Nanoseconds kLongestWalk = milliseconds(20);
    std::erase_if(own,
                  [&](const PageSampleInfo& info) { return !runsAt(*parent, info.time + kLongestWalk); });
    if (own.empty()) return std::nullopt;
    const auto later = std::ranges::upper_bound(own, time, {}, &PageSampleInfo::time);
    const PageSample sample = reader.readPageSample(worker.id, later == own.begin() ? *later : later[-1]);
    const std::vector<PageSampleInfo> parents = reader.pageSamples(parent->id);
    if (!sample.detail || parents.empty()) return std::nullopt;

    const auto parentFrom = [&](Nanoseconds moment) {
        const auto next = std::ranges::lower_bound(parents, moment, {}, &PageSampleInfo::time);
        return reader.readPageSample(parent->id, next == parents.end() ? parents.back() : *next);
    };
    const PageSample parentNow = parentFrom(sample.info.time);
    const Ranges inherited = common(parentFrom(worker.startTime).resident, parentNow.resident);
    Ranges pages = common(common(sample.resident, inherited), allBut(sample.detail->sharedByFork));
    InheritedPages sizes{sizeOf(sample.detail->sharedByFork), sizeOf(pages)};
    if (const std::optional<Bytes> atBirth = firstAnonymous(reader, worker))
        sizes.copied = std::min(sizes.copied, *atBirth - std::min(*atBirth, sizes.shared));
    return Copy{&worker, sample.info, std::move(pages), sizes, parentNow.info.anonymous};
} catch (const Damage&) {
    return std::nullopt;
}

struct Family {
    std::vector<const StreamInfo*> workers;
    bool isWhole = true;
};

Family familyOf(const TraceReader& reader, const StreamInfo& member) {
    const StreamInfo* root = &member;
    while (const StreamInfo* parent = forkParentOf(reader, *root)) root = parent;
    Family family;
    std::set<StreamId> members{root->id};
    for (const StreamInfo& stream : reader.streams()) {
        if (!members.contains(stream.parent) || forkParentOf(reader, stream) == nullptr) continue;
        members.insert(stream.id);
        family.workers.push_back(&stream);
    }
    std::ranges::stable_sort(family.workers, std::greater(), [](const StreamInfo* worker) {
        return worker->endTime - std::min(worker->endTime, worker->startTime);
    });
    family.isWhole = family.workers.size() <= kMostWorkers;
    family.workers.resize(std::min(family.workers.size(), kMostWorkers));
    return family;
}

// Workers that take turns never hold their copies at once.
std::vector<const Copy*> mostAtOneTime(const std::vector<Copy>& copies) {
    std::vector<const Copy*> most;
    Bytes mostBytes;
    for (const Copy& newest : copies) {
        std::vector<const Copy*> together;
        Bytes bytes;
        for (const Copy& copy : copies) {
            if (&copy != &newest && !runsAt(*copy.worker, newest.worker->startTime)) continue;
            together.push_back(&copy);
            bytes += copy.sizes.copied;
        }
        if (bytes > mostBytes) most = std::move(together);
        mostBytes = std::max(mostBytes, bytes);
    }
    return most;
}

struct Contents {
    Bytes reused;  // by the worker's own blocks, or free: it would need those pages without a fork too
    std::optional<SiteCost> site;
};

Contents contentsOf(const Copy& copy, const Sites& sites, const Progress& progress) {
    std::optional<Heap> other;
    if (copy.worker->id != sites.heap().stream().id)
        other.emplace(openBeside(sites.heap(), copy.worker->id, progress));
    const auto census =
        (other ? *other : sites.heap()).census({copy.sample.event, copy.sample.time}, progress);
    Contents contents;
    const RegionSample regions = (other ? *other : sites.heap()).summary().sample;
    CostTable inherited(*copy.worker);
    // An inspection has not seen the fork, and goes by whether the parent has the same block.
    std::shared_ptr<const Census> parents;
    if (sites.heap().isInspection()) {
        const Heap parent = openBeside(sites.heap(), copy.worker->parent, progress);
        parents = parent.census(parent.atTime(copy.sample.time), progress);
    }
    const auto isInherited = [&](const LiveBlock& block) {
        if (!parents) return block.inherited;
        const auto same = std::ranges::lower_bound(parents->blocks, block.address, {}, &LiveBlock::address);
        return same != parents->blocks.end() && same->range() == block.range();
    };
    for (const LiveBlock& block : census->blocks) {
        const Bytes bytes = bytesWithin(copy.pages, block.range());
        if (bytes == Bytes{}) continue;
        if (!isInherited(block))
            contents.reused += Bytes{raw(bytes) * regions.weightOf(block.address, block.size)};
        else
            inherited.add(block, static_cast<double>(raw(bytes)));
    }
    if (census->residency) {
        for (const IdleSpan& span : census->residency->idle)
            contents.reused += span.scaled(bytesWithin(copy.pages, span.range));
    }
    const std::vector<SiteCost> ranked = bySite(sites, inherited.answer());
    if (!ranked.empty() && ranked.front().site.frame != FrameId::None &&
        wholeBytes(ranked.front().cost.bytes) >= fraction(copy.sizes.copied, 10))
        contents.site = ranked.front();
    return contents;
}

bool isStillCopying(const TraceReader& reader, const Copy& copy) {
    const Nanoseconds born = std::min(copy.worker->startTime, copy.sample.time);
    const Nanoseconds late = born + Nanoseconds{raw(copy.sample.time - born) / 4 * 3};
    const std::optional<Copy> before = copyAt(reader, *copy.worker, late);
    // A sample from its youth says only that it copied, not when.
    return before && before->sample.time >= born + Nanoseconds{raw(copy.sample.time - born) / 3} &&
           before->sizes.copied + fraction(copy.sizes.copied, 10) < copy.sizes.copied;
}

}  // namespace

std::optional<InheritedPages> inheritedPages(const TraceReader& reader, const StreamInfo& worker,
                                             Nanoseconds time) {
    const std::optional<Copy> copy = copyAt(reader, worker, time);
    return copy ? std::optional(copy->sizes) : std::nullopt;
}

std::optional<Finding> copiedAfterFork(const Sites& sites, const Progress& progress, Nanoseconds until) {
    const Heap& heap = sites.heap();
    if (!heap.stream().pool.empty()) return std::nullopt;
    const Family family = familyOf(heap.reader(), heap.stream());
    std::vector<Copy> copies;
    for (const StreamInfo* worker : family.workers) {
        if (progress.cancelled()) throw Cancelled();
        if (auto copy = copyAt(heap.reader(), *worker, until)) copies.push_back(std::move(*copy));
    }
    const std::vector<const Copy*> together = mostAtOneTime(copies);
    if (together.empty()) return std::nullopt;
    const Copy& worst =
        **std::ranges::max_element(together, {}, [](const Copy* copy) { return copy->sizes.copied; });
    Bytes copied;
    Bytes all = worst.parentsAnonymous;
    for (const Copy* copy : together) {
        copied += copy->sizes.copied;
        all += copy->sample.anonymous - std::min(copy->sample.anonymous, copy->sizes.shared);
    }
    if (worst.sizes.copied < kLeastCopyOfOne || copied < fraction(all, kLeastPartOfFamily))
        return std::nullopt;
    const Contents contents = contentsOf(worst, sites, progress);
    if (contents.reused > fraction(worst.sizes.copied, 2)) return std::nullopt;

    Finding finding{.cause = Cause::CopiedAfterFork,
                    .bytes = copied,
                    .growing = isStillCopying(heap.reader(), worst),
                    .at = heap.atTime(worst.sample.time),
                    .remedy = kRemedyForCopies};
    finding.explanation = fmt::format(
        "Pages that {} shared with the parent have been written to since the fork, so each has its own copy: "
        "{}{} of the {} that they and the parent take. Pid {} has its own copy of {}, and still shares {}.",
        counted(together.size(), "worker"), family.isWhole ? "" : "at least ", formatBytes(copied),
        formatBytes(all), worst.worker->pid, formatBytes(worst.sizes.copied),
        formatBytes(worst.sizes.shared));
    if (contents.site) {
        finding.origin = contents.site->heaviest;
        finding.explanation += fmt::format(
            " Blocks from {} are {}{} of that copy.", describeSite(sites, contents.site->site),
            heap.summary().sample.isWhole() ? "" : "about ",
            percent(std::min(wholeBytes(contents.site->cost.bytes), worst.sizes.copied), worst.sizes.copied));
    }
    return finding;
}

}  // namespace heapscape::analysis
