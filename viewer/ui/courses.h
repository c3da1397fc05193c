// What the plots draw beyond the timeline: each trace's bytes by site over the whole run, and a finer course
// of the stretch in view. Both are found in the background, once the view has come to rest.
#pragma once

#include "viewer/paint/plots.h"
#include "viewer/ui/session.h"

namespace heapscape::viewer {

class Courses {
public:
    struct OfTrace {
        std::shared_ptr<const analysis::SiteCourse> whole;  // null until they are found
        std::shared_ptr<const analysis::SiteCourse> detail;
        HolderHues hues;
    };

    explicit Courses(Session& session);

    void watch(std::function<void()> react) { watchers_.push_back(std::move(react)); }
    const OfTrace& of(size_t trace) const { return found_.at(trace); }

    // Which of two plots stands under that of resident memory.
    bool byArena() const { return byArena_; }
    void setByArena(bool byArena);

private:
    struct Basis {
        std::shared_ptr<const map::HeapMap> map;
        analysis::BlockFilter filter;
        map::Across across;
        bool sharesHuesWithMap;

        bool operator==(const Basis&) const = default;
    };

    void refresh();
    void find(Lane& lane, const Viewport& view, bool isWhole);
    void announce();

    Session& session_;
    QObject owner_;
    std::vector<std::function<void()>> watchers_;
    std::vector<Basis> bases_;  // by trace
    std::pair<double, double> stretch_;
    std::optional<analysis::SiteId> site_;
    std::array<OfTrace, 2> found_;
    bool byArena_ = false;
    Lane whole_;
    Lane detail_;
};

}  // namespace heapscape::viewer
