// A small service with known troubles, for the window to find.
#pragma once

#include "formats/properties.h"
#include "tests/analysis/trace_builder.h"
#include "tests/viewer/window.h"

namespace heapscape::viewer {

using analysis::kMebibyte;

// warm_up makes a block of 64 KiB for each step. In each step one of those is freed, `put` makes 32 blocks of
// 32 KiB that are never freed, and map_table maps 1 MiB. All is resident, and pages are sampled after each
// eighth step.
class LeakyService : public analysis::TraceBuilder {
public:
    static constexpr uint64_t kSteps = 64;
    static constexpr uint64_t kEventsInStep = 33;
    static inline const std::string kPut =
        "void shop::cache::Table<std::basic_string<char, std::char_traits<char>, "
        "std::allocator<char> >, std::vector<int, std::allocator<int> > >::put(int)";

    // The position in the middle of the last event of that many steps.
    static constexpr double after(uint64_t steps) {
        return static_cast<double>(kSteps + steps * kEventsInStep) - 0.5;
    }

    LeakyService() {
        constexpr uint64_t kWarm = 0x1000'0000;
        constexpr uint64_t kCache = 0x2000'0000;
        constexpr uint64_t kMaps = 0x7000'0000;
        begin({.pid = 9,
               .command = {"shop"},
               .stacks = StackMode::All,
               .properties = {{property::kOwnMappings, "seen"}}});
        for (uint64_t step = 0; step < kSteps; ++step)
            allocate(kWarm + (step << 16), 1 << 16, from({"warm_up", "main"}));
        for (uint64_t step = 0; step <= kSteps; ++step) {
            const uint64_t grown = step * kMebibyte;
            std::vector<AddressRange> resident = {
                analysis::rangeAt(kWarm + (step << 16), (kSteps - step) << 16),
                analysis::rangeAt(kCache, grown), analysis::rangeAt(kMaps, grown)};
            std::erase_if(resident, [](AddressRange range) { return range.begin == range.end; });
            if (step % 8 == 0) sample(resident);
            if (step == kSteps) break;
            release(kWarm + (step << 16));
            const Event mapper = from({"map_table", "serve", "main"});
            note({.kind = NoteKind::OwnMap,
                  .address = Address{kMaps + grown},
                  .size = Bytes{kMebibyte},
                  .caller = mapper.caller,
                  .stack = mapper.stack});
            idle(milliseconds(200));
            for (uint64_t block = 0; block < 32; ++block)
                allocate(kCache + grown + (block << 15), 1 << 15,
                         from({kPut, block < 8 ? "refresh" : "serve", "main"}));
        }
        close();
    }
};

}  // namespace heapscape::viewer
