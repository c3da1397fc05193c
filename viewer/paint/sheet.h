// Tables of figures as plain values, which the window shows and the web page prints.
#pragma once

#include <QStringList>

#include "analysis/compare/standing.h"
#include "analysis/compare/waste.h"
#include "analysis/sites/listing.h"
#include "viewer/paint/plots.h"

namespace heapscape::viewer {

struct Entry {
    QString text;
    double value = 0;

    static Entry unknown() { return {"–", -1}; }  // sorts below every figure
    static Entry bytes(double bytes);
    static Entry bytes(std::optional<Bytes> bytes);  // a dash for what is unknown
    static Entry count(double count);
    static Entry change(double change, analysis::Unit unit = analysis::Unit::Bytes);  // with its sign

    Entry roughly(bool estimated) const {
        return {estimated && text != unknown().text ? "≈" + text : text, value};
    }
};

struct Sheet {
    struct Row {
        std::vector<Entry> entries;  // a name, then figures
        qulonglong key = 0;
        QString remark{};
    };

    QStringList headings;
    std::vector<Row> rows{};
    QString whyEmpty{};
};

// site_sheets.cpp. Each row's key is that of its holder.
qulonglong keyOf(analysis::Holder holder);
analysis::Holder holderOf(qulonglong key);
Sheet sheetOf(const analysis::Sites& sites, const analysis::SiteListing& found);
// "1,024 blocks pin 3.94 MiB"
QString totalOf(const analysis::SiteListing& found);

// comparison_sheets.cpp
// Who wins, and by how much at the peak and the end. `shown` is the contest's row that is open, if any.
Sheet standingSheet(const analysis::Comparison& comparison, std::optional<size_t> shown);
// Two traces' totals, with their splits at the cursor if those are given. Where a contest says by how much
// the heaps differ, these single runs do not.
Sheet totalsSheet(std::array<const analysis::Heap*, 2> heaps, bool hasContest,
                  std::array<const CursorFigures*, 2> atCursor = {});
// Each row's key is its number.
Sheet contestSheet(const analysis::Comparison& comparison);

// What differs between two traces: the waste if they have the same calls, and else the listing's amounts.
struct Differences {
    Sheet byFunction;
    std::optional<Sheet> bySize;
};
Differences differencesOf(std::array<const analysis::Sites*, 2> sites, analysis::Listing listing,
                          const std::array<analysis::Question, 2>& questions, size_t limit,
                          const analysis::Progress& progress);

}  // namespace heapscape::viewer
