// The map of a trace with sampled regions, against that of the whole trace.
#include <gtest/gtest.h>

#include "analysis/map/raster.h"
#include "formats/store/stream_writer.h"
#include "formats/store/trace_writer.h"
#include "tests/support/paths.h"
#include "tests/support/region_samples.h"

namespace heapscape::map {
namespace {

// A large block gives way to small ones that fill its place, of which the sample has few.
TEST(SampledMap, NeverShowsUnseenBlocksAsFreeSpace) {
    constexpr uint64_t kStart = 0x10000000;
    constexpr uint64_t kLength = 4 << 20;
    constexpr uint64_t kSmall = 1000;
    const testing::Scratch scratch;
    TraceWriter trace(scratch / "whole", Overwrite::No);
    StreamWriter stream({.id = StreamId{1}}, trace);
    stream.add(Event{.size = Bytes{kLength}, .returned = Address{kStart}});
    stream.add(Event{.released = Address{kStart}, .op = Op::Free});
    for (uint64_t address = kStart; address < kStart + kLength; address += kSmall)
        stream.add(Event{.size = Bytes{kSmall}, .returned = Address{address}});
    stream.finish(Ending::Exited);
    trace.close();
    const RegionSample sample(8, 5);
    testing::writeRegionSample(scratch / "whole", scratch / "sample", sample);

    const analysis::Progress quiet;
    const HeapMap map(std::make_shared<TraceReader>(scratch / "sample"), StreamId{1}, quiet);
    const auto events = static_cast<double>(map.heap().summary().events());
    const Viewport end{Across::Events, events - 1, events, 0, kLength};
    for (const Source source : {Source::Pages, Source::Blocks}) {
        const Raster raster = render(map, {end, 1, kLength / kMapPage}, source, quiet);
        for (size_t row = 0; row < raster.rows.count(); ++row) {
            const Cell& cell = raster.at(0, row);
            ASSERT_EQ(cell.live + cell.unsampled, 255) << row;
            ASSERT_EQ(cell.unsampled == 0, sample.chooses(map.addresses().addressAt(raster.rows[row].begin)));
        }
    }
}

}  // namespace
}  // namespace heapscape::map
