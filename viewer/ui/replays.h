// Replays of the first trace, run in the background: contests between allocators, whose rows open beside the
// recording, and the search for advice. The traces of the latest contest lie in a temporary folder for as
// long as the window lives.
#pragma once

#include <QTemporaryDir>

#include "analysis/compare/comparison.h"
#include "viewer/ui/session.h"

namespace heapscape::replay {
struct Advice;
struct ContestRules;
}  // namespace heapscape::replay

namespace heapscape::viewer {

// As a replay names them: those that this machine has.
QStringList installedAllocators();

class Replays {
public:
    explicit Replays(Session& session);

    void watch(std::function<void()> react) { watchers_.push_back(std::move(react)); }

    // Each holds its candidates against the recorded allocator, and opens the best of them.
    void compareAll();
    void compareWith(const QString& allocator);
    void tryPoolFor(const std::string& function);
    void advise(Nanoseconds budget);

    // Both are null unless they are of the first trace that is open.
    const analysis::Comparison* contest() const;
    const replay::Advice* advice() const;
    std::optional<size_t> shownRow() const;  // of the contest, if the second trace is one
    void showRow(size_t row);
    // The one source of who wins between two open traces: the contest if the second is a row of it, and else
    // their own timelines.
    analysis::Comparison comparison() const;

private:
    void hold(replay::ContestRules rules);
    void openRow(size_t row);
    void removeUnusedTraces();
    bool isOpen(const TraceSource& source) const;
    void announce();

    Session& session_;
    QObject owner_;
    std::vector<std::function<void()>> watchers_;
    std::optional<QTemporaryDir> folder_;
    size_t contests_ = 0;
    std::optional<analysis::Comparison> contest_;
    std::vector<std::string> rowTraces_;
    TraceSource contested_;
    std::shared_ptr<const replay::Advice> advice_;
    TraceSource advised_;
    std::string replayed_;  // the path of the trace that the lane works on
    Lane lane_;
};

}  // namespace heapscape::viewer
