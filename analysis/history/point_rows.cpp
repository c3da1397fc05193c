#include "analysis/history/point_rows.h"

#include <cmath>
#include <map>

namespace heapscape::analysis {
namespace {

// Origins that will share a row.
class MergedOrigins {
public:
    bool isEmpty() const { return count_ == 0; }
    double bytes() const { return cost_.bytes; }

    // The least of exponential draws falls to each in proportion to its rate.
    void add(const OriginCost& each) {
        const double uniform = (static_cast<double>(mix(mix(each.origin.key())) >> 11) + 0.5) * 0x1p-53;
        const double draw = -std::log(uniform) / std::max(each.cost.bytes, 1.0);
        if (count_++ == 0 || draw < leastDraw_) {
            leastDraw_ = draw;
            drawn_ = each;
        }
        cost_ += each.cost;
    }

    HistoryPoint::Source underTheDrawn() const {
        return row(drawn_.origin, cost_.variance + cost_.bytes * (cost_.bytes - drawn_.cost.bytes));
    }
    HistoryPoint::Source underNone() const { return row({}, cost_.variance); }

private:
    HistoryPoint::Source row(Origin origin, double variance) const {
        return {origin.caller, origin.stack, wholeBytes(cost_.bytes), wholeBlocks(cost_),
                wholeBytes(std::sqrt(std::max(variance, 0.0)))};
    }

    size_t count_ = 0;
    Cost cost_;
    OriginCost drawn_{};
    double leastDraw_ = 0;
};

// The origins are in order, and so those of a caller are together.
std::vector<HistoryPoint::Source> mergeBelow(std::span<const OriginCost> origins, double least) {
    std::vector<HistoryPoint::Source> rows;
    MergedOrigins rest;
    while (!origins.empty()) {
        size_t count = 0;
        double bytes = 0;
        for (; count < origins.size() && origins[count].origin.caller == origins[0].origin.caller; ++count)
            bytes += origins[count].cost.bytes;
        MergedOrigins run;
        for (const OriginCost& each : origins.first(count)) {
            if (bytes < least || each.origin == Origin{}) {
                rest.add(each);
                continue;
            }
            MergedOrigins alone;
            MergedOrigins& merged = each.cost.bytes >= least ? alone : run;
            merged.add(each);
            if (merged.bytes() >= least) rows.push_back(std::exchange(merged, {}).underTheDrawn());
        }
        if (!run.isEmpty()) rows.push_back(run.underTheDrawn());
        origins = origins.subspan(count);
    }
    if (!rest.isEmpty()) rows.push_back(rest.underNone());
    return rows;
}

}  // namespace

std::vector<HistoryPoint::Source> sourceRows(std::vector<OriginCost> origins, size_t most) {
    std::ranges::sort(origins, {}, &OriginCost::origin);
    for (double least = 0;; least = std::max(2 * least, 1024.0)) {
        std::vector<HistoryPoint::Source> rows = mergeBelow(origins, least);
        if (rows.size() <= std::max<size_t>(most, 1)) return rows;
    }
}

Answer answerOf(std::span<const HistoryPoint::Source> rows) {
    Answer answer;
    std::map<FrameId, Cost> byCaller;
    for (const HistoryPoint::Source& row : rows) {
        const Cost cost{real(row.bytes), static_cast<double>(row.blocks),
                        real(row.deviation) * real(row.deviation)};
        answer.origins.push_back({{row.caller, row.stack}, cost});
        answer.total += cost;
        answer.estimated |= row.deviation != Bytes{};
        byCaller[row.caller] += cost;
    }
    for (OriginCost& each : answer.origins) each.ofCaller = byCaller[each.origin.caller];
    std::ranges::stable_sort(answer.origins, std::greater(),
                             [](const OriginCost& each) { return each.cost.bytes; });
    return answer;
}

std::vector<HistoryPoint::Mappings> mappingRows(std::span<const OwnSpan> spans, size_t most) {
    using Row = HistoryPoint::Mappings;
    const auto merge = [](std::span<const Row> rows) {
        std::map<std::pair<Origin, OwnMappingKind>, Row> sums;
        for (const Row& row : rows) {
            Row& sum = sums[{{row.caller, row.stack}, row.kind}];
            sum = {row.caller,
                   row.stack,
                   row.kind,
                   sum.count + row.count,
                   sum.mapped + row.mapped,
                   sum.resident + row.resident};
        }
        std::vector<Row> merged;
        for (const auto& [key, sum] : sums) merged.push_back(sum);
        std::ranges::stable_sort(merged, std::greater(), &Row::resident);
        return merged;
    };
    std::vector<Row> rows;
    for (const OwnSpan& span : spans) {
        rows.push_back({span.mapping.caller, span.mapping.stack, span.mapping.kind, 1, span.range.size(),
                        span.anonymous + span.backed});
    }
    rows = merge(rows);
    for (Row& light : std::span(rows).subspan(std::min(most, rows.size()))) {
        light.caller = FrameId::None;
        light.stack = StackId::None;
    }
    return merge(rows);
}

HistoryPoint::Split splitRow(const ResidentSplit& split) {
    return {split.total,    split.live,     split.padding,      split.holes,
            split.retained, split.metadata, split.outsideMalloc};
}

}  // namespace heapscape::analysis
