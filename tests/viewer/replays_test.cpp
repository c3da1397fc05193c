// Replays that are run from the window, and what it saves.
#include <QFileDialog>
#include <QLineEdit>

#include "tests/viewer/service.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

class Replaying : public Window {
protected:
    void save(const char* action, const std::string& path) {
        command(action);
        auto* dialog = window_->findChildren<QFileDialog*>().back();
        dialog->findChild<QLineEdit*>("fileNameEdit")->setText(path.c_str());
        static_cast<QDialog*>(dialog)->accept();
        settle();
    }
};

TEST_F(Replaying, OneKeyTriesEveryAllocatorAndARowOpensItsMap) {
    open({{story_}});
    press(Qt::Key_R);
    ASSERT_EQ(words("message"), "");
    const Table& contest = the<Table>("contest");
    ASSERT_EQ(contest.topLevelItemCount(), installedAllocators().size());
    EXPECT_TRUE(isInFront("contest"));
    EXPECT_SHOWS(contest.topLevelItem(1)->text(2), "% ± ");
    EXPECT_FALSE(contest.isColumnHidden(6));
    EXPECT_SHOWS(words("verdict"), "time in the allocator");
    EXPECT_SHOWS(words("verdict"), "Trust: unchecked");
    EXPECT_FALSE(words("verdict").contains("--"));
    session_->setView({map::Across::Events, 2000, 3000, 0, session_->whole().high}, Motion::Jump);
    for (const int row : {0, 2}) {
        clickRow("contest", row);
        EXPECT_EQ(session_->view().width(), 1000);
        EXPECT_SHOWS(titleOf(*session_->traces().at(1).map),
                     "replayed on " + contest.topLevelItem(row)->text(0));
    }
    EXPECT_EQ(the<MapView>("map1").sharpPicture()->raster.view, map().sharpPicture()->raster.view);
}

TEST_F(Replaying, AReplayShowsTheWasteThatDiffersAndCanBeSaved) {
    open({{story_}});
    command("A replay with settings…");
    answer("allocatorDialog", "nomalloc");
    EXPECT_SHOWS(words("message"), "nomalloc");
    EXPECT_FALSE(window_->findChild<QAction*>("Save the replay…")->isEnabled());

    command("A replay on glibc");
    ASSERT_EQ(words("message"), "");
    EXPECT_SHOWS(table("comparison"), "allocations\t5,120\t5,120\t0\t0%\n");
    // glibc makes 80 bytes of 64.
    const QStringList cells =
        table("differences").section("keep_session\t", 1).section('\n', 0, 0).split('\t');
    EXPECT_EQ(cells.value(0), "3.94 MiB");
    EXPECT_EQ(cells.mid(2, 2), QStringList({"0 B", "16.0 KiB"}));
    EXPECT_SHOWS(table("sizeDifferences"), "up to 64 B\t" + cells.join('\t'));
    session_->setCursor(3000);
    settle();
    EXPECT_EQ(legend("split0").section(';', 0, 0), legend("split1").section(';', 0, 0));
    EXPECT_FALSE(the<Table>("comparison").isColumnHidden(4)) << "the percentages, beside estimates";

    save("Save the replay…", scratch_ / "kept.heapscape");
    EXPECT_EQ(TraceReader(scratch_ / "kept.heapscape").streams().front().allocator, "glibc");
    save("Save the picture…", scratch_ / "picture");
    EXPECT_EQ(QImage((scratch_ / "picture.png").c_str()).width(), 1280);
    save("Save the page…", scratch_ / "page.html");
    const QString page = QString::fromStdString(testing::readFile(scratch_ / "page.html"));
    for (const char* part : {"<h3>Replays</h3>", "Trust: ", "<td>keep_session</td>", "Findings of B"})
        EXPECT_TRUE(page.contains(part)) << part;
}

TEST_F(Replaying, ASavedPictureLightsAndNamesTheFilter) {
    const auto savedMap = [&](const char* name) {
        save("Save the picture…", scratch_ / name);
        return QImage((scratch_ / name).c_str()).copy(200, 100, 900, 400);
    };
    open({{story_}});
    const QImage plain = savedMap("plain.png");
    clickRow("sites", 0);
    EXPECT_TRUE(savedMap("lit.png") != plain);
    save("Save the picture…", scratch_ / "lit.svg");
    EXPECT_NE(testing::readFile(scratch_ / "lit.svg").find("Lit: keep_session"), std::string::npos);
    click(the("clearFilter"));
    EXPECT_TRUE(savedMap("cleared.png") == plain);
}

TEST_F(Replaying, TheProposedNameHasItsSuffixEvenAfterADot) {
    std::filesystem::copy_file(story_, scratch_ / "python3.11.heapscape");
    open({{scratch_ / "python3.11.heapscape"}});
    command("Save the page…");
    EXPECT_EQ(the<QLineEdit>("fileNameEdit").text(), "python3.11.html");
}

TEST_F(Replaying, TheTracesOfEarlierContestsAreRemoved) {
    open({{story_}});
    command("A replay on glibc");
    const std::string earliest = session_->sources().at(1).path;
    command("A replay on glibc");
    const std::string shown = session_->sources().at(1).path;
    command("A replay on glibc");
    EXPECT_FALSE(std::filesystem::exists(earliest));
    EXPECT_TRUE(std::filesystem::exists(shown));
    EXPECT_EQ(words("message"), "");
}

TEST_F(Replaying, ClosingTheTraceEndsTheSearchForAdvice) {
    open({{story_}});
    command("Advise…");
    QTest::keyClick(&the("budgetDialog"), Qt::Key_Return);
    ASSERT_TRUE(session_->activity().busy());
    command("Close");
    open({{story_}});
    EXPECT_EQ(words("advice"), "");
}

TEST_F(Replaying, AContestShowsProgressAndCanBeCancelledWithOrWithoutARecording) {
    // Twenty seconds a replay, since the library is an unknown one and gets the recorded time.
    analysis::TraceBuilder slow;
    for (uint64_t block = 1; block <= 200; ++block) {
        slow.allocate(block << 12, 64);
        slow.idle(milliseconds(100));
    }
    slow.close();
    std::filesystem::copy_file(testing::buildPath("lib/libhsmalloc.so"), scratch_ / "libother.so");
    for (const bool records : {false, true}) {
        if (records) {
            command("Close");
            QTest::keyClicks(&the("command"), "sleep 60");
            click(the("record"));
            waitFor([&] { return window_->windowTitle().startsWith("sleep"); });
        }
        open({{slow.path}});
        window_->findChild<QAction*>("A replay with settings…")->trigger();
        auto* asked = window_->findChildren<QInputDialog*>("allocatorDialog").back();
        asked->setTextValue((scratch_ / "libother.so").c_str());
        QTest::keyClick(asked, Qt::Key_Return);
        waitFor([&] { return the("progress").isVisible() && words("task").startsWith("Replaying on /"); });
        click(the("cancel"));
        waitFor([&] { return !the("progress").isVisible(); });
        EXPECT_EQ(session_->traces().size(), 1U);
        EXPECT_EQ(words("message"), "");
        EXPECT_EQ(the("stop").isVisible(), records);
    }
    EXPECT_EQ(words("recordingTask"), "Recording sleep…");
    click(the("stop"));
    waitFor([&] { return !the("stop").isVisible(); });
}

TEST_F(Replaying, ASampleOfRegionsIsRefusedWithTheReason) {
    analysis::TraceBuilder trace;
    StreamInfo stream{.pid = 1};
    stream.properties = {{property::kRegions, "16"}, {property::kRegionSeed, "1"}};
    trace.begin(stream);
    trace.allocate(kMebibyte, kMebibyte);
    trace.close();
    open({{trace.path}});
    press(Qt::Key_R);
    EXPECT_SHOWS(words("message"), "a sample of one region in 16");
    EXPECT_SHOWS(words("message"), "record the program again in full");
    click(the("dismiss"));
    command("Advise…");
    answer("budgetDialog", "1s");
    EXPECT_SHOWS(words("message"), "a replay needs every block");
    EXPECT_SHOWS(legend("split0"), "live ≈1.00 MiB");
}

TEST_F(Replaying, APoolThatNeedsEveryStackSaysSo) {
    analysis::TraceBuilder trace;
    trace.begin({.pid = 1, .stacks = StackMode::Sampled});
    for (uint64_t block = 1; block <= 100; ++block)
        trace.allocate(block << 12, 64, trace.from({"xmalloc", "keep", "main"}));
    trace.close();
    open({{trace.path}});
    session_->setFilter({.site = session_->map().sites().siteOf({FrameId{3}, StackId{3}})});
    command("Give the chosen site a pool");
    EXPECT_SHOWS(words("message"), "there are none; record the program with every stack");
}

TEST_F(Replaying, ASiteGetsAPoolAndAdviceIsGiven) {
    open({{story_}});
    clickRow("sites", 0);
    click(the("pool"));
    ASSERT_EQ(words("message"), "");
    EXPECT_SHOWS(table("contest"), "glibc without a pool\t");
    EXPECT_EQ(session_->sources().at(1).replayedOn, "glibc with a pool for keep_session");
    EXPECT_TRUE(the("map1").isVisible());

    command("Advise…");
    answer("budgetDialog", "soon");
    EXPECT_SHOWS(words("message"), "not a duration");
    command("Advise…");
    answer("budgetDialog", "300 ms");
    EXPECT_SHOWS(words("advice"), "Tried ");
    EXPECT_SHOWS(words("advice"), "Trust: ");
    EXPECT_TRUE(the("Advice").isVisible());
}

}  // namespace
}  // namespace heapscape::viewer
