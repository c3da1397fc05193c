// What there is to see of a long trace while it is being indexed: at once the totals that the recorder
// stored, and then the map as far as the pass has come. Findings wait for the end, since those of a part of a
// run would mislead.
#pragma once

#include <QElapsedTimer>

#include "viewer/paint/map_painter.h"

namespace heapscape::viewer {

struct Loading {
    QString title;
    QString totals;
    std::shared_ptr<const map::HeapMap> map{};  // of a preview; null until there is one
    std::shared_ptr<const MapPicture> picture{};
};

// For the thread that opens the trace. A short trace is open before anyone could read these, and gets none.
class LoadingReporter {
public:
    using Show = std::function<void(const Loading&)>;

    // With a null `show`, it does nothing.
    LoadingReporter(const TraceReader& reader, const Theme& theme, Show show,
                    const analysis::Progress& progress);

    void announce(StreamId stream);
    analysis::Previewer previewer();

private:
    void draw(analysis::Heap heap);

    const TraceReader& reader_;
    Theme theme_;
    Show show_;
    const analysis::Progress& progress_;
    Loading loading_;
    QElapsedTimer clock_;
    qint64 askedAt_ = 0;  // in milliseconds on that clock
    qint64 nextPreview_ = 0;
};

}  // namespace heapscape::viewer
