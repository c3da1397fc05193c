#include "recorder/attach/module_code.h"

#include <elfutils/libdwfl.h>

#include <algorithm>
#include <memory>

namespace heapscape::recorder {
namespace {

constexpr Bytes kPiece{1 << 20};
constexpr Bytes kLargestRead{16 << 20};

std::string sonameOf(Elf* elf) {
    GElf_Shdr header;
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
        if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_DYNAMIC) continue;
        Elf_Data* data = elf_getdata(section, nullptr);
        GElf_Dyn entry;
        for (int i = 0; data != nullptr && gelf_getdyn(data, i, &entry) != nullptr; ++i) {
            const char* name =
                entry.d_tag == DT_SONAME ? elf_strptr(elf, header.sh_link, entry.d_un.d_val) : nullptr;
            if (name != nullptr) return name;
        }
    }
    return {};
}

}  // namespace

ModuleCode::ModuleCode(const Descriptor& file, const std::string& path) : file_(file) {
    static const Dwfl_Callbacks callbacks{dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                          dwfl_offline_section_address, nullptr};
    const std::unique_ptr<Dwfl, decltype(&dwfl_end)> session(dwfl_begin(&callbacks), dwfl_end);
    if (!session) throw std::bad_alloc();
    const int copy = fcntl(file.get(), F_DUPFD_CLOEXEC, 0);
    Dwfl_Module* module = dwfl_report_elf(session.get(), path.c_str(), path.c_str(), copy, 0, true);
    dwfl_report_end(session.get(), nullptr, nullptr);
    if (module == nullptr) {
        close(copy);
        return;
    }
    GElf_Addr bias = 0;
    Elf* elf = dwfl_module_getelf(module, &bias);
    if (elf == nullptr) return;
    libraryName_ = sonameOf(elf);
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header) != nullptr; ++i) {
        if (header.p_type != PT_LOAD) continue;
        const Address begin{header.p_vaddr};
        extent_ = {segments_.empty() ? begin : extent_.begin, begin + Bytes{header.p_memsz}};
        segments_.push_back(
            {{begin, begin + Bytes{header.p_filesz}}, header.p_offset, (header.p_flags & PF_X) != 0});
    }

    std::map<Address, Function> byAddress;
    for (int i = 0, count = dwfl_module_getsymtab(module); i < count; ++i) {
        GElf_Sym symbol;
        GElf_Addr address = 0;
        GElf_Word section = 0;
        const char* text = dwfl_module_getsym_info(module, i, &symbol, &address, &section, nullptr, nullptr);
        if (text == nullptr || section == SHN_UNDEF || symbol.st_size == 0) continue;
        // Without the version in "malloc@@GLIBC_2.2.5".
        const std::string name(text,
                               std::string_view(text).substr(0, std::string_view(text).find('@')).size());
        const Address begin{address - bias};
        if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT) variables_[name] = begin;
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
        namesEveryFunction_ |= GELF_ST_BIND(symbol.st_info) == STB_LOCAL;
        Function& function = byAddress[begin];
        function.range = {begin, std::max(function.range.end, begin + Bytes{symbol.st_size})};
        // Local symbols come first in a table.
        function.names.push_back(named_.insert_or_assign(name, begin).first->first);
    }
    for (auto& entry : byAddress) functions_.push_back(std::move(entry.second));
}

const ModuleCode::Function* ModuleCode::functionAt(Address address) const {
    const auto after = std::ranges::upper_bound(functions_, address, {},
                                                [](const Function& each) { return each.range.begin; });
    return after != functions_.begin() && after[-1].range.contains(address) ? &after[-1] : nullptr;
}

const ModuleCode::Function* ModuleCode::functionNamed(std::string_view name) const {
    const auto found = named_.find(name);
    return found != named_.end() ? functionAt(found->second) : nullptr;
}

Code ModuleCode::read(AddressRange range) const {
    for (const Segment& segment : segments_) {
        if (!segment.range.contains(range.begin) || range.end > segment.range.end ||
            range.size() > kLargestRead)
            continue;
        Code bytes(raw(range.size()));
        const auto offset = static_cast<off_t>(segment.offset + raw(range.begin - segment.range.begin));
        if (pread(file_.get(), bytes.data(), bytes.size(), offset) == std::ssize(bytes)) return bytes;
    }
    return {};
}

Code ModuleCode::bytesAfter(const Function& function) const {
    constexpr Bytes kMostPadding{15};
    const Address end = function.range.end;
    const Address next = &function == &functions_.back() ? end + kMostPadding : (&function + 1)->range.begin;
    return read({end, std::clamp(next, end, end + kMostPadding)});
}

template <typename Visit>
void ModuleCode::inPieces(const Segment& segment, Bytes overlap, Visit&& visit) const {
    for (Address start = segment.range.begin; start < segment.range.end; start += kPiece) {
        const Code piece = read({start, std::min(start + kPiece + overlap, segment.range.end)});
        if (piece.empty() || !visit(start, piece)) return;
    }
}

std::vector<Branch> ModuleCode::branchesTo(std::span<const Address> targets) const {
    constexpr Bytes kLongestBranch{8};
    std::vector<Branch> all;
    for (const Segment& segment : segments_) {
        if (!segment.isCode || targets.empty()) continue;
        inPieces(segment, kLongestBranch, [&](Address start, const Code& piece) {
            std::ranges::copy(recorder::branchesTo(targets, start, piece), std::back_inserter(all));
            return true;
        });
    }
    return all;
}

std::string ModuleCode::textWith(std::string_view part) const {
    constexpr Bytes kLongestText{128};
    std::string found;
    for (const Segment& segment : segments_) {
        if (!found.empty()) break;
        inPieces(segment, kLongestText, [&](Address /*start*/, const Code& piece) {
            const std::string_view text(reinterpret_cast<const char*>(piece.data()), piece.size());
            const size_t place = text.find(part);
            if (place == std::string_view::npos) return true;
            const size_t begin = text.rfind('\0', place) + 1;
            found = text.substr(begin, std::min(text.find('\0', place) - begin, raw(kLongestText)));
            return false;
        });
    }
    return found;
}

}  // namespace heapscape::recorder
