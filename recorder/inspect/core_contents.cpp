#include "recorder/inspect/core_contents.h"

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>

#include "formats/error.h"
#include "formats/text.h"

namespace heapscape::recorder {
namespace {

using CoreBytes = std::span<const std::byte>;

// Where a thread's notes keep its registers. A core is data, so any build reads any processor's.
struct CoreProcessor {
    uint16_t machine;
    size_t registers;
    size_t stackPointer;
    std::optional<size_t> threadPointer;  // or else it has a note of its own
    size_t vectorsAt;                     // in NT_FPREGSET
    size_t vectorWords;
};
constexpr CoreProcessor kCoreProcessors[] = {{EM_X86_64, 27, 19, 21, 160, 32},
                                             {EM_AARCH64, 34, 31, std::nullopt, 0, 64}};

// In the kernel's elf_prstatus and elf_prpsinfo, on any 64-bit processor.
constexpr size_t kStatusThreadAt = 32;
constexpr size_t kStatusRegistersAt = 112;
struct CoreProcessNote {
    char stateAndOwner[24];
    int32_t pid, parentPid, group, session;
    char name[16];
    char arguments[80];
};

constexpr uint64_t kAboveUserAddresses = uint64_t{1} << 57;

std::string_view asText(CoreBytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

class CoreParser {
public:
    CoreParser(const std::string& path, CoreBytes file) : path_(path), file_(file) {}

    CoreContents parse() {
        const std::vector<Elf64_Phdr> headers = programHeaders(checkedHeader());
        checkLength(headers);
        for (const Elf64_Phdr& header : headers) {
            const CoreBytes held =
                header.p_filesz == 0 ? CoreBytes{} : file_.subspan(header.p_offset, header.p_filesz);
            if (header.p_type == PT_NOTE) readNotes(held);
            // Above lies only the kernel's own [vsyscall].
            if (header.p_type != PT_LOAD || header.p_memsz == 0 || header.p_vaddr >= kAboveUserAddresses)
                continue;
            if (header.p_filesz > header.p_memsz) damaged("a segment holds more than its size");
            const Address begin{header.p_vaddr};
            core_.segments.push_back({{begin, begin + Bytes{header.p_memsz}}, header.p_flags, held});
        }
        if (core_.threads.empty()) damaged("it describes no thread");
        if (core_.segments.empty()) damaged("it holds no memory");
        if (const uint64_t size = core_.auxiliary(AT_PAGESZ); size != 0) core_.pageSize = Bytes{size};
        if (const uint64_t size = raw(core_.pageSize);
            !std::has_single_bit(size) || size < 4096 || size > 65536)
            damaged(fmt::format("it claims pages of {} bytes", size));
        putInOrder(core_.segments);
        putInOrder(core_.files);
        for (const CoreSegment& segment : core_.segments) {
            if (segment.held.size() % raw(core_.pageSize) != 0) damaged("a segment holds part of a page");
        }
        if (core_.pid == 0) core_.pid = static_cast<int64_t>(core_.threads.front().systemId);
        // The notes have only the process's name, and begin with the thread that was signalled.
        for (ImageThread& thread : core_.threads) {
            if (thread.systemId == static_cast<uint64_t>(core_.pid)) thread.name = core_.name;
        }
        return std::move(core_);
    }

private:
    [[noreturn]] void damaged(const std::string& how) const {
        throw Error(path_, "this core file is damaged: " + how, "copy it again, or take another with gcore");
    }

    [[noreturn]] void cutOff(uint64_t needed) const {
        throw Error(path_,
                    fmt::format("this core file is cut off, at {} of at least {}",
                                formatBytes(Bytes{file_.size()}), formatBytes(Bytes{needed})),
                    "take another with enough room on the disk, after `ulimit -c unlimited` or with a higher "
                    "ProcessSizeMax in coredump.conf");
    }

    Elf64_Ehdr checkedHeader() {
        using namespace std::string_view_literals;
        const std::string_view text = asText(file_);
        for (const std::string_view magic :
             {"\x28\xb5\x2f\xfd"sv, "\x04\x22\x4d\x18"sv, "\xfd\x37zXZ"sv, "\x1f\x8b"sv}) {
            if (text.starts_with(magic)) {
                throw Error(path_, "this file is compressed",
                            "unpack it first; for one of systemd's, run `coredumpctl dump PID -o FILE`");
            }
        }
        const char* const remedy = "give a process id, or a core file such as `gcore PID` writes";
        if (!text.starts_with(ELFMAG)) throw Error(path_, "this is no core file", remedy);
        const std::optional<Elf64_Ehdr> header = plainAt<Elf64_Ehdr>(file_, 0);
        if (!header) cutOff(sizeof(Elf64_Ehdr));
        const bool isLittleEndian = header->e_ident[EI_DATA] == ELFDATA2LSB;
        if (isLittleEndian && header->e_type != ET_CORE)
            throw Error(path_, "this is a program or a library, not a core file", remedy);
        processor_ = std::ranges::find(kCoreProcessors, header->e_machine, &CoreProcessor::machine);
        if (header->e_ident[EI_CLASS] != ELFCLASS64 || !isLittleEndian ||
            processor_ == std::end(kCoreProcessors))
            throw Error(path_, "this is the core of a 32-bit process, or of another processor's",
                        "only those of x86-64 and AArch64 can be inspected");
        return *header;
    }

    std::vector<Elf64_Phdr> programHeaders(const Elf64_Ehdr& header) const {
        if (header.e_phentsize != sizeof(Elf64_Phdr) ||
            std::max(header.e_phoff, header.e_shoff) > kAboveUserAddresses)
            damaged("its header makes no sense");
        uint64_t count = header.e_phnum;
        if (count == PN_XNUM) {
            const std::optional<Elf64_Shdr> section = plainAt<Elf64_Shdr>(file_, header.e_shoff);
            if (!section) cutOff(header.e_shoff + sizeof(Elf64_Shdr));
            count = section->sh_info;
        }
        const uint64_t end = header.e_phoff + count * sizeof(Elf64_Phdr);
        if (end > file_.size()) cutOff(end);
        std::vector<Elf64_Phdr> headers(count);
        std::ranges::copy(file_.subspan(header.e_phoff, end - header.e_phoff),
                          std::as_writable_bytes(std::span(headers)).begin());
        return headers;
    }

    // Segments that shared their bytes would let a small file stand for any amount of work.
    void checkLength(const std::vector<Elf64_Phdr>& headers) const {
        uint64_t end = 0;
        for (const Elf64_Phdr& header : headers) {
            if (std::max({header.p_offset, header.p_filesz, header.p_memsz}) > kAboveUserAddresses)
                damaged("a segment has an impossible size or place");
            if (header.p_filesz != 0) end = std::max(end, header.p_offset + header.p_filesz);
        }
        if (end > file_.size()) cutOff(end);
        uint64_t total = 0;
        for (const Elf64_Phdr& header : headers) {
            if ((total += header.p_filesz) > file_.size()) damaged("its segments overlap");
        }
    }

    template <typename Entry>
    void putInOrder(std::vector<Entry>& entries) const {
        std::ranges::sort(entries, {}, [](const Entry& entry) { return entry.range.begin; });
        Address last{};
        for (const Entry& entry : entries) {
            const auto [begin, end] = entry.range;
            if (begin < last || end <= begin || raw(end) > kAboveUserAddresses ||
                (raw(begin) | raw(end)) % raw(core_.pageSize) != 0)
                damaged(fmt::format("the mapping at {:#x} overlaps another, or is not of whole pages",
                                    raw(begin)));
            last = end;
        }
    }

    void readNotes(CoreBytes notes) {
        const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
        for (uint64_t at = 0; const std::optional<Elf64_Nhdr> note = plainAt<Elf64_Nhdr>(notes, at);) {
            const uint64_t body = at + sizeof *note + padded(note->n_namesz);
            if (body + note->n_descsz > notes.size()) damaged("a note is longer than its segment");
            const std::string_view owner = asText(notes.subspan(at + sizeof *note, note->n_namesz));
            if (owner.starts_with("CORE") || owner.starts_with("LINUX"))
                readNote(note->n_type, notes.subspan(body, note->n_descsz));
            at = body + padded(note->n_descsz);
        }
    }

    void readNote(uint32_t type, CoreBytes body) {
        if (type == NT_PRSTATUS) readThread(body);
        if (type == NT_PRPSINFO) readProcess(body);
        if (type == NT_FILE) readFiles(body);
        if (type == NT_AUXV) core_.auxiliaryVector = body;
        if (core_.threads.empty()) return;
        if (type == NT_FPREGSET) addRegisters(body, processor_->vectorsAt, processor_->vectorWords);
        if (type == NT_ARM_TLS)
            core_.threads.back().threadPointer = plainAt<Address>(body, 0).value_or(Address{});
    }

    void addRegisters(CoreBytes body, size_t at, size_t count) {
        for (size_t i = 0; i < count; ++i) {
            const std::optional<uint64_t> value = plainAt<uint64_t>(body, at + 8 * i);
            if (!value) damaged("a thread's note lacks its registers");
            core_.threads.back().registers.push_back(*value);
        }
    }

    void readThread(CoreBytes body) {
        ImageThread& thread = core_.threads.emplace_back();
        addRegisters(body, kStatusRegistersAt, processor_->registers);
        thread.systemId = plainAt<uint32_t>(body, kStatusThreadAt).value_or(0);
        thread.stackPointer = Address{thread.registers[processor_->stackPointer]};
        if (processor_->threadPointer)
            thread.threadPointer = Address{thread.registers[*processor_->threadPointer]};
    }

    void readProcess(CoreBytes body) {
        const std::optional<CoreProcessNote> note = plainAt<CoreProcessNote>(body, 0);
        if (!note) damaged("its note on the process is too short");
        core_.pid = note->pid;
        core_.parentPid = note->parentPid;
        core_.name.assign(note->name, strnlen(note->name, sizeof note->name));
        core_.shortCommand.assign(note->arguments, strnlen(note->arguments, sizeof note->arguments));
    }

    // A count and the unit of offsets, then three words for each mapping, then their paths.
    void readFiles(CoreBytes body) {
        using Entry = std::array<uint64_t, 3>;
        const std::optional<std::array<uint64_t, 2>> start = plainAt<std::array<uint64_t, 2>>(body, 0);
        if (!start || (*start)[0] > (body.size() - sizeof *start) / sizeof(Entry))
            damaged("its list of mapped files is too short");
        const auto [count, unit] = *start;
        std::string_view paths = asText(body.subspan(sizeof *start + count * sizeof(Entry)));
        for (uint64_t i = 0; i < count; ++i) {
            const auto [begin, end, offset] =
                plainAt<Entry>(body, sizeof *start + i * sizeof(Entry)).value_or(Entry{});
            const size_t length = paths.find('\0');
            if (length > PATH_MAX + NAME_MAX) damaged("its list of mapped files lacks a path");
            core_.files.push_back({{Address{begin}, Address{end}}, offset * unit, paths.substr(0, length)});
            paths.remove_prefix(length + 1);
        }
    }

    const std::string& path_;
    CoreBytes file_;
    const CoreProcessor* processor_ = nullptr;
    CoreContents core_;
};

}  // namespace

uint64_t CoreContents::auxiliary(uint64_t type) const {
    for (uint64_t at = 0; const auto entry = plainAt<std::array<uint64_t, 2>>(auxiliaryVector, at);
         at += 16) {
        if ((*entry)[0] == type) return (*entry)[1];
    }
    return 0;
}

CoreContents parseCore(const std::string& path, std::span<const std::byte> file) {
    return CoreParser(path, file).parse();
}

}  // namespace heapscape::recorder
