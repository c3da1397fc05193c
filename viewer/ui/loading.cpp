#include "viewer/ui/loading.h"

#include "analysis/heap/open.h"
#include "formats/error.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr uint64_t kLeastEventsToAnnounce = 1'000'000;
constexpr qint64 kLeastPreviewMilliseconds = 500;
constexpr qint64 kIndexingPerDrawing = 15;  // the pass stands still while a preview is drawn
constexpr size_t kPreviewColumns = 1024;
constexpr size_t kPreviewRows = 512;

QString recordedTotalsOf(const TraceReader& reader, const StreamInfo& stream) {
    QStringList totals{countLabel(stream.events()) + " events",
                       countLabel(stream.allocations) + " allocations"};
    if (stream.lostEvents != 0) totals << countLabel(stream.lostEvents) + " events lost";
    if (stream.endTime > stream.startTime) totals << label(stream.endTime - stream.startTime);
    const std::vector<PageSampleInfo> samples = reader.pageSamples(stream.id);
    if (samples.empty()) return totals.join("  ·  ");
    const PageSampleInfo highest = std::ranges::max(samples, {}, &PageSampleInfo::anonymous);
    if (reader.isIntact(stream.id, highest) && reader.isIntact(stream.id, samples.back())) {
        totals << QString("resident %1 at the highest page sample, %2 at the last")
                      .arg(label(highest.anonymous), label(samples.back().anonymous));
    }
    return totals.join("  ·  ");
}

}  // namespace

LoadingReporter::LoadingReporter(const TraceReader& reader, const Theme& theme, Show show,
                                 const analysis::Progress& progress)
    : reader_(reader), theme_(theme), show_(std::move(show)), progress_(progress) {
    uint64_t events = 0;
    for (const StreamInfo& stream : reader.streams()) events += stream.events();
    if (events < kLeastEventsToAnnounce) show_ = nullptr;
    clock_.start();
    // Choosing among them may take a pass of its own.
    if (show_ && reader.streams().size() > 1) {
        show_({label(reader.path().filename().string()),
               countLabel(events) + " events in " + countLabel(reader.streams().size()) + " heaps"});
    }
}

void LoadingReporter::announce(StreamId stream) try {
    if (!show_) return;
    loading_ = {label(analysis::describeStream(reader_, stream)),
                recordedTotalsOf(reader_, reader_.stream(stream))};
    show_(loading_);
} catch (const Damage&) {
    show_ = nullptr;  // The index will say what is damaged.
}

analysis::Previewer LoadingReporter::previewer() {
    return {[this] { return show_ && (askedAt_ = clock_.elapsed()) >= nextPreview_; },
            [this](analysis::Heap heap) { draw(std::move(heap)); }};
}

void LoadingReporter::draw(analysis::Heap heap) {
    const auto map = std::make_shared<map::HeapMap>(std::move(heap), std::vector<std::string>());
    const map::RasterRequest request{
        map->whole(map::Across::Events),
        kPreviewColumns * map->heap().summary().events() / map->heap().stream().events() + 1, kPreviewRows};
    loading_.map = map;
    loading_.picture =
        std::make_shared<MapPicture>(MapPicture::make(*map, request, map::Source::Levels, theme_, progress_));
    show_(loading_);
    const qint64 now = clock_.elapsed();
    nextPreview_ = now + std::max(kLeastPreviewMilliseconds, kIndexingPerDrawing * (now - askedAt_));
}

}  // namespace heapscape::viewer
