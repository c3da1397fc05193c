#include "viewer/paint/web_page.h"

#include <QBuffer>

#include "analysis/explain/lead.h"
#include "analysis/explain/report.h"
#include "analysis/explain/shutdown.h"
#include "viewer/paint/labels.h"
#include "viewer/paint/sheet.h"

namespace heapscape::viewer {
namespace {

using analysis::Listing;

constexpr size_t kPageRows = 20;

constexpr const char* kPageStyle = R"(
body { margin: 2em auto; padding: 0 1.5em; max-width: 1280px; font: 15px/1.5 system-ui, sans-serif;
       background: %1; color: %2; overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { margin-top: 2em; border-bottom: 1px solid %5 } h3 { margin-bottom: .3em }
img { max-width: 100% } summary { cursor: pointer; margin-top: 1.5em }
.muted, th { color: %4 } .warning { color: %6 }
.card { margin: 1em 0; padding: .2em 1.2em; background: %3; border-left: 5px solid %4 } .card h3 { margin-top: .7em }
.table, pre { overflow-x: auto } pre { padding: 1.5em; background: %3; font-size: 13px }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .25em .7em; text-align: right; white-space: nowrap }
th:first-child, td:first-child { text-align: left; white-space: normal; width: 100%; min-width: 12em }
tbody tr:nth-child(odd) { background: %3 }
)";

// All text goes into the page through this.
QString element(const QString& tag, const QString& text, const QString& kind = {}) {
    if (text.isEmpty() && tag == "p") return {};
    return "<" + tag + (kind.isEmpty() ? "" : " class=\"" + kind + "\"") + ">" + text.toHtmlEscaped() + "</" +
           tag + ">";
}

QString card(const QColor& edge, const QString& contents) {
    return "<div class=\"card\" style=\"border-color: " + edge.name() + "\">" + contents + "</div>\n";
}

QString tableOf(const QString& title, const Sheet& sheet, const QString& note = {}) {
    if (sheet.rows.empty()) return {};
    QString table = element("h3", title) + "<div class=\"table\"><table><thead><tr>";
    for (const QString& heading : sheet.headings) table += element("th", heading);
    table += "</tr></thead><tbody>\n";
    for (const Sheet::Row& row : sheet.rows) {
        table += "<tr>";
        for (const Entry& entry : row.entries) table += element("td", entry.text);
        table += "</tr>\n";
    }
    return table + "</tbody></table></div>\n" + element("p", note, "muted");
}

QString findingsPart(const analysis::Report& report, const Theme& theme) {
    const analysis::Verdict& verdict = report.verdict;
    QStringList remarks;
    for (const std::string& remark : verdict.remarks) remarks << label(remark);
    QString part = element("h3", verdict.kind ? "Verdict: " + label(nameOf(*verdict.kind)) : "No verdict") +
                   element("p", remarks.join(' '));
    for (const std::string& warning : report.heap().warnings())
        part += element("p", label(warning), "warning");
    for (const analysis::Finding& finding : verdict.findings) {
        part += card(theme.colourOf(verdictOf(finding.cause)),
                     element("h3", label(titleOf(finding.cause)) + ": " + label(finding.bytes) +
                                       (finding.growing ? ", growing" : "")) +
                         element("p", label(finding.explanation)) +
                         element("p", "What to do: " + label(finding.remedy)));
    }
    return part + element("p", label(verdict.onNames.value_or("")), "muted");
}

QString sitesPart(const map::HeapMap& map, const analysis::Verdict& verdict,
                  const analysis::Progress& progress) {
    QString part;
    const auto add = [&](const QString& title, Listing listing, std::optional<analysis::Instant> from = {}) {
        const analysis::SiteListing found =
            listSites(map.sites(), listing, {.from = from, .to = verdict.at}, kPageRows, progress);
        part += tableOf(title, sheetOf(map.sites(), found), totalOf(found) + ".");
    };
    for (const analysis::Finding& finding : verdict.findings) {
        const std::optional<analysis::Instant> from = leadOf(map.heap(), finding).from;
        if (from && part.isEmpty())
            add("Gained and lost since " + instantLabel(map, *from), Listing::Growth, from);
    }
    add("Live blocks", Listing::Live);
    add("Holes that they pin", Listing::Pinned);
    add("The program's own mappings", Listing::Mappings);
    return element("p", "At " + instantLabel(map, verdict.at) + ". ≈ marks an estimate.", "muted") + part;
}

QString standingPart(const analysis::Comparison& comparison, const Theme& theme) {
    const analysis::Standing standing = standingOf(comparison);
    return card(theme.accent,
                element("h3", label(standing.title)) +
                    element("p", label(standing.margin + " " + standing.cause + " " + standing.time)) +
                    element("p", label(standing.trust), "muted"));
}

QString differencesPart(const map::HeapMap& first, const map::HeapMap& second, bool hasContest,
                        const analysis::Progress& progress) {
    const analysis::Instant at = judgedInstant(first.heap());
    const analysis::Instant other = haveSameCalls(first.heap(), second.heap())
                                        ? std::min(at, second.heap().summary().end)
                                        : judgedInstant(second.heap());
    const Differences differences = differencesOf({&first.sites(), &second.sites()}, Listing::Live,
                                                  {{{.to = at}, {.to = other}}}, kPageRows, progress);
    return tableOf("Totals", totalsSheet({&first.heap(), &second.heap()}, hasContest)) +
           tableOf("By function", differences.byFunction, "At " + instantLabel(first, at) + " in A.") +
           (differences.bySize ? tableOf("By size", *differences.bySize) : "");
}

}  // namespace

QByteArray webPage(std::span<const FigureSubject> subjects, const Figure& figure, const Theme& theme,
                   const analysis::Comparison* contest, const analysis::Progress& progress) {
    const map::HeapMap& first = *subjects.front().map;
    const map::HeapMap& last = *subjects.back().map;
    const bool two = subjects.size() == 2;
    QBuffer png;
    figure.image().save(&png, "PNG");
    const QString picture = "<p><img alt=\"The heap's addresses against time\" src=\"data:image/png;base64," +
                            png.data().toBase64() + "\"></p>\n";
    const QString title = two ? "A: " + titleOf(first) + ", against B: " + titleOf(last) : titleOf(first);
    QString page =
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src "
        "'unsafe-inline'\">\n"
        "<meta name=\"viewport\" content=\"width=device-width\">\n" +
        element("title", title) + "\n<style>" +
        QString(kPageStyle)
            .arg(theme.window.name(), theme.text.name(), theme.plot.name(), theme.muted.name(),
                 theme.grid.name(), theme.warning.name()) +
        "</style>\n" + element("h1", title) + element("p", factsOf(first), "muted");
    if (two) {
        page +=
            standingPart(contest != nullptr ? *contest : compareTimelines(first.heap(), last.heap()), theme);
        if (contest != nullptr)
            page += tableOf("Replays", contestSheet(*contest),
                            "With 95% intervals. A difference in brackets is within its margin.");
        page += picture + element("h2", "Comparison") +
                differencesPart(first, last, contest != nullptr, progress);
    }
    for (const FigureSubject& subject : subjects) {
        const analysis::Report report = assembleReport(subject.map->sites(), {}, progress);
        const QString of = !two ? "" : &subject == &subjects.front() ? " of A" : " of B";
        page += element("h2", "Findings" + of) + findingsPart(report, theme) + (two ? "" : picture) +
                element("h2", "Sites" + of) + sitesPart(*subject.map, report.verdict, progress) +
                "<details>" + element("summary", "The whole report" + of) +
                element("pre", QString::fromStdString(reportText(report))) + "</details>\n";
    }
    return (page + "</html>\n").toUtf8();
}

}  // namespace heapscape::viewer
