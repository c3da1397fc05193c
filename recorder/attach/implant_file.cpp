#include "recorder/attach/implant_file.h"

#include <elf.h>

#include <cstring>
#include <map>

#include "formats/error.h"
#include "recorder/system/descriptor.h"

namespace heapscape::recorder {
namespace {

template <typename Plain, typename Bytes>
Plain plainIn(const Bytes& bytes, uint64_t offset) {
    if (offset > bytes.size() || bytes.size() - offset < sizeof(Plain))
        throw std::out_of_range("it is cut off");
    Plain value;
    std::memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
}

}  // namespace

const ImplantFile& ImplantFile::installed() {
    static const ImplantFile file(
        std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() /
        "lib/heapscape/libheapscape-implant.so");
    return file;
}

ImplantFile::ImplantFile(std::filesystem::path path) : path_(std::move(path)) {
    const std::string file = Descriptor::reading(path_).contents();
    digest_ = std::hash<std::string>()(file);
    const auto page = static_cast<uint64_t>(getpagesize());
    try {
        const auto header = plainIn<Elf64_Ehdr>(file, 0);
        directory_ = header.e_entry;
        uint64_t dynamic = 0;
        for (unsigned i = 0; i < header.e_phnum; ++i) {
            const auto part = plainIn<Elf64_Phdr>(file, header.e_phoff + i * sizeof(Elf64_Phdr));
            if (part.p_type == PT_DYNAMIC) dynamic = part.p_vaddr;
            if (part.p_type == PT_TLS && (part.p_filesz != 0 || part.p_memsz > implant::kThreadLocalBytes))
                throw std::out_of_range("its thread-local variables do not fit");
            if (part.p_type != PT_LOAD) continue;
            const std::string_view bytes = std::string_view(file).substr(part.p_offset, part.p_filesz);
            contents_.resize(part.p_vaddr);
            contents_.insert(contents_.end(), bytes.begin(), bytes.end());
            size_ = Bytes{(part.p_vaddr + part.p_memsz + page - 1) / page * page};
            if ((part.p_flags & PF_W) == 0) codeSize_ = size_;
        }
        std::map<int64_t, uint64_t> tags;
        for (Elf64_Dyn entry; (entry = plainIn<Elf64_Dyn>(contents_, dynamic)).d_tag != DT_NULL;
             dynamic += sizeof entry)
            tags[entry.d_tag] = entry.d_un.d_val;
        if (tags.contains(DT_JMPREL) || tags.contains(DT_INIT_ARRAY))
            throw std::out_of_range("it needs a loader");
        // The others give the number of a module with thread-local variables, which nothing reads.
        for (uint64_t i = 0; i < tags[DT_RELACOUNT]; ++i) {
            const auto relocation = plainIn<Elf64_Rela>(contents_, tags[DT_RELA] + i * sizeof(Elf64_Rela));
            plainIn<uint64_t>(contents_, relocation.r_offset);
            pointers_.emplace_back(relocation.r_offset, relocation.r_addend);
        }
    } catch (const std::out_of_range& cause) {
        throw Error(path_, file.empty() ? "it is missing" : cause.what(), "install Heapscape again");
    }
}

Code ImplantFile::contentsAt(Address base) const {
    Code contents = contents_;
    for (const auto& [place, target] : pointers_) {
        const uint64_t pointer = raw(base) + target;
        std::memcpy(&contents[place], &pointer, sizeof pointer);
    }
    return contents;
}

implant::Directory ImplantFile::directoryAt(Address base) const {
    return plainIn<implant::Directory>(contentsAt(base), directory_);
}

std::vector<implant::SystemHook> ImplantFile::systemHooksAt(Address base) const {
    const Code contents = contentsAt(base);
    std::vector<implant::SystemHook> hooks;
    for (uint64_t at = reinterpret_cast<uintptr_t>(directoryAt(base).systemHooks) - raw(base);
         plainIn<char>(contents, at) != 0; at += sizeof(implant::SystemHook))
        hooks.push_back(plainIn<implant::SystemHook>(contents, at));
    return hooks;
}

}  // namespace heapscape::recorder
