// Two traces side by side.
#include <QMimeData>

#include "tests/viewer/service.h"

namespace heapscape::viewer {
namespace {

TEST_F(Window, DroppingTwoTracesComparesThemOnOneScale) {
    testing::writeStory(scratch_ / "other.heapscape", Ending::CutOff, 1024);
    QMimeData files;
    files.setUrls(
        {QUrl::fromLocalFile(story_.c_str()), QUrl::fromLocalFile((scratch_ / "other.heapscape").c_str())});
    QDragEnterEvent enter({50, 200}, Qt::CopyAction, &files, Qt::LeftButton, {});
    QDropEvent drop({50, 200}, Qt::CopyAction, &files, Qt::LeftButton, {});
    QCoreApplication::sendEvent(&*window_, &enter);
    QCoreApplication::sendEvent(&*window_, &drop);
    settle();
    EXPECT_SHOWS(table("comparison"), "    live\t4.06 MiB\t5.00 MiB\t+960 KiB\t+23%");
    EXPECT_SHOWS(table("differences"), "keep_session");
    EXPECT_SHOWS(words("warnings"), "B: The trace is cut off");
    wheel(at(3000, kSparse), 2);
    const MapView& second = the<MapView>("map1");
    EXPECT_EQ(second.sharpPicture()->raster.view, map().sharpPicture()->raster.view);
    EXPECT_EQ(second.height(), map().height());
    EXPECT_EQ(window_->size(), QSize(1280, 720));
}

TEST_F(Window, AComparisonLeavesWhatATraceCannotTellBlank) {
    testing::writeRandomHeap(scratch_ / "random.heapscape", 100, 1);
    open({{story_}, {scratch_ / "random.heapscape"}});
    EXPECT_SHOWS(table("comparison"), "heap at the peak\t8.00 MiB\t–\t–\t–\n");
    EXPECT_SHOWS(table("comparison"), "mmap\t–\t–\t–\t–\n");
    EXPECT_EQ(words("verdictKind"), "no winner");
    EXPECT_SHOWS(words("verdict"), "cannot be compared");
}

TEST_F(Window, DifferencesFollowTheCursorPastTheEndOfTheShorterTrace) {
    testing::writeRandomHeap(scratch_ / "short.heapscape", 100, 1);
    open({{scratch_ / "short.heapscape"}, {story_}});
    session_->activate(0);
    session_->setCursor(kStoryEvents);
    settle();
    EXPECT_FALSE(table("differences").contains("make_request"));
    session_->setCursor(5 * kStoryPages);
    settle();
    EXPECT_SHOWS(table("differences"), "make_request");
}

TEST_F(Window, TheBannerNamesTheWinnerAndThePartThatExplainsIt) {
    const auto write = [](analysis::TraceBuilder& trace, const char* allocator, uint64_t stride) {
        trace.begin({.pid = 1, .allocator = allocator});
        for (uint64_t block = 0; block < 1024; ++block) trace.allocate(kMebibyte + block * stride, 1024);
        trace.sample({analysis::rangeAt(kMebibyte, 1024 * stride)});
        trace.close();
    };
    analysis::TraceBuilder loose;
    analysis::TraceBuilder tight;
    write(loose, "loose", 4096);
    write(tight, "<b>tight", 1024);
    for (const bool swapped : {false, true}) {
        open({{swapped ? tight.path : loose.path}, {swapped ? loose.path : tight.path}});
        EXPECT_EQ(words("verdictKind"), "<b>tight wins");
        EXPECT_SHOWS(words("verdict"), "<b>tight needs 75% less at the peak (1.00 MiB against 4.00 MiB)");
        EXPECT_EQ(table("standing"),
                  "<b>tight wins\tAt the peak\tAt the end\n<b>tight against loose\t75% less\t75% less\n");
        EXPECT_SHOWS(words("verdict"), "in holes (0 B against 3.00 MiB)");
        EXPECT_SHOWS(words("verdict"), "Time in the allocator was not measured");
        EXPECT_SHOWS(words("verdict"), "no interval");
    }
    EXPECT_SHOWS(legend("split0"), "B's heap 4.00 MiB");
    EXPECT_SHOWS(legend("split1"), "A's heap 1.00 MiB");
}

TEST_F(Window, ThePanelGivesTheBannersAnswerWhicheverReplayIsOpen) {
    open({{story_}});
    press(Qt::Key_R);
    const Table& standing = the<Table>("standing");
    for (int opened = 0; opened < the<Table>("contest").topLevelItemCount(); ++opened) {
        raise("Allocators");
        clickRow("contest", opened);
        raise("Comparison");
        EXPECT_TRUE(isInFront("standing"));
        EXPECT_EQ(standing.headerItem()->text(0), words("verdictKind"));
        ASSERT_EQ(standing.topLevelItemCount(), words("verdict").count("Against "));
        for (int index = 0; index < standing.topLevelItemCount(); ++index) {
            const QTreeWidgetItem* row = standing.topLevelItem(index);
            const QStringList names = row->text(0).split(" against ");
            const QString sentence = words("verdict").section("Against ", index + 1, index + 1);
            EXPECT_SHOWS(sentence,
                         names.at(1) + ", " + names.at(0) + " needs " + row->text(1) + " at the peak");
            EXPECT_SHOWS(sentence, "and " + row->text(2) + " at the end");
            EXPECT_TRUE(standing.viewport()->rect().contains(standing.visualItemRect(row).bottomLeft()));
        }
        // The recording and the replay that is open would give another answer.
        const QString runs = table("comparison");
        EXPECT_SHOWS(runs, "One run of each\t");
        EXPECT_FALSE(runs.contains("heap at the peak") || runs.contains("heap at the end"));
        EXPECT_TRUE(runs.section("heap at the cursor", 1).section('\n', 0, 0).endsWith("iB\t\t"));
    }
    EXPECT_EQ(window_->size(), QSize(1280, 720));
}

}  // namespace
}  // namespace heapscape::viewer
