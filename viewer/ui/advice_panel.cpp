// What the search for advice found.
#include "recorder/replay/advice_wording.h"
#include "viewer/paint/labels.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/plain_words.h"
#include "viewer/ui/prose.h"

namespace heapscape::viewer {
namespace {

void tellAdvice(Prose& prose, const replay::Advice& advice, const Theme& theme) {
    const analysis::Comparison& comparison = advice.comparison;
    for (size_t i = 0; i < advice.recommendations.size(); ++i) {
        const replay::Recommendation& recommendation = advice.recommendations[i];
        prose.strong(QString::number(i + 1) + ". " + label(recommendation.row.label), theme.accent).newLine();
        for (const std::string& line : describeRecommendation(recommendation)) {
            const bool isToBeTyped = line.find(":  ") != line.npos;
            (isToBeTyped ? prose.code(label(line)) : prose.plain(label(line))).newLine();
        }
        prose.newLine();
    }
    if (comparison.isRefuted()) {
        prose.strong("No advice: replays of this trace cannot be trusted.").newLine();
    } else if (advice.recommendations.empty()) {
        prose.strong(plainWords(describeLackOfAdvice(advice))).newLine();
    }
    for (const replay::CodeChange& change : advice.codeChanges)
        prose.plain(label(describeCodeChange(change))).newLine();
    for (const analysis::Finding& finding : advice.unreplayed)
        prose.plain(plainWords(replay::describeUnreplayed(finding))).newLine();
    prose.coloured(
        "Tried " + countLabel(advice.tried, "candidate") +
            (advice.untried == 0 ? "." : "; more time would cover " + countLabel(advice.untried) + " more."),
        theme.muted);
    if (comparison.trust) prose.coloured(plainWords(comparison.trust->line()), theme.muted);
    for (const std::string& note : comparison.notes) prose.coloured(plainWords(note), theme.muted);
}

}  // namespace

QWidget* makeAdvicePanel(Session& session, Replays& replays) {
    auto* prose = new Prose("advice", "Advice");
    prose->widget()->setContentsMargins(8, 6, 8, 6);
    const auto fill = [prose, &session, &replays] {
        if (replays.advice() != nullptr) tellAdvice(*prose, *replays.advice(), session.theme());
        prose->publish();
    };
    replays.watch(fill);
    session.watch(prose, kTraces | kLook, fill);
    return prose;
}

}  // namespace heapscape::viewer
