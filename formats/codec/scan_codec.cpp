#include "formats/codec/scan_codec.h"

#include "formats/codec/columns.h"

namespace heapscape {
namespace {

enum ScanColumn { kScanTotals, kScanHolders, kScanNames, kScanContents, kScanSites, kScanColumns };

// Far beyond what is written. They bound the work that a forged trace can cause.
constexpr size_t kMostScanRows = 1 << 16;
constexpr unsigned kDeepestHolder = 64;

void putAll(ByteWriter& column, std::initializer_list<uint64_t> numbers) {
    for (const uint64_t number : numbers) column.varint(number);
}

BlockTotal takeTotal(ByteReader& column) {
    return {column.varint(), Bytes{column.varint()}};
}

void requireRoom(size_t rows) {
    if (rows >= kMostScanRows) ByteReader::fail("it has too many rows");
}

size_t takeHolderNumber(ByteReader& column, size_t holders) {
    const uint64_t number = column.varint();
    if (number == 0 || number > holders) ByteReader::fail("a row names no holder");
    return number - 1;
}

}  // namespace

Blob packPointerScan(const PointerScan& scan) {
    std::array<ByteWriter, kScanColumns> columns;
    putAll(columns[kScanTotals], {raw(scan.time), raw(scan.event), scan.scanned.blocks,
                                  raw(scan.scanned.bytes), scan.unreachable.blocks,
                                  raw(scan.unreachable.bytes), raw(scan.unreadable), raw(scan.sharedMemory)});
    uint64_t number = 0;
    for (const HolderNode& holder : scan.holders) {
        ++number;
        putAll(columns[kScanHolders], {raw(holder.parent) + 1U, raw(holder.role), holder.own.blocks,
                                       raw(holder.own.bytes), holder.held.blocks, raw(holder.held.bytes),
                                       raw(holder.exclusive), raw(holder.caller), raw(holder.stack)});
        columns[kScanNames].text(holder.name);
        columns[kScanNames].text(holder.module);
        for (const std::string& bytes : holder.contents) {
            columns[kScanContents].varint(number);
            columns[kScanContents].text(bytes);
        }
    }
    for (const HeldSite& site : scan.sites) {
        putAll(columns[kScanSites], {raw(site.root) + 1U, raw(site.caller), raw(site.stack), site.blocks,
                                     raw(site.bytes), raw(site.margin)});
    }
    return packColumns(columns);
}

// Braces read their elements in order.
PointerScan unpackPointerScan(std::span<const uint8_t> packed, Nanoseconds time) {
    Columns columns(packed);
    ByteReader& totals = columns[kScanTotals];
    if (totals.varint() != raw(time)) ByteReader::fail("its row and its contents disagree");
    PointerScan scan{time,
                     EventNumber{totals.varint()},
                     takeTotal(totals),
                     takeTotal(totals),
                     Bytes{totals.varint()},
                     Bytes{totals.varint()}};
    std::vector<unsigned> depths;
    ByteReader& names = columns[kScanNames];
    for (ByteReader& in = columns[kScanHolders]; !in.atEnd();) {
        requireRoom(scan.holders.size());
        HolderNode holder{HolderId{raw(in.id<HolderId>()) - 1},
                          in.id<HolderRole>(),
                          names.text(),
                          names.text(),
                          takeTotal(in),
                          takeTotal(in),
                          Bytes{in.varint()},
                          in.id<FrameId>(),
                          in.id<StackId>()};
        const bool isRoot = holder.parent == HolderId::None;
        if (!isRoot && raw(holder.parent) >= scan.holders.size())
            ByteReader::fail("a holder comes before its parent");
        depths.push_back(isRoot ? 0 : depths[raw(holder.parent)] + 1);
        if (depths.back() > kDeepestHolder) ByteReader::fail("a chain of holders is too long");
        if (holder.role > HolderRole::NoPointer) holder.role = HolderRole::Mapping;
        scan.holders.push_back(std::move(holder));
    }
    size_t samples = 0;
    for (ByteReader& in = columns[kScanContents]; !in.atEnd();) {
        requireRoom(samples++);
        HolderNode& holder = scan.holders[takeHolderNumber(in, scan.holders.size())];
        holder.contents.push_back(in.text());
    }
    for (ByteReader& in = columns[kScanSites]; !in.atEnd();) {
        requireRoom(scan.sites.size());
        scan.sites.push_back({static_cast<HolderId>(takeHolderNumber(in, scan.holders.size())),
                              in.id<FrameId>(), in.id<StackId>(), in.varint(), Bytes{in.varint()},
                              Bytes{in.varint()}});
    }
    return scan;
}

}  // namespace heapscape
