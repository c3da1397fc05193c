#include "recorder/attach/implant_ledger.h"

#include <algorithm>

namespace heapscape::recorder {

static_assert(sizeof(Ledger) <= raw(Ledger::kRoom));

bool Ledger::Patch::isIn(const Descriptor& memory) const {
    std::array<uint8_t, sizeof replacement> found{};
    return readMemory(memory, at, std::as_writable_bytes(std::span(found).first(length))) &&
           found == replacement;
}

void Ledger::add(const EntryPatch& patch) {
    if (patchCount == patches.size() || patch.original.size() > sizeof(Patch::original))
        throw CannotPatch("it has too many entries");
    Patch& entry = patches[patchCount++] = {patch.at, patch.original.size(), {}, {}};
    std::ranges::copy(patch.original, entry.original.begin());
    std::ranges::copy(patch.replacement, entry.replacement.begin());
}

// The sign comes last, in case we die halfway.
bool Ledger::storeIn(const StoppedProcess& process) const {
    const auto bytes =
        std::as_bytes(std::span(this, 1)).first(offsetof(Ledger, patches) + patchCount * sizeof(Patch));
    return writeMemory(process.memory(), address + Bytes{sizeof sign}, bytes.subspan(sizeof sign)) &&
           writeMemory(process.memory(), address, bytes.first(sizeof sign));
}

void Ledger::restoreCode(const StoppedProcess& process) const {
    for (const Patch& patch : std::span(patches).first(patchCount)) {
        if (patch.isIn(process.memory()))
            writeMemory(process.memory(), patch.at,
                        std::as_bytes(std::span(patch.original).first(patch.length)));
    }
}

std::vector<Ledger> findLedgers(const ProcessFolder& process) {
    const Descriptor memory = process.open("mem");
    const std::string maps = process.text("maps");
    std::vector<Ledger> ledgers;
    for (const MapEntry& entry : parseMemoryMap(maps)) {
        if (!entry.executable || entry.writable || !entry.name.empty() || entry.range.size() <= Ledger::kRoom)
            continue;
        std::array<char, sizeof Ledger::kSign> sign{};
        if (!readMemory(memory, entry.range.begin, std::as_writable_bytes(std::span(sign))) ||
            sign != Ledger::kSign)
            continue;
        Ledger& ledger = ledgers.emplace_back();
        const auto isTooLong = [](const Ledger::Patch& patch) {
            return patch.length > sizeof patch.original;
        };
        if (!readMemory(memory, entry.range.begin, std::as_writable_bytes(std::span(&ledger, 1))) ||
            ledger.address != entry.range.begin || !entry.range.contains(ledger.obey) ||
            ledger.patchCount > ledger.patches.size() || std::ranges::any_of(ledger.patches, isTooLong))
            ledgers.pop_back();
    }
    return ledgers;
}

}  // namespace heapscape::recorder
