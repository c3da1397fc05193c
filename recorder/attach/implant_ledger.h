// What has been done to a process, kept in that process. A recorder that is killed leaves its patches behind,
// and the next one must be able to take them back, so the layout never changes.
//
// A ledger begins the mapping that has its implant's code. It is written before any patch that it lists.
#pragma once

#include "recorder/machine/relocation.h"
#include "recorder/system/stopped_process.h"

namespace heapscape::recorder {

struct Ledger {
    static constexpr Bytes kRoom{64 << 10};  // the implant follows
    static constexpr std::array<char, 16> kSign{"heapscape-1"};

    struct Patch {
        Address at;
        uint64_t length;
        std::array<uint8_t, 32> original;
        std::array<uint8_t, 32> replacement;

        bool isIn(const Descriptor& memory) const;
    };

    std::array<char, 16> sign = kSign;
    Address address{};  // its own
    Address obey{};     // these two as in implant::Directory
    Address answer{};
    uint64_t digest = 0;             // of the PatchTargets
    std::array<Address, 8> areas{};  // the allocator's, then one for each SystemModule
    uint64_t patchCount = 0;
    std::array<Patch, 512> patches{};

    Address implant() const { return address + kRoom; }
    // Throws CannotPatch if there is no room for it.
    void add(const EntryPatch& patch);
    bool storeIn(const StoppedProcess& process) const;
    // Takes back each patch that is still there.
    void restoreCode(const StoppedProcess& process) const;
};

// The process may run meanwhile.
std::vector<Ledger> findLedgers(const ProcessFolder& process);

}  // namespace heapscape::recorder
