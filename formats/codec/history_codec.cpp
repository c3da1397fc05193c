#include "formats/codec/history_codec.h"

#include "formats/codec/columns.h"

namespace heapscape {
namespace {

enum PointColumn { kPointTotals, kPointSplit, kPointGroups, kPointSources, kPointMappings, kPointColumns };

void writeNumbers(ByteWriter& column, std::initializer_list<uint64_t> numbers) {
    for (const uint64_t number : numbers) column.varint(number);
}

Bytes readAmount(ByteReader& column) {
    return Bytes{column.varint()};
}

std::optional<Bytes> readAmountPlusOne(ByteReader& column) {
    const uint64_t number = column.varint();
    return number == 0 ? std::nullopt : std::optional(Bytes{number - 1});
}

}  // namespace

Blob packHistoryPoint(const HistoryPoint& point) {
    std::array<ByteWriter, kPointColumns> columns;
    writeNumbers(columns[kPointTotals], {raw(point.time), raw(point.event), raw(point.live), point.blocks,
                                         raw(point.peak.resident), raw(point.peak.time)});
    if (const auto& split = point.split) {
        writeNumbers(columns[kPointSplit],
                     {raw(split->total), raw(split->live), raw(split->padding), raw(split->holes),
                      raw(split->retained), split->metadata ? raw(*split->metadata) + 1 : 0,
                      raw(split->outsideMalloc)});
    }
    for (const HistoryPoint::Group& row : point.groups)
        writeNumbers(columns[kPointGroups], {row.id, raw(row.live), raw(row.resident)});
    for (const HistoryPoint::Source& row : point.sources) {
        writeNumbers(columns[kPointSources],
                     {raw(row.caller), raw(row.stack), raw(row.bytes), row.blocks, raw(row.deviation)});
    }
    for (const HistoryPoint::Mappings& row : point.mappings) {
        writeNumbers(columns[kPointMappings], {raw(row.caller), raw(row.stack), raw(row.kind), row.count,
                                               raw(row.mapped), raw(row.resident)});
    }
    return packColumns(columns);
}

// Braces read their elements in order.
HistoryPoint unpackHistoryPoint(std::span<const uint8_t> packed, Nanoseconds time) {
    Columns columns(packed);
    ByteReader& totals = columns[kPointTotals];
    if (totals.varint() != raw(time)) ByteReader::fail("its row and its contents disagree");
    HistoryPoint point{time, EventNumber{totals.varint()}, readAmount(totals), totals.varint(),
                       HistoryPoint::Peak{readAmount(totals), Nanoseconds{totals.varint()}}};
    if (ByteReader& in = columns[kPointSplit]; !in.atEnd()) {
        point.split =
            HistoryPoint::Split{readAmount(in), readAmount(in),        readAmount(in), readAmount(in),
                                readAmount(in), readAmountPlusOne(in), readAmount(in)};
    }
    for (ByteReader& in = columns[kPointGroups]; !in.atEnd();)
        point.groups.push_back({static_cast<uint32_t>(in.varint()), readAmount(in), readAmount(in)});
    for (ByteReader& in = columns[kPointSources]; !in.atEnd();)
        point.sources.push_back(
            {in.id<FrameId>(), in.id<StackId>(), readAmount(in), in.varint(), readAmount(in)});
    for (ByteReader& in = columns[kPointMappings]; !in.atEnd();) {
        HistoryPoint::Mappings row{in.id<FrameId>(), in.id<StackId>(), in.id<OwnMappingKind>(),
                                   in.varint(),      readAmount(in),   readAmount(in)};
        if (row.kind > OwnMappingKind::OtherHeap) row.kind = OwnMappingKind::Private;
        point.mappings.push_back(row);
    }
    return point;
}

}  // namespace heapscape
