#include "viewer/ui/findings.h"

#include "analysis/explain/lead.h"
#include "analysis/explain/shutdown.h"
#include "analysis/explain/trend.h"
#include "analysis/heap/sample_fit.h"
#include "analysis/sites/arena_threads.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

using analysis::Question;

constexpr size_t kMostSites = 300;

bool same(const Question& a, const Question& b) {
    return a.from == b.from && a.to == b.to && a.filter == b.filter;
}

CursorFigures figuresOf(const analysis::Sites& sites, const Question& question,
                        const analysis::Progress& progress) {
    const auto census = sites.heap().census(question.to, progress);
    CursorFigures figures{question.to, census->live};
    figures.isScaled = !sites.heap().summary().sample.isWhole();
    if (census->residency) {
        figures.split = census->residency->point.split;
        figures.isSampled = census->residency->point.at.event == census->at.event && !figures.isScaled;
    }
    for (const analysis::GroupRow& group : census->groups) figures.groups[group.id] = group.totals.live;
    for (const analysis::SiteCost& each : liveSites(sites, *census, question.filter))
        figures.holders[{each.site}] = each;
    for (analysis::SiteCost each : listSites(sites, Listing::Mappings, question, SIZE_MAX, progress).sites) {
        each.estimated = !figures.isSampled;
        figures.holders[{each.site, true}] = each;
    }
    return figures;
}

QString summaryOf(const map::HeapMap& map, const analysis::SiteListing& found, const Question& question) {
    const analysis::Heap& heap = map.heap();
    if (!heap.knowsParts() && found.listing != analysis::Listing::Mappings) return "The blocks are unknown.";
    QString summary = totalOf(found);
    if (question.filter.address != analysis::Bounds<Address>{}) summary += " in the selection";
    if (found.listing == Listing::Growth)
        summary += ", from " + (question.from ? instantLabel(map, *question.from) : "the start") + " to " +
                   instantLabel(map, question.to);
    summary += ".";
    if (std::ranges::any_of(found.sites, &analysis::SiteCost::estimated))
        summary += (heap.summary().sample.isWhole() ? " ≈ is from sampled stacks."
                                                    : " All is scaled from sampled regions.");
    if (heap.stream().stacks == StackMode::None) summary += " No stacks were recorded.";
    if (const auto warning = staleSampleWarning(heap, question.to);
        warning && found.listing == Listing::Pinned)
        summary += " " + label(*warning);
    return summary;
}

}  // namespace

bool isStretch(const Session& session, const Selection& selection) {
    return selection.area.low <= 0 && selection.area.high >= session.whole().high;
}

struct Findings::Request {
    std::vector<Trace> traces;
    size_t active;
    std::array<std::optional<Subject>, kPartCount> subjects;  // none for a part that is up to date
};

bool Findings::Subject::operator==(const Subject& other) const {
    return listing == other.listing && std::ranges::equal(questions, other.questions, same);
}

Findings::Findings(Session& session) : session_(session), lane_(session.activity()) {
    session.watch(&owner_, kTraces, [this] { forgetOtherTraces(); });
    session.watch(&owner_, kTraces | kCursor | kFilter, [this] { refresh(); });
}

void Findings::setListing(Listing listing) {
    listing_ = listing;
    isListingChosen_ = true;
    refresh();
}

void Findings::showGrowth(size_t trace, double from, double to) {
    Viewport stretch = session_.whole();
    stretch.from = std::max(from, stretch.from);
    stretch.to = std::min(to, stretch.to);
    session_.setCursor(to);
    session_.select({trace, stretch});
    setListing(Listing::Growth);
}

void Findings::showFinding(const analysis::Finding& finding) {
    const analysis::Lead lead = leadOf(session_.map().heap(), finding);
    const auto positionAt = [this](Instant at) {
        return session_.map().time().positionOfInstant(session_.view().across, at);
    };
    session_.clearFilter();
    session_.setView(session_.whole());
    session_.setCursor(positionAt(lead.at));
    if (lead.from) showGrowth(session_.active(), positionAt(*lead.from), positionAt(lead.at));
    setListing(lead.listing);
    session_.setColouring(lead.isOfFreePages ? map::Colouring::Residency : map::Colouring::Fullness);
    if (finding.origin && !finding.otherHeap)
        session_.setFilter({.site = session_.map().sites().siteOf(*finding.origin)});
}

void Findings::showAll() {
    session_.clearFilter();
    if (listing_ == Listing::Mappings) setListing(Listing::Live);
}

const CursorFigures* Findings::figuresAtCursor(size_t trace) const {
    const bool areCurrent = trace < figures_.size() && trace < session_.traces().size() &&
                            figures_[trace].at == session_.instant(trace);
    return areCurrent ? &figures_[trace] : nullptr;
}

std::optional<analysis::Origin> Findings::originOf(analysis::SiteId site) const {
    if (sites) {
        for (const analysis::SiteCost& each : sites->found.sites) {
            if (each.site == site) return each.heaviest;
        }
        for (const analysis::SiteGain& each : sites->found.gains) {
            if (each.holder.site == site) return each.heaviest;
        }
    }
    if (!verdict) return std::nullopt;
    for (const analysis::Finding& finding : verdict->findings) {
        if (finding.origin && session_.map().sites().siteOf(*finding.origin) == site) return finding.origin;
    }
    return std::nullopt;
}

bool Findings::isOfMappings() const {
    const std::optional<analysis::SiteId>& site = session_.filter().site;
    if (listing_ == Listing::Mappings) return true;
    if (!site || !sites) return false;
    const auto& gains = sites->found.gains;
    const auto gain =
        std::ranges::find(gains, *site, [](const analysis::SiteGain& each) { return each.holder.site; });
    return gain != gains.end() && gain->holder.maps;
}

void Findings::forgetOtherTraces() {
    const auto map = session_.traces().empty() ? nullptr : session_.traces()[session_.active()].map;
    // While a recording is followed, the old answers stay up until the new ones come.
    const bool sameStream =
        map && subject_ && map->heap().reader().path() == subject_->heap().reader().path() &&
        map->heap().stream().id == subject_->heap().stream().id && subject_->heap().stream().cutOff();
    subject_ = map;
    answered_ = {};
    if (sameStream) return;
    isListingChosen_ = isListingChosen_ && session_.traces().size() == 2;
    if (map && !isListingChosen_) {
        const bool growing = growthAt(map->heap(), judgedInstant(map->heap())).has_value();
        listing_ = map->hasResidency() && !growing ? Listing::Pinned : Listing::Live;
    }
    figures_.clear();
    arenas.clear();
    arenaThreads.clear();
    sites.reset();
    sizes = ages = {};
    differences = {};
    verdict.reset();
    for (unsigned part = 0; part < kPartCount; ++part) announce(static_cast<Part>(part));
}

Question Findings::question(size_t trace) const {
    const map::HeapMap& map = *session_.traces()[trace].map;
    const bool endsAtCursor = isOfInstant(listing_) || listing_ == Listing::Growth;
    Question question{.to = endsAtCursor ? session_.instant(trace) : map.heap().summary().end,
                      .filter = session_.filterFor(trace)};
    const std::optional<Selection>& selection = session_.selection();
    if (!selection) return question;
    const Viewport& area = selection->area;
    // A band of addresses says nothing of time.
    if (!isOfInstant(listing_) &&
        (area.width() < session_.whole().width() || isStretch(session_, *selection))) {
        if (area.from > map.time().begin(area.across))
            question.from = map.time().instantAt(area.across, area.from);
        question.to = map.time().instantAt(area.across, area.to);
    }
    const AddressRange range = map.addresses().addressesOf(area.offsets());
    if (selection->trace == trace && !isStretch(session_, *selection))
        question.filter.address = {range.begin, std::max(range.end, Address{1}) - Bytes{1}};
    return question;
}

void Findings::refresh() {
    if (session_.traces().empty()) return lane_.cancel();
    Request request{session_.traces(), session_.active(), {}};
    auto& subjects = request.subjects;
    Question listed = question(session_.active());
    Question unbrushed = listed;
    listed.filter.site.reset();
    unbrushed.filter.size = {};
    unbrushed.filter.age = {};
    unbrushed.filter.ageInEvents = {};
    subjects[kArenas] = {{{.to = session_.instant(session_.active())}}};
    subjects[kSites] = {{listed}, listing_};
    subjects[kHistograms] = {{unbrushed}, listing_};
    subjects[kVerdict] = Subject{};
    subjects[kFigures] = Subject{};
    if (request.traces.size() == 2) subjects[kDifferences] = {{}, listing_};
    for (size_t side = 0; side < request.traces.size(); ++side) {
        subjects[kFigures]->questions.push_back(
            {.to = session_.instant(side), .filter = chartedFilter(session_, side)});
        if (!subjects[kDifferences]) continue;
        Question& ofSide = subjects[kDifferences]->questions.emplace_back(question(side));
        ofSide.filter = listed.filter;
        ofSide.filter.address = {};
        if (haveSameCalls(request.traces[0].map->heap(), request.traces[1].map->heap()))
            ofSide.to = session_.instant(side);
    }
    for (size_t part = 0; part < kPartCount; ++part) {
        if (subjects[part] == answered_[part]) subjects[part].reset();
    }
    lane_.start([this, request](Job& job) { find(request, job); });
}

void Findings::find(const Request& request, Job& job) {
    const auto turn = job.await(session_.censusTurn());
    const analysis::Progress& progress = job.progress();
    const map::HeapMap& map = *request.traces[request.active].map;
    const auto& subjects = request.subjects;
    const auto deliver = [&](Part part, std::function<void()> keep) {
        job.deliver([this, part, keep = std::move(keep), subject = subjects[part]] {
            answered_[part] = subject;
            keep();
            announce(part);
        });
    };
    if (const auto& subject = subjects[kArenas]) {
        const auto census = map.heap().census(subject->questions[0].to, progress);
        deliver(kArenas, [this, groups = census->groups, threads = threadsOfArenas(map.heap(), *census)] {
            arenas = groups;
            arenaThreads = threads;
        });
    }
    if (const auto& subject = subjects[kFigures]) {
        std::vector<CursorFigures> found;
        for (const Question& each : subject->questions)
            found.push_back(figuresOf(request.traces[found.size()].map->sites(), each, progress));
        deliver(kFigures, [this, found] { figures_ = found; });
    }
    std::shared_ptr<SiteFindings> listed;
    if (const auto& subject = subjects[kSites]) {
        listed = std::make_shared<SiteFindings>();
        listed->found = listSites(map.sites(), subject->listing, subject->questions[0], kMostSites, progress);
        listed->bottomUp = buildCallTree(map.sites(), listed->found.answer, analysis::TreeRoot::Site);
        listed->topDown = buildCallTree(map.sites(), listed->found.answer, analysis::TreeRoot::Outermost);
        listed->summary = summaryOf(map, listed->found, subject->questions[0]);
        deliver(kSites, [this, listed] { sites = listed; });
    }
    if (const auto& subject = subjects[kHistograms]) {
        Question asked = subject->questions[0];
        asked.measure = measureOf(subject->listing);
        const bool isAnswered = subject == subjects[kSites] && subject->listing != Listing::Padding &&
                                subject->listing != Listing::Mappings;
        const analysis::Answer answer = isAnswered ? listed->found.answer : ask(map.sites(), asked, progress);
        deliver(kHistograms, [this, bySize = answer.sizes,
                              byAge = map.heap().hasClock() ? answer.ages : answer.agesInEvents] {
            sizes = bySize;
            ages = byAge;
        });
    }
    if (const auto& subject = subjects[kDifferences]) {
        deliver(kDifferences, [this, found = differencesOf(
                                         {&request.traces[0].map->sites(), &request.traces[1].map->sites()},
                                         subject->listing, {subject->questions[0], subject->questions[1]},
                                         kMostSites, progress)] { differences = found; });
    }
    if (subjects[kVerdict])
        deliver(kVerdict, [this, found = judge(map.sites(), {}, progress)] { adoptVerdict(found); });
}

void Findings::adoptVerdict(const analysis::Verdict& found) {
    verdict = found;
    if (isListingChosen_ || found.findings.empty() || session_.selection() || session_.filter().site) return;
    // The others take the place of the map, or need a stretch of time: those wait for a click.
    const Listing suited = leadOf(session_.map().heap(), found.findings.front()).listing;
    const Listing next = suited == Listing::Pinned || suited == Listing::Padding ? suited : Listing::Live;
    if (std::exchange(listing_, next) != next) refresh();
}

void Findings::announce(Part part) {
    for (const auto& react : watchers_[part]) react();
}

analysis::BlockFilter chartedFilter(const Session& session, size_t trace) {
    analysis::BlockFilter filter = session.filterFor(trace);
    filter.site.reset();
    filter.age = {};
    filter.ageInEvents = {};
    return filter;
}

}  // namespace heapscape::viewer
