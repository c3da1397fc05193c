// How a process had set up its allocator, so that nobody advises a setting that is in force already.
//
// Options go by their names in allocators.h, such as "arena_max" or "dirty_decay_ms". Variables and calls are
// spelt as the program's own build of the allocator spells them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/allocators.h"
#include "formats/note.h"
#include "formats/stream.h"

namespace heapscape {

class AllocatorSettings {
public:
    // `environment` has NAME=VALUE. An unknown version is taken for the newest.
    AllocatorSettings(std::string_view allocator, std::string_view version,
                      const std::vector<std::string>& environment, std::string_view prefix = {});
    explicit AllocatorSettings(const StreamInfo& stream);

    // Null for one that is not in the table. It has no options and no remedies.
    const KnownAllocator* allocator() const { return allocator_; }

    // The call that gives free pages back now. It needs allocator().
    std::string trimCall() const { return prefix_ + allocator_->trimCall; }

    // Takes in a call of mallopt or mallctl, which overrides the environment. Ignores any other note.
    void follow(const Note& note);

    // The value that the user or the program gave.
    std::optional<std::string> chosen(std::string_view option) const;
    // That, or else the default. None where it depends on the machine, or where the allocator adapts it.
    std::optional<std::string> current(std::string_view option) const;

    // Whether the allocator has a remedy for the purpose, and the option has that value or a stricter one.
    bool isInForce(Purpose purpose) const;
    // What to put in the environment: assignment() of the remedy. None if there is none, or it is in force.
    std::optional<std::string> remedy(Purpose purpose) const;
    // The NAME=VALUE that gives the option this value and keeps the user's others, such as
    // "MALLOC_CONF=narenas:4,background_thread:true". It holds text from the trace.
    std::string assignment(std::string_view option, std::string_view value) const;
    // The NAME=VALUE lines that give all of these options their values, likewise. An option that has its
    // value or a stricter one is left alone, so there may be no line. None too if this version lacks an
    // option.
    std::vector<std::string> assignments(const std::vector<OptionValue>& options) const;

private:
    const AllocatorOption* find(std::string_view option) const;
    const Remedy* remedyFor(Purpose purpose) const;
    std::vector<std::string> listed() const;
    std::string startInList(std::string_view option) const;

    const KnownAllocator* allocator_;
    std::string version_;
    std::string prefix_;
    Properties environment_;
    Properties setByCalls_;
};

// The variable that a jemalloc with this prefix reads: "_rjem_" makes _RJEM_MALLOC_CONF of MALLOC_CONF.
std::string withPrefix(std::string_view prefix, std::string_view variable);
// What the stream's jemalloc has in front of its names. Empty unless that is a part of a C name.
std::string prefixOf(const StreamInfo& stream);

std::vector<std::string> knownAllocators();

}  // namespace heapscape
