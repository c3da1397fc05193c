#include "formats/codec/columns.h"

#include <zstd.h>

#include <memory>

namespace heapscape {
namespace {

constexpr int kCompactLevel = 3;
constexpr int kQuickLevel = -5;

// The output has room for the worst case, so one call does it all.
void compress(ZSTD_CCtx* context, std::span<const uint8_t> bytes, ZSTD_EndDirective directive,
              ZSTD_outBuffer& output) {
    ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
    const size_t remaining = ZSTD_compressStream2(context, &output, &input, directive);
    if (ZSTD_isError(remaining) != 0) throw Error(std::string("zstd: ") + ZSTD_getErrorName(remaining));
    if (input.pos != input.size || (directive != ZSTD_e_continue && remaining != 0))
        throw Error("zstd: the output is larger than its bound");
}

}  // namespace

Blob packColumns(std::span<const ByteWriter> columns, Encoding encoding) {
    thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
    if (!context) throw std::bad_alloc();
    std::vector<ByteWriter> headers(columns.size());
    size_t total = 0;
    for (size_t tag = 0; tag < columns.size(); ++tag) {
        if (columns[tag].bytes().empty()) continue;
        headers[tag].varint(tag);
        headers[tag].varint(columns[tag].bytes().size());
        total += headers[tag].bytes().size() + columns[tag].bytes().size();
    }
    if (total > kMaxUnpackedBytes) throw Error("a segment is larger than the format's limit of 64 MiB");
    ZSTD_CCtx_reset(context.get(), ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel,
                           encoding == Encoding::Quick ? kQuickLevel : kCompactLevel);
    ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setPledgedSrcSize(context.get(), total);
    // Each column may end a block early. The room is not cleared, and mostly never touched.
    constexpr size_t kBlockOverhead = 64;
    const size_t room = ZSTD_compressBound(total) + kBlockOverhead * columns.size();
    const auto buffer = std::make_unique_for_overwrite<uint8_t[]>(room);
    ZSTD_outBuffer packed{buffer.get(), room, 0};
    for (size_t tag = 0; tag < columns.size(); ++tag) {
        const auto bytes = columns[tag].bytes();
        if (bytes.empty()) continue;
        compress(context.get(), headers[tag].bytes(), ZSTD_e_continue, packed);
        compress(context.get(), bytes, bytes.size() < 256 ? ZSTD_e_continue : ZSTD_e_flush, packed);
    }
    compress(context.get(), {}, ZSTD_e_end, packed);
    return {buffer.get(), buffer.get() + packed.pos};
}

Columns::Columns(std::span<const uint8_t> packed) {
    thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
    if (!context) throw std::bad_alloc();
    // Without this check, one flipped bit in the frame's header would switch the checksum off.
    constexpr size_t kDescriptor = 4;
    constexpr uint8_t kHasChecksum = 4;
    if (packed.size() <= kDescriptor || (packed[kDescriptor] & kHasChecksum) == 0) {
        ByteReader::fail("it has no checksum");
    }
    const auto size = ZSTD_getFrameContentSize(packed.data(), packed.size());
    if (size > kMaxUnpackedBytes) ByteReader::fail("its size is missing or above the limit of 64 MiB");
    unpacked_.resize(size);
    const size_t result =
        ZSTD_decompressDCtx(context.get(), unpacked_.data(), size, packed.data(), packed.size());
    if (ZSTD_isError(result) != 0) ByteReader::fail(ZSTD_getErrorName(result));
    for (ByteReader input(unpacked_); !input.atEnd();) {
        const uint64_t tag = input.varint();
        const auto bytes = input.take(input.varint());
        if (tag < readers_.size()) readers_[tag] = ByteReader(bytes);
    }
}

}  // namespace heapscape
