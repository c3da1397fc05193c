// The panels beside the map, and the selection that they share with it.
#include <QClipboard>
#include <QComboBox>
#include <QPlainTextEdit>
#include <QTabWidget>
#include <QTextBlock>

#include "formats/properties.h"
#include "formats/store/stack_interner.h"
#include "formats/store/stream_writer.h"
#include "formats/store/trace_writer.h"
#include "tests/viewer/window.h"

namespace heapscape::viewer {
namespace {

TEST_F(Window, TwoClicksLeadFromAStripeToALineOfCode) {
    open({{story_}});
    EXPECT_EQ(window_->size(), QSize(1280, 720));
    // A few megabytes of holes are too few to complain of.
    EXPECT_SHOWS(words("verdictKind"), "healthy");
    EXPECT_SHOWS(words("verdict"), "MiB");
    EXPECT_EQ(colourAt(kLate, kSparse), session_->theme().fullness(map::share(64, 4096)));
    EXPECT_EQ(colourAt(kLate, kDense), session_->theme().fullness(255));

    click(map(), at(kLate, kSparse));
    EXPECT_SHOWS(table("sites"), "keep_session");
    EXPECT_FALSE(table("sites").contains("make_request"));
    clickRow("sites", 0);
    const auto& source = the<QPlainTextEdit>("source");
    EXPECT_EQ(window_->childAt(source.mapTo(&*window_, source.rect().center())), source.viewport());
    EXPECT_SHOWS(source.textCursor().block().text(), "3  keep_session(); // <b>");
    EXPECT_GT(lightAt(kLate - 500, kSparse / 2), 0.35);
    EXPECT_LT(lightAt(kLate - 500, kDense), 0.05);

    press(Qt::Key_Escape);
    EXPECT_EQ(words("filter"), "");
    press(Qt::Key_Z, Qt::ControlModifier);
    EXPECT_SHOWS(words("filter"), "keep_session");
}

TEST_F(Window, TheArenaTableFollowsTheCursorUnfoldsAndCopies) {
    open({{story_}});
    EXPECT_SHOWS(table("arenas"), "arena 0\t3.94 MiB\t64.0 KiB\t2%\tworker\t4.00 MiB\t1,024");
    click(the("split0"), {at(kStoryPages / 2.0, 0).x(), 40});
    EXPECT_FALSE(table("arenas").contains("64.0 KiB"));
    click(the("split0"), {5000, 40});
    clickRow("arenas", 0);
    QTest::keyClick(&the("arenas"), Qt::Key_Right);
    QTest::keyClick(&the("arenas"), Qt::Key_C, Qt::ControlModifier);
    EXPECT_SHOWS(QGuiApplication::clipboard()->text(), "\n64 B\t3.94 MiB\t64.0 KiB");
}

TEST_F(Window, TheArenaTableLeavesWhatATraceCannotTellBlank) {
    open({{story_}});
    EXPECT_SHOWS(table("arenas"), "\t1,024\t0\t–\t–\n");

    {
        TraceWriter trace(scratch_ / "threadless.heapscape", Overwrite::No);
        StreamWriter stream({.id = StreamId{1}, .properties = {{property::kMaps, "inferred"}}}, trace);
        stream.add({.size = Bytes{64}, .returned = Address{4096}});
        stream.finish(Ending::Exited);
        trace.close();
    }
    open({{scratch_ / "threadless.heapscape"}});
    EXPECT_SHOWS(table("arenas"), "\t–\t64 B\t–\t–\t–\t1\t–\t0\t–\n");
}

TEST_F(Window, TheBusiestSiteIsListedHoweverFewItsBytes) {
    {
        TraceWriter trace(scratch_ / "sites.heapscape", Overwrite::No);
        StreamWriter stream({.id = StreamId{1}, .stacks = StackMode::All}, trace);
        StackInterner stacks;
        uint64_t address = 0;
        const auto allocate = [&](const std::string& name, uint64_t offset, uint64_t size) {
            const FrameId frame = stacks.frame({stacks.module({"sites"}), offset, {{name, "", 0}}});
            stream.add({.size = Bytes{size},
                        .returned = Address{address += 4096},
                        .caller = frame,
                        .stack = stacks.stack(StackId::None, frame)});
        };
        for (uint64_t site = 1; site <= 1000; ++site) allocate("large" + std::to_string(site), site, 4096);
        for (int block = 0; block < 5; ++block) allocate("busy", 2000, 8);
        trace.addStacks(stacks.takeNew());
        stream.finish(Ending::Exited);
        trace.close();
    }
    open({{scratch_ / "sites.heapscape"}});
    auto& measure = the<QComboBox>("measure");
    while (measure.currentText() != "Allocation count" && measure.currentIndex() + 1 < measure.count())
        QTest::keyClick(&measure, Qt::Key_Down);
    settle();
    EXPECT_SHOWS(the<Table>("sites").topLevelItem(0)->text(0), "busy");
}

TEST_F(Window, SearchBrushesRectanglesAndPagesFilterTheSites) {
    open({{story_}});
    QTest::keyClick(&the("measure"), Qt::Key_Down);
    settle();
    EXPECT_SHOWS(table("sites"), "load_table (story.heapscape.c:2)\t4.00 MiB\t1,024\nkeep_session");
    QTest::keyClicks(&the("search"), "sess");
    settle();
    EXPECT_EQ(words("siteSummary"), "1,024 blocks, 64.0 KiB.");
    press(Qt::Key_Escape);

    raise("Histograms");
    drag(the("sizes"), {the("sizes").width() / 2, 40}, {the("sizes").width() - 2, 40});
    EXPECT_EQ(words("siteSummary"), "1,024 blocks, 4.00 MiB.");
    EXPECT_EQ(colourAt(kLate, kDense), session_->theme().lit);
    click(the("clearFilter"));

    raise("Pages");
    click(the("pages"), {10, 27});
    EXPECT_SHOWS(words("filter"), "0x10000000 to");
    EXPECT_EQ(the<Table>("sites").topLevelItemCount(), 1);

    drag(map(), at(2000, kDense), at(3000, kDense - kSparse / 2), Qt::ShiftModifier);
    EXPECT_SHOWS(table("sites"), "load_table");
    press(Qt::Key_F);
    EXPECT_NEAR(session_->view().width(), 1000, 30);
}

TEST_F(Window, TheTreeAndTheFlameGraphChooseSites) {
    open({{story_}});
    the<QTabWidget>("siteViews").setCurrentIndex(1);
    clickRow("callers", 0);
    QTest::keyClick(&the("callers"), Qt::Key_Right);
    EXPECT_SHOWS(table("callers"), "\nmain");
    press(Qt::Key_Escape);
    the<QTabWidget>("siteViews").setCurrentIndex(3);
    settle();
    click(the("flames"), {20, 42});
    EXPECT_SHOWS(words("filter"), "keep_session");
}

TEST_F(Window, BlocksWithNoStackThatMayMeetTheFilterAreToldApart) {
    {
        TraceWriter trace(scratch_ / "sampled.heapscape", Overwrite::No);
        StreamWriter stream({.id = StreamId{1}, .pid = 7, .stacks = StackMode::Sampled}, trace);
        StackInterner stacks;
        uint64_t address = 0;
        const auto frame = [&](const std::string& name) {
            return stacks.frame({stacks.module({"sampled"}), name.size(), {{name, "", 0}}});
        };
        const auto allocate = [&](const std::string& caller, const std::string& outer) {
            const StackId stack =
                outer.empty() ? StackId::None
                              : stacks.stack(stacks.stack(StackId::None, frame(outer)), frame(caller));
            stream.add({.size = Bytes{4096},
                        .returned = Address{address += 4096},
                        .caller = frame(caller),
                        .stack = stack});
        };
        allocate("xmalloc", "parse");
        allocate("xmalloc", "");
        allocate("xmalloc", "tidy");
        allocate("run", "");
        trace.addStacks(stacks.takeNew());
        stream.finish(Ending::Exited);
        trace.close();
    }
    open({{scratch_ / "sampled.heapscape"}});
    QTest::keyClicks(&the("search"), "parse");
    settle();
    EXPECT_EQ(colourAt(3.5, 2048), session_->theme().lit);
    EXPECT_NEAR(lightAt(3.5, 4096 + 2048), 0.5, 0.05);
    EXPECT_LT(lightAt(3.5, 2 * 4096 + 2048), 0.05);
    EXPECT_EQ(colourAt(3.5, 3 * 4096 + 2048), colourAt(3.5, 2 * 4096 + 2048));
    EXPECT_SHOWS(map().sharpPicture()->legend[1].name, "no stack");
    clickRow("sites", 0);
    EXPECT_SHOWS(the<QPlainTextEdit>("source").toPlainText(), "debug symbols.\n\nparse");
}

}  // namespace
}  // namespace heapscape::viewer
