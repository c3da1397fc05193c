#include "recorder/attach/patch_area.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

namespace heapscape::recorder {
namespace {

using probe::Arguments;
using probe::Hook;
using probe::Manner;

// The area has the heap, the entries, the ranges of code, and then a slot for each entry's instructions.
constexpr size_t kSlotBytes = 128;
constexpr size_t kDetourBytes = 32;

struct AreaLayout {
    explicit AreaLayout(const ModuleAllocator& allocator)
        : ranges(entries + allocator.entries.size() * sizeof(probe::PatchedEntry)),
          slots((ranges + allocator.code.size() * sizeof(AddressRange) + kSlotBytes) / kSlotBytes *
                kSlotBytes),
          end(slots + allocator.entries.size() * kSlotBytes) {}

    size_t entries = sizeof(probe::PatchedHeap);
    size_t ranges;
    size_t slots;
    size_t end;
};

Hook hookFor(const probe::CallShape& shape) {
    const Arguments& at = shape.arguments;
    if (isFree(shape.op) && at.block == 0) return Hook::Release;
    const auto isAbsent = [](uint8_t place) { return place == Arguments::kAbsent; };
    const bool isSimple =
        (shape.manner == Manner::Plain || shape.manner == Manner::MayThrow) && at.size == 0 && at.unit == 1 &&
        at.taken <= 3 && (at.alignment == 1 || isAbsent(at.alignment)) &&
        std::ranges::all_of(std::array{at.block, at.result, at.count, at.offset, at.flags}, isAbsent);
    return isSimple ? Hook::Allocate : Hook::Any;
}

Address addressOfHook(const probe::HookAddresses& hooks, const probe::CallShape& shape) {
    const bool isSpecial = shape.manner == Manner::MayThrow && hooks.throwingHook != 0;
    return Address{isSpecial ? hooks.throwingHook : hooks.hooks[raw(hookFor(shape))]};
}

bool onlyLeadsToEntry(const ModuleAllocator& allocator, const EntryPoint& entry) {
    const FunctionCode function{entry.address, entry.bytes};
    return onlyJumps(function) &&
           std::ranges::count(allocator.entries, branchTargets(function).front(), &EntryPoint::address) != 0;
}

}  // namespace

Address PatchPlan::resumeAt(Address pc) const {
    for (const EntryPatch& patch : patches) pc = patch.resumeAt(pc);
    return pc;
}

Bytes areaBytesFor(const ModuleAllocator& allocator) {
    return Bytes{AreaLayout(allocator).end};
}

PatchPlan planPatches(const ModuleAllocator& allocator, const PatchSite& site) {
    if (!allocator.obstacle.empty()) throw CannotPatch(allocator.obstacle);
    const AreaLayout layout(allocator);
    PatchPlan plan{Code(layout.end), {}};
    const auto store = [&](size_t offset, const auto& value) {
        std::memcpy(&plan.area.at(offset), &value, sizeof value);
    };
    const auto inArea = [&](size_t offset) { return site.area + Bytes{offset}; };
    const auto loaded = [&](Address address) { return address + Bytes{site.bias}; };
    const auto ifAny = [&](Address address) { return address == Address{} ? 0 : raw(loaded(address)); };

    probe::PatchedHeap heap{
        .number = site.heap,
        .kind = allocator.allocator->kind,
        .pageSize = static_cast<uint32_t>(raw(site.pageSize)),
        .usableSize = ifAny(allocator.usableSize),
        .roundedSize = ifAny(allocator.roundedSize),
        .sizeClasses = ifAny(allocator.sizeClasses),
        .control = 0,
        .visitBlocks = ifAny(allocator.visitBlocks),
        .hookCode = site.hooks.code,
        .bookkeeping = {loaded(allocator.bookkeeping.begin), loaded(allocator.bookkeeping.end)},
        .code = raw(inArea(layout.ranges)),
        .codeRanges = allocator.code.size()};
    for (size_t i = 0; i < allocator.code.size(); ++i) {
        store(layout.ranges + i * sizeof(AddressRange),
              AddressRange{loaded(allocator.code[i].begin), loaded(allocator.code[i].end)});
    }
    std::vector<Address> targets;
    std::ranges::transform(allocator.branchTargets, std::back_inserter(targets), loaded);

    for (size_t i = 0; i < allocator.entries.size(); ++i) {
        const EntryPoint& entry = allocator.entries[i];
        const size_t described = layout.entries + i * sizeof(probe::PatchedEntry);
        const size_t detour = layout.slots + i * kSlotBytes;
        const size_t trampoline = detour + kDetourBytes;
        try {
            plan.patches.push_back(planEntryPatch({loaded(entry.address), entry.bytes, entry.after, targets},
                                                  inArea(detour), inArea(trampoline)));
        } catch (const CannotPatch& cause) {
            if (entry.shape.manner == Manner::KeepsBooks || onlyLeadsToEntry(allocator, entry)) continue;
            throw CannotPatch(fmt::format("{} cannot be patched, because {}", entry.name, cause.what()));
        }
        const Code jump = detourToHook(addressOfHook(site.hooks, entry.shape), inArea(described),
                                       entry.shape.arguments.taken == probe::kMaxArguments);
        const Code& moved = plan.patches.back().trampoline;
        if (jump.size() > kDetourBytes || moved.size() > kSlotBytes - kDetourBytes)
            throw std::logic_error("a trampoline does not fit its slot");
        std::ranges::copy(jump, &plan.area[detour]);
        std::ranges::copy(moved, &plan.area[trampoline]);
        store(described, probe::PatchedEntry{raw(inArea(trampoline)), raw(site.area), entry.shape});
        if (entry.shape.manner == Manner::Controls) heap.control = raw(inArea(trampoline));
        const Arguments& at = entry.shape.arguments;
        if (entry.shape.manner != Manner::Plain || at.unit != 1) continue;
        if (heap.malloc == 0 && entry.shape.op == Op::Malloc && at.taken == 1)
            heap.malloc = raw(inArea(trampoline));
        if (heap.memalign == 0 && entry.shape.op == Op::Aligned && at.taken == 2 && at.alignment == 0)
            heap.memalign = raw(inArea(trampoline));
    }
    store(0, heap);
    return plan;
}

}  // namespace heapscape::recorder
