// Copies the implant into a process, patches the process to call it, and takes the patches back.
//
// Every step leaves a process that runs on if we die: nothing is patched until all that the patch leads to is
// in place, each patch is one write, and any mixture of patched and unpatched entries works. What is mapped
// stays, since a thread may be in it at any later time, and the next recording uses it again.
#pragma once

#include "recorder/attach/implant_briefing.h"
#include "recorder/attach/implant_ledger.h"
#include "recorder/attach/patch_area.h"
#include "recorder/system/injection.h"

namespace heapscape::recorder {

// Another collector is recording the process.
class AlreadyAttached : public Refusal {
public:
    using Refusal::Refusal;
};

// Its methods throw Error, and may be called in different pauses, in this order.
class Implanting {
public:
    // Only reads.
    Implanting(const ProcessFolder& process, PatchTargets targets, const probe::Settings& settings);

    const PatchTargets& targets() const { return targets_; }
    const InjectionCode& code() const { return code_; }
    AddressRange memory() const;  // of the implant, once it is placed
    // Sentences on what will not be followed.
    const std::vector<std::string>& warnings() const { return warnings_; }

    void place(StoppedProcess& stopped, bool hasEarlierBlocks);
    // Has it send its Hello now. A program that is about to start does that at its first call.
    void connect(StoppedProcess& stopped);
    // Returns the thread heaps that glibc has.
    std::vector<GlibcHeap> patch(StoppedProcess& stopped);

private:
    void mapAnew(StoppedProcess& stopped, Injection& injection);
    Address mapMemory(Injection& injection, Address wanted, Bytes size, int protection, int flags) const;
    Address mapNear(Injection& injection, const PatchedModule& module, Bytes size) const;
    void plan(const StoppedProcess& stopped, bool isNew);
    PatchPlan planSystemPatches(const SystemModule& module, Address area);
    void write(const StoppedProcess& stopped, Address at, std::span<const std::byte> bytes) const;
    Refusal refusal(const std::string& cause) const;

    const ProcessFolder& process_;
    const PatchTargets targets_;
    const InjectionCode code_;
    const std::unique_ptr<implant::Briefing> briefing_;
    Ledger ledger_;
    PatchPlan plan_;  // without an area: the patches of all modules
    std::vector<std::string> warnings_;
};

// Whether it was forked from a process that this recording had patched, and so needs no attaching to.
bool hasInheritedPatches(const ProcessFolder& process, const probe::Settings& settings);

// Restores the code of a process whose recording has ended, or whose recorder has died, and has it give back
// the shared memory. Returns the longest pause, or nothing if it has no implant. Throws Error.
// Patches that may be another's are left if the implant cannot be asked whether it is in use.
enum class Patches { Ours, Anyones };
std::optional<Nanoseconds> detachFrom(const ProcessFolder& process, Patches patches);

}  // namespace heapscape::recorder
