#include "recorder/launch/program.h"

#include <gelf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <memory>
#include <optional>

#include "formats/text.h"
#include "recorder/system/descriptor.h"

namespace heapscape::recorder {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxInterpreters = 4;  // the kernel's limit

// Reads what the loader reads, the program headers, since sections can be stripped.
class ElfFile {
public:
    explicit ElfFile(const fs::path& path) : file_(Descriptor::reading(path)) {
        elf_version(EV_CURRENT);
        elf_.reset(elf_begin(file_.get(), ELF_C_READ, nullptr));
        if (gelf_getehdr(elf_.get(), &header_) == nullptr) elf_.reset();
        GElf_Phdr part{};
        for (int i = 0; gelf_getphdr(elf_.get(), i, &part) != nullptr; ++i) parts_.push_back(part);
    }

    explicit operator bool() const { return elf_ != nullptr; }
    const GElf_Ehdr& header() const { return header_; }
    bool hasInterpreter() const { return std::ranges::count(parts_, PT_INTERP, &GElf_Phdr::p_type) != 0; }
    std::string interpreter() const {
        const auto part = std::ranges::find(parts_, PT_INTERP, &GElf_Phdr::p_type);
        const Elf_Data* name =
            part == parts_.end() ? nullptr : dataAt(part->p_vaddr, part->p_filesz, ELF_T_BYTE);
        return name == nullptr ? "" : std::string(static_cast<const char*>(name->d_buf), name->d_size);
    }

    std::vector<std::string> neededLibraries() const {
        const auto dynamic = std::ranges::find(parts_, PT_DYNAMIC, &GElf_Phdr::p_type);
        if (dynamic == parts_.end()) return {};
        Elf_Data* entries = dataAt(dynamic->p_vaddr, dynamic->p_filesz, ELF_T_DYN);
        std::vector<uint64_t> offsets;
        uint64_t tableAddress = 0;
        uint64_t tableBytes = 0;
        GElf_Dyn entry{};
        for (int i = 0; gelf_getdyn(entries, i, &entry) != nullptr && entry.d_tag != DT_NULL; ++i) {
            if (entry.d_tag == DT_NEEDED) offsets.push_back(entry.d_un.d_val);
            if (entry.d_tag == DT_STRTAB) tableAddress = entry.d_un.d_ptr;
            if (entry.d_tag == DT_STRSZ) tableBytes = entry.d_un.d_val;
        }
        const Elf_Data* table = dataAt(tableAddress, tableBytes, ELF_T_BYTE);
        std::vector<std::string> names;
        for (const uint64_t offset : offsets) {
            if (table == nullptr || offset >= table->d_size) continue;
            const char* name = static_cast<const char*>(table->d_buf) + offset;
            names.emplace_back(name, strnlen(name, table->d_size - offset));
        }
        return names;
    }

    // Only a section tells how many symbols there are, so this is false for a file without any.
    bool isKnownToLack(std::string_view name) const {
        GElf_Shdr header{};
        for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
            if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNSYM) continue;
            Elf_Data* symbols = elf_getdata(section, nullptr);
            GElf_Sym symbol{};
            for (int i = 0; gelf_getsym(symbols, i, &symbol) != nullptr; ++i) {
                const char* text = elf_strptr(elf_.get(), header.sh_link, symbol.st_name);
                if (symbol.st_shndx != SHN_UNDEF && text != nullptr && text == name) return false;
            }
            return symbols != nullptr;
        }
        return false;
    }

private:
    // Null if the file does not have that much.
    Elf_Data* dataAt(uint64_t address, uint64_t bytes, Elf_Type type) const {
        for (const GElf_Phdr& part : parts_) {
            if (const uint64_t within = address - part.p_vaddr;
                part.p_type == PT_LOAD && within < part.p_filesz)
                return elf_getdata_rawchunk(elf_.get(), static_cast<int64_t>(part.p_offset + within), bytes,
                                            type);
        }
        return nullptr;
    }

    Descriptor file_;
    std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
    GElf_Ehdr header_{};
    std::vector<GElf_Phdr> parts_;
};

bool isForThisMachine(const ElfFile& file) {
    const ElfFile ours("/proc/self/exe");
    return file.header().e_ident[EI_CLASS] == ELFCLASS64 &&
           (!ours || file.header().e_machine == ours.header().e_machine);
}

// Sanitizers bring their own malloc, and abort or crash if anything is loaded in front of it.
bool isSanitizer(const std::string& library) {
    return library.starts_with("libasan.so") || library.starts_with("libtsan.so") ||
           library.starts_with("liblsan.so");
}

bool gainsPrivileges(const fs::path& path) {
    struct stat file {};
    struct statvfs system {};
    if (stat(path.c_str(), &file) != 0 ||
        (statvfs(path.c_str(), &system) == 0 && (system.f_flag & ST_NOSUID) != 0))
        return false;
    return ((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) ||
           ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

std::optional<fs::path> interpreterOf(const fs::path& script) {
    char line[256] = {};
    std::ifstream(script).read(line, sizeof line - 1);
    if (std::strncmp(line, "#!", 2) != 0) return std::nullopt;
    const char* name = line + 2 + std::strspn(line + 2, " \t");
    return std::string(name, std::strcspn(name, " \t\n"));
}

// Returns 0 or an errno.
int whyNotRunnable(const fs::path& path) {
    std::error_code ignored;
    return access(path.c_str(), X_OK) != 0 ? errno : fs::is_regular_file(path, ignored) ? 0 : EISDIR;
}

}  // namespace

CannotRun::CannotRun(const std::string& program, int cause)
    : Error(program, std::string("cannot run it (") + std::strerror(cause) + ")",
            cause == ENOENT ? "check its name, PATH and any #! line"
                            : "check that it is a program and that you may run it"),
      status(statusFor(cause)) {}

fs::path findProgram(const std::string& name) {
    const char* path = std::getenv("PATH");
    const std::string folders = name.find('/') != std::string::npos ? ""
                                : path != nullptr                   ? path
                                                                    : "/bin:/usr/bin";
    int cause = ENOENT;
    for (const std::string& folder : split(folders + ":", ':')) {
        fs::path candidate = fs::path(folder.empty() ? "." : folder) / name;
        if (name.find('/') != std::string::npos) candidate = name;
        const int problem = name.empty() ? ENOENT : whyNotRunnable(candidate);
        if (problem == 0) return candidate;
        if (problem != ENOENT && problem != ENOTDIR) cause = problem;
    }
    throw CannotRun(name, cause);
}

std::vector<fs::path> withInterpreters(const fs::path& program) {
    std::vector<fs::path> files{program};
    while (files.size() <= kMaxInterpreters) {
        const auto interpreter = interpreterOf(files.back());
        if (!interpreter) break;
        files.push_back(*interpreter);
    }
    return files;
}

void requireReachable(const fs::path& program) {
    const fs::path file = withInterpreters(program).back();
    if (gainsPrivileges(file)) {
        throw Error(file, "it is setuid, setgid or has capabilities, so the loader would ignore the recorder",
                    "record a copy without those bits, or run as the user and group that own it");
    }
    const ElfFile elf(file);
    if (!elf) return;
    if (!isForThisMachine(elf)) {
        throw Error(file, "it is built for another architecture than Heapscape",
                    "record a 64-bit build for this machine");
    }
    if (elf.interpreter().find("ld-musl") != std::string::npos) {
        throw Error(file, "it is built on musl, as on Alpine, and only programs on glibc can be recorded",
                    "record a build on glibc; `heapscape inspect PID` gives this one's memory by mapping");
    }
    if (std::ranges::any_of(elf.neededLibraries(), isSanitizer))
        throw Error(file, "it is built with a sanitizer, which replaces malloc",
                    "record a build without one");
}

bool isStaticallyLinked(const fs::path& program) {
    const ElfFile elf(program);
    // The loader has no interpreter either, and can be run by hand.
    return elf && !elf.hasInterpreter() && !fs::canonical(program).filename().string().starts_with("ld-");
}

bool lacksMalloc(const fs::path& library) {
    return ElfFile(library).isKnownToLack("malloc");
}

void requireSharedLibrary(const fs::path& library) {
    if (const ElfFile elf(library); !elf || elf.header().e_type != ET_DYN || !isForThisMachine(elf)) {
        throw Error(library, "it is not a shared library for this machine",
                    "give the path of an allocator's .so file");
    }
}

}  // namespace heapscape::recorder
