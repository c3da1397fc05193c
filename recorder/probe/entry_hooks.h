// The functions that a patched entry jumps to. Each runs the real function and records the call.
//
// A call that one entry passes to another counts once: it is left out if the thread is inside that allocator
// *and* the caller is the allocator's code. So a new-handler's or a signal handler's calls are recorded, and
// no harm is done if an exception or a longjmp leaves the thread marked as inside.
//
// Nothing here uses libc, thread-local storage or any variable. All of that comes from a Host, which derives
// from HookHost, adds `static EntryState* state()`, and hides whatever else it does differently. A null state
// lets the call pass unrecorded. `EntryHooks<Host>::addresses(code)` is what attach/patch_area.h needs.
#pragma once

#include <bit>

#include "recorder/probe/jemalloc_control.h"
#include "recorder/probe/patched_entries.h"
#include "recorder/probe/probe.h"

namespace heapscape::probe {

// One thread's. Starts as zeros.
struct EntryState {
    const PatchedEntry* inside;
    bool hasMapped;  // for the host to set, if it notes a Map in a sample of regions; see recordServed()
    JemallocArenas arenas[kMaxHeaps];
};

// Ops and kinds of note arrive with their heap's number in them.
struct HookHost {
    [[gnu::always_inline]] static Writer& writerOf(EntryState& /*state*/) { return writer; }
    [[gnu::always_inline]] static bool allocatedQuickly(Writer& self, const Allocation& allocation,
                                                        uintptr_t caller) {
        return probe::allocatedQuickly(allocation, caller, self);
    }
    static void allocated(const Allocation& allocation, const CallSite& site) {
        recordAllocation(nullptr, allocation, site);
    }
    [[gnu::always_inline]] static void releasing(Writer& self, Op op, const void* block) {
        if (!releasingQuickly(op, block, self)) [[unlikely]]
            recordRelease(op, block);
    }
    static Resizing resizing(const void* block, size_t usable) { return probe::resizing(block, usable); }
    static void resized(Resizing old, const Allocation& allocation, const CallSite& site) {
        probe::resized(old, allocation, site);
    }
    // The host need not hear of a block that a sample of regions would pass over at this size.
    static size_t sizeThatMayCount(size_t size) { return size; }
    static void served(ArenaId arena) { recordServed(arena); }
    static void tuned(NoteKind kind, const JemallocTuning& tuning) {
        note(kind, ArenaId::None, nullptr, tuning.size, tuning.value, tuning.text);
    }
    static void describeBlock(RecordKind kind, const void* block, size_t size) {
        recordUnmapping({headOf(kind, 0), reinterpret_cast<uintptr_t>(block), size});
    }
    // Blocks have been freed, and nobody knows which.
    static void lostCalls(NoteKind gap) { note(gap, ArenaId::None, nullptr, 0); }
    static JemallocArenas askForArenas(Mallctl mallctl) { return JemallocArenas::ask(mallctl); }

    // For an allocator whose arenas and mappings are read from its blocks, as glibc's are. `obtained` returns
    // the block's arena; it is also called for the old block of a realloc that failed.
    // `readsHeader` is the quick way, which fills in the usable size too, or returns false.
    static bool readsHeader(const PatchedHeap& /*heap*/, Allocation& /*made*/) { return false; }
    static ArenaId obtained(const PatchedHeap& /*heap*/, const void* /*block*/) { return ArenaId::None; }
    static void givingUp(const PatchedHeap& /*heap*/, const void* /*block*/) {}
    static void gaveUp(const PatchedHeap& /*heap*/) {}
};

template <typename Host>
class EntryHooks {
public:
    static HookAddresses addresses(AddressRange code) {
        const auto address = [](HookFunction hook) { return reinterpret_cast<uintptr_t>(hook); };
        return {{address(&allocate), address(&release), address(&any)}, code};
    }

    static void* allocate(uintptr_t size, uintptr_t second, uintptr_t third, uintptr_t /*fourth*/,
                          uintptr_t /*fifth*/, const PatchedEntry* entry, double /*sixth*/) {
        const auto original = reinterpret_cast<void* (*)(uintptr_t, uintptr_t, uintptr_t)>(entry->original);
        const auto caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
        EntryState* const state = Host::state();
        if (passes(state, *entry, caller)) [[unlikely]]
            return original(size, second, third);
        void* const block = within(*state, *entry, [&] { return original(size, second, third); });
        if (!mayBeRecorded(*state, heapOf(*entry), block, size)) return block;
        const size_t alignment = entry->shape.arguments.alignment != Arguments::kAbsent ? second : 0;
        const Allocation allocation = describe(*state, *entry, {entry->shape.op, size, alignment}, block);
        if (!Host::allocatedQuickly(Host::writerOf(*state), allocation, caller)) [[unlikely]]
            Host::allocated(Allocation(allocation), HEAPSCAPE_CALL_SITE());
        return block;
    }

    static void* release(uintptr_t address, uintptr_t second, uintptr_t third, uintptr_t /*fourth*/,
                         uintptr_t /*fifth*/, const PatchedEntry* entry, double /*sixth*/) {
        const auto original = reinterpret_cast<void* (*)(uintptr_t, uintptr_t, uintptr_t)>(entry->original);
        const auto caller = reinterpret_cast<uintptr_t>(__builtin_return_address(0));
        const auto* block = reinterpret_cast<const void*>(address);
        const PatchedHeap& heap = heapOf(*entry);
        if (block == nullptr || heap.bookkeeping.contains(Address{caller})) [[unlikely]]
            return original(address, second, third);
        EntryState* const state = Host::state();
        if (passes(state, *entry, caller)) [[unlikely]]
            return original(address, second, third);
        Host::releasing(Host::writerOf(*state), onHeap(heap.number, entry->shape.op), block);
        Host::givingUp(heap, block);
        void* const result = within(*state, *entry, [&] { return original(address, second, third); });
        Host::gaveUp(heap);
        return result;
    }

    static void* any(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth, uintptr_t fifth,
                     const PatchedEntry* entry, double sixth) {
        Invocation call{entry->shape,
                        reinterpret_cast<AnyFunction>(entry->original),
                        {first, second, third, fourth, fifth, std::bit_cast<uintptr_t>(sixth), 0}};
        const CallSite site = HEAPSCAPE_CALL_SITE();
        EntryState* const state = Host::state();
        if (passes(state, *entry, site.pc)) return call.run();
        switch (entry->shape.manner) {
            case Manner::Controls:
                control(*state, *entry, call);
                break;
            case Manner::KeepsBooks:
                within(*state, *entry, [&] { return call.run(); });
                break;
            case Manner::EndsHeap:
                endHeap(*state, *entry, call);
                break;
            case Manner::CopiesText:
            case Manner::CopiesWideText:
            case Manner::CopiesPath:
                copy(*state, *entry, call, site);
                break;
            default:
                makeOrResize(*state, *entry, call, site);
        }
        return call.returned;
    }

    // Serves a call of operator new or its like by the allocator's malloc, which never throws. Null if the
    // real function must run after all. Only a host that uses this needs `static void lostCall()`.
    static void* standIn(const PatchedEntry& entry, uintptr_t first, uintptr_t second, const CallSite& site) {
        EntryState* const state = Host::state();
        if (passes(state, entry, site.pc)) return nullptr;
        const PatchedHeap& heap = heapOf(entry);
        const Arguments& at = entry.shape.arguments;
        const BlockRequest request = Invocation{entry.shape, nullptr, {first, second}}.request(heap.pageSize);
        const bool isAligned = at.alignment != Arguments::kAbsent;
        const auto plain =
            reinterpret_cast<void* (*)(size_t, size_t)>(isAligned ? heap.memalign : heap.malloc);
        if (plain == nullptr || (at.size != 0 && at.count != 0)) {
            Host::lostCall();
            return nullptr;
        }
        void* const block = within(
            *state, entry, [&] { return plain(isAligned ? request.alignment : request.size, request.size); });
        if (block != nullptr) record(describe(*state, entry, request, block), site);
        return block;
    }

private:
    static const PatchedHeap& heapOf(const PatchedEntry& entry) {
        return *reinterpret_cast<const PatchedHeap*>(entry.heap);
    }

    [[gnu::always_inline]] static bool passes(const EntryState* state, const PatchedEntry& entry,
                                              uintptr_t caller) {
        if (state == nullptr) return true;
        if (state->inside == nullptr || state->inside->heap != entry.heap) [[likely]]
            return false;
        // A function that ends in a jump to another leaves a hook as that one's caller.
        return heapOf(entry).hookCode.contains(Address{caller}) || heapOf(entry).isAllocatorCode(caller);
    }

    template <typename Call>
    [[gnu::always_inline]] static auto within(EntryState& state, const PatchedEntry& entry, Call&& call) {
        const PatchedEntry* const outer = state.inside;
        state.inside = &entry;
        const auto result = call();
        state.inside = outer;
        return result;
    }

    [[gnu::always_inline]] static bool mayBeRecorded(const EntryState& state, const PatchedHeap& heap,
                                                     const void* block, size_t size) {
        return mayBeKept(block, Host::sizeThatMayCount(size)) || state.hasMapped ||
               heap.kind == AllocatorKind::Glibc;
    }

    // Four classes to each doubling, none finer than the quantum, which the table's third class gives away.
    static size_t jemallocClassOf(const PatchedHeap& heap, size_t size, size_t alignment) {
        const auto* classes = reinterpret_cast<const size_t*>(heap.sizeClasses);
        const auto rounded = [](size_t value, size_t unit) { return (value + unit - 1) & ~(unit - 1); };
        const size_t leastLarge = 4 * size_t{heap.pageSize};
        if (alignment > heap.pageSize) {
            size = size < leastLarge ? leastLarge : size;
        } else if (alignment > 1 && size < leastLarge) {
            size = rounded(size, alignment);
        }
        if (size <= classes[0]) return classes[0];
        const size_t quantum = classes[2] - classes[1];
        const size_t step = std::bit_floor(size - 1) / 4;
        return rounded(size, step < quantum ? quantum : step);
    }

    [[gnu::always_inline]] static size_t usableSize(const PatchedHeap& heap, const void* block) {
        using UsableSize = size_t (*)(const void*, int);
        return heap.usableSize == 0 ? 0 : reinterpret_cast<UsableSize>(heap.usableSize)(block, 0);
    }

    [[gnu::always_inline]] static size_t roundedSize(const PatchedHeap& heap, const BlockRequest& request) {
        if (heap.sizeClasses != 0) return jemallocClassOf(heap, request.size, request.alignment);
        if (heap.roundedSize == 0) return 0;
        return reinterpret_cast<size_t (*)(size_t, int)>(heap.roundedSize)(
            request.size, request.alignment == 0 ? 0 : std::countr_zero(request.alignment));
    }

    [[gnu::noinline]] static void learnArenas(EntryState& state, const PatchedEntry& entry) {
        if (state.inside != nullptr) return;
        const PatchedHeap& heap = heapOf(entry);
        state.arenas[raw(heap.number)] =
            within(state, entry, [&] { return Host::askForArenas(reinterpret_cast<Mallctl>(heap.control)); });
    }

    [[gnu::always_inline]] static Allocation describe(EntryState& state, const PatchedEntry& entry,
                                                      BlockRequest request, const void* block) {
        const PatchedHeap& heap = heapOf(entry);
        // Rust names an alignment in every call, and every block has this much.
        if (request.alignment <= machine::kWord) {
            request.alignment = 0;
            if (request.op == Op::Aligned) request.op = Op::Malloc;
        }
        Allocation made{
            onHeap(heap.number, request.op), block, request.size, 0, request.arena, request.alignment};
        if (block == nullptr) [[unlikely]]
            return made;
        if (Host::readsHeader(heap, made)) [[likely]]
            return made;
        made.arena = request.arena;
        made.usable = heap.usableSize != 0 ? usableSize(heap, block) : roundedSize(heap, request);
        if (made.arena == ArenaId::None) made.arena = Host::obtained(heap, block);
        if (heap.control != 0 && made.arena == ArenaId::None) {
            const JemallocArenas& arenas = state.arenas[raw(heap.number)];
            if (!arenas.known) [[unlikely]]
                learnArenas(state, entry);
            if (arenas.known) made.arena = arenas.arenaFor(made.usable);
        }
        if (state.hasMapped) [[unlikely]] {
            state.hasMapped = false;
            Host::served(made.arena);
        }
        return made;
    }

    static void record(const Allocation& allocation, const CallSite& site) {
        if (!Host::allocatedQuickly(writer, allocation, site.pc)) Host::allocated(allocation, site);
    }

    static void makeOrResize(EntryState& state, const PatchedEntry& entry, Invocation& call,
                             const CallSite& site) {
        const PatchedHeap& heap = heapOf(entry);
        BlockRequest request = call.request(heap.pageSize);
        const void* const old = call.oldBlock();
        const auto run = [&] { return within(state, entry, [&] { return call.runForBlock(); }); };
        const auto noteIfInner = [&](const void* block) {
            if (entry.shape.arguments.hasHeap && request.alignment > machine::kWord && block != nullptr &&
                startsInSample(block))
                Host::describeBlock(RecordKind::MayBeInner, block, 0);
        };
        if (old == nullptr) {
            const void* const block = run();
            record(describe(state, entry, request, block), site);
            return noteIfInner(block);
        }
        const Resizing resizing = Host::resizing(old, usableSize(heap, old));
        Host::givingUp(heap, old);
        const void* const block = run();
        if (block == nullptr) request.size = call.sizeOfFailedResize(request.size);
        if (block == nullptr && request.size != 0) Host::obtained(heap, old);
        Host::resized(resizing, describe(state, entry, request, block), site);
        noteIfInner(block);
    }

    static void copy(EntryState& state, const PatchedEntry& entry, Invocation& call, const CallSite& site) {
        const void* const block = within(state, entry, [&] { return call.runForBlock(); });
        if (block == nullptr || call.words[entry.shape.arguments.buffer] != 0) return;
        size_t size = 0;
        if (entry.shape.manner == Manner::CopiesWideText) {
            size = usableSize(heapOf(entry), block);
        } else {
            // Volatile, or the compiler makes a call of strlen out of it.
            while (static_cast<const volatile char*>(block)[size++] != 0) continue;
        }
        record(describe(state, entry, {Op::Malloc, size}, block), site);
    }

    static void control(EntryState& state, const PatchedEntry& entry, Invocation& call) {
        const auto error =
            static_cast<int>(reinterpret_cast<uintptr_t>(within(state, entry, [&] { return call.run(); })));
        if (error != 0) return;
        const auto pointer = [&](size_t place) { return reinterpret_cast<const char*>(call.words[place]); };
        const JemallocTuning tuning(pointer(0), pointer(1), pointer(3), call.words[4]);
        if (!tuning.acts) return;
        Host::tuned(onHeap(heapOf(entry).number, NoteKind::Tuning), tuning);
        state.arenas[raw(heapOf(entry).number)].known = false;
    }

    static void endHeap(EntryState& state, const PatchedEntry& entry, Invocation& call) {
        using Visitor = bool (*)(const void*, const void*, void*, size_t, const PatchedHeap*);
        using Visit = bool (*)(uintptr_t, bool, Visitor, const PatchedHeap*);
        const Visitor releaseOne = [](const void*, const void*, void* block, size_t size,
                                      const PatchedHeap* heap) {
            if (block == nullptr) return true;
            if (startsInSample(block)) Host::describeBlock(RecordKind::Visited, block, size);
            Host::releasing(writer, onHeap(heap->number, Op::Free), block);
            return true;
        };
        const PatchedHeap& heap = heapOf(entry);
        within(state, entry, [&] {
            if (call.words[0] != 0 && heap.visitBlocks == 0) {
                Host::lostCalls(onHeap(heap.number, NoteKind::Gap));
            } else if (call.words[0] != 0) {
                reinterpret_cast<Visit>(heap.visitBlocks)(call.words[0], true, releaseOne, &heap);
            }
            return call.run();
        });
    }
};

}  // namespace heapscape::probe
