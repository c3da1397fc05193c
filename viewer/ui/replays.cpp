#include "viewer/ui/replays.h"

#include <QDir>
#include <QFile>

#include "analysis/compare/standing.h"
#include "analysis/sites/function_names.h"
#include "recorder/launch/allocator_choice.h"
#include "recorder/replay/advice.h"
#include "recorder/replay/contest.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

std::shared_ptr<const TraceReader> readerOf(const Trace& trace) {
    return {trace.map, &trace.map->heap().reader()};
}

// Both rows are of one allocator, whose name alone would not say which of them won.
void nameRowsOfPool(analysis::Comparison& comparison, const std::string& function) {
    constexpr size_t kLongestName = 36;
    const std::string allocator = comparison.rows.at(0).label;
    comparison.rows.at(0).label = allocator + " without a pool";
    comparison.rows.at(1).label =
        allocator + " with a pool for " + analysis::shortName(function, kLongestName);
}

}  // namespace

QStringList installedAllocators() {
    QStringList names;
    for (const std::string& name : recorder::installedAllocators()) names << label(name);
    return names;
}

Replays::Replays(Session& session) : session_(session), lane_(session.activity()) {
    // Nobody would see the results for a trace that has been closed.
    session.watch(&owner_, kTraces, [this] {
        if (session_.traces().empty() || session_.traces().front().source.path != replayed_) lane_.cancel();
    });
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
    removeUnusedTraces();
    replayed_ = session_.traces().front().source.path;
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
        if (!rules.isolated.empty()) nameRowsOfPool(found, rules.isolated.front());
        job.deliver([this, found, paths, source = trace.source] {
            contest_ = found;
            rowTraces_ = paths;
            contested_ = source;
            announce();
            const size_t best = standingOf(found).challenger;
            openRow(best == 0 ? found.rows.size() - 1 : best);
        });
    });
}

// Each row of each contest is as large as the recording, and the folder may well lie in memory.
void Replays::removeUnusedTraces() {
    std::vector<std::string> used = rowTraces_;
    for (const TraceSource& source : session_.sources()) used.push_back(source.path);
    for (const QFileInfo& file : QDir(folder_.value().path()).entryInfoList({"*.heapscape"}, QDir::Files)) {
        if (std::ranges::find(used, QFile::encodeName(file.filePath()).toStdString()) == used.end())
            QFile::remove(file.filePath());
    }
}

void Replays::advise(Nanoseconds budget) {
    if (session_.traces().empty()) return;
    session_.setMessage("");
    replayed_ = session_.traces().front().source.path;
    lane_.start([this, budget, trace = session_.traces().front()](Job& job) {
        const auto scope =
            analysis::Scope::ofService(trace.map->heap(), {.leavesOutShutdown = true}, job.progress());
        const auto found = std::make_shared<const replay::Advice>(
            replay::advise(readerOf(trace), scope, trace.map->sites(), {budget}, job.progress()));
        job.deliver([this, found, source = trace.source] {
            advice_ = found;
            advised_ = source;
            announce();
            if (!isOpen(source)) session_.open({source});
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

analysis::Comparison Replays::comparison() const {
    if (shownRow()) return contest_.value();
    return compareTimelines(session_.traces().at(0).map->heap(), session_.traces().at(1).map->heap());
}

void Replays::showRow(size_t row) {
    if (contest() != nullptr && row != shownRow()) openRow(row);
}

// Another of the trace's processes may have been looked at while the contest ran.
void Replays::openRow(size_t row) {
    if (const std::string& failure = contest_.value().rows.at(row).failure; !failure.empty())
        return session_.setMessage(label(failure));
    session_.open({contested_,
                   {.path = rowTraces_.at(row),
                    .skipFrames = contested_.skipFrames,
                    .replayedOn = contest_.value().rows[row].label}},
                  isOpen(contested_) ? std::to_string(raw(session_.instant(0).event)) : "");
}

void Replays::announce() {
    for (const auto& react : watchers_) react();
}

}  // namespace heapscape::viewer
