#include "viewer/ui/replays.h"

#include <QFile>

#include "analysis/compare/standing.h"
#include "recorder/launch/allocator_choice.h"
#include "recorder/replay/advice.h"
#include "recorder/replay/contest.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

std::shared_ptr<const TraceReader> readerOf(const Trace& trace) {
    return {trace.map, &trace.map->heap().reader()};
}

}  // namespace

QStringList installedAllocators() {
    QStringList names;
    for (const std::string& name : recorder::installedAllocators()) names << label(name);
    return names;
}

void Replays::compareAll() {
    hold({});
}

void Replays::compareWith(const QString& allocator) {
    hold({.allocators = {QFile::encodeName(allocator).toStdString()}, .leadsWithRecorded = true});
}

void Replays::tryPoolFor(const std::string& function) {
    hold({.isolated = {function}});
}

void Replays::hold(replay::ContestRules rules) {
    if (session_.traces().empty()) return;
    if (!folder_) folder_.emplace();
    if (!folder_->isValid())
        return session_.setMessage("No temporary folder can be made for the replays; set TMPDIR.");
    session_.setMessage("");
    const std::string prefix =
        QFile::encodeName(folder_->filePath(QString::number(++contests_))).toStdString();
    lane_.start([this, rules, prefix, trace = session_.traces().front()](Job& job) mutable {
        for (const std::string& allocator : rules.allocators) recorder::AllocatorChoice::parse(allocator);
        std::vector<std::string> paths;
        rules.keepAs = [&](size_t row, const std::string&) {
            return paths.emplace_back(prefix + "-" + std::to_string(row) + ".heapscape");
        };
        analysis::Comparison found = holdContest(readerOf(trace), trace.map->heap(), rules, job.progress());
        adoptRecordedSplit(found, trace.map->heap());
        job.deliver([this, found, paths, source = trace.source] {
            contest_ = found;
            rowTraces_ = paths;
            contested_ = source;
            announce();
            const size_t best = standingOf(found).challenger;
            showRow(best == 0 ? found.rows.size() - 1 : best);
        });
    });
}

void Replays::advise(Nanoseconds budget) {
    if (session_.traces().empty()) return;
    session_.setMessage("");
    lane_.start([this, budget, trace = session_.traces().front()](Job& job) {
        const auto scope =
            analysis::Scope::ofService(trace.map->heap(), {.leavesOutShutdown = true}, job.progress());
        const auto found = std::make_shared<const replay::Advice>(
            replay::advise(readerOf(trace), scope, trace.map->sites(), {budget}, job.progress()));
        job.deliver([this, found, source = trace.source] {
            advice_ = found;
            advised_ = source;
            announce();
        });
    });
}

bool Replays::isOpen(const TraceSource& source) const {
    const std::vector<Trace>& traces = session_.traces();
    return !traces.empty() && traces.front().source.path == source.path &&
           traces.front().source.stream == source.stream;
}

const analysis::Comparison* Replays::contest() const {
    return contest_ && isOpen(contested_) ? &*contest_ : nullptr;
}

const replay::Advice* Replays::advice() const {
    return isOpen(advised_) ? advice_.get() : nullptr;
}

std::optional<size_t> Replays::shownRow() const {
    if (contest() == nullptr || session_.traces().size() != 2) return std::nullopt;
    const auto row = std::ranges::find(rowTraces_, session_.traces()[1].source.path);
    return row == rowTraces_.end() ? std::nullopt
                                   : std::optional(static_cast<size_t>(row - rowTraces_.begin()));
}

void Replays::showRow(size_t row) {
    if (contest() == nullptr || row == shownRow()) return;
    if (const std::string& failure = contest()->rows.at(row).failure; !failure.empty())
        return session_.setMessage(label(failure));
    session_.open({contested_, {.path = rowTraces_.at(row), .skipFrames = contested_.skipFrames}},
                  std::to_string(raw(session_.instant(0).event)));
}

void Replays::announce() {
    for (const auto& react : watchers_) react();
}

}  // namespace heapscape::viewer
