// What an implant is told about its process, all of it found out from outside.
#pragma once

#include <memory>

#include "recorder/attach/patch_targets.h"
#include "recorder/implant/briefing.h"

namespace heapscape::recorder {

// All but where the implant and its heap lie. The ids in the settings are turned into those that the process
// knows, since it may be in namespaces of its own.
std::unique_ptr<implant::Briefing> briefingFor(const ProcessFolder& process, const PatchTargets& targets,
                                               const probe::Settings& settings);

struct GlibcHeap {
    Address base;
    ArenaId arena;  // as the implant will number it
};
// Those of glibc's thread arenas, in a stopped process.
std::vector<GlibcHeap> findGlibcHeaps(const ProcessFolder& process, const Descriptor& memory);

}  // namespace heapscape::recorder
