#include "viewer/ui/courses.h"

#include "viewer/ui/findings.h"

namespace heapscape::viewer {
namespace {

constexpr size_t kCoursePoints = 400;
constexpr double kLeastZoomForDetail = 1.5;
// A copy of fewer live blocks than this is too small to wait for a turn.
constexpr uint64_t kManyBlocks = 1'000'000;
constexpr uint64_t kManyEvents = 10'000'000;

// The map is drawn first, and a view that is only passed through costs nothing. A large trace waits longer.
void rest(const Job& job, bool isLarge) {
    for (int nap = isLarge ? 60 : 5; nap > 0; --nap) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        if (job.progress().cancelled()) throw analysis::Cancelled();
    }
}

std::vector<Instant> instantsIn(const map::HeapMap& map, const Viewport& view) {
    std::vector<Instant> instants = map.time().instants(view.across, view.from, view.to, kCoursePoints);
    instants.insert(instants.begin(), view.from <= map.time().begin(view.across)
                                          ? map.heap().summary().begin
                                          : map.time().instantAt(view.across, view.from));
    instants.push_back(map.time().instantAt(view.across, view.to));
    instants.erase(std::unique(instants.begin(), instants.end()), instants.end());
    return instants;
}

}  // namespace

Courses::Courses(Session& session)
    : session_(session), whole_(session.activity()), detail_(session.activity()) {
    session.watch(&owner_, kTraces | kView | kFilter | kLook, [this] { refresh(); });
}

void Courses::setByArena(bool byArena) {
    byArena_ = byArena;
    announce();
}

void Courses::refresh() {
    const std::vector<Trace>& traces = session_.traces();
    const Viewport& view = session_.view();
    std::vector<Basis> bases;
    for (size_t trace = 0; trace < traces.size(); ++trace) {
        bases.push_back({traces[trace].map, chartedFilter(session_, trace), view.across,
                         session_.colouring() == map::Colouring::Site});
        // While a recording is followed, the old course stays up until the new one comes.
        const bool hadIt = trace < bases_.size();
        const bool isFollowed =
            hadIt && traces[trace].growing && bases_[trace].filter == bases[trace].filter &&
            bases_[trace].map->heap().stream().id == traces[trace].source.stream &&
            bases_[trace].map->heap().reader().path() == traces[trace].map->heap().reader().path();
        if (!isFollowed && !(hadIt && bases_[trace] == bases[trace])) found_[trace] = {};
    }
    const bool isNew = std::exchange(bases_, bases) != bases;
    if (isNew) find(whole_, session_.whole(), true);
    if (std::exchange(stretch_, {view.from, view.to}) != std::pair(view.from, view.to) || isNew) {
        detail_.cancel();
        if (view.width() * kLeastZoomForDetail < session_.whole().width()) find(detail_, view, false);
    }
    const bool isNewSite = std::exchange(site_, session_.filter().site) != session_.filter().site;
    if (isNewSite && site_) byArena_ = false;
    if (isNew || isNewSite) announce();
}

void Courses::find(Lane& lane, const Viewport& view, bool isWhole) {
    lane.start([this, bases = bases_, view, isWhole](Job& job) {
        for (size_t trace = 0; trace < bases.size(); ++trace) {
            const map::HeapMap& map = *bases[trace].map;
            const bool isLarge =
                std::ranges::max(map.heap().timeline().live, {}, &analysis::LivePoint::blocks).blocks >
                kManyBlocks;
            if (trace == 0) rest(job, isLarge || map.heap().summary().events() > kManyEvents);
            std::unique_lock<std::timed_mutex> turn;
            if (isLarge) turn = job.await(session_.censusTurn());
            const auto course = std::make_shared<const analysis::SiteCourse>(
                courseOf(map.sites(), instantsIn(map, view), bases[trace].filter, job.progress()));
            std::vector<analysis::SiteId> mapped;
            if (isWhole && bases[trace].sharesHuesWithMap)
                mapped = map::mainSites(map.sites(), map.heap().peak(), job.progress());
            job.deliver([this, trace, course, isWhole, mapped] {
                (isWhole ? found_[trace].whole : found_[trace].detail) = course;
                if (isWhole) found_[trace].hues = huesFor(*course, mapped);
                announce();
            });
        }
    });
}

void Courses::announce() {
    for (const auto& react : watchers_) react();
}

}  // namespace heapscape::viewer
