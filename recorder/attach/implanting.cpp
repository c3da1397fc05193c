#include "recorder/attach/implanting.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "recorder/attach/implant_calls.h"
#include "recorder/attach/implant_file.h"
#include "recorder/attach/thread_moves.h"
#include "recorder/probe/image.h"

namespace heapscape::recorder {
namespace {

using implant::Answer;
using implant::Order;

// Like the probe's other memory, far from the program's.
constexpr Address kImplantsBegin{probe::kPreferredBase - probe::kPreferredStride};
constexpr Bytes kImplantStride{64 << 20};
// A system function's slot has its probe::PatchedEntry, its detour and its trampoline.
constexpr size_t kSystemSlotBytes = 256;
constexpr size_t kSystemDetourAt = 64;
constexpr size_t kSystemTrampolineAt = 96;
constexpr Nanoseconds kPatienceWithStopping = milliseconds(5000);

template <typename Pointer>
Address addressIn(Pointer pointer) {
    return Address{reinterpret_cast<uintptr_t>(pointer)};
}

Bytes inWholePages(Bytes size) {
    const auto page = static_cast<uint64_t>(getpagesize());
    return Bytes{(raw(size) + page - 1) / page * page};
}

Answer give(Order order, const StoppedProcess& stopped, Injection& injection, const Ledger& ledger) {
    injection.run(ledger.obey, raw(order));
    Answer answer = Answer::Failed;
    readMemory(stopped.memory(), ledger.answer, std::as_writable_bytes(std::span(&answer, 1)));
    return answer;
}

AlreadyAttached alreadyAttached(const ProcessFolder& process) {
    return {process.subject(), "another heapscape is recording it",
            "end that recording with `heapscape stop FILE`"};
}

// The nearest free place that leaves the break and the stack their room.
std::optional<Address> freePlaceNear(AddressRange module, Bytes size, std::span<const MapEntry> mappings,
                                     bool mayLieAbove) {
    constexpr Address kLowest{1 << 20};
    std::optional<Address> below;
    std::optional<Address> above;
    Address free = kLowest;
    for (const MapEntry& entry : mappings) {
        if (entry.range.begin >= free + size) {
            if (entry.range.begin <= module.begin) below = entry.range.begin - size;
            if (free >= module.end && !above) above = free;
        }
        free = std::max(free, entry.range.end);
    }
    if (below && module.end - *below < kJumpReach) return below;
    return mayLieAbove && above && *above + size - module.begin < kJumpReach ? above : std::nullopt;
}

}  // namespace

Implanting::Implanting(const ProcessFolder& process, PatchTargets targets, const probe::Settings& settings)
    : process_(process),
      targets_(std::move(targets)),
      code_(InjectionCode::find(process)),
      briefing_(briefingFor(process, targets_, settings)) {}

AddressRange Implanting::memory() const {
    return {ledger_.address, ledger_.implant() + ImplantFile::installed().size()};
}

Refusal Implanting::refusal(const std::string& cause) const {
    return {process_.subject(), cause,
            fmt::format("to follow its memory without recording calls, run: heapscape inspect {} --every 10s",
                        process_.pid())};
}

void Implanting::write(const StoppedProcess& stopped, Address at, std::span<const std::byte> bytes) const {
    if (!writeMemory(stopped.memory(), at, bytes))
        throw refusal(fmt::format("its code may not be written to ({})", std::strerror(errno)));
}

Address Implanting::mapMemory(Injection& injection, Address wanted, Bytes size, int protection,
                              int flags) const {
    const long result =
        injection.call({SYS_mmap,
                        {raw(wanted), raw(size), static_cast<uint64_t>(protection),
                         static_cast<uint64_t>(MAP_PRIVATE | MAP_ANONYMOUS | flags), UINT64_MAX},
                        "mmap of code"});
    if (result < 0) {
        throw refusal(fmt::format("it may not map memory for the recorder's code ({})",
                                  std::strerror(static_cast<int>(-result))));
    }
    return Address{static_cast<uint64_t>(result)};
}

Address Implanting::mapNear(Injection& injection, const PatchedModule& module, Bytes size) const {
    const std::string maps = process_.text("maps");
    const bool isProgram = module.extent.contains(Address{briefing_->auxiliaryVector[AT_ENTRY]});
    const std::optional<Address> place =
        freePlaceNear(module.extent, inWholePages(size), parseMemoryMap(maps), !isProgram);
    if (!place || mapMemory(injection, *place, size, PROT_READ | PROT_EXEC, 0) != *place)
        throw refusal(fmt::format("no addresses are free near {}", module.path));
    return *place;
}

void Implanting::mapAnew(StoppedProcess& stopped, Injection& injection) {
    const ImplantFile& file = ImplantFile::installed();
    // These first, since they are small, and fail where a policy forbids new code.
    ledger_.areas[0] = mapNear(injection, targets_.allocatorModule, areaBytesFor(targets_.allocator));
    for (size_t i = 0; i < targets_.system.size(); ++i) {
        const SystemModule& module = targets_.system[i];
        ledger_.areas.at(i + 1) =
            mapNear(injection, module.module, Bytes{module.functions.size() * kSystemSlotBytes});
    }
    const Bytes size = Ledger::kRoom + file.size();
    ledger_.address = mapMemory(injection, ledger_.address, size, PROT_READ | PROT_WRITE, MAP_NORESERVE);
    injection.call({SYS_madvise, {raw(ledger_.address), raw(size), MADV_NOHUGEPAGE}, "madvise"});
    mapMemory(injection, ledger_.address, Ledger::kRoom + file.codeSize(), PROT_READ | PROT_EXEC, MAP_FIXED);
    const Code contents = file.contentsAt(ledger_.implant());
    write(stopped, ledger_.implant(), std::as_bytes(std::span(contents)));
    const implant::Directory directory = file.directoryAt(ledger_.implant());
    ledger_.obey = addressIn(directory.obey);
    ledger_.answer = addressIn(directory.answer);
    ledger_.digest = targets_.digest();
}

// What cannot be patched here costs only a detail.
PatchPlan Implanting::planSystemPatches(const SystemModule& module, Address area) {
    const std::vector<implant::SystemHook> hooks = ImplantFile::installed().systemHooksAt(ledger_.implant());
    PatchPlan planned{Code(module.functions.size() * kSystemSlotBytes), {}};
    for (size_t slot = 0; const SystemFunction& function : module.functions) {
        const Address at = area + Bytes{slot};
        try {
            EntryPatch patch = planEntryPatch({function.address, function.bytes, function.after},
                                              at + Bytes{kSystemDetourAt}, at + Bytes{kSystemTrampolineAt});
            const uintptr_t original = raw(at) + kSystemTrampolineAt;
            static_assert(offsetof(probe::PatchedEntry, original) == 0);
            std::memcpy(&planned.area[slot], &original, sizeof original);
            std::ranges::copy(detourToHook(addressIn(hooks[function.hook].hook), at, true),
                              &planned.area[slot + kSystemDetourAt]);
            std::ranges::copy(patch.trampoline, &planned.area[slot + kSystemTrampolineAt]);
            planned.patches.push_back(std::move(patch));
        } catch (const CannotPatch& cause) {
            warnings_.push_back(
                fmt::format("Calls of {} are not followed, because {}.", function.name, cause.what()));
        }
        slot += kSystemSlotBytes;
    }
    return planned;
}

// For an implant that is there already, the plan comes out as it did then.
void Implanting::plan(const StoppedProcess& stopped, bool isNew) {
    const ImplantFile& file = ImplantFile::installed();
    const implant::Directory directory = file.directoryAt(ledger_.implant());
    probe::HookAddresses hooks{
        {}, {ledger_.implant(), ledger_.implant() + file.codeSize()}, raw(addressIn(directory.throwingHook))};
    std::ranges::transform(directory.allocatorHooks, hooks.hooks,
                           [](auto hook) { return raw(addressIn(hook)); });
    try {
        std::vector<PatchPlan> plans{
            planPatches(targets_.allocator, {targets_.allocatorModule.bias,
                                             ledger_.areas[0],
                                             hooks,
                                             {},
                                             Bytes{briefing_->auxiliaryVector[AT_PAGESZ]}})};
        for (const SystemModule& module : targets_.system)
            plans.push_back(planSystemPatches(module, ledger_.areas[plans.size()]));
        for (size_t i = 0; i < plans.size(); ++i) {
            if (isNew) write(stopped, ledger_.areas[i], std::as_bytes(std::span(plans[i].area)));
            std::ranges::move(plans[i].patches, std::back_inserter(plan_.patches));
        }
        if (!isNew) return;
        for (const EntryPatch& patch : plan_.patches) ledger_.add(patch);
    } catch (const CannotPatch& cause) {
        throw refusal(
            fmt::format("its {} cannot be recorded: {}", targets_.allocator.allocator->name, cause.what()));
    }
    if (!ledger_.storeIn(stopped)) throw refusal("its memory cannot be written to");
}

void Implanting::place(StoppedProcess& stopped, bool hasEarlierBlocks) {
    const std::vector<Ledger> earlier = findLedgers(process_);
    ledger_.address = kImplantsBegin + Bytes{earlier.size() * raw(kImplantStride)};
    requireImplantCalls(stopped, ledger_.implant());
    Injection injection(stopped, code_);
    bool isNew = true;
    for (const Ledger& ledger : earlier) {
        const Answer answer = give(Order::Retire, stopped, injection, ledger);
        if (answer == Answer::InUse) throw alreadyAttached(process_);
        ledger.restoreCode(stopped);
        if (answer == Answer::Done && ledger.digest == targets_.digest() && std::exchange(isNew, false))
            ledger_ = ledger;
    }
    if (isNew) mapAnew(stopped, injection);
    plan(stopped, isNew);

    briefing_->implant = {ledger_.implant(), memory().end};
    briefing_->heap = raw(ledger_.areas[0]);
    briefing_->hasEarlierBlocks = hasEarlierBlocks;
    const probe::Description& description = briefing_->description;
    const size_t unused =
        sizeof description.command - std::min<size_t>(description.commandBytes, sizeof description.command);
    write(stopped, addressIn(ImplantFile::installed().directoryAt(ledger_.implant()).briefing),
          std::as_bytes(std::span(briefing_.get(), 1)).first(sizeof *briefing_ - unused));
    give(Order::Prepare, stopped, injection, ledger_);
}

void Implanting::connect(StoppedProcess& stopped) {
    Injection injection(stopped, code_);
    if (give(Order::Connect, stopped, injection, ledger_) == Answer::Done) return;
    throw Refusal(
        process_.subject(), "it could not share memory with the collector",
        "see that it has two descriptors to spare, a file size limit of 6 MiB or more, and leave from "
        "SELinux or AppArmor to use a Unix socket");
}

std::vector<GlibcHeap> Implanting::patch(StoppedProcess& stopped) {
    Code found(sizeof(Ledger::Patch::original));
    for (const EntryPatch& patch : plan_.patches) {
        found.resize(patch.original.size());
        if (!readMemory(stopped.memory(), patch.at, std::as_writable_bytes(std::span(found))) ||
            found != patch.original)
            throw refusal(
                "its code is not what its files have: it has run another program, or a tool such as "
                "a uprobe has patched it");
    }
    std::vector<GlibcHeap> heaps;
    if (targets_.allocator.allocator->kind == AllocatorKind::Glibc && briefing_->glibcAlignsHeaps)
        heaps = findGlibcHeaps(process_, stopped.memory());
    std::vector<uint64_t> words{heaps.size()};
    for (const GlibcHeap& heap : heaps) words.push_back(raw(heap.base));
    write(stopped, addressIn(ImplantFile::installed().directoryAt(ledger_.implant()).glibcHeaps),
          std::as_bytes(std::span(words)));
    Injection injection(stopped, code_);
    give(Order::Begin, stopped, injection, ledger_);

    moveThreadsOff(stopped, plan_);
    for (const EntryPatch& patch : plan_.patches)
        write(stopped, patch.at, std::as_bytes(std::span(patch.replacement)));
    return heaps;
}

bool hasInheritedPatches(const ProcessFolder& process, const probe::Settings& settings) {
    const Descriptor memory = process.open("mem");
    return std::ranges::any_of(findLedgers(process), [&](const Ledger& ledger) {
        const Address briefing = addressIn(ImplantFile::installed().directoryAt(ledger.implant()).briefing);
        probe::Settings theirs{};
        return readMemory(memory, briefing + Bytes{offsetof(implant::Briefing, settings)},
                          std::as_writable_bytes(std::span(&theirs, 1))) &&
               theirs.socket == settings.socket && ledger.patches[0].isIn(memory);
    });
}

std::optional<Nanoseconds> detachFrom(const ProcessFolder& process, Patches patches) {
    constexpr unsigned kAttempts = 5;
    if (findLedgers(process).empty()) return std::nullopt;
    const InjectionCode code = InjectionCode::find(process);
    Nanoseconds longest;
    bool isBusy = true;
    for (unsigned attempt = 0; isBusy && attempt < kAttempts; ++attempt) {
        std::this_thread::sleep_for(std::chrono::milliseconds(attempt * attempt));
        isBusy = false;
        StoppedProcess stopped(process, kPatienceWithStopping);
        for (const Ledger& ledger : findLedgers(process)) {
            Answer answer = Answer::Failed;
            try {
                requireRetiringCalls(stopped, ledger.implant());
                Injection injection(stopped, code);
                answer = give(Order::Retire, stopped, injection, ledger);
            } catch (const Refusal&) {       // NOLINT(bugprone-empty-catch): it then keeps the shared memory
            } catch (const CannotInject&) {  // NOLINT(bugprone-empty-catch)
            }
            if (answer == Answer::InUse) throw alreadyAttached(process);
            if (answer == Answer::Failed && patches != Patches::Ours) continue;
            ledger.restoreCode(stopped);
            isBusy |= answer == Answer::Busy;
        }
        stopped.resume();
        longest = std::max(longest, stopped.pause());
    }
    return longest;
}

}  // namespace heapscape::recorder
