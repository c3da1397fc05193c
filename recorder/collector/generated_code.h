// Names one image's return addresses that lie in no module, from its perf map.
//
// Generated code is freed, and other code takes its addresses. V8 logs each piece before it runs, so the map
// is read at every turn and an address has the name of the last piece that covers it. The JVM only dumps what
// it has when it is asked to, or as it exits. So a frame may be made without a name and get one later,
// provided that the bytes around its address are still those that were there when it was first seen.
#pragma once

#include "formats/range_map.h"
#include "recorder/collector/recording_store.h"
#include "recorder/symbols/perf_map.h"

namespace heapscape::recorder {

class GeneratedCode {
public:
    GeneratedCode(RecordingStore& store, int64_t pid, Language language);

    // Takes in what the map has gained. Returns whether an address may now have another frame than it had.
    // Not to be called under the store's lock.
    bool update();
    // Reads the map to its end.
    void finish();
    FrameId frameAt(StackInterner& stacks, uint64_t pc);

private:
    using Surroundings = std::array<uint8_t, 48>;

    struct Sighting {
        FrameId frame;
        bool isNamed;
        Nanoseconds time;  // Unix
        // Kept unless a log vouches for the address, or the process's memory cannot be read.
        std::optional<Surroundings> surroundings;
    };

    bool readMap();
    void add(AddressRange code, std::string_view name);
    bool mapCovers(Nanoseconds time) const;
    std::optional<Surroundings> surroundingsOf(uint64_t pc) const;
    bool hasBeenReplaced(uint64_t pc, const Sighting& sighting) const;

    RecordingStore& store_;
    const Language language_;
    const PerfMap::Kind kind_;
    PerfMap map_;
    Descriptor memory_;
    RangeMap<std::string> names_;
    std::map<uint64_t, Sighting> sightings_;
    std::vector<std::pair<FrameId, SourceLine>> namedLate_;  // and not yet stored
    Nanoseconds nextCheck_;
    bool hasChanged_ = false;
};

}  // namespace heapscape::recorder
