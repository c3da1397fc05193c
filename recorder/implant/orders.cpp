// The implant's way in, and what it has in place of an environment.

#include <algorithm>

#include "recorder/implant/allocator_hooks.h"
#include "recorder/implant/module_table.h"
#include "recorder/implant/system_hooks.h"
#include "recorder/implant/thread_blocks.h"
#include "recorder/probe/checked_memory.h"
#include "recorder/probe/environment.h"
#include "recorder/probe/life_cycle.h"

namespace heapscape::shim::glibc {

void* const* breakPlace;

}  // namespace heapscape::shim::glibc

namespace heapscape::implant {

using namespace probe;

constinit Briefing briefing{};

namespace {

GlibcHeaps glibcHeaps;
Answer answer;
void* const kNoBreak = nullptr;

Answer retire() {
    if (ownsImage() && image.header->collectorLife != 0 && !image.header->collectorIsDead())
        return Answer::InUse;
    withdrawImage();
    if (anyThreadHasEntered()) return Answer::Busy;
    retireImage();
    strays.clear();
    forgetPassedBlocks();
    return Answer::Done;
}

// It uses no thread-local variable, and nor does begin() in a static program, which has yet to set them up.
Answer prepare() {
    image.settings = briefing.settings;
    chooseRegions({briefing.settings.regions, briefing.settings.regionSeed});
    shim::glibc::breakPlace =
        briefing.breakPlace != 0 ? reinterpret_cast<void* const*>(briefing.breakPlace) : &kNoBreak;
    forgetModules();
    image.sandboxed = false;
    image.off = false;
    return Answer::Done;
}

Answer connect() {
    attachNow();
    return image.off ? Answer::Failed : Answer::Done;
}

Answer begin() {
    CheckedMemory::forget();
    shim::glibc::forget();
    shim::glibc::start({}, briefing.glibcAlignsHeaps, {glibcHeaps.bases, glibcHeaps.count});
    if (briefing.breakPlace == 0) shim::glibc::knownBreak = nullptr;
    if (!image.off) followLoader();
    return Answer::Done;
}

long obey(Order order) {
    answer = order == Order::Retire    ? retire()
             : order == Order::Prepare ? prepare()
             : order == Order::Connect ? connect()
                                       : begin();
    return SYS_getpid;
}

using Hooks = EntryHooks<ImplantHost>;

}  // namespace

extern "C" const Directory implantDirectory;
constinit const Directory implantDirectory{
    obey,         &answer,     &briefing, &glibcHeaps, {Hooks::allocate, Hooks::release, Hooks::any},
    throwingHook, kSystemHooks};

}  // namespace heapscape::implant

namespace heapscape::probe {

bool noticesForks() {
    return false;
}

bool loadSettings() {
    return true;
}

void describeProcess(Description& description) {
    const Description& given = implant::briefing.description;
    const size_t commandBytes = std::min<size_t>(given.commandBytes, sizeof given.command);
    std::memcpy(&description, &given, offsetof(Description, command) + commandBytes);
}

}  // namespace heapscape::probe
