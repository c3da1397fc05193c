#include "recorder/replay/advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "analysis/explain/verdict.h"
#include "analysis/sites/pinning.h"
#include "formats/error.h"
#include "formats/properties.h"
#include "formats/text.h"
#include "recorder/launch/preload_path.h"
#include "recorder/probe/system.h"
#include "recorder/replay/candidates.h"
#include "recorder/replay/crew.h"
#include "recorder/replay/isolation.h"
#include "recorder/replay/passes.h"

namespace heapscape::replay {
namespace {

using namespace analysis;

constexpr size_t kMostSites = 3;
constexpr size_t kRounds = 3;
constexpr Nanoseconds kLongRounds = milliseconds(3000);
// A likelier or gentler candidate is preferred if it has this share of the best one's saving,
constexpr double kNearlyAsGood = 0.9;
// and an easier kind of change if it has this one.
constexpr double kGoodEnough = 0.5;
// A saving counts for this much if the program would be clearly slower.
constexpr double kWorthIfSlow = 0.6;

double figure(const Contender& contender, Metric metric) {
    return contender.row().figures.mean(metric).value_or(0);
}

bool grows(const Contender& contender) {
    return figure(contender, Metric::LateGrowth) > kWorthwhile * figure(contender, Metric::PeakResident);
}

GrowthEffect growthUnder(const Contender& other, const Contender& usual, bool recordingGrows) {
    if (!recordingGrows) return GrowthEffect::NoGrowth;
    if (!grows(other)) return grows(usual) ? GrowthEffect::Stops : GrowthEffect::Continues;
    const bool slower = figure(other, Metric::LateGrowth) < 0.9 * figure(usual, Metric::LateGrowth);
    return slower ? GrowthEffect::Slows : GrowthEffect::Continues;
}

struct Entry {
    Candidate candidate;
    Contender contender;
};
using Entries = std::vector<Entry*>;

class Search {
public:
    Search(const Experiment& experiment, Nanoseconds budget, Advice& advice, const Progress& progress)
        : experiment_(experiment),
          advice_(advice),
          progress_(progress),
          deadline_(probe::monotonicTime() + budget),
          // The last quarter is for the finals.
          screeningEnds_(deadline_ - Nanoseconds{raw(budget) / 4}),
          usual_(experiment, experiment.usual(), {experiment.usual(), experiment.usual()}),
          usualReplays_(experiment.checked()) {
        if (usualReplays_.empty()) {
            usualReplays_ = usual_.measureMemory(progress);
        } else {
            usual_.add(usualReplays_);
        }
        if (usual_.failed()) throw Error(usual_.row().failure);
        // A higher peak may be the price of a far lower end, and an allocator's tables much of a small heap.
        const Bytes peak = wholeBytes(savings(usual_).peak.whole / static_cast<double>(usualReplays_.size()));
        const Scope::Member& first = experiment.scope().first();
        const Bytes waste = excess(usualReplays_.front().readings.back().resident,
                                   first.heap->timeline().pointBefore(first.span.to.event).live);
        allowance_ = std::max({fraction(peak, 10), std::min(fraction(peak, 2), waste), mebibytes(8)});
        crew_.emplace(
            std::ranges::max(usualReplays_.front().readings, {}, &Reading::highest).highest + allowance_,
            progress);
    }

    const Contender& usual() const { return usual_; }

    void screen(const std::vector<Candidate>& candidates) {
        std::list<Entry> entries;
        for (const Candidate& candidate : candidates) {
            Contender contender(experiment_, candidate.allocator, {candidate.name(), candidate.label()},
                                candidate.adjustment);
            if (candidate.purgePeriod) contender.purgeEvery(*candidate.purgePeriod);
            contender.giveUpAbove(usualReplays_, allowance_);
            entries.push_back({candidate, std::move(contender)});
        }
        const size_t untried = replay("Trying candidates", pointersTo(entries), screeningEnds_);
        advice_.tried += entries.size() - untried;
        advice_.untried += untried;
        for (const Entry& entry : entries) {
            if (entry.contender.failed())
                advice_.comparison.note(printable(entry.contender.row().failure) + ".");
        }
        std::erase_if(entries, [&](const Entry& entry) { return !savings(entry.contender).areWorthwhile(); });
        savers_.splice(savers_.end(), entries);
    }

    // Changes that mend different things may help more together. They must earn what they add; see pick().
    std::vector<Candidate> combinations() {
        const Entry* best = pick(Effort::Setting);
        if (best == nullptr) return {};
        std::vector<Candidate> candidates;
        for (const Entry& other : savers_) {
            if (other.candidate.effort == Effort::Allocator) continue;
            const std::optional<Candidate> both = combine(experiment_, best->candidate, other.candidate);
            if (both && std::ranges::count(candidates, both->label(), &Candidate::label) == 0)
                candidates.push_back(*both);
        }
        return candidates;
    }

    void tryPools(const Sites& sites) {
        const std::optional<double> before = usualReplays_.front().figures.mean(Metric::PurgedResident);
        if (!before) return;
        const std::vector<PinningSite> pinning = sitesToPool(sites);
        std::vector<double> after(pinning.size(), *before);
        const size_t untried = crew_->run(
            "Trying pools", pinning.size(), screeningEnds_,
            [&](size_t i, const Progress& progress) {
                Script script = writeIsolatingScript(experiment_.scripts().front().reader, sites,
                                                     experiment_.scope().first().span,
                                                     {{.site = pinning[i].site}}, progress);
                experiment_.calibrateLikeFirst(script);
                after[i] = playInOrder(script, usual_.conditions(), progress)
                               .figures.mean(Metric::PurgedResident)
                               .value_or(*before);
            },
            1);
        advice_.tried += pinning.size() - untried;
        advice_.untried += untried;
        for (size_t i = 0; i < pinning.size(); ++i) {
            if (Saving{*before - after[i], trust().marginIn(Metric::PurgedResident), wholeOfFirst()}
                    .isWorthwhile())
                advice_.codeChanges.push_back(
                    {sites.lineOf(pinning[i].site).function, wholeBytes(*before), wholeBytes(after[i])});
        }
    }

    void runFinals() {
        Entries finalists = chooseFinalists();
        if (finalists.empty()) return;
        Entry usual{{}, usual_};
        Entries all = finalists;
        all.insert(all.begin(), &usual);
        for (Entry* entry : all) entry->contender.giveUpAbove(usualReplays_, Bytes{UINT64_MAX / 2});
        const Nanoseconds began = probe::monotonicTime();
        for (size_t round = 0; round < kRounds; ++round) {
            // Two give a margin. A third narrows it, but is not worth a long wait.
            if (round == 2 && probe::monotonicTime() - began > kLongRounds) break;
            if (round != 0) replay("Checking the best", all, deadline_);
            // Threads that run freely need the machine to themselves.
            crew_->run(
                "Timing the best", all.size(), deadline_,
                [&](size_t i, const Progress& progress) { all[i]->contender.measureTime(progress); }, 1);
        }
        usual_ = usual.contender;
        std::erase_if(finalists,
                      [&](const Entry* entry) { return !savings(entry->contender).areWorthwhile(); });
        for (const Entry* entry : finalists) recommend(*entry);
    }

private:
    static Entries pointersTo(std::list<Entry>& entries) {
        Entries pointers;
        for (Entry& entry : entries) pointers.push_back(&entry);
        return pointers;
    }

    const Trust& trust() const { return experiment_.comparison().trust.value(); }
    Savings savings(const Contender& contender) const {
        return savingsOf(contender.row(), usual_.row(), trust(),
                         experiment_.scope().first().span.to.time -
                             experiment_.scope().first().heap->summary().begin.time);
    }

    double meritOf(const Entry* entry) const {
        const Savings saved = savings(entry->contender);
        return saved.sum() * (saved.areDear() ? kWorthIfSlow : 1);
    }

    double wholeOfFirst() const {
        return real(usualReplays_.front().readings.back().resident +
                    experiment_.comparison().outsideMalloc.value_or(Bytes{}));
    }

    // Returns for how many there was no time.
    size_t replay(std::string_view task, const Entries& entries, Nanoseconds deadline) const {
        std::atomic<size_t> tooLong = 0;
        const size_t stopped =
            crew_->run(task, entries.size(), deadline, [&](size_t i, const Progress& progress) {
                Contender& contender = entries[i]->contender;
                if (probe::monotonicTime() + contender.waitingTime() > deadline) {
                    ++tooLong;
                    return;
                }
                try {
                    contender.measureMemory(progress);
                } catch (const Hopeless&) {
                    return;  // with no figures, it saves nothing
                }
            });
        return stopped + tooLong;
    }

    std::vector<PinningSite> sitesToPool(const Sites& sites) {
        const auto census = sites.heap().census(experiment_.scope().first().span.to, progress_);
        std::vector<PinningSite> chosen;
        for (const PinningSite& site : pinningSites(sites, *census, kMostSites)) {
            // Its own frees made the holes, and would make them in a pool too.
            if (site.cause == PinningCause::Thinned ||
                !Saving{real(site.pinned), 0, wholeOfFirst()}.isWorthwhile())
                continue;
            if (canIsolate(sites, site.heaviest)) {
                chosen.push_back(site);
            } else {
                advice_.comparison.note(fmt::format(
                    "{} pins {}. Record with --stacks all to learn what a pool for it would save.",
                    printable(sites.lineOf(site.site).function), formatBytes(site.pinned)));
            }
        }
        return chosen;
    }

    // Of the savers that take this effort, the first with that share of the best one's saving.
    Entry* pick(Effort effort, double share = kNearlyAsGood) {
        Entries entries = pointersTo(savers_);
        std::erase_if(entries, [&](const Entry* entry) { return entry->candidate.effort != effort; });
        double best = 0;
        for (const Entry* entry : entries) best = std::max(best, meritOf(entry));
        const auto first =
            std::ranges::find_if(entries, [&](const Entry* entry) { return meritOf(entry) >= share * best; });
        return first == entries.end() ? nullptr : *first;
    }

    // The easiest that is good enough comes first, and then the others by what they save.
    Entries chooseFinalists() {
        Entries finalists;
        const auto add = [&](Entry* entry) {
            if (entry != nullptr && std::ranges::count(finalists, entry) == 0) finalists.push_back(entry);
        };
        for (const Effort effort : {Effort::Setting, Effort::Code, Effort::Allocator}) add(pick(effort));
        if (finalists.empty()) return {};
        // A trim must earn what it adds to a setting.
        if (finalists.size() > 1 && finalists[1]->candidate.effort == Effort::Code &&
            meritOf(finalists[0]) >= kNearlyAsGood * meritOf(finalists[1]))
            finalists.erase(finalists.begin() + 1);
        const auto merit = [&](const Entry* entry) { return meritOf(entry); };
        const double best = meritOf(std::ranges::max(finalists, {}, merit));
        const auto isGoodEnough = [&](const Entry* entry) { return meritOf(entry) >= kGoodEnough * best; };
        const auto top = std::ranges::find_if(finalists, isGoodEnough);
        std::rotate(finalists.begin(), top, top + 1);
        for (const Effort effort : {Effort::Setting, Effort::Allocator}) add(pick(effort, kGoodEnough));
        const Effort easiest = finalists.front()->candidate.effort;
        std::erase_if(finalists, [&](const Entry* entry) {
            return entry->candidate.effort > easiest && !isGoodEnough(entry);
        });
        std::ranges::stable_sort(finalists.begin() + 1, finalists.end(), std::greater(), merit);
        return finalists;
    }

    void recommend(const Entry& entry) const {
        const auto& [candidate, contender] = entry;
        const recorder::AllocatorChoice& choice = contender.conditions().allocator;
        std::vector<std::string> environment = choice.settings;
        environment.insert(environment.end(), candidate.lines.begin(), candidate.lines.end());
        // An import may not say what it ran on.
        const StreamInfo& stream = experiment_.scripts().front().stream;
        const std::string& recorded = stream.allocator;
        const bool isAnother = choice.name != (recorded.empty() ? "glibc" : recorded);
        const bool needsRebuild = isAnother && stream.properties.contains(property::kLinkedIn);
        if (isAnother && !needsRebuild)
            environment.push_back("LD_PRELOAD=" + recorder::preloadPath(choice.library));
        advice_.recommendations.push_back(
            {contender.row(), savings(contender), environment, candidate.purgePeriod,
             growthUnder(contender, usual_, advice_.grows), candidate.limitsArenas()});
        if (needsRebuild)
            advice_.recommendations.back().build =
                fmt::format("link with {} in place of {}", printable(choice.name), printable(recorded));
        if (const KnownAllocator* old = knownAllocator(recorded);
            old != nullptr && old->hasOwnCalls && isAnother && !needsRebuild) {
            advice_.comparison.note(
                fmt::format("If the program is linked with {0}, link it anew instead of preloading another "
                            "allocator: {0} would go on serving its own calls, and a block that passes "
                            "between the two crashes the program.",
                            old->name));
        }
        for (const std::string& remark : contender.conditions().remarks) advice_.comparison.note(remark);
    }

    const Experiment& experiment_;
    Advice& advice_;
    const Progress& progress_;
    const Nanoseconds deadline_;
    const Nanoseconds screeningEnds_;
    Contender usual_;
    std::vector<Replayed> usualReplays_;
    Bytes allowance_;
    std::optional<Crew> crew_;
    std::list<Entry> savers_;  // in the order in which they were tried
};

}  // namespace

Advice advise(const std::shared_ptr<const TraceReader>& reader, const Scope& scope, const Sites& sites,
              const AdviceOptions& options, const Progress& progress) {
    const Heap& heap = sites.heap();
    const bool isJudged = !heap.timeline().splits.empty();
    const std::vector<Finding> findings =
        isJudged ? judge(sites, scope.first().span.to, progress).findings : std::vector<Finding>();
    const Experiment experiment(reader, scope, options.pace, options.allocators, progress);
    Advice advice{experiment.comparison()};
    Trust& trust = advice.comparison.trust.value();
    Search search(experiment, options.budget, advice, progress);
    // Where the trace has resident memory, the report says whether that grows, and replays only whether a
    // change stops it.
    const auto heapGrows = [](const Finding& finding) {
        return finding.growing && verdictOf(finding.cause) != VerdictKind::OutsideMalloc;
    };
    advice.grows = std::ranges::any_of(findings, heapGrows) || (!isJudged && grows(search.usual()));
    for (const Scope::Member& member : std::span(scope.members()).subspan(1)) {
        if (advice.grows || !grows(search.usual())) break;
        advice.grows =
            std::ranges::any_of(judge(Sites(*member.heap), member.span.to, progress).findings, heapGrows);
    }

    if (trust.level != TrustLevel::Refuted || trust.misses) {
        const std::vector<Candidate> candidates = candidatesFor(experiment, findings, options.allocators);
        const auto others = std::ranges::find(candidates, Effort::Allocator, &Candidate::effort);
        search.screen({candidates.begin(), others});
        search.screen(search.combinations());
        search.tryPools(sites);
        search.screen({others, candidates.end()});
        search.runFinals();
    }
    if (!advice.recommendations.empty() || !advice.codeChanges.empty()) trust.acceptWithMargin();
    if (trust.isOfChange || trust.level == TrustLevel::Refuted) {
        std::ranges::copy_if(findings, std::back_inserter(advice.unreplayed), [](const Finding& finding) {
            return verdictOf(finding.cause) == VerdictKind::Retention ||
                   verdictOf(finding.cause) == VerdictKind::Fragmentation;
        });
    }
    if (!advice.recommendations.empty() && experiment.isThreaded()) {
        advice.comparison.note(
            "Replays keep the recorded order of the threads. Another run overlaps them differently, which "
            "the margins do not cover, so measure the one that you choose.");
    }
    addRow(search.usual(), advice.comparison);
    return advice;
}

}  // namespace heapscape::replay
