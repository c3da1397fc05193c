#include "viewer/ui/session.h"

#include "analysis/explain/shutdown.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr int kGlideMilliseconds = 180;
constexpr int kGestureMilliseconds = 700;  // steps closer together than this are undone as one
constexpr int kFollowMilliseconds = 2000;
constexpr size_t kMostUndoSteps = 500;

Trace loaded(TraceSource source, const Theme& theme, const LoadingReporter::Show& show,
             const analysis::Progress& progress) {
    // A window stays open for long, and a held read lock would keep a recorder's log growing.
    const auto reader = analysis::openTrace(source.path, progress, ReadLock::None, source.interpreterFrames);
    LoadingReporter reporter(*reader, theme, show, progress);
    const auto isWanted = [&](const StreamInfo& stream) { return stream.id == source.stream; };
    if (std::none_of(reader->streams().begin(), reader->streams().end(), isWanted)) {
        source.stream = analysis::chooseStream(*reader, source.choice, progress);
    }
    reporter.announce(source.stream);
    Trace trace{source,
                std::make_shared<map::HeapMap>(
                    analysis::Heap(reader, source.stream, progress, reporter.previewer()), source.skipFrames),
                {},
                reader->isBeingWritten()};
    for (const StreamInfo& stream : reader->streams()) {
        trace.streams.emplace_back(stream.id, label(analysis::describeStream(*reader, stream.id)));
    }
    return trace;
}

}  // namespace

Session::Session() {
    activity_.onFailure = [this](const std::string& failure) {
        if (!opening_.busy()) setLoading({});
        setMessage(label(failure));
    };
    activity_.onCancel = [this] { setLoading({}); };
    glide_.setStartValue(0.0);
    glide_.setEndValue(1.0);
    glide_.setDuration(kGlideMilliseconds);
    glide_.setEasingCurve(QEasingCurve::OutCubic);
    QObject::connect(&glide_, &QVariantAnimation::valueChanged, [this](const QVariant& value) {
        const auto between = [&](double Viewport::*edge) {
            return std::lerp(glideStart_.*edge, view().*edge, value.toDouble());
        };
        shown_ = {view().across, between(&Viewport::from), between(&Viewport::to), between(&Viewport::low),
                  between(&Viewport::high)};
        announce(kMotion);
    });
    following_.callOnTimeout([this] { follow(); });
}

void Session::watch(QObject* owner, unsigned changes, std::function<void()> react) {
    watchers_.push_back({owner, changes, std::move(react)});
}

void Session::announce(unsigned changes) {
    for (const Watcher& watcher : watchers_) {
        if (watcher.owner && (watcher.changes & changes) != 0) watcher.react();
    }
}

void Session::load(std::vector<TraceSource> sources, std::function<void(std::vector<Trace>)> adopt) {
    setLoading({});
    opening_.start([this, sources, adopt, open = traces_, theme = theme_](Job& job) {
        LoadingReporter::Show show;
        if (open.empty()) show = [&](const Loading& now) { job.deliver([this, now] { setLoading(now); }); };
        QElapsedTimer clock;
        clock.start();
        std::vector<Trace> traces;
        for (const TraceSource& source : sources) {
            const auto same = std::find_if(open.begin(), open.end(), [&](const Trace& trace) {
                return !trace.growing && trace.source.path == source.path &&
                       trace.source.stream == source.stream;
            });
            traces.push_back(same != open.end() ? *same : loaded(source, theme, show, job.progress()));
        }
        job.deliver([this, traces, adopt, took = static_cast<int>(clock.elapsed())] {
            loading_.reset();
            adopt(traces);
            paintBackdrops();
            // The program needs the cores too, so following rests for several times as long as it works.
            if (std::any_of(traces.begin(), traces.end(), [](const Trace& trace) { return trace.growing; })) {
                following_.start(std::max(kFollowMilliseconds, 4 * took));
            } else {
                following_.stop();
            }
        });
    });
}

void Session::setLoading(std::optional<Loading> loading) {
    if (!loading && !loading_) return;
    loading_ = std::move(loading);
    announce(kLoading);
}

void Session::open(std::vector<TraceSource> sources, const std::string& at,
                   std::optional<map::Across> across) {
    load(std::move(sources),
         [this, at, across](std::vector<Trace> traces) { adoptAfresh(std::move(traces), at, across); });
    setMessage("");
}

void Session::adoptAfresh(std::vector<Trace> traces, const std::string& at,
                          std::optional<map::Across> across) {
    // Replays are put beside a trace one after another, to be compared in the same stretch.
    const Viewport before = view();
    const bool keepsStretch = traces.size() == 2 && !traces_.empty() && traces[0].map == traces_[0].map &&
                              before.width() < whole().width();
    traces_ = std::move(traces);
    active_ = 0;
    past_.clear();
    future_.clear();
    glide_.stop();
    if (!across) across = map().usualAcross() == map::Across::Time ? map::Across::Time : view().across;
    focus_ = {shown_ = wholeIn(hasClock() ? *across : map::Across::Events), {}, {}};
    if (keepsStretch && before.across == shown_.across)
        focus_.view = shown_ =
            confined({before.across, before.from, before.to, shown_.low, shown_.high}, whole());
    const analysis::Heap& heap = map().heap();
    Instant start = traces_[0].growing ? heap.summary().end : judgedInstant(heap);
    try {
        if (!at.empty()) start = heap.resolve(at);
    } catch (const std::exception& error) {
        message_ = label(error.what());
    }
    cursor_ = map().time().positionOfInstant(view().across, start);
    announce(~0U);
}

bool Session::isLookingInto(const std::string& path) const {
    return !traces_.empty() && traces_.front().source.path == path &&
           (traces_.size() == 2 || selection() || filter() != analysis::BlockFilter{} || view() != whole());
}

void Session::openFinished(const std::string& path) {
    if (isLookingInto(path)) {
        if (traces_.front().growing)
            load(sources(), [this](std::vector<Trace> traces) { adoptGrown(std::move(traces)); });
        return;
    }
    load({{path}}, [this, path](std::vector<Trace> traces) {
        // The user may have begun to look while it was being read.
        if (isLookingInto(path)) return openFinished(path);
        adoptAfresh(std::move(traces), "", {});
    });
    setMessage("");
}

void Session::follow() {
    if (activity_.busy()) return;
    load(sources(), [this](std::vector<Trace> traces) { adoptGrown(std::move(traces)); });
}

void Session::adoptGrown(std::vector<Trace> traces) {
    const Viewport before = whole();
    for (size_t index = 0; index < traces.size(); ++index) traces[index].backdrop = traces_[index].backdrop;
    const std::vector<Trace> old = std::exchange(traces_, std::move(traces));
    // What rested against the end, or took in everything, goes on doing so.
    const Viewport now = whole();
    Viewport& view = focus_.view;
    if (view.to >= before.to)
        view = {view.across, view.from <= before.from ? now.from : now.to - view.width(), now.to, view.low,
                view.high};
    // New addresses move the others on the axis.
    const auto keepAddresses = [&](Viewport& part, size_t trace) {
        const bool isAll = part.height() >= before.height();
        const map::OffsetRange offsets = traces_[trace].map->addresses().offsetsOf(
            old[trace].map->addresses().addressesOf(part.offsets()));
        if (!isAll && offsets.size() == 0) return;
        part.low = isAll ? now.low : static_cast<double>(offsets.begin);
        part.high = isAll ? now.high : static_cast<double>(offsets.end);
    };
    keepAddresses(view, active_);
    if (std::optional<Selection>& selection = focus_.selection) {
        keepAddresses(selection->area, selection->trace);
        if (selection->area.width() >= before.width()) selection->area.to = now.to;
    }
    if (cursor_ >= before.to) cursor_ = now.to;
    shown_ = view = confined(view, now);
    announce(~0U);
}

void Session::close() {
    opening_.cancel();
    backdrops_.cancel();
    following_.stop();
    glide_.stop();
    loading_.reset();
    traces_.clear();
    past_.clear();
    future_.clear();
    focus_ = {};
    active_ = 0;
    announce(~0U);
}

std::vector<TraceSource> Session::sources() const {
    std::vector<TraceSource> sources;
    for (const Trace& trace : traces_) sources.push_back(trace.source);
    return sources;
}

void Session::paintBackdrops() {
    if (traces_.empty()) return;
    backdrops_.start([this, traces = traces_, view = whole(), theme = theme_](Job& job) {
        for (size_t index = 0; index < traces.size(); ++index) {
            const auto map = traces[index].map;
            const auto picture = std::make_shared<MapPicture>(
                MapPicture::make(*map, {view, 1024, 512}, map::Source::Levels, theme, job.progress()));
            job.deliver([this, index, picture] {
                traces_[index].backdrop = picture;
                announce(kMotion);
            });
        }
    });
}

void Session::activate(size_t trace) {
    if (trace == active_) return;
    active_ = trace;
    // Sites and selections mean nothing in the other trace.
    for (std::vector<Focus>* steps : {&past_, &future_}) {
        std::erase_if(*steps, [](const Focus& step) { return step.filter.site || step.selection; });
    }
    focus_.filter.site.reset();
    focus_.selection.reset();
    announce(kTraces | kFilter);
}

Viewport Session::wholeIn(map::Across across) const {
    if (traces_.empty()) return {};
    return united(traces_.front().map->whole(across), traces_.back().map->whole(across));
}

void Session::setView(const Viewport& wanted, Motion motion) {
    const Viewport next = confined(wanted, whole());
    if (traces_.empty() || next == view()) return;
    remember(Step::Moving);
    moveTo(next, motion);
}

void Session::moveTo(const Viewport& view, Motion motion) {
    glide_.stop();
    glideStart_ = shown_;
    focus_.view = view;
    if (motion == Motion::Glide) {
        glide_.start();
    } else {
        shown_ = view;
    }
    announce(kView | kMotion);
}

bool Session::hasClock() const {
    const auto timed = [](const Trace& trace) { return trace.map->time().hasClock(); };
    return !traces_.empty() && std::all_of(traces_.begin(), traces_.end(), timed);
}

void Session::setAcross(map::Across across) {
    const map::Across old = view().across;
    if (across == old || !hasClock()) return;
    const map::TimeAxis& time = map().time();
    const Viewport before = whole();
    const Viewport after = wholeIn(across);
    const auto convert = [&](Viewport& part) {
        part = {across,
                part.from <= before.from ? after.from : time.position(across, time.eventAt(old, part.from)),
                part.to >= before.to ? after.to : time.position(across, time.eventAt(old, part.to)), part.low,
                part.high};
    };
    const auto convertFocus = [&](Focus& focus) {
        convert(focus.view);
        focus.view = confined(focus.view, after);
        if (focus.selection) convert(focus.selection->area);
    };
    cursor_ = time.positionOfInstant(across, instant(active_));
    convertFocus(focus_);
    std::for_each(past_.begin(), past_.end(), convertFocus);
    std::for_each(future_.begin(), future_.end(), convertFocus);
    glide_.stop();
    shown_ = view();
    paintBackdrops();
    announce(kView | kMotion | kCursor | kLook);
}

Instant Session::instant(size_t trace) const {
    return traces_[trace].map->time().instantAt(view().across, cursor_);
}

void Session::setCursor(double position) {
    if (traces_.empty()) return;
    cursor_ = std::clamp(position, whole().from, whole().to);
    announce(kCursor);
}

analysis::BlockFilter Session::filterFor(size_t trace) const {
    analysis::BlockFilter filter = focus_.filter;
    if (trace == active_ || !filter.site) return filter;
    filter.function = map().sites().lineOf(*filter.site).function;
    filter.site.reset();
    return filter;
}

void Session::select(const Selection& selection) {
    activate(selection.trace);
    remember(Step::Other);
    focus_.selection = selection;
    // The question is now which sites live here, whichever was chosen before.
    focus_.filter.site.reset();
    announce(kFilter);
}

void Session::setFilter(const analysis::BlockFilter& filter) {
    if (filter == focus_.filter) return;
    remember(filter.function != focus_.filter.function ? Step::Typing : Step::Other);
    focus_.filter = filter;
    announce(kFilter);
}

void Session::clearFilter() {
    if (!focus_.selection && focus_.filter == analysis::BlockFilter{}) return;
    remember(Step::Other);
    focus_ = {view(), {}, {}};
    announce(kFilter);
}

void Session::remember(Step step) {
    const bool sameGesture =
        step != Step::Other && step == lastStep_ && !sinceLastStep_.hasExpired(kGestureMilliseconds);
    lastStep_ = step;
    sinceLastStep_.start();
    future_.clear();
    if (sameGesture && !past_.empty()) return;
    if (past_.size() == kMostUndoSteps) past_.erase(past_.begin());
    past_.push_back(focus_);
}

void Session::travel(std::vector<Focus>& from, std::vector<Focus>& to) {
    if (from.empty()) return;
    lastStep_ = Step::Other;
    to.push_back(std::exchange(focus_, from.back()));
    from.pop_back();
    moveTo(confined(view(), whole()), Motion::Glide);
    announce(kFilter);
}

void Session::setTheme(const Theme& theme) {
    theme_ = theme;
    paintBackdrops();
    announce(kLook);
}

void Session::setColouring(map::Colouring colouring) {
    colouring_ = colouring;
    announce(kLook);
}

void Session::setMessage(const QString& message) {
    message_ = message;
    announce(kMessage);
}

}  // namespace heapscape::viewer
