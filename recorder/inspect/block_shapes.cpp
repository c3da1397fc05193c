#include "recorder/inspect/block_shapes.h"

#include <fmt/format.h>

#include <bit>

#include "analysis/sites/function_names.h"
#include "formats/demangle/demangle.h"

namespace heapscape::recorder {
namespace {

// Shapes are numbered: the exact sizes in words, the doublings, and then these.
constexpr uint64_t kLargestExactSize = 1024;
constexpr unsigned kFirstDoubling = kLargestExactSize / 8 + 1;
constexpr unsigned kDoublings = 6;
enum : unsigned { kLargeShape = kFirstDoubling + kDoublings, kTableShape, kTextShape, kFirstClassShape };

constexpr Bytes kPointerBytes{8};
constexpr size_t kLongestClassName = 70;

// The length of the printable character at the start, in ASCII or UTF-8; 0 if there is none.
size_t characterAt(std::span<const std::byte> bytes) {
    const auto lead = static_cast<uint8_t>(bytes[0]);
    if (lead < 0x80) return (lead >= ' ' && lead != 0x7f) || lead == '\n' || lead == '\t' || lead == '\r';
    const auto length = static_cast<size_t>(std::countl_one(lead));
    if (lead < 0xc2 || lead > 0xf4 || length > bytes.size()) return 0;
    for (const std::byte next : bytes.subspan(1, length - 1)) {
        if (static_cast<uint8_t>(next) >> 6 != 2) return 0;
    }
    return length;
}

// Whether the next eight bytes are all from a space to a tilde.
bool beginsWithEightLetters(std::span<const std::byte> bytes) {
    constexpr uint64_t kOnes = UINT64_MAX / 0xff;
    uint64_t word = 0;
    if (bytes.size() >= sizeof word) std::memcpy(&word, bytes.data(), sizeof word);
    return ((word | (word - kOnes * ' ') | (word + kOnes)) & kOnes * 0x80) == 0;
}

// Text may follow a header that holds its length, and need not end in a zero. It must be long enough to be
// no number, and to be what the block is for.
bool beginsWithText(std::span<const std::byte> start, Bytes usable) {
    constexpr size_t kLongestHeader = 8;
    const size_t wanted = std::clamp<size_t>(raw(usable) / 4, 6, 48);
    for (size_t begin = 0, at = 0; begin <= kLongestHeader && at < start.size();) {
        const size_t length = beginsWithEightLetters(start.subspan(at)) ? 8 : characterAt(start.subspan(at));
        at += std::max<size_t>(length, 1);
        if (length == 0) begin = at;
        if (at - begin >= wanted) return true;
    }
    return false;
}

void eraseAll(std::string& text, std::string_view part) {
    for (size_t at = 0; (at = text.find(part, at)) != text.npos;) text.erase(at, part.size());
}

// make_shared puts the object inside its control block, whose class has the object's as its first argument.
std::optional<std::string> sharedClassIn(std::string_view name) {
    if (!name.starts_with("std::_Sp_counted_ptr_inplace<") && !name.starts_with("std::__shared_ptr_emplace<"))
        return std::nullopt;
    name.remove_prefix(name.find('<') + 1);
    int depth = 0;
    for (size_t i = 0; i < name.size(); ++i) {
        depth += name[i] == '<' || name[i] == '(' ? 1 : name[i] == '>' || name[i] == ')' ? -1 : 0;
        if (depth == 0 && name[i] == ',') return std::string(name.substr(0, i));
    }
    return std::nullopt;
}

// Empty if it is no class's name, which keeps any other text of the process from being taken for one.
std::string readableClass(const std::string& mangled) {
    constexpr std::string_view kIntroduction = "vtable for ";
    std::string name = demangle("_ZTV" + mangled);
    if (!name.starts_with(kIntroduction)) return "";
    name.erase(0, kIntroduction.size());
    for (const char* noise : {"(anonymous namespace)::", "__cxx11::", "__1::"}) eraseAll(name, noise);
    const std::optional<std::string> shared = sharedClassIn(name);
    return (shared ? "shared " : "") + analysis::shortName(shared.value_or(name), kLongestClassName);
}

}  // namespace

Shape shapes::ofSize(Bytes usable) {
    if (raw(usable) <= kLargestExactSize) return static_cast<Shape>((raw(usable) + 7) / 8);
    const auto doublings = static_cast<unsigned>(std::bit_width((raw(usable) - 1) / kLargestExactSize)) - 1;
    return static_cast<Shape>(kFirstDoubling + std::min(doublings, kDoublings));
}

Shape shapes::ofWords(Bytes usable, uint64_t usedWords, uint64_t pointers) {
    constexpr uint64_t kFewestInTable = 16;
    const bool isTable = raw(usable) > kLargestExactSize && pointers >= kFewestInTable &&
                         pointers >= usedWords - usedWords / 4;
    return isTable ? ofTable() : ofSize(usable);
}

Shape shapes::ofText() {
    return Shape{kTextShape};
}

Shape shapes::ofTable() {
    return Shape{kTableShape};
}

bool shapes::isSize(Shape shape) {
    return raw(shape) <= kLargeShape;
}

bool shapes::isClass(Shape shape) {
    return raw(shape) >= kFirstClassShape;
}

std::optional<Shape> ShapeNames::ofClass(const std::string& name) {
    const std::lock_guard guard(mutex_);
    if (const auto known = shapes_.find(name); known != shapes_.end()) return known->second;
    if (kFirstClassShape + classes_.size() > UINT16_MAX) return std::nullopt;
    classes_.push_back(name);
    return shapes_[name] = static_cast<Shape>(kFirstClassShape + classes_.size() - 1);
}

std::string ShapeNames::nameOf(Shape shape) const {
    const unsigned number = raw(shape);
    if (number < kFirstDoubling) return fmt::format("{}-byte block", number * 8);
    if (number < kLargeShape)
        return fmt::format("{}-{} KiB block", 1 << (number - kFirstDoubling), 2 << (number - kFirstDoubling));
    if (number == kLargeShape) return "large block";
    if (number == kTableShape) return "pointer table";
    if (number == kTextShape) return "string";
    const std::lock_guard guard(mutex_);
    return classes_[number - kFirstClassShape];
}

ShapeReader::ShapeReader(const ProcessImage& image, const ModuleVariables& modules, ShapeNames& names)
    : image_(image), modules_(modules), names_(names), memory_(image) {}

std::optional<Shape> ShapeReader::recognise(std::span<const std::byte> start, Bytes usable) {
    Address first;
    if (start.size() < sizeof first) return std::nullopt;
    std::memcpy(&first, start.data(), sizeof first);
    if (const std::optional<Shape> shape = classWith(first)) return shape;
    // The six bytes of a pointer can all be letters.
    const bool isText = beginsWithText(start, usable) && (raw(first) >> 40 == 0 || raw(first) >> 56 != 0 ||
                                                          image_.mappingAt(first) == nullptr);
    return isText ? std::optional(shapes::ofText()) : std::nullopt;
}

std::optional<Shape> ShapeReader::classWith(Address virtualTable) {
    if (raw(virtualTable) % raw(kPointerBytes) != 0) return std::nullopt;
    const ModuleVariables::Module* module = modules_.moduleAt(virtualTable);
    if (module == nullptr) return std::nullopt;
    const auto [entry, isNew] = tables_.try_emplace(virtualTable);
    if (isNew) {
        const std::string mangled = mangledClass(*module, virtualTable);
        const std::string name = mangled.empty() ? "" : readableClass(mangled);
        if (!name.empty()) entry.value() = names_.ofClass(name);
    }
    return entry->second;
}

// Before a virtual table's first function stand the object's offset in the whole one, and its type_info.
// That is an object too, of one of the C++ runtime's own classes. Without RTTI, the table may have a symbol.
std::string ShapeReader::mangledClass(const ModuleVariables::Module& module, Address virtualTable) {
    if (memory_.word(virtualTable - kPointerBytes - kPointerBytes) != 0) return "";
    const std::optional<Address> typeInfo = memory_.pointer(virtualTable - kPointerBytes);
    if (typeInfo == Address{}) {
        const ModuleVariables::Variable* table = modules_.variableAt(module, virtualTable);
        return table != nullptr && table->symbol.starts_with("_ZTV") ? std::string(table->symbol.substr(4))
                                                                     : "";
    }
    const std::optional<Address> itsTable = typeInfo ? memory_.pointer(*typeInfo) : std::nullopt;
    return itsTable && nameInTypeInfo(*itsTable).starts_with("N10__cxxabiv1") ? nameInTypeInfo(virtualTable)
                                                                              : "";
}

std::string ShapeReader::nameInTypeInfo(Address virtualTable) {
    const std::optional<Address> typeInfo = memory_.pointer(virtualTable - kPointerBytes);
    const std::optional<Address> text = typeInfo ? memory_.pointer(*typeInfo + kPointerBytes) : std::nullopt;
    if (!text || modules_.moduleAt(*text) == nullptr) return "";
    std::string name;
    for (Address at = *text; at < *text + Bytes{kMaxNameBytes}; at += Bytes{1}) {
        const std::optional<char> letter = memory_.get<char>(at);
        if (!letter) break;
        if (*letter == 0) return name;
        if (*letter != '*' || at != *text) name += *letter;  // GCC's mark of a class with internal linkage
    }
    return "";
}

}  // namespace heapscape::recorder
