#include "formats/export/pprof.h"

#include <zlib.h>

#include <array>
#include <set>
#include <span>
#include <unordered_map>

#include "formats/text.h"

namespace heapscape::exporting {
namespace {

// Field numbers of profile.proto.
struct ProfileField {
    enum { SampleType = 1, Sample, Mapping, Location, Function, String, Time = 9, Duration };
    enum { PeriodType = 11, Period, Comment, DefaultSampleType };
};
struct ValueTypeField {
    enum { Type = 1, Unit };
};
struct SampleField {
    enum { Locations = 1, Values };
};
struct MappingField {
    enum { Id = 1, Limit = 3, File = 5, BuildId, HasFunctions, HasFiles, HasLines, HasInlines };
};
struct LocationField {
    enum { Id = 1, Mapping, Address, Line };
};
struct LineField {
    enum { Function = 1, Line };
};
struct FunctionField {
    enum { Id = 1, Name, File = 4 };
};

constexpr std::pair<const char*, const char*> kSampleTypes[] = {{"alloc_objects", "count"},
                                                                {"alloc_space", "bytes"},
                                                                {"inuse_objects", "count"},
                                                                {"inuse_space", "bytes"},
                                                                {"pinned_space", "bytes"}};
using Values = std::array<uint64_t, std::size(kSampleTypes)>;

// pprof tells mappings apart by their size too, so it must not depend on which frames were seen.
constexpr uint64_t kMappingSize = uint64_t{1} << 48;

// As much of the protobuf encoding as a profile needs.
class Message {
public:
    Message& number(unsigned field, uint64_t value) {
        varint(field << 3);
        varint(value);
        return *this;
    }
    Message& bytes(unsigned field, std::string_view value) {
        varint(field << 3 | 2);
        varint(value.size());
        encoded_ += value;
        return *this;
    }
    Message& message(unsigned field, const Message& value) { return bytes(field, value.encoded_); }
    Message& numbers(unsigned field, std::span<const uint64_t> values) {
        Message packed;
        for (const uint64_t value : values) packed.varint(value);
        return message(field, packed);
    }
    const std::string& encoded() const { return encoded_; }

private:
    void varint(uint64_t value) {
        for (; value >= 0x80; value >>= 7) encoded_ += static_cast<char>(value | 0x80);
        encoded_ += static_cast<char>(value);
    }

    std::string encoded_;
};

// Repeated fields may be interleaved, so each table entry is written when it is first needed.
class Encoder {
public:
    explicit Encoder(const Stacks& stacks) : stacks_(stacks) { string(""); }

    Message& profile() { return profile_; }

    uint64_t string(std::string_view text) {
        const auto [entry, isNew] = strings_.try_emplace(printable(text), strings_.size());
        if (isNew) profile_.bytes(ProfileField::String, entry->first);
        return entry->second;
    }

    Message valueType(const char* type, const char* unit) {
        return Message()
            .number(ValueTypeField::Type, string(type))
            .number(ValueTypeField::Unit, string(unit));
    }

    uint64_t mapping(ModuleId id) {
        if (id == ModuleId::None || !modules_.insert(id).second) return raw(id);
        Message mapping;
        mapping.number(MappingField::Id, raw(id))
            .number(MappingField::Limit, kMappingSize)
            .number(MappingField::File, string(stacks_.module(id).path))
            .number(MappingField::BuildId, string(stacks_.module(id).buildId));
        for (unsigned has = MappingField::HasFunctions; has <= MappingField::HasInlines; ++has)
            mapping.number(has, 1);
        profile_.message(ProfileField::Mapping, mapping);
        return raw(id);
    }

    uint64_t location(FrameId id) {
        const uint64_t number = uint64_t{raw(id)} + 1;
        if (!frames_.insert(id).second) return number;
        const Frame& frame = stacks_.frame(id);
        Message location;
        location.number(LocationField::Id, number)
            .number(LocationField::Mapping, mapping(frame.module))
            .number(LocationField::Address, frame.offset == 0 ? 0 : frame.offset - 1);  // within the call
        for (const SourceLine& line : stacks_.linesOf(id)) {
            location.message(
                LocationField::Line,
                Message().number(LineField::Function, function(line)).number(LineField::Line, line.line));
        }
        profile_.message(ProfileField::Location, location);
        return number;
    }

private:
    uint64_t function(const SourceLine& line) {
        const std::pair key{string(line.function), string(line.file)};
        const auto [entry, isNew] = functions_.try_emplace(key, functions_.size() + 1);
        if (isNew) {
            profile_.message(ProfileField::Function, Message()
                                                         .number(FunctionField::Id, entry->second)
                                                         .number(FunctionField::Name, key.first)
                                                         .number(FunctionField::File, key.second));
        }
        return entry->second;
    }

    const Stacks& stacks_;
    Message profile_;
    std::unordered_map<std::string, uint64_t> strings_;
    std::map<std::pair<uint64_t, uint64_t>, uint64_t> functions_;
    std::set<ModuleId> modules_;
    std::set<FrameId> frames_;
};

std::map<std::vector<FrameId>, Values> joinTables(const HeapProfile& profile) {
    std::map<std::vector<FrameId>, Values> samples;
    size_t column = 0;
    for (const StackTable* table : {&profile.allocated, &profile.live}) {
        for (const StackRow& row : *table) {
            Values& values = samples[row.frames];
            values[column] += row.blocks;
            values[column + 1] += row.bytes;
        }
        column += 2;
    }
    for (const StackRow& row : profile.pinned) samples[row.frames][column] += row.bytes;
    return samples;
}

void writeGzip(Output& out, std::string_view bytes) {
    constexpr int kGzipHeader = 16;
    constexpr int kMemoryLevel = 8;
    std::array<char, size_t{64} << 10> packed;
    z_stream stream{};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kGzipHeader, kMemoryLevel,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
        throw std::bad_alloc();
    }
    const std::unique_ptr<z_stream, int (*)(z_stream*)> release(&stream, deflateEnd);
    for (int status = Z_OK; status == Z_OK;) {
        const size_t offered = std::min(bytes.size(), packed.size());
        stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
        stream.avail_in = static_cast<uInt>(offered);
        stream.next_out = reinterpret_cast<Bytef*>(packed.data());
        stream.avail_out = packed.size();
        status = deflate(&stream, offered == bytes.size() ? Z_FINISH : Z_NO_FLUSH);
        bytes.remove_prefix(offered - stream.avail_in);
        out.print("{}", std::string_view(packed.data(), packed.size() - stream.avail_out));
    }
}

}  // namespace

void writePprof(Output& out, const Stacks& stacks, const HeapProfile& profile) {
    Encoder encoder(stacks);
    Message& message = encoder.profile();
    for (const auto& [type, unit] : kSampleTypes)
        message.message(ProfileField::SampleType, encoder.valueType(type, unit));
    // The first mapping is taken for the executable.
    for (uint32_t id = 1; id < stacks.modules.size(); ++id) {
        if (stacks.modules[id].path == profile.executable) encoder.mapping(ModuleId{id});
    }
    for (const auto& [frames, values] : joinTables(profile)) {
        std::vector<uint64_t> locations;
        for (const FrameId frame : frames) locations.push_back(encoder.location(frame));
        message.message(
            ProfileField::Sample,
            Message().numbers(SampleField::Locations, locations).numbers(SampleField::Values, values));
    }
    if (profile.unixNanoseconds) message.number(ProfileField::Time, *profile.unixNanoseconds);
    message.number(ProfileField::Duration, raw(profile.duration));
    message.message(ProfileField::PeriodType, encoder.valueType("space", "bytes"));
    message.number(ProfileField::Period, 1);
    for (const std::string& comment : profile.comments)
        message.number(ProfileField::Comment, encoder.string(comment));
    message.number(ProfileField::DefaultSampleType, encoder.string("inuse_space"));
    writeGzip(out, message.encoded());
}

}  // namespace heapscape::exporting
