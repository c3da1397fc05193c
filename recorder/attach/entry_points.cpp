#include "recorder/attach/entry_points.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "formats/demangle/demangle.h"
#include "formats/text.h"
#include "recorder/attach/entry_names.h"
#include "recorder/attach/module_code.h"
#include "recorder/shim/allocator_version.h"
#include "recorder/symbols/module_signs.h"

namespace heapscape::recorder {
namespace {

using Function = ModuleCode::Function;
using Functions = std::set<const Function*>;  // in order of address

bool isMarked(const Function& function, const NameMarks& marks) {
    return std::ranges::any_of(function.names, [&](std::string_view name) { return hasMark(name, marks); });
}

// The compiler names a part or a copy of a function like "je_malloc.part.0".
std::string_view wholeOf(const Function& function) {
    return function.names.front().substr(0, function.names.front().find('.'));
}

std::string spoken(const Function& function) {
    constexpr size_t kLongestFunction = 60;
    return printable(demangle(wholeOf(function)), kLongestFunction);
}

class EntrySearch {
public:
    EntrySearch(const ModuleCode& module, const AllocatorNames& names)
        : module_(module), names_(names), found_{knownAllocator(names.allocator)} {
        found_.isOwnLibrary = module.libraryName().starts_with(names.library);
        found_.extent = module.extent();
    }

    ModuleAllocator run() && {
        if (!found_.isOwnLibrary && !module_.namesEveryFunction()) return blocked("the file is stripped");
        if (found_.allocator->kind == AllocatorKind::Jemalloc) findPrefix();
        for (const Function& function : module_.functions()) {
            if (isMarked(function, names_.slowPaths)) slowPaths_.insert(&function);
        }
        findEntries();
        findCode();
        if (std::string sign = found_.isOwnLibrary ? "" : signOfInlining(); !sign.empty())
            return blocked(std::move(sign));
        if (!hasOwnFree_) return blocked("its functions are inlined, or have names that are not known");
        findHelpers();
        found_.version = version();
        return std::move(found_);
    }

private:
    ModuleAllocator blocked(std::string obstacle) const {
        return {found_.allocator, {}, found_.prefix, std::move(obstacle), found_.isOwnLibrary};
    }

    // It has a variable malloc_conf, whatever else the linker has dropped.
    void findPrefix() {
        constexpr std::string_view kSign = "malloc_conf";
        for (const auto& [name, address] : module_.variables()) {
            if (!name.ends_with(kSign) || name == kSign) continue;
            const std::string prefix = name.substr(0, name.size() - kSign.size());
            for (const char* call : {"malloc", "calloc", "mallocx"}) {
                if (module_.functionNamed(prefix + call) != nullptr) found_.prefix = prefix;
            }
        }
    }

    const Functions& calleesOf(const Function& function) {
        const auto [callees, isNew] = callees_.try_emplace(&function);
        if (!isNew) return callees->second;
        for (const Address target : branchTargets({function.range.begin, module_.read(function.range)})) {
            if (function.range.contains(target)) continue;
            targets_.insert(target);
            if (const Function* callee = module_.functionAt(target)) callees->second.insert(callee);
        }
        return callees->second;
    }

    bool reachesSlowPath(const Function& function, int calls) {
        if (slowPaths_.contains(&function)) return true;
        return calls != 0 && !entries_.contains(&function) &&
               std::ranges::any_of(calleesOf(function), [&](const Function* callee) {
                   return reachesSlowPath(*callee, calls - 1);
               });
    }

    // A standard name that only leads to another entry needs no patch, and may be the program's own wrapper.
    void findEntries() {
        constexpr int kMostCallsToSlowPath = 3;
        for (const EntryName& entry : entryNamesOf(names_.allocator, found_.prefix)) {
            const Function* function = module_.functionNamed(entry.name);
            if (function == nullptr || entries_.contains(function) ||
                (entry.isStandard && !found_.isOwnLibrary &&
                 !reachesSlowPath(*function, kMostCallsToSlowPath)))
                continue;
            entries_.insert(function);
            hasOwnFree_ |= !entry.isStandard && isFree(entry.shape.op);
            found_.entries.push_back({entry.name, entry.shape, function->range.begin,
                                      module_.read(function->range), module_.bytesAfter(*function)});
        }
        const Function* malloc = module_.functionNamed("malloc");
        found_.definesMalloc =
            malloc != nullptr &&
            (entries_.contains(malloc) || std::ranges::any_of(calleesOf(*malloc), [&](auto* callee) {
                 return entries_.contains(callee);
             }));
    }

    // All that the entries reach by direct calls. A name alone proves little: MariaDB has its own mi_open.
    void findCode() {
        std::vector<const Function*> unread(entries_.begin(), entries_.end());
        for (const Function& function : module_.functions()) {
            if (isMarked(function, names_.mappers)) unread.push_back(&function);
        }
        while (!unread.empty()) {
            const Function* function = unread.back();
            unread.pop_back();
            if (!code_.insert(function).second) continue;
            const Functions& callees = calleesOf(*function);
            if (!found_.isOwnLibrary) unread.insert(unread.end(), callees.begin(), callees.end());
        }
        found_.branchTargets.assign(targets_.begin(), targets_.end());
        const Function* last = nullptr;
        for (const Function* function : code_) {
            if (last == nullptr || last + 1 != function) found_.code.push_back(function->range);
            found_.code.back().end = (last = function)->range.end;
        }
        if (found_.isOwnLibrary) found_.code = {module_.extent()};
    }

    struct Call {
        const Function* caller;
        const Function* callee;
    };

    std::vector<Call> callsFromOutside(const Functions& callees) const {
        std::vector<Address> targets;
        for (const Function* callee : callees) targets.push_back(callee->range.begin);
        std::vector<Call> calls;
        for (const Branch& branch : module_.branchesTo(targets)) {
            const Function* caller = module_.functionAt(branch.from);
            if (caller != nullptr && !code_.contains(caller))
                calls.push_back({caller, module_.functionAt(branch.to)});
        }
        return calls;
    }

    std::string signOfInlining() const {
        if (names_.slowPaths.front().empty()) return {};
        std::set<std::string_view> entryNames;
        for (const Function* entry : entries_) entryNames.insert(entry->names.begin(), entry->names.end());
        Functions insides = slowPaths_;
        for (const Function& function : module_.functions()) {
            if (!entries_.contains(&function) && entryNames.contains(wholeOf(function)))
                insides.insert(&function);
        }
        Functions unknownEntries;
        for (const auto [caller, callee] : callsFromOutside(insides)) {
            if (!isMarked(*caller, names_.own))
                return fmt::format("the compiler has inlined it into {}", spoken(*caller));
            if (isMarked(*caller, {"alloc", "free", "dup"})) unknownEntries.insert(caller);
        }
        for (const auto [caller, callee] : callsFromOutside(unknownEntries)) {
            if (!isMarked(*caller, names_.own))
                return fmt::format("the program calls {}, whose arguments are not known", spoken(*callee));
        }
        return {};
    }

    Address addressOf(const std::string& name) const {
        const Function* function = module_.functionNamed(name);
        return function != nullptr ? function->range.begin : Address{};
    }

    void findHelpers() {
        for (const std::string_view name : names_.usableSize) {
            if (found_.usableSize == Address{} && !name.empty())
                found_.usableSize = addressOf(found_.prefix + std::string(name));
        }
        if (names_.allocator == "tcmalloc") found_.roundedSize = addressOf("tc_nallocx");
        if (names_.allocator == "mimalloc" && found_.isOwnLibrary) found_.bookkeeping = module_.extent();
        found_.visitBlocks = addressOf("mi_heap_visit_blocks");
        if (found_.allocator->kind == AllocatorKind::Jemalloc) {
            for (const auto& [name, address] : module_.variables()) {
                if (name.ends_with("sz_index2size_tab")) found_.sizeClasses = address;
                if (name == found_.prefix + "malloc_conf") found_.builtInSettings = address;
            }
        }
        // Its entries come from one source file, and what empties a thread's cache lies among them.
        if (found_.allocator->kind == AllocatorKind::Glibc)
            found_.bookkeeping = {(*entries_.begin())->range.begin, (*entries_.rbegin())->range.end};
    }

    std::string version() const {
        const VersionSource& source = found_.allocator->version;
        if (source.form == VersionSource::Form::AroundLandmark) {
            // Rust's is a commit past the release.
            const std::string release = module_.textWith(source.landmark);
            return release.empty() ? module_.textWith("-1-g") : release;
        }
        if (source.form == VersionSource::Form::Digits) {
            const Function* function = module_.functionNamed(source.symbol);
            const uint64_t number =
                function != nullptr
                    ? constantReturnedBy({function->range.begin, module_.read(function->range)})
                    : 0;
            shim::VersionText text;
            return number != 0 ? shim::spellVersion(static_cast<unsigned>(number), text) : "";
        }
        if (found_.allocator->kind != AllocatorKind::Glibc) return module_.textWith("gperftools 2");
        // As in "GNU C Library (Debian GLIBC 2.36-9) stable release version 2.36.\n".
        constexpr std::string_view kBefore = "release version ";
        const std::string banner = module_.textWith(kBefore);
        if (banner.find(kBefore) == std::string::npos) return {};
        const std::string rest = banner.substr(banner.find(kBefore) + kBefore.size());
        return rest.substr(0, std::min(rest.find(".\n"), rest.find_first_not_of("0123456789.")));
    }

    const ModuleCode& module_;
    const AllocatorNames& names_;
    ModuleAllocator found_;
    bool hasOwnFree_ = false;  // without which it is some relative, such as Google's TCMalloc
    Functions slowPaths_;
    Functions entries_;
    Functions code_;
    std::map<const Function*, Functions> callees_;
    std::set<Address> targets_;
};

bool holdsGlibc(const ModuleCode& module) {
    return module.functionNamed("_int_malloc") != nullptr ||
           (module.libraryName().starts_with("libc.so.") &&
            module.functionNamed("gnu_get_libc_version") != nullptr);
}

}  // namespace

std::vector<ModuleAllocator> findAllocators(const Descriptor& file, const std::string& path) {
    const UnseenAllocators signs = allocatorsIn(file);
    const ModuleCode module(file, path);
    std::vector<ModuleAllocator> found;
    for (const AllocatorNames& names : kAllocatorNames) {
        if (names.allocator == "glibc"
                ? holdsGlibc(module)
                : std::ranges::count(signs, names.allocator, &UnseenAllocator::name) != 0)
            found.push_back(EntrySearch(module, names).run());
    }
    return found;
}

}  // namespace heapscape::recorder
