// The answers behind the panels, kept up with the session's cursor and filter by one background job, so
// that they share a census, and every figure at the cursor has that one source. Each panel leaves its own
// part of the filter out: the list of sites is not cut down to the chosen site, nor a histogram to its brush.
#pragma once

#include "analysis/explain/verdict.h"
#include "analysis/sites/call_tree.h"
#include "viewer/paint/sheet.h"
#include "viewer/ui/session.h"

namespace heapscape::viewer {

using analysis::Listing;

struct SiteFindings {
    analysis::SiteListing found;
    analysis::CallTree bottomUp;
    analysis::CallTree topDown;
    QString summary;  // the total, and what it is of
};

// Whether a selection takes in all addresses, and so is a stretch of time.
bool isStretch(const Session& session, const Selection& selection);

// The filter for a chart of all sites over time, which has no one site, and no one instant to take ages at.
analysis::BlockFilter chartedFilter(const Session& session, size_t trace);

class Findings {
public:
    enum Part : unsigned { kFigures, kArenas, kSites, kHistograms, kDifferences, kVerdict, kPartCount };

    explicit Findings(Session& session);

    void watch(Part part, std::function<void()> react) { watchers_[part].push_back(std::move(react)); }

    // It suits the first finding until the user chooses one.
    Listing listing() const { return listing_; }
    void setListing(Listing listing);
    // Selects a stretch of time, and lists the sites that gained and lost in it.
    void showGrowth(size_t trace, double from, double to);
    // Sets the cursor, the listing and the site so that they show it.
    void showFinding(const analysis::Finding& finding);

    // Clears the selection and the filter, and returns to the heap from its mappings.
    void showAll();

    // Null while they are being found.
    const CursorFigures* figuresAtCursor(size_t trace) const;
    // The heaviest stack of a site, as far as the list or the verdict has one.
    std::optional<analysis::Origin> originOf(analysis::SiteId site) const;
    // Whether what is asked about lies in the program's own mappings, and not on the heap's map.
    bool isOfMappings() const;

    // All of the active trace, and empty until they are first found.
    std::vector<analysis::GroupRow> arenas;
    std::map<analysis::GroupId, std::string> arenaThreads;
    std::shared_ptr<const SiteFindings> sites;
    analysis::Histogram sizes;
    analysis::Histogram ages;  // in nanoseconds if the trace has a clock, else in events
    Differences differences;   // between two traces, largest first
    std::optional<analysis::Verdict> verdict;

private:
    // All that decides one part's answer: a question for each trace that it speaks of.
    struct Subject {
        std::vector<analysis::Question> questions;
        Listing listing = Listing::Live;

        bool operator==(const Subject& other) const;
    };
    struct Request;

    analysis::Question question(size_t trace) const;
    void forgetOtherTraces();
    void refresh();
    void find(const Request& request, Job& job);
    void adoptVerdict(const analysis::Verdict& found);
    void announce(Part part);

    Session& session_;
    QObject owner_;
    std::array<std::vector<std::function<void()>>, kPartCount> watchers_;
    Listing listing_ = Listing::Pinned;
    bool isListingChosen_ = false;
    std::vector<CursorFigures> figures_;  // by trace
    std::shared_ptr<const map::HeapMap> subject_;
    std::array<std::optional<Subject>, kPartCount> answered_;
    Lane lane_;
};

}  // namespace heapscape::viewer
