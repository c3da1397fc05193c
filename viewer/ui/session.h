// What a window is looking at: one or two traces, and the one view, cursor, selection and filter that all
// its panels share. Panels change it and watch it, and never talk to one another. For the UI thread.
#pragma once

#include <QElapsedTimer>
#include <QPointer>
#include <QTimer>
#include <QVariantAnimation>

#include "analysis/heap/open.h"
#include "viewer/paint/map_painter.h"
#include "viewer/ui/jobs.h"
#include "viewer/ui/loading.h"

namespace heapscape::viewer {

using analysis::Instant;

struct TraceSource {
    std::string path;
    analysis::StreamChoice choice{};
    StreamId stream = StreamId::None;  // if given, it overrides the choice
    std::vector<std::string> skipFrames{};
    InterpreterFrames interpreterFrames = InterpreterFrames::Folded;
    std::string replayedOn{};  // for a contest's row: the trace knows of no settings and no pool
};

struct Trace {
    TraceSource source;
    std::shared_ptr<const map::HeapMap> map;
    std::vector<std::pair<StreamId, QString>> streams;
    bool growing = false;
    // All of the map, coarsely: the overview, and the stand-in wherever no sharper picture is ready.
    std::shared_ptr<const MapPicture> backdrop{};
};

struct Selection {
    size_t trace = 0;
    Viewport area;  // a band of addresses has the width of the whole stream

    bool operator==(const Selection&) const = default;
};

// What undo brings back.
struct Focus {
    Viewport view;
    std::optional<Selection> selection;
    analysis::BlockFilter filter;  // its site is one of the active trace's
};

enum Change : unsigned {
    kTraces = 1,  // which are open, or which is active
    kView = 2,    // the destination
    kMotion = 4,  // what is shown on the way there
    kCursor = 8,
    kFilter = 16,  // or the selection
    kLook = 32,    // the theme or the colouring
    kMessage = 64,
    kLoading = 128,
};

enum class Motion : bool { Jump, Glide };

class Session {
public:
    Session();

    // Calls `react` after each change among `changes`, for as long as `owner` lives.
    void watch(QObject* owner, unsigned changes, std::function<void()> react);

    // `at` is where the cursor starts, as for Heap::resolve; by default, where the verdict was reached.
    void open(std::vector<TraceSource> sources, const std::string& at = "",
              std::optional<map::Across> across = {});
    // Opens a recording that has ended, as open() does, unless the user is looking into it: then it is read
    // to its end, and the process, the view, the selection and the filter stay.
    void openFinished(const std::string& path);
    void close();
    // While the window has no trace, and a long one is on its way.
    const std::optional<Loading>& loading() const { return loading_; }
    // Whether there are traces, and all have one.
    bool hasClock() const;
    const std::vector<Trace>& traces() const { return traces_; }
    std::vector<TraceSource> sources() const;
    QString prefixOf(size_t trace) const { return traces_.size() < 2 ? "" : trace == 0 ? "A: " : "B: "; }
    // The panels beside the maps speak of the active trace.
    size_t active() const { return active_; }
    void activate(size_t trace);
    const map::HeapMap& map() const { return *traces_[active_].map; }

    const Viewport& view() const { return focus_.view; }
    const Viewport& shown() const { return shown_; }
    Viewport whole() const { return wholeIn(view().across); }
    void setView(const Viewport& view, Motion motion = Motion::Glide);
    void setAcross(map::Across across);

    double cursor() const { return cursor_; }
    Instant instant(size_t trace) const;
    void setCursor(double position);

    const std::optional<Selection>& selection() const { return focus_.selection; }
    const analysis::BlockFilter& filter() const { return focus_.filter; }
    // For any trace: in the other, a site is known by the name of its function.
    analysis::BlockFilter filterFor(size_t trace) const;
    void select(const Selection& selection);
    void setFilter(const analysis::BlockFilter& filter);
    void clearFilter();  // and the selection
    bool canUndo() const { return !past_.empty(); }
    bool canRedo() const { return !future_.empty(); }
    void undo() { travel(past_, future_); }
    void redo() { travel(future_, past_); }

    const Theme& theme() const { return theme_; }
    void setTheme(const Theme& theme);
    map::Colouring colouring() const { return colouring_; }
    void setColouring(map::Colouring colouring);

    const QString& message() const { return message_; }  // the latest failure, if it still stands
    void setMessage(const QString& message);

    Activity& activity() { return activity_; }
    std::timed_mutex& censusTurn() { return censusTurn_; }
    bool isSettled() const { return !activity_.busy() && glide_.state() != QAbstractAnimation::Running; }

private:
    struct Watcher {
        QPointer<QObject> owner;
        unsigned changes;
        std::function<void()> react;
    };
    enum class Step : uint8_t { Other, Moving, Typing };

    void announce(unsigned changes);
    void load(std::vector<TraceSource> sources, std::function<void(std::vector<Trace>)> adopt);
    void setLoading(std::optional<Loading> loading);
    void adoptAfresh(std::vector<Trace> traces, const std::string& at, std::optional<map::Across> across);
    void adoptGrown(std::vector<Trace> traces);
    bool isLookingInto(const std::string& path) const;
    void follow();
    void paintBackdrops();
    Viewport wholeIn(map::Across across) const;
    void remember(Step step);
    void travel(std::vector<Focus>& from, std::vector<Focus>& to);
    void moveTo(const Viewport& view, Motion motion);

    std::vector<Watcher> watchers_;
    std::vector<Trace> traces_;
    std::optional<Loading> loading_;
    size_t active_ = 0;
    Focus focus_;
    std::vector<Focus> past_;
    std::vector<Focus> future_;
    Step lastStep_ = Step::Other;
    QElapsedTimer sinceLastStep_;
    Viewport shown_;
    Viewport glideStart_;
    QVariantAnimation glide_;
    double cursor_ = 0;
    Theme theme_ = Theme::make(true);
    map::Colouring colouring_ = map::Colouring::Fullness;
    QString message_;
    QTimer following_;
    std::timed_mutex censusTurn_;
    Activity activity_;
    Lane opening_{activity_};
    Lane backdrops_{activity_};
};

}  // namespace heapscape::viewer
