#include "recorder/symbols/module_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gelf.h>
#include <sys/stat.h>

namespace heapscape::recorder {
namespace {

using machine::kWord;
using probe::UnwindRule;

enum class Saved { Undefined, Unchanged, InSlot, Otherwise };

// Where the caller's value of a register is; for InSlot, `below` is its distance down from the base.
Saved savedAs(Dwarf_Frame* frame, int number, uint64_t& below) {
    Dwarf_Op room[3];
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    if (dwarf_frame_register(frame, number, room, &operations, &count) != 0) return Saved::Otherwise;
    if (count == 0) return operations == nullptr ? Saved::Unchanged : Saved::Undefined;
    if (count != 2 || operations[0].atom != DW_OP_call_frame_cfa || operations[1].atom != DW_OP_plus_uconst)
        return Saved::Otherwise;
    below = 0 - operations[1].number;
    return Saved::InSlot;
}

UnwindRule simplify(Dwarf_Frame* frame) {
    constexpr UnwindRule kUnusual{UnwindRule::Unusual};
    bool isSignalFrame = false;
    uint64_t returnBelow = 0;
    const Saved returnAddress =
        savedAs(frame, dwarf_frame_info(frame, nullptr, nullptr, &isSignalFrame), returnBelow);
    if (returnAddress == Saved::Undefined) return {UnwindRule::Outermost};
    if (isSignalFrame || returnAddress != Saved::InSlot) return kUnusual;

    Dwarf_Op* base = nullptr;
    size_t count = 0;
    if (dwarf_frame_cfa(frame, &base, &count) != 0 || count != 1 || base->atom != DW_OP_bregx)
        return kUnusual;
    const bool fromFramePointer = base->number == machine::kFramePointer;
    if (!fromFramePointer && base->number != machine::kStackPointer) return kUnusual;
    uint64_t savedBelow = returnBelow;
    if (savedAs(frame, machine::kFramePointer, savedBelow) == Saved::Otherwise) return kUnusual;
    const uint64_t baseWords = base->number2 / kWord;
    const uint64_t returnWords = (returnBelow - kWord) / kWord;
    const uint64_t savedWords = (savedBelow - returnBelow) / kWord;
    if ((base->number2 | returnBelow | savedBelow) % kWord != 0 || baseWords > UnwindRule::kMaxBaseWords ||
        returnWords > UnwindRule::kMaxReturnWords || savedWords > UnwindRule::kMaxSavedWords)
        return kUnusual;
    return {fromFramePointer ? UnwindRule::FromFramePointer : UnwindRule::FromStackPointer,
            static_cast<uint32_t>(baseWords), static_cast<uint32_t>(returnWords),
            static_cast<uint32_t>(savedWords)};
}

// In some builds of glibc, _start has no unwind table.
bool isInEntryPoint(Elf* elf, uint64_t offset) {
    constexpr uint64_t kLongestEntryPoint = 64;
    GElf_Ehdr header;
    return gelf_getehdr(elf, &header) != nullptr && header.e_entry != 0 &&
           offset - header.e_entry < kLongestEntryPoint;
}

}  // namespace

std::string toHex(std::span<const uint8_t> bytes) {
    return fmt::format("{:02x}", fmt::join(bytes, ""));
}

std::shared_ptr<ModuleFile> ModuleFile::open(const std::string& path, const std::string& buildId) {
    [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
    // The path comes from the target or a trace, and merely opening a device can have effects.
    if (struct stat status{}; stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return nullptr;
    Descriptor file = Descriptor::reading(path);
    Elf* elf = file ? elf_begin(file.get(), ELF_C_READ_MMAP, nullptr) : nullptr;
    if (elf == nullptr) return nullptr;
    auto module = std::make_shared<ModuleFile>(path, std::move(file), elf);
    if (elf_kind(elf) != ELF_K_ELF) return nullptr;
    const void* id = nullptr;
    const ssize_t size = std::max<ssize_t>(0, dwelf_elf_gnu_build_id(elf, &id));
    const std::string found = toHex({static_cast<const uint8_t*>(id), static_cast<size_t>(size)});
    return buildId.empty() || found == buildId ? module : nullptr;
}

ModuleFile::ModuleFile(std::string path, Descriptor file, Elf* elf)
    : path_(std::move(path)), file_(std::move(file)), elf_(elf) {
    size_t size = 0;
    const auto* bytes = reinterpret_cast<const uint8_t*>(elf_rawfile(elf_, &size));
    GElf_Phdr header;
    for (int i = 0; bytes != nullptr && gelf_getphdr(elf_, i, &header) != nullptr; ++i) {
        if (header.p_type == PT_GNU_EH_FRAME) unwindIndex_ = header.p_vaddr;
        if (header.p_type == PT_LOAD && header.p_offset <= size &&
            header.p_filesz <= size - header.p_offset) {
            segments_[header.p_vaddr] = {bytes + header.p_offset, header.p_filesz};
        }
    }
}

ModuleFile::~ModuleFile() {
    if (unwindTables_ != nullptr) dwarf_cfi_end(unwindTables_);
    elf_end(elf_);
}

UnwindRule ModuleFile::ruleFor(uint64_t returnOffset) {
    const std::lock_guard guard(mutex_);
    const auto [entry, isNew] = rules_.try_emplace(returnOffset, UnwindRule{UnwindRule::NoUnwindInfo});
    if (!isNew) return entry->second;
    if (unwindTables_ == nullptr) unwindTables_ = dwarf_getcfi_elf(elf_);
    // One byte back is inside the call, even if the function ends with it.
    if (Dwarf_Frame* frame = nullptr;
        unwindTables_ != nullptr && dwarf_cfi_addrframe(unwindTables_, returnOffset - 1, &frame) == 0) {
        entry->second = simplify(frame);
        free(frame);
    } else if (isInEntryPoint(elf_, returnOffset - 1)) {
        entry->second = {UnwindRule::Outermost};
    }
    return entry->second;
}

std::span<const uint8_t> ModuleFile::bytesAt(uint64_t offset) const {
    auto segment = segments_.upper_bound(offset);
    if (segment == segments_.begin()) return {};
    --segment;
    return segment->second.subspan(std::min(offset - segment->first, segment->second.size()));
}

std::vector<uint8_t> ModuleFile::copyOf(uint64_t offset, size_t size) const {
    const std::span<const uint8_t> mapped = bytesAt(offset);
    std::vector<uint8_t> copy(std::min(size, mapped.size()));
    if (copy.empty()) return copy;
    const off_t place = mapped.data() - reinterpret_cast<const uint8_t*>(elf_rawfile(elf_, nullptr));
    copy.resize(
        static_cast<size_t>(std::max<ssize_t>(pread(file_.get(), copy.data(), copy.size(), place), 0)));
    return copy;
}

const RuntimeSigns& ModuleFile::runtimes() const {
    const std::lock_guard guard(mutex_);
    if (!runtimes_) runtimes_ = findRuntimes(*this);
    return *runtimes_;
}

}  // namespace heapscape::recorder
