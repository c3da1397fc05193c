#include "recorder/symbols/stack_copy.h"

#include <dwarf.h>
#include <libunwind.h>

#include <cstring>

#include "recorder/probe/records.h"

// Exported by libunwind for remote unwinders, but not declared in its headers.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace heapscape::recorder {
namespace {

using machine::kWord;
using probe::UnwindRule;

bool readStack(const StackCopy& copy, uint64_t address, uint64_t& value) {
    const uint64_t index = (address - copy.sp) / kWord;
    if (address % kWord != 0 || index >= copy.words.size()) return false;
    value = copy.words[index];
    return true;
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
    if (module == nullptr || !module->file) return -UNW_EINVAL;
    const auto bytes = module->file->bytesAt(address - module->bias);
    *value = 0;
    if (!bytes.empty()) std::memcpy(value, bytes.data(), std::min(bytes.size(), sizeof *value));
    return 0;
}

int readRegister(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write, void* context) {
    const StackCopy& start = static_cast<Remote*>(context)->start;
    if (write != 0 || (number != UNW_REG_IP && number != UNW_REG_SP && number != machine::kFramePointer))
        return -UNW_EBADREG;
    // libunwind takes its first pc for an instruction, and ours is a return address.
    *value = number == UNW_REG_IP ? start.pc - 1 : number == UNW_REG_SP ? start.sp : start.fp;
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
    unw_addr_space_t space = unw_create_addr_space(&accessors, 0);
    if (space == nullptr) throw std::bad_alloc();
    unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
    return space;
}

}  // namespace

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
        if (base <= at.sp || !readStack(copy, base - kWord, at.pc)) return false;
        if (rule.savedWords != 0 && !readStack(copy, base - rule.savedWords * kWord, at.fp)) return false;
        at.sp = base;
    }
    return false;
}

}  // namespace heapscape::recorder
