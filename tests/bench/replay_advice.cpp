// Records each program, asks `heapscape advise`, and runs the program for real with the top advice. Advice
// that takes a change to the code is passed over, with a note. Where none is left, the prediction for the
// program as recorded is judged instead.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>

#include "tests/bench/replay.h"
#include "tests/bench/scorecard.h"
#include "tests/bench/subjects.h"

namespace heapscape::bench {

using namespace testing;

namespace {

// Only from what a person is told to paste, so that a wrong line shows as a wrong size. Nothing if the advice
// takes more than an environment and a preloaded malloc_trim.
std::optional<Setup> following(const nlohmann::json& recommendation, Setup setup) {
    const Words lines = recommendation.at("environment");
    const nlohmann::json& trimPeriod = recommendation.at("trim_period_ns");
    if (lines.empty() && trimPeriod.is_null()) return std::nullopt;
    for (const std::string& line : lines) setup.set(line);
    if (trimPeriod.is_null()) return setup;
    if (!setup.hasMallocTrim()) return std::nullopt;
    setup.trimEvery(trimPeriod.get<uint64_t>());
    return setup;
}

class AdviceTrials {
public:
    AdviceTrials(const Settings& settings, Scorecard& scorecard)
        : settings_(settings), scorecard_(scorecard) {}

    void run(const std::string& part, const std::vector<Subject>& subjects) {
        for (const Subject& subject : subjects) {
            if (!settings_.wants(subject.name, part)) continue;
            try {
                run(subject);
            } catch (const std::exception& error) {
                scorecard_.fail(subject.name, error);
            }
        }
    }

    void print() const {
        if (table_.size() > 1) printTable(table_);
        if (!notes_.empty()) fmt::print("- {}\n\n", fmt::join(notes_, "\n- "));
    }

private:
    struct Choice {
        nlohmann::json row;
        Setup setup;
    };

    void run(const Subject& subject) {
        const Scratch scratch;
        const std::string stem = (settings_.keep.empty() ? scratch.path() : settings_.keep) / subject.name;
        const std::string trace = stem + ".heapscape";
        writeFile(stem + ".txt", recordSubject(subject, trace));
        if (settings_.recordOnly) return fmt::print(stderr, "recorded {}\n", trace);

        const Outcome advised = mustRun(heapscapeCommand({"advise", trace, "--json"}));
        writeFile(stem + ".json", advised.out);
        table_.push_back(tryAdvice(subject, nlohmann::json::parse(advised.out), advised.seconds));
        // The whole table is long in coming.
        fmt::print(stderr, "{}\n", fmt::join(table_.back(), " | "));
    }

    Words tryAdvice(const Subject& subject, const nlohmann::json& advice, double seconds) {
        const Setup asRecorded(subject.allocator);
        const std::optional<Choice> choice = choose(subject, advice);
        const RealRuns real = measureSubject(subject, choice ? choice->setup : asRecorded, settings_.rounds);
        // One run shows whether there was anything to save.
        const Footprint before = choice ? measureSubject(subject, asRecorded, 1).median : real.median;
        return Words{subject.name,
                     trustCell(advice.at("trust")),
                     advice.at("tried").dump() + " / " + advice.at("untried").dump(),
                     fmt::format("{:.1f}", seconds),
                     choice ? choice->row.at("label").get<std::string>() : "none",
                     mebibytes(before.peak) + " / " + mebibytes(before.end)} +
               scorecard_.judge(subject.name, advice, choice ? choice->row : advice.at("recorded"), real);
    }

    std::optional<Choice> choose(const Subject& subject, const nlohmann::json& advice) {
        const auto passOver = [&](const std::string& what) {
            notes_.push_back(fmt::format("{}: \"{}\" takes a change to the code, and was not applied.",
                                         subject.name, what));
        };
        for (const nlohmann::json& isolation : advice.at("isolations"))
            passOver("a pool for " + isolation.at("function").get<std::string>());
        for (const nlohmann::json& row : advice.at("recommendations")) {
            if (const std::optional<Setup> setup = following(row, Setup(subject.allocator)))
                return Choice{row, *setup};
            passOver(row.at("label"));
        }
        return std::nullopt;
    }

    const Settings& settings_;
    Scorecard& scorecard_;
    std::vector<Words> table_{Words{"Program", "Trust", "Tried / untried", "Seconds", "Advice applied",
                                    "Without it: peak / final, MiB"} +
                              Scorecard::headings()};
    Words notes_;
};

}  // namespace

void measureAdvice(const Settings& settings, Scorecard& scorecard) {
    if (!settings.keep.empty()) std::filesystem::create_directories(settings.keep);
    AdviceTrials trials(settings, scorecard);
    trials.run("cases", caseSubjects());
    trials.run("services", serviceSubjects());
    trials.print();
}

}  // namespace heapscape::bench
