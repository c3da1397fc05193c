#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/base/text_page.h"
#include "analysis/base/wording.h"
#include "cli/comparison_output.h"
#include "formats/text.h"
#include "recorder/replay/advice_wording.h"

namespace heapscape::cli {
namespace {

using namespace analysis;

constexpr size_t kMostSites = 15;
constexpr size_t kLongestName = 80;
// JSON has the differences in every figure.
constexpr Metric kWithDifferences[] = {Metric::TreePeak,    Metric::TreeEnd,        Metric::ProcessPeak,
                                       Metric::ProcessEnd,  Metric::PeakResident,   Metric::MeanResident,
                                       Metric::EndResident, Metric::PurgedResident, Metric::AllocatorTime,
                                       Metric::CpuTime,     Metric::Allocations,    Metric::PeakLive,
                                       Metric::EndLive};

std::string forMarkdown(const std::string& text) {
    std::string escaped;
    for (const char letter : text) {
        if (std::string_view("\\`*_[]<>|&~").find(letter) != std::string_view::npos) escaped += '\\';
        escaped += letter;
    }
    return escaped;
}

void paragraph(const std::string& text, Markup markup) {
    if (markup == Markup::Markdown) return fmt::print("{}\n\n", forMarkdown(text));
    fmt::print("{}", analysis::TextPage().paragraph(text, "").text());
    fmt::print("\n");
}

// The first row is the heading, and the first column has the names.
void table(const std::vector<analysis::TextRow>& rows, Markup markup) {
    const size_t figures = rows.front().size() - 1;
    if (markup == Markup::Text) {
        fmt::print("{}", analysis::TextPage().columns("l" + std::string(figures, 'r'), rows, "").text());
    } else {
        for (const analysis::TextRow& row : rows) {
            for (const std::string& cell : row) fmt::print("| {} ", forMarkdown(cell));
            fmt::print("|\n");
            if (&row == &rows.front())
                fmt::print("|---|{}|\n", joined(analysis::TextRow(figures, "--:"), "|"));
        }
    }
    fmt::print("\n");
}

// Breaks the figures' cells at spaces, into as many lines as the longest needs.
std::vector<analysis::TextRow> wrapped(const analysis::TextRow& cells, size_t width) {
    std::vector<analysis::TextRow> lines(1, analysis::TextRow(cells.size()));
    lines[0][0] = cells[0];
    for (size_t column = 1; column < cells.size(); ++column) {
        size_t line = 0;
        for (const std::string& word : split(cells[column], ' ')) {
            const size_t used = lines[line][column].size();
            if (used != 0 && used + 1 + word.size() > width) ++line;
            if (line == lines.size()) lines.emplace_back(cells.size());
            std::string& cell = lines[line][column];
            cell += (cell.empty() ? "" : " ") + word;
        }
    }
    return lines;
}

analysis::TextRow figuresIn(Metric metric, const std::vector<Row>& rows) {
    analysis::TextRow line{std::string("  ") + infoOf(metric).heading};
    for (const Row& row : rows) {
        const std::optional<double> mean = row.figures.mean(metric);
        line.push_back(mean                  ? formatAmount(*mean, infoOf(metric).unit)
                       : row.failure.empty() ? "-"
                                             : "failed");
    }
    return line;
}

analysis::TextRow differencesIn(Metric metric, const Comparison& comparison) {
    const std::vector<Row>& rows = comparison.rows;
    analysis::TextRow line{"    against the first", ""};
    for (const Row& row : std::span(rows).subspan(1)) {
        const std::optional<Difference> difference = differenceIn(metric, rows[0], row, comparison);
        line.push_back(difference ? describe(*difference, infoOf(metric).unit) : "-");
    }
    return line;
}

enum class Differences : bool { Omitted, Shown };

// The figures are many, so each has a line and each row of the comparison a column. Leaves out the figures
// that none has.
void printFigures(const Comparison& comparison, const std::vector<Metric>& metrics, Differences differences,
                  Markup markup) {
    const std::vector<Row>& rows = comparison.rows;
    constexpr size_t kRoom = 96;  // for all columns of figures
    constexpr size_t kNarrowest = 16;
    const size_t width =
        markup == Markup::Text ? std::max(kRoom / rows.size(), kNarrowest + 2) - 2 : SIZE_MAX;
    std::vector<analysis::TextRow> lines;
    const auto add = [&](const analysis::TextRow& cells) {
        std::ranges::move(wrapped(cells, width), std::back_inserter(lines));
    };
    analysis::TextRow labels(1);
    for (const Row& row : rows) labels.push_back(printable(row.label));
    add(labels);
    std::string_view group;
    for (const Metric metric : metrics) {
        const auto hasIt = [&](const Row& row) { return !row.figures.of(metric).empty(); };
        if (std::ranges::none_of(rows, hasIt)) continue;
        if (const char* own = infoOf(metric).group; std::exchange(group, own) != own)
            lines.emplace_back(labels.size())[0] = group;
        add(figuresIn(metric, rows));
        if (differences == Differences::Shown && rows.size() > 1 && hasIt(rows[0]) &&
            std::ranges::count(kWithDifferences, metric) != 0)
            add(differencesIn(metric, comparison));
    }
    if (!group.empty()) table(lines, markup);
}

void printSites(const std::vector<SiteChange>& sites, Markup markup) {
    if (sites.empty()) return;
    const auto change = [](const SiteChange::Sides& sides, Unit unit) {
        const auto text = [&](std::optional<double> side) {
            return side ? formatAmount(*side, unit) : "unknown";
        };
        return sides[0] || sides[1] ? text(sides[0]) + " -> " + text(sides[1]) : "-";
    };
    std::vector<analysis::TextRow> lines{{"Sites that changed most (~ is an estimate)", "live at the peak",
                                          "pinned at the end", "allocations"}};
    for (size_t i = 0; i < std::min(sites.size(), kMostSites); ++i) {
        lines.push_back({(sites[i].estimated ? "~ " : "  ") + printable(sites[i].function, kLongestName),
                         change(sites[i].peakLive, Unit::Bytes), change(sites[i].pinned, Unit::Bytes),
                         change(sites[i].allocations, Unit::Count)});
    }
    if (sites.size() > kMostSites)
        lines.push_back(
            {fmt::format("  and {} more, which --json lists", sites.size() - kMostSites), "", "", ""});
    table(lines, markup);
}

std::string describeWinners(const Comparison& comparison) {
    if (comparison.isRefuted()) return "No winner: replays of this trace cannot be trusted.";
    std::string text;
    for (const auto& [metric, title] : {std::pair{Metric::PeakResident, "Lowest peak"},
                                        {Metric::EndResident, "Lowest at the end"},
                                        {Metric::AllocatorTime, "Least time in the allocator"}}) {
        const Row* winner = winnerIn(metric, comparison);
        text += fmt::format("{}{}: {}.", text.empty() ? "" : " ", title,
                            winner != nullptr ? printable(winner->label) : "none stands out");
    }
    return text;
}

void printNotes(const Comparison& comparison, Markup markup) {
    const auto hasProcess = [](const Row& row) { return row.figures.mean(Metric::ProcessPeak).has_value(); };
    if (comparison.outsideMalloc && std::ranges::none_of(comparison.rows, hasProcess)) {
        paragraph(fmt::format("For the size of the process, add the {} that it had outside malloc.",
                              formatBytes(*comparison.outsideMalloc)),
                  markup);
    }
    for (const std::string& note : comparison.notes) paragraph("Note: " + note, markup);
}

void printRecommendation(const replay::Recommendation& recommendation, size_t number) {
    fmt::print("{}. {}\n", number, printable(recommendation.row.label));
    for (const std::string& line : describeRecommendation(recommendation)) fmt::print("   {}\n", line);
    fmt::print("\n");
}

}  // namespace

void printComparison(const Comparison& comparison, Markup markup) {
    paragraph(comparison.subject, markup);
    if (comparison.trust) paragraph(comparison.trust->line(), markup);
    std::vector<Metric> all;
    for (const MetricInfo& info : allMetrics()) {
        if (info.metric != Metric::OrderedCpuTime) all.push_back(info.metric);
    }
    printFigures(comparison, all, Differences::Shown, markup);
    printSites(comparison.sites, markup);
    for (const Row& row : comparison.rows) {
        if (!row.failure.empty()) paragraph("Failed: " + printable(row.failure), markup);
    }
    if (comparison.trust && comparison.rows.size() > 1) paragraph(describeWinners(comparison), markup);
    printNotes(comparison, markup);
}

void printAdvice(const replay::Advice& advice) {
    const Comparison& comparison = advice.comparison;
    const auto tell = [](const std::string& text) { paragraph(text, Markup::Text); };
    tell(comparison.subject);
    tell(comparison.trust->line());
    const auto tellFindings = [&] {
        for (const Finding& finding : advice.unreplayed) tell(replay::describeUnreplayed(finding));
    };
    if (comparison.isRefuted()) {
        tell("No advice: replays of this trace cannot be trusted.");
        return tellFindings();
    }
    tell(fmt::format(
        "Tried {}{}.", counted(advice.tried, "candidate"),
        advice.untried == 0 ? "" : fmt::format("; a larger --budget would cover {} more", advice.untried)));

    for (size_t i = 0; i < advice.recommendations.size(); ++i)
        printRecommendation(advice.recommendations[i], i + 1);
    if (advice.recommendations.empty()) tell(describeLackOfAdvice(advice));
    for (const replay::CodeChange& change : advice.codeChanges) tell(describeCodeChange(change));
    tellFindings();
    Comparison table = comparison;
    for (const replay::Recommendation& recommendation : advice.recommendations) {
        table.rows.push_back(recommendation.row);
        table.rows.back().label = fmt::format("advice {}", table.rows.size() - 1);
    }
    const bool isService = comparison.processes > 1;
    printFigures(
        table,
        {isService ? Metric::TreePeak : Metric::ProcessPeak, isService ? Metric::TreeEnd : Metric::ProcessEnd,
         Metric::PeakResident, Metric::MeanResident, Metric::EndResident, Metric::PurgedResident,
         Metric::LateGrowth, Metric::PeakChange, Metric::EndChange, Metric::AllocatorTime, Metric::CpuTime,
         Metric::TailLatency},
        Differences::Omitted, Markup::Text);
    printNotes(comparison, Markup::Text);
}

}  // namespace heapscape::cli
