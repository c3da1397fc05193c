#include "recorder/inspect/core_file.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "formats/error.h"
#include "formats/text.h"
#include "recorder/inspect/core_command.h"

namespace heapscape::recorder {
namespace {

constexpr size_t kMostCoreModules = 8192;
constexpr size_t kModulesNamed = 3;
// How far above a program's data the kernel may begin its break.
constexpr Bytes kFarthestBreak{uint64_t{2} << 30};

// Opening a device may do something, and a core can name any path.
Descriptor openRegular(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored) ? Descriptor::reading(path) : Descriptor();
}

class WholeFile {
public:
    explicit WholeFile(const Descriptor& file) {
        struct stat status {};
        if (fstat(file.get(), &status) != 0) return;
        const auto size = static_cast<size_t>(status.st_size);
        const void* bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
        if (bytes != MAP_FAILED) bytes_ = {static_cast<const std::byte*>(bytes), size};
    }
    WholeFile(const WholeFile&) = delete;
    WholeFile& operator=(const WholeFile&) = delete;
    ~WholeFile() {
        if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
    }

    std::span<const std::byte> bytes() const { return bytes_; }

private:
    std::span<const std::byte> bytes_;
};

bool isAllZero(std::span<const std::byte> bytes) {
    return bytes.empty() ||
           (bytes[0] == std::byte{0} && memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

bool isSharedMemoryName(std::string_view path) {
    return std::ranges::any_of(std::array{"/dev/zero", "/dev/shm/", "/SYSV", "/memfd:", "[anon_shmem:"},
                               [&](const char* start) { return path.starts_with(start); });
}

void extendRuns(std::vector<AddressRange>& runs, AddressRange next) {
    if (!runs.empty() && runs.back().end == next.begin) {
        runs.back().end = next.end;
    } else {
        runs.push_back(next);
    }
}

// A program or a library, known by the copy of its first page that the core has.
struct CoreModule {
    Address base{};
    std::span<const std::byte> firstPage{};
    std::string foundAt{};
    std::optional<WholeFile> file{};

    // The loaded segments, at their addresses in the process.
    std::vector<Elf64_Phdr> segments() const {
        const Elf64_Ehdr header = plainAt<Elf64_Ehdr>(firstPage, 0).value_or(Elf64_Ehdr{});
        std::vector<Elf64_Phdr> loaded;
        uint64_t bias = 0;
        for (uint64_t i = 0; i < header.e_phnum; ++i) {
            std::optional<Elf64_Phdr> segment =
                plainAt<Elf64_Phdr>(firstPage, header.e_phoff + i * sizeof(Elf64_Phdr));
            if (!segment) break;
            if (segment->p_type != PT_LOAD) continue;
            if (loaded.empty()) bias = raw(base) - (segment->p_vaddr - segment->p_offset);
            segment->p_vaddr += bias;
            loaded.push_back(*segment);
        }
        return loaded;
    }

    bool matches(const Descriptor& candidate) const {
        std::vector<std::byte> page(firstPage.size());
        return pread(candidate.get(), page.data(), page.size(), 0) > 0 && std::ranges::equal(page, firstPage);
    }
};

class CoreImage : public ProcessImage {
public:
    CoreImage(const std::string& path, const Descriptor& file) : core_(file) {
        const CoreContents contents = parseCore(path, core_.bytes());
        facts_.pid = contents.pid;
        facts_.parentPid = contents.parentPid;
        facts_.pageSize = contents.pageSize;
        facts_.threads = contents.threads;
        listMappings(contents);
        findModules(std::filesystem::absolute(path).parent_path());
        nameMappings(contents);
        findWritten(file);
        samplePages();
        if (std::optional<CoreCommand> command = findCommand(contents, *this)) {
            facts_.command = std::move(command->arguments);
            facts_.allocatorSettings = std::move(command->allocatorSettings);
        } else {
            facts_.command = split(contents.shortCommand, ' ');
            facts_.warnings.emplace_back(
                "The process's environment is not in the core file, so the allocator's settings are "
                "unknown.");
        }
        if (contents.files.empty()) {
            facts_.warnings.emplace_back(
                "The core file does not list the mapped files, so their data counts as anonymous memory.");
        }
    }

    bool read(Address address, std::span<std::byte> into) const override {
        while (!into.empty()) {
            const ImageMapping* mapping = mappingAt(address);
            if (mapping == nullptr) return false;
            const Source& source = sourceOf(*mapping);
            const uint64_t offset = raw(address - mapping->range.begin);
            const bool isHeld = offset < source.held.size();
            const std::span<const std::byte> bytes = isHeld ? source.held : source.inFile;
            uint64_t count = std::min<uint64_t>(into.size(), raw(mapping->range.end - address));
            if (offset < bytes.size()) {
                count = std::min<uint64_t>(count, bytes.size() - offset);
                std::memcpy(into.data(), bytes.data() + offset, count);
            } else if (mapping->hasFile ? offset < roundedUp(bytes.size()) : mapping->readable) {
                if (mapping->hasFile) count = std::min(count, roundedUp(bytes.size()) - offset);
                std::memset(into.data(), 0, count);
            } else {
                return false;
            }
            into = into.subspan(count);
            address += Bytes{count};
        }
        return true;
    }

    const std::byte* inPlace(AddressRange range) const override {
        const ImageMapping* mapping = mappingAt(range.begin);
        if (mapping == nullptr || range.end < range.begin) return nullptr;
        const std::span<const std::byte> held = sourceOf(*mapping).held;
        if (raw(range.end - mapping->range.begin) > held.size()) return nullptr;
        return held.data() + raw(range.begin - mapping->range.begin);
    }

    Descriptor openFile(const ImageMapping& mapping) const override {
        const auto module = modules_.find(mapping.name);
        if (module == modules_.end() || !module->second.file) return {};
        Descriptor file = openRegular(module->second.foundAt);
        return module->second.matches(file) ? std::move(file) : Descriptor();
    }

private:
    // Where a mapping's bytes are, from its start and as far as they go.
    struct Source {
        std::span<const std::byte> held{};
        std::span<const std::byte> inFile{};
        bool hasSegment = false;
    };

    const Source& sourceOf(const ImageMapping& mapping) const {
        return sources_[static_cast<size_t>(&mapping - facts_.mappings.data())];
    }
    uint64_t roundedUp(uint64_t size) const {
        return (size + raw(facts_.pageSize) - 1) / raw(facts_.pageSize) * raw(facts_.pageSize);
    }

    // One for each segment, and one for each mapping of a file that has none.
    void listMappings(const CoreContents& contents) {
        const auto backWith = [](ImageMapping& mapping, const CoreFileMapping& file) {
            mapping.hasFile = true;
            mapping.fileOffset = file.offset;
            mapping.name = file.path;
            mapping.isPrivate = !isSharedMemoryName(file.path);
        };
        auto file = contents.files.begin();
        const auto addFilesBelow = [&](Address limit) {
            for (; file != contents.files.end() && file->range.begin < limit; ++file) {
                if (file->range.end > limit ||
                    (!facts_.mappings.empty() && file->range.begin < facts_.mappings.back().range.end))
                    continue;
                backWith(facts_.mappings.emplace_back(ImageMapping{.range = file->range, .readable = true}),
                         *file);
                sources_.emplace_back();
            }
        };
        for (const CoreSegment& segment : contents.segments) {
            addFilesBelow(segment.range.begin);
            ImageMapping& mapping =
                facts_.mappings.emplace_back(ImageMapping{.range = segment.range,
                                                          .readable = (segment.flags & PF_R) != 0,
                                                          .writable = (segment.flags & PF_W) != 0,
                                                          .executable = (segment.flags & PF_X) != 0});
            sources_.push_back({.held = segment.held, .hasSegment = true});
            if (file != contents.files.end() && file->range.begin == segment.range.begin)
                backWith(mapping, *file++);
        }
        addFilesBelow(Address{UINT64_MAX});
    }

    void findModules(const std::filesystem::path& coreFolder) {
        std::vector<std::string> lacking;
        for (const ImageMapping& mapping : facts_.mappings) {
            const std::span<const std::byte> held = sourceOf(mapping).held;
            if (!mapping.hasFile || mapping.fileOffset != 0 || held.empty() ||
                memcmp(held.data(), ELFMAG, SELFMAG) != 0 || modules_.size() == kMostCoreModules ||
                modules_.contains(mapping.name))
                continue;
            CoreModule& module = modules_[mapping.name];
            module.base = mapping.range.begin;
            module.firstPage = held.first(raw(facts_.pageSize));
            if (!locate(module, mapping.name, coreFolder)) lacking.push_back(printable(mapping.name, 200));
        }
        for (size_t i = 0; i < sources_.size(); ++i) {
            ImageMapping& mapping = facts_.mappings[i];
            const auto found = modules_.find(mapping.name);
            if (found == modules_.end()) continue;
            const CoreModule& module = found->second;
            if (module.file && mapping.fileOffset < module.file->bytes().size()) {
                const std::span<const std::byte> rest = module.file->bytes().subspan(mapping.fileOffset);
                sources_[i].inFile = rest.first(std::min<uint64_t>(rest.size(), raw(mapping.range.size())));
            }
            if (sources_[i].hasSegment) continue;
            for (const Elf64_Phdr& segment : module.segments()) {
                const AddressRange range{Address{segment.p_vaddr},
                                         Address{segment.p_vaddr + segment.p_filesz}};
                if (!range.overlaps(mapping.range)) continue;
                mapping.executable |= (segment.p_flags & PF_X) != 0;
            }
        }
        if (!lacking.empty()) warnOfLacking(std::move(lacking));
    }

    // Where it was, or else beside the core: that serves a core from another machine or a container.
    static bool locate(CoreModule& module, std::string_view name, const std::filesystem::path& coreFolder) {
        constexpr std::string_view kDeleted = " (deleted)";
        if (name.ends_with(kDeleted)) name.remove_suffix(kDeleted.size());
        const std::filesystem::path path = name;
        for (const std::filesystem::path& candidate :
             {path, coreFolder / path.relative_path(), coreFolder / path.filename()}) {
            const Descriptor file = openRegular(candidate);
            if (!module.matches(file)) continue;
            module.foundAt = candidate;
            module.file.emplace(file);
            return true;
        }
        return false;
    }

    void warnOfLacking(std::vector<std::string> names) {
        const size_t count = names.size();
        names.resize(std::min(count, kModulesNamed));
        facts_.warnings.push_back(
            fmt::format("{}{} {} missing here, or changed since the core was written, so versions, types and "
                        "globals may lack "
                        "their names. Put the process's own {} beside the core file.",
                        joined(names, ", "),
                        count > names.size() ? fmt::format(" and {} more", count - names.size()) : "",
                        count == 1 ? "is" : "are", count == 1 ? "file" : "files"));
    }

    void nameMappings(const CoreContents& contents) {
        const auto name = [&](const ImageMapping* mapping, const char* text) {
            if (mapping != nullptr && !mapping->hasFile && mapping->name.empty())
                facts_.mappings[static_cast<size_t>(mapping - facts_.mappings.data())].name = text;
        };
        name(mappingAt(Address{contents.auxiliary(AT_RANDOM)}), "[stack]");
        name(mappingAt(Address{contents.auxiliary(AT_SYSINFO_EHDR)}), "[vdso]");
        if (const ImageMapping* program = mappingAt(Address{contents.auxiliary(AT_PHDR)})) {
            facts_.executable = program->name;
            name(findBreak(), "[heap]");
        }
    }

    // No note has the break. It follows the program's data at a random distance, unless the program lies
    // among the libraries, as a static PIE does: then it is the lowest mapping, far from all others.
    const ImageMapping* findBreak() const {
        const auto program = modules_.find(facts_.executable);
        if (program == modules_.end()) return nullptr;
        const std::vector<ImageMapping>& all = facts_.mappings;
        if (all.size() > 1 && all[0].writable && !all[0].hasFile && raw(all[0].range.begin) > UINT32_MAX &&
            all[1].range.begin - all[0].range.end > kFarthestBreak)
            return all.data();
        Address end{};
        for (const Elf64_Phdr& segment : program->second.segments())
            end = std::max(end, Address{roundedUp(segment.p_vaddr + segment.p_memsz)});
        const auto next =
            std::ranges::find_if(all, [&](const ImageMapping& it) { return it.range.end > end; });
        return next != all.end() && next->writable && next->range.begin < end + kFarthestBreak ? &*next
                                                                                               : nullptr;
    }

    // The parts of the core that are no holes, by their offsets. The kernel leaves a hole for each page that
    // was never touched. Nothing if the holes were filled in, as by a pipe, or are coarser than pages.
    std::optional<std::vector<std::pair<uint64_t, uint64_t>>> storedParts(const Descriptor& file) const {
        struct stat status {};
        if (fstat(file.get(), &status) != 0 ||
            static_cast<uint64_t>(status.st_blksize) > raw(facts_.pageSize))
            return std::nullopt;
        std::vector<std::pair<uint64_t, uint64_t>> parts;
        for (off_t end = 0, begin = 0; (begin = lseek(file.get(), end, SEEK_DATA)) >= 0;) {
            end = lseek(file.get(), begin, SEEK_HOLE);
            if (end <= begin || (begin == 0 && end == status.st_size)) return std::nullopt;
            parts.emplace_back(begin, end);
        }
        if (parts.empty()) return std::nullopt;
        return parts;
    }

    void findWritten(const Descriptor& file) {
        const auto stored = storedParts(file);
        const uint64_t pageSize = raw(facts_.pageSize);
        const auto isWritten = [&](const ImageMapping& mapping, uint64_t offset) {
            const Source& source = sourceOf(mapping);
            const std::span<const std::byte> page = source.held.subspan(offset, pageSize);
            if (mapping.hasFile) {
                if (offset >= source.inFile.size())
                    return mapping.writable || offset != 0 || mapping.fileOffset != 0;
                const uint64_t count = std::min(pageSize, source.inFile.size() - offset);
                return memcmp(page.data(), source.inFile.data() + offset, count) != 0 ||
                       !isAllZero(page.subspan(count));
            }
            if (!stored) return !isAllZero(page);
            const auto at = static_cast<uint64_t>(page.data() - core_.bytes().data());
            const auto part =
                std::ranges::partition_point(*stored, [&](const auto& it) { return it.second <= at; });
            if (part == stored->end() || part->first >= at + pageSize) return false;
            return at % pageSize == 0 || !isAllZero(page);
        };
        for (const ImageMapping& mapping : facts_.mappings) {
            // gcore copies the mappings of files that nobody could have written to.
            const bool isOnlyRead = mapping.hasFile && !mapping.writable && !modules_.contains(mapping.name);
            if (!mapping.isPrivate || mapping.name == "[vdso]" || isOnlyRead) continue;
            for (uint64_t offset = 0; offset < sourceOf(mapping).held.size(); offset += pageSize) {
                const Address page = mapping.range.begin + Bytes{offset};
                if (isWritten(mapping, offset)) extendRuns(facts_.written, {page, page + facts_.pageSize});
            }
        }
        facts_.warnings.push_back(fmt::format(
            "A core file does not say which pages were resident. {}, even if they were swapped out or lazily "
            "freed. "
            "Shared memory, the pages of files and memory marked MADV_DONTDUMP are not counted.",
            stored ? "All that this one stores count as resident"
                   : "Pages that hold only zeros count as absent here, and all others as resident"));
    }

    void samplePages() {
        PageSample& pages = facts_.pages;
        for (const ImageMapping& mapping : facts_.mappings) {
            const std::vector<AddressRange> written = writtenIn(mapping.range);
            if (!mapping.isPrivate || mapping.name == "[vdso]" ||
                (mapping.hasFile && !mapping.writable && written.empty()))
                continue;
            pages.mappings.push_back({mapping.range, mapping.hasFile             ? MappingKind::FileData
                                                     : mapping.name == "[heap]"  ? MappingKind::Break
                                                     : mapping.name == "[stack]" ? MappingKind::Stack
                                                                                 : MappingKind::Anonymous});
        }
        pages.resident = facts_.written;
        for (const AddressRange run : pages.resident) pages.info.anonymous += run.size();
    }

    WholeFile core_;
    std::vector<Source> sources_;  // one for each mapping
    std::map<std::string, CoreModule, std::less<>> modules_;
};

}  // namespace

std::unique_ptr<ProcessImage> openCore(const std::string& path) {
    errno = 0;
    const Descriptor file = openRegular(path);
    if (!file) {
        throw Error(path, errno != 0 ? strerror(errno) : "this is no regular file",
                    "give a process id, or a core file that you may read");
    }
    return std::make_unique<CoreImage>(path, file);
}

}  // namespace heapscape::recorder
