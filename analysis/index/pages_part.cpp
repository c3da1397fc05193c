#include "analysis/index/pages_part.h"

#include "analysis/index/digest.h"

namespace heapscape::analysis {
namespace {

std::map<GroupId, Bytes> residentByGroup(const PageAccount& account) {
    std::map<GroupId, Bytes> resident;
    auto last = resident.end();
    for (const UsedSpan& span : account.used) {
        if (last == resident.end() || last->first != span.group)
            last = resident.try_emplace(span.group).first;
        last->second += span.scaled(span.resident);
    }
    for (const IdleSpan& span : account.idle) resident[span.group] += span.bytes();
    return resident;
}

// A page sample has the kernel's totals too, but for the shared memory.
std::vector<KernelPoint> withReadingsOf(const std::vector<SplitPoint>& splits,
                                        const std::vector<KernelPoint>& readings) {
    std::vector<KernelPoint> all;
    auto reading = readings.begin();
    for (const SplitPoint& split : splits) {
        for (; reading != readings.end() && reading->at <= split.at; ++reading) all.push_back(*reading);
        all.push_back({split.at, split.sample.anonymous, split.sample.swapped,
                       all.empty() ? std::nullopt : all.back().shared});
    }
    all.insert(all.end(), reading, readings.end());
    return all;
}

}  // namespace

void PagesPart::begin(std::span<const LiveBlock> baseline) {
    if (plan_.cuts().empty()) return;
    ledger_.addBaseline(baseline);
    ranges_.addBaseline(baseline);
}

void PagesPart::resume(ArchiveReader& archive) {
    archive(ledger_, splits_, groups_, best_, bestByGroup_);
    const std::vector<uint32_t> heirs =
        keepPoints(splits_, [&](const Split& split) { return plan_.splits(split.sample); });
    for (auto& [id, resident] : groups_) resident.follow(heirs);
}

void PagesPart::apply(const Batch& batch) {
    if (plan_.cuts().empty()) return;
    ledger_.apply(batch);
    ranges_.apply(batch);
}

void PagesPart::reach(size_t cut) {
    const size_t sample = plan_.sampleOf(cut);
    if (plan_.splits(sample)) {
        trySplit(cut);
        if (plan_.isLastOfSample(cut)) keepBest(sample);
    }
    if (plan_.isLastOfSample(cut)) best_.reset();
}

// The process ran on while its pages were walked. Pages that joined the heap meanwhile look foreign at
// the walk's beginning, and pages that left it do at its end, so the end with fewer of those is taken.
void PagesPart::trySplit(size_t cut) try {
    const PageSampleInfo& info = plan_.samples()[plan_.sampleOf(cut)];
    const PageSample sample = reader_.readPageSample(stream_, info);
    const PageAccount account = ledger_.account(ranges_, sample);
    const TotalsAtCut& totals = totals_.atCut(cut);
    SplitPoint point{plan_.cuts()[cut], info, splitOf(account, info.anonymous, totals.metadata), totals.live};
    if (best_ && best_->split.outsideMalloc <= point.split.outsideMalloc) return;
    for (const OwnSpan& span : ranges_.own().account(sample)) {
        if (span.mapping.kind == OwnMappingKind::ThreadStack) point.threadStacks += span.anonymous;
    }
    point.threadStacks = std::min(point.threadStacks, point.split.outsideMalloc);
    if (sample.detail) point.sharedMemory = residentIn(*sample.detail, Backing::SharedMemory);
    best_ = point;
    bestByGroup_ = residentByGroup(account);
} catch (const Damage&) {
    best_.reset();
}

void PagesPart::keepBest(size_t sample) {
    if (best_) {
        for (const auto& [id, bytes] : bestByGroup_) groups_.try_emplace(id);
        for (auto& [id, resident] : groups_) resident.set(splits_.size(), bestByGroup_[id]);
    }
    splits_.push_back({sample, best_});
}

void PagesPart::describe(Digest& digest) const {
    Timeline& timeline = digest.timeline;
    for (const Split& split : splits_) {
        if (split.point) timeline.splits.push_back(*split.point);
    }
    if (plan_.lostAny() || timeline.splits.size() != splits_.size())
        digest.damage.emplace_back("Page samples are damaged, and were left out.");

    std::map<GroupId, GroupSeries> groups;
    for (GroupSeries& series : timeline.groups) groups[series.id] = std::move(series);
    for (const auto& [id, resident] : groups_) {
        for (const auto& [position, bytes] : resident.all()) {
            if (const auto& point = splits_[position].point)
                groups[id].resident.push_back({point->at, bytes});
        }
    }
    timeline.groups.clear();
    for (auto& [id, series] : groups) timeline.groups.emplace_back(std::move(series)).id = id;

    timeline.kernel = withReadingsOf(timeline.splits, timeline.kernel);
    if (!timeline.kernel.empty())
        digest.summary.peakResident =
            std::ranges::max(timeline.kernel, {}, &KernelPoint::anonymous).anonymous;
}

}  // namespace heapscape::analysis
