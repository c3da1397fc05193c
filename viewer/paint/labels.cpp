#include "viewer/paint/labels.h"

#include <QRegularExpression>
#include <cmath>

#include "analysis/base/wording.h"
#include "analysis/sites/function_names.h"
#include "analysis/sites/site_names.h"
#include "formats/properties.h"
#include "formats/text.h"

namespace heapscape::viewer {
namespace {

QString fileName(const std::string& path) {
    return label(path.substr(path.rfind('/') + 1));
}

}  // namespace

QString label(std::string_view untrusted) {
    return QString::fromStdString(printable(untrusted, 2000));
}

QString label(Bytes bytes) {
    return QString::fromStdString(formatBytes(bytes));
}

QString label(Address address) {
    return "0x" + QString::number(raw(address), 16);
}

QString label(Nanoseconds time) {
    return QString::fromStdString(formatDuration(time));
}

QString label(const SourceLine& line) {
    return label(analysis::describeLine(line));
}

QString label(const analysis::Sites& sites, analysis::SiteId site) {
    return label(analysis::describeSite(sites, site));
}

QString countLabel(uint64_t count) {
    return QString::fromStdString(formatCount(count));
}

QString countLabel(uint64_t count, const QString& noun) {
    return QString::fromStdString(analysis::counted(count, noun.toStdString()));
}

QString bytesLabel(double bytes) {
    return (bytes <= -0.5 ? "−" : "") +
           label(Bytes{static_cast<uint64_t>(std::min(std::round(std::abs(bytes)), 0x1p63))});
}

QString percentLabel(double share) {
    return share > 0 && share < 0.01 ? "<1%" : QString::number(100 * share, 'f', 0) + "%";
}

QString instantLabel(const map::HeapMap& map, analysis::Instant at) {
    return label(analysis::describeInstant(map.heap(), at));
}

QString fittedName(const QString& text, const QFontMetricsF& metrics, double width) {
    const auto fits = [&](const QString& form) { return metrics.horizontalAdvance(form) <= width; };
    if (fits(text)) return text;
    // What follows the name: its file, a remark or an amount.
    static const QRegularExpression kTail(R"(( \([^()]*\))?( \[[a-z ]+\])*( at \+0x\w+)?( · .*)?$)");
    const qsizetype nameEnd = kTail.match(text).capturedStart();
    const std::vector<std::string> forms = analysis::shorterNames(text.left(nameEnd).toStdString());
    for (const std::string& form : forms) {
        if (QString whole = QString::fromStdString(form) + text.mid(nameEnd); fits(whole)) return whole;
    }
    return metrics.elidedText(QString::fromStdString(forms.back()) + text.mid(nameEnd), Qt::ElideRight,
                              width);
}

QString titleOf(const map::HeapMap& map) {
    const StreamInfo& stream = map.heap().stream();
    QString title =
        fileName(stream.command.empty() ? map.heap().reader().path().string() : stream.command.front());
    if (!stream.pool.empty()) return title + ", pool " + label(stream.pool);
    if (property::text(map.heap().reader().properties(), property::kOrigin) == "replay") title += " replayed";
    return stream.allocator.empty() ? title : title + " on " + fileName(stream.allocator);
}

QString factsOf(const map::HeapMap& map) {
    const analysis::Summary& summary = map.heap().summary();
    const analysis::Heap& heap = map.heap();
    const auto inspections = property::number(heap.stream().properties, property::kInspections);
    QString facts =
        inspections ? countLabel(*inspections, "inspection") : countLabel(summary.events(), "event");
    if (map.time().hasClock()) facts += " in " + label(summary.end.time - summary.begin.time);
    if (summary.threads > 1) facts += " · " + countLabel(summary.threads, "thread");
    facts += !heap.knowsBlocks()
                 ? " · blocks unknown"
                 : (inspections == 1 ? " · " : " · peak ") + label(summary.peakLive) + " live";
    if (summary.peakResident) facts += ", " + label(*summary.peakResident) + " resident";
    return facts;
}

}  // namespace heapscape::viewer
