// Figures and names as the pictures and the window word them. Text from a trace is made printable here.
#pragma once

#include <QFontMetricsF>
#include <QString>

#include "analysis/map/heap_map.h"

namespace heapscape::viewer {

QString label(std::string_view untrusted);
QString label(Bytes bytes);
QString label(Address address);
QString label(Nanoseconds time);
QString label(const SourceLine& line);  // "parse (json.c:120)"
QString label(const analysis::Sites& sites, analysis::SiteId site);
QString countLabel(uint64_t count);
QString countLabel(uint64_t count, const QString& noun);  // "1 block", "2 blocks"
QString bytesLabel(double bytes);
QString percentLabel(double share);
QString instantLabel(const map::HeapMap& map, analysis::Instant at);

// A label that begins with a function, shortened so that the function's own name is the last to go.
QString fittedName(const QString& text, const QFontMetricsF& metrics, double width);

// "redis-server on jemalloc"
QString titleOf(const map::HeapMap& map);
// The events, the duration, the threads and the peaks.
QString factsOf(const map::HeapMap& map);

}  // namespace heapscape::viewer
