// The panel of holders, for a trace with a pointer scan.
#include "formats/pointer_scan.h"
#include "formats/store/stack_interner.h"
#include "formats/store/stream_writer.h"
#include "formats/store/trace_writer.h"
#include "tests/viewer/window.h"

namespace heapscape::viewer {
namespace {

TEST_F(Window, TheHoldersPanelComesWithAScanAndLeadsToItsBlocks) {
    const std::string path = scratch_ / "scanned.heapscape";
    {
        TraceWriter trace(path, Overwrite::No);
        StackInterner stacks;
        const FrameId kind = stacks.frame({stacks.module({kKindsModule}), 1, {{"Session<b>"}}});
        const StackId chain = stacks.stack(StackId::None, kind);
        trace.addStacks(stacks.takeNew());
        StreamWriter stream({.id = StreamId{1}, .stacks = StackMode::All}, trace);
        stream.add({.size = Bytes{4096}, .returned = Address{4096}, .caller = kind, .stack = chain});
        stream.finish(Ending::Stopped);
        const BlockTotal held{1, Bytes{4096}};
        const BlockTotal lost{2, Bytes{64}};
        trace.addPointerScan(
            StreamId{1},
            {.scanned = {3, Bytes{4160}},
             .unreachable = lost,
             .holders = {{HolderId::None, HolderRole::NoPointer, "no pointer found", "", {}, lost},
                         {HolderId::None, HolderRole::Global, "sessions", "app", {}, held, Bytes{1024}},
                         {HolderId{1}, HolderRole::Blocks, "Session<b>", "", held, held, {}, kind, chain}}});
        trace.close();
    }
    open({{path}});
    EXPECT_TRUE(isInFront("holders"));
    EXPECT_SHOWS(table("holders"), "\nsessions\t4.00 KiB\t1\t1.00 KiB\nSession<b>\t4.00 KiB\t1\t0 B\n");
    EXPECT_SHOWS(words("holderSummary"), "No pointer was found to 64 B in 2 blocks.");
    the<Table>("holders").topLevelItem(0)->child(0)->setSelected(true);
    settle();
    EXPECT_SHOWS(words("filter"), "Session<b>");
    EXPECT_TRUE(isInFront("holders"));

    open({{story_}});
    EXPECT_FALSE(the("holders").isVisible());
}

}  // namespace
}  // namespace heapscape::viewer
