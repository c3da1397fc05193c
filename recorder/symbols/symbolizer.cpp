#include "recorder/symbols/symbolizer.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "formats/demangle/demangle.h"
#include "recorder/symbols/go_lines.h"

namespace heapscape::recorder {
namespace {

// Finds the entry whose range holds an address. libdw's own look-ups scan every symbol, and miss the
// units of compilers that write no .debug_aranges.
template <typename Value>
class RangeIndex {
public:
    void add(uint64_t begin, uint64_t end, Value value) { entries_.push_back({begin, end, value}); }
    void sort() { std::ranges::stable_sort(entries_, {}, &Entry::begin); }
    Value* find(uint64_t address) {
        const auto after = std::ranges::upper_bound(entries_, address, {}, &Entry::begin);
        return after != entries_.begin() && address < after[-1].end ? &after[-1].value : nullptr;
    }

private:
    struct Entry {
        uint64_t begin;
        uint64_t end;
        Value value;
    };
    std::vector<Entry> entries_;
};

void addRanges(Dwarf_Die& entry, RangeIndex<Dwarf_Die>& index) {
    Dwarf_Addr base = 0;
    Dwarf_Addr begin = 0;
    Dwarf_Addr end = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &begin, &end)) > 0;) {
        // The linker moves discarded code to address 0.
        if (begin != 0) index.add(begin, end, entry);
    }
}

__attribute__((noreturn)) void throwBadAlloc() {
    throw std::bad_alloc();
}

constexpr int kMaxNesting = 256;

void addFunctions(Dwarf_Die& parent, RangeIndex<Dwarf_Die>& index, int depth = 0) {
    Dwarf_Die child;
    for (int more = dwarf_child(&parent, &child); more == 0 && depth < kMaxNesting;
         more = dwarf_siblingof(&child, &child)) {
        const int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram) addRanges(child, index);
        if (tag != DW_TAG_inlined_subroutine && dwarf_haschildren(&child) > 0)
            addFunctions(child, index, depth + 1);
    }
}

// The function, and the calls inlined into it that hold the address, outermost first.
std::vector<Dwarf_Die> inlineChain(Dwarf_Die scope, Dwarf_Addr address) {
    std::vector<Dwarf_Die> chain{scope};
    for (int more = dwarf_child(&scope, &scope); more == 0;) {
        if (dwarf_haspc(&scope, address) <= 0) {
            more = dwarf_siblingof(&scope, &scope);
            continue;
        }
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) chain.push_back(scope);
        more = dwarf_child(&scope, &scope);
    }
    return chain;
}

const char* textAttribute(Dwarf_Die& entry, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
}

Dwarf_Word numberAttribute(Dwarf_Die& entry, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    return dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number) == 0 ? number : 0;
}

std::string sourcePath(Dwarf_Die& unit, const char* file) {
    if (file == nullptr) return "";
    const char* folder = textAttribute(unit, DW_AT_comp_dir);
    const bool needsFolder = *file != '/' && folder != nullptr && *folder == '/';
    return (needsFolder ? std::filesystem::path(folder) / file : std::filesystem::path(file))
        .lexically_normal();
}

// Where an inlined call was made.
SourceLine callSiteOf(Dwarf_Die& call, Dwarf_Die& unit) {
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&unit, &files, nullptr);
    return {"",
            sourcePath(unit, dwarf_filesrc(files, numberAttribute(call, DW_AT_call_file), nullptr, nullptr)),
            static_cast<uint32_t>(numberAttribute(call, DW_AT_call_line))};
}

// Without the version in "malloc@@GLIBC_2.2.5".
std::string functionNamed(std::string_view symbol) {
    return demangle(symbol.substr(0, symbol.find('@')));
}

}  // namespace

struct Symbolizer::State {
    ~State() { dwfl_end(session); }

    void indexSymbols() {
        for (int i = 0, count = dwfl_module_getsymtab(module); i < count; ++i) {
            GElf_Sym symbol;
            GElf_Addr address = 0;
            const char* name =
                dwfl_module_getsym_info(module, i, &symbol, &address, nullptr, nullptr, nullptr);
            if (name == nullptr || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size == 0) continue;
            symbols.add(address, address + symbol.st_size, name);
        }
        symbols.sort();
    }

    void indexUnits() {
        for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module, unit, &bias)) != nullptr;)
            addRanges(*unit, units);
        units.sort();
    }

    Dwarf_Die* functionAt(Dwarf_Die& unit, Dwarf_Addr address) {
        const auto [entry, isNew] = functions.try_emplace(dwarf_dieoffset(&unit));
        if (isNew) {
            addFunctions(unit, entry->second);
            entry->second.sort();
        }
        return entry->second.find(address);
    }

    std::string searchPath;
    char* searchPathPointer = nullptr;
    Dwfl_Callbacks callbacks{};
    Dwfl* session = nullptr;
    Dwfl_Module* module = nullptr;
    Dwarf_Addr bias = 0;
    RangeIndex<const char*> symbols;
    RangeIndex<Dwarf_Die> units;
    std::unordered_map<Dwarf_Off, RangeIndex<Dwarf_Die>> functions;  // by unit
    std::optional<GoLines> go;
};

Symbolizer::Symbolizer(const ModuleFile& file, const std::vector<std::string>& debugFolders)
    : state_(std::make_unique<State>()) {
    State& state = *state_;
    if (file.runtimes().goExport) state.go.emplace(file);
    state.searchPath = ":.debug:/usr/lib/debug";
    for (const std::string& folder : debugFolders)
        state.searchPath += ":" + std::filesystem::absolute(folder).string();
    state.searchPathPointer = state.searchPath.data();
    state.callbacks = {dwfl_build_id_find_elf, dwfl_standard_find_debuginfo, dwfl_offline_section_address,
                       &state.searchPathPointer};
    state.session = dwfl_begin(&state.callbacks);
    if (state.session == nullptr) throw std::bad_alloc();
    const int copy = fcntl(file.descriptor().get(), F_DUPFD_CLOEXEC, 0);
    state.module = dwfl_report_elf(state.session, file.path().c_str(), file.path().c_str(), copy, 0, true);
    dwfl_report_end(state.session, nullptr, nullptr);
    if (state.module == nullptr) {
        close(copy);
        return;
    }
    // libdw's own answer to a lack of memory is to exit.
    if (Dwarf* debugInfo = dwfl_module_getdwarf(state.module, &state.bias))
        dwarf_new_oom_handler(debugInfo, throwBadAlloc);
    state.indexSymbols();
    state.indexUnits();
}

Symbolizer::~Symbolizer() = default;

std::vector<SourceLine> Symbolizer::linesAt(uint64_t returnOffset) {
    const uint64_t call = returnOffset - 1;
    const Dwarf_Addr address = call - state_->bias;
    const char* const* symbol = state_->symbols.find(call);
    std::vector<SourceLine> lines;
    SourceLine place;
    if (Dwarf_Die* unit = state_->units.find(address)) {
        if (Dwarf_Line* line = dwarf_getsrc_die(unit, address)) {
            int number = 0;
            dwarf_lineno(line, &number);
            place = {"", sourcePath(*unit, dwarf_linesrc(line, nullptr, nullptr)),
                     static_cast<uint32_t>(number)};
        }
        Dwarf_Die* function = state_->functionAt(*unit, address);
        for (auto chain = function != nullptr ? inlineChain(*function, address) : std::vector<Dwarf_Die>{};
             !chain.empty(); chain.pop_back()) {
            const char* name = textAttribute(chain.back(), DW_AT_linkage_name);
            // A C++ function with internal linkage has its qualified name only in the symbol table.
            if (name == nullptr && chain.size() == 1 && symbol != nullptr &&
                std::strncmp(*symbol, "_Z", 2) == 0)
                name = *symbol;
            if (name == nullptr) name = textAttribute(chain.back(), DW_AT_name);
            place.function = functionNamed(name != nullptr     ? name
                                           : symbol != nullptr ? *symbol
                                                               : "(unnamed)");
            lines.push_back(std::exchange(place, callSiteOf(chain.back(), *unit)));
        }
    }
    if (lines.empty() && state_->go) {
        if (const std::optional<SourceLine> line = state_->go->lineAt(call)) return {*line};
    }
    if (lines.empty() && symbol != nullptr) lines.push_back({functionNamed(*symbol), place.file, place.line});
    return lines;
}

}  // namespace heapscape::recorder
