#include "recorder/replay/advice_wording.h"

#include <fmt/format.h>

#include "analysis/sites/function_names.h"
#include "formats/text.h"

namespace heapscape::replay {
namespace {

using analysis::formatAmount;
using analysis::Unit;

std::string quotedForShell(const std::string& setting) {
    const size_t value = setting.find('=') + 1;
    if (setting.find_first_of("'\"\\$`;&|<>() ") == std::string::npos) return setting;
    std::string quoted = setting.substr(0, value) + "'";
    for (const char letter : setting.substr(value))
        quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
    return quoted + "'";
}

// Like "Saves 120 MiB ± 2 MiB (64%) at the peak, and 90 MiB (50%) at the end."
std::string describeSavings(const Savings& savings) {
    std::vector<std::string> gains;
    std::string losses;
    for (const auto& [saving, when] : {std::pair{savings.peak, "at the peak"},
                                       {savings.end, "at the end"},
                                       {savings.mean, "on average"}}) {
        const Saving size{std::abs(saving.bytes), saving.margin, saving.whole};
        if (!size.isWorthwhile()) continue;
        std::string text = formatAmount(size.bytes, Unit::Bytes);
        if (size.margin >= size.bytes / 100) text += " ± " + formatAmount(size.margin, Unit::Bytes);
        if (size.bytes <= size.whole) text += fmt::format(" ({:.0f}%)", 100 * size.bytes / size.whole);
        text += std::string(" ") + when;
        if (saving.bytes < 0) {
            losses += " Costs " + text + ".";
        } else if (gains.size() < 2) {
            gains.push_back(text);
        }
    }
    return "Saves " + joined(gains, ", and ") + "." + losses;
}

}  // namespace

std::vector<std::string> describeRecommendation(const Recommendation& recommendation) {
    constexpr const char* kGrowth[] = {"", "Growth stops.", "Growth slows, but does not stop.",
                                       "Growth goes on."};
    const Savings& savings = recommendation.savings;
    std::vector<std::string> lines{describeSavings(savings)};
    if (recommendation.growth != GrowthEffect::NoGrowth)
        lines.emplace_back(kGrowth[raw(recommendation.growth)]);
    if (savings.areDear()) {
        lines.push_back(fmt::format("It is slow: about {} more of CPU time, in a run of {}.",
                                    formatAmount(savings.cpuCost, Unit::Nanoseconds),
                                    formatAmount(savings.run, Unit::Nanoseconds)));
    }
    if (recommendation.purgePeriod)
        lines.push_back("code:   call malloc_trim(0) every " + formatDuration(*recommendation.purgePeriod));
    if (!recommendation.build.empty()) lines.push_back("build:  " + recommendation.build);
    if (!recommendation.environment.empty()) {
        std::vector<std::string> words;
        for (const std::string& setting : recommendation.environment)
            words.push_back(printable(quotedForShell(setting)));
        lines.push_back("shell:  export " + joined(words, " "));
        lines.push_back("unit:   Environment=" + joined(words, " "));
    }
    if (recommendation.sharesArenas)
        lines.emplace_back(
            "Threads will share arenas. Check the program's own speed: a replay cannot predict it.");
    return lines;
}

std::string describeLackOfAdvice(const Advice& advice) {
    std::string text = advice.untried != 0 ? "Nothing was found in the time given."
                       : advice.comparison.trust->isOfChange
                           ? "No allocator or setting is shown to save memory within the trace. That says "
                             "nothing of the memory from before it, which a restart on one might well save."
                       : advice.codeChanges.empty()
                           ? "Nothing helps: no allocator or setting is shown to save memory."
                           : "No allocator or setting is shown to save memory.";
    if (advice.grows) text += " The heap is still growing in the last third of the trace.";
    return text + " `heapscape report` says what the memory is, and which code holds it.";
}

std::string describeCodeChange(const CodeChange& change) {
    constexpr size_t kLongestName = 80;
    return fmt::format(
        "A pool of its own for the blocks of {} would save {}: after a purge at the end, the "
        "heap is {} instead of {}.",
        analysis::shortName(change.function, kLongestName), formatBytes(change.before - change.after),
        formatBytes(change.after), formatBytes(change.before));
}

std::string describeUnreplayed(const analysis::Finding& finding) {
    return fmt::format("The report, which needs no replay, finds {} of {}. {}", formatBytes(finding.bytes),
                       nameOf(finding.cause), finding.remedy);
}

}  // namespace heapscape::replay
