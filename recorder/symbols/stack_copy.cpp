#include "recorder/symbols/stack_copy.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <libunwind.h>
#include <sys/auxv.h>

#include <cstring>

#include "recorder/probe/records.h"

// Exported by libunwind for remote unwinders, but not declared in its headers.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace heapscape::recorder {
namespace {

using machine::kWord;
using probe::UnwindRule;

// Only addresses are wanted from it.
bool readStack(const StackCopy& copy, uint64_t address, uint64_t& value) {
    const uint64_t index = (address - copy.sp) / kWord;
    if (address % kWord != 0 || index >= copy.words.size()) return false;
    value = machine::withoutSignature(copy.words[index]);
    return true;
}

// In our own vDSO, which is also the target's. Null on a processor whose handlers return into the C library.
const void* kernelsSignalReturn() {
    static const void* const code = [] {
        void* const vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
        return vdso != nullptr ? dlsym(vdso, "__kernel_rt_sigreturn") : nullptr;
    }();
    return code;
}

// What libunwind may see: the copy, three registers, and the modules' files.
struct Remote {
    const ModuleMap& modules;
    const StackCopy& copy;
    StackCopy start;
};

int findProcedure(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t* info, int wantsUnwindInfo,
                  void* context) {
    const LoadedModule* module = static_cast<Remote*>(context)->modules.find(pc);
    if (module == nullptr || !module->file || !module->file->unwindIndexOffset()) return -UNW_EINVAL;
    // .eh_frame_hdr as every linker writes it: a version, three encodings, a pointer, a count, the table.
    struct Index {
        uint8_t version, pointerEncoding, countEncoding, tableEncoding;
        uint32_t pointer, count;
    } index{};
    const auto bytes = module->file->bytesAt(*module->file->unwindIndexOffset());
    if (bytes.size() >= sizeof index) std::memcpy(&index, bytes.data(), sizeof index);
    if (index.countEncoding != DW_EH_PE_udata4 || index.tableEncoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return -UNW_EINVAL;
    unw_dyn_info_t table{};
    table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
    table.start_ip = raw(module->range.begin);
    table.end_ip = raw(module->range.end);
    table.u.rti.segbase = module->bias + *module->file->unwindIndexOffset();
    table.u.rti.table_data = table.u.rti.segbase + sizeof index;
    table.u.rti.table_len = index.count;
    return UNW_OBJ(dwarf_search_unwind_table)(space, pc, &table, info, wantsUnwindInfo, context);
}

int readMemory(unw_addr_space_t, unw_word_t address, unw_word_t* value, int write, void* context) {
    const Remote& remote = *static_cast<Remote*>(context);
    if (write != 0) return -UNW_EINVAL;
    if (readStack(remote.copy, address, *value)) return 0;
    const LoadedModule* module = remote.modules.find(address);
    if (module != nullptr && isKernelsSignalReturn(*module, address)) {
        std::memcpy(value, kernelsSignalReturn(), sizeof *value);
        return 0;
    }
    if (module == nullptr || !module->file) return -UNW_EINVAL;
    const auto bytes = module->file->bytesAt(address - module->bias);
    *value = 0;
    if (!bytes.empty()) std::memcpy(value, bytes.data(), std::min(bytes.size(), sizeof *value));
    return 0;
}

int readRegister(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write, void* context) {
    using namespace machine;
    const Remote& remote = *static_cast<Remote*>(context);
    const StackCopy& start = remote.start;
    if (write != 0 || (number != kProgramCounter && number != kStackPointer && number != kFramePointer))
        return -UNW_EBADREG;
    // libunwind takes its first pc for an instruction. Ours follows a call, unless the kernel made it up.
    const LoadedModule* module = remote.modules.find(start.pc);
    const uint64_t pc =
        module != nullptr && isKernelsSignalReturn(*module, start.pc) ? start.pc : start.pc - 1;
    *value = number == kProgramCounter ? pc : number == kStackPointer ? start.sp : start.fp;
    return 0;
}

unw_addr_space_t makeAddressSpace() {
    unw_accessors_t accessors{};
    accessors.find_proc_info = findProcedure;
    accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
    accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) -> int {
        return -UNW_ENOINFO;
    };
    accessors.access_mem = readMemory;
    accessors.access_reg = readRegister;
    // libunwind calls these without looking whether they are set.
    accessors.access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int, void*) -> int {
        return -UNW_EBADREG;
    };
    accessors.get_proc_name = [](unw_addr_space_t, unw_word_t, char*, size_t, unw_word_t*, void*) -> int {
        return -UNW_ENOINFO;
    };
    unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
    if (space == nullptr) throw std::bad_alloc();
    unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
    return space;
}

}  // namespace

bool isKernelsSignalReturn(const LoadedModule& module, uint64_t pc) {
    const auto own = reinterpret_cast<uint64_t>(kernelsSignalReturn());
    return !module.file && own != 0 && pc - raw(module.range.begin) == own - getauxval(AT_SYSINFO_EHDR);
}

CopyUnwinder::CopyUnwinder(const ModuleMap& modules, RuleSource rules)
    : modules_(modules), rules_(std::move(rules)) {}

CopyUnwinder::~CopyUnwinder() {
    forgetCode();
}

void CopyUnwinder::forgetCode() {
    if (space_ == nullptr) return;
    unw_flush_cache(space_, 0, 0);
    unw_destroy_addr_space(std::exchange(space_, nullptr));
}

// The frame beyond an unusual one may have been interrupted anywhere, so it is libunwind's too.
bool CopyUnwinder::stepWithLibunwind(const StackCopy& copy, StackCopy& at, std::vector<uint64_t>& pcs) {
    if (space_ == nullptr) space_ = makeAddressSpace();
    Remote remote{modules_, copy, at};
    unw_cursor_t cursor;
    if (unw_init_remote(&cursor, space_, &remote) != 0) return false;
    for (bool leavingUnusual = true; pcs.size() < probe::kMaxStackDepth;) {
        if (unw_step(&cursor) <= 0 || unw_get_reg(&cursor, UNW_REG_IP, &at.pc) != 0 ||
            unw_get_reg(&cursor, UNW_REG_SP, &at.sp) != 0)
            return false;
        if (unw_get_reg(&cursor, machine::kFramePointer, &at.fp) != 0) at.fp = 0;
        const UnwindRule::Kind kind = rules_(at.pc).kind;
        if (kind == UnwindRule::Outermost || (!leavingUnusual && kind != UnwindRule::Unusual)) return true;
        leavingUnusual = kind == UnwindRule::Unusual;
        pcs.push_back(at.pc);
    }
    return false;
}

bool CopyUnwinder::unwind(const StackCopy& copy, std::vector<uint64_t>& pcs) {
    for (StackCopy at = copy; pcs.size() < probe::kMaxStackDepth && probe::mayBeCode(at.pc);) {
        pcs.push_back(at.pc);
        const UnwindRule rule = rules_(at.pc);
        if (rule.kind == UnwindRule::Outermost) return true;
        if (rule.kind == UnwindRule::NoUnwindInfo) return false;
        if (rule.kind == UnwindRule::Unusual) {
            if (!stepWithLibunwind(copy, at, pcs)) return false;
            continue;
        }
        const uint64_t base = rule.base(at.sp, at.fp);
        const uint64_t returnSlot = UnwindRule::returnSlot(base, rule.returnWords);
        if (base <= at.sp || !readStack(copy, returnSlot, at.pc)) return false;
        if (rule.savedWords != 0 && !readStack(copy, returnSlot - rule.savedWords * kWord, at.fp))
            return false;
        at.sp = base;
    }
    return false;
}

}  // namespace heapscape::recorder
