// Two traces side by side.
#include <QAction>
#include <QInputDialog>
#include <QMimeData>

#include "tests/viewer/window.h"
#include "viewer/paint/labels.h"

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
    EXPECT_SHOWS(table("comparison"), "    live\t4.06 MiB\t5.00 MiB\t+960 KiB");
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
    EXPECT_SHOWS(table("comparison"), "resident heap, peak\t8.00 MiB\t–\t–\n");
    EXPECT_SHOWS(table("comparison"), "mmap\t–\t–\t–\n");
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

TEST_F(Window, CompareWithReplaysOnAnotherAllocator) {
    open({{story_}});
    window_->findChild<QAction*>("A replay with settings…")->trigger();
    the<QInputDialog>("allocatorDialog").setTextValue("nomalloc");
    QTest::keyClick(&the("allocatorDialog"), Qt::Key_Return);
    waitFor([&] { return !words("message").isEmpty(); });
    EXPECT_SHOWS(words("message"), "nomalloc");

    window_->findChild<QAction*>("A replay on glibc")->trigger();
    waitFor([&] { return the("map1").isVisible() || !words("message").isEmpty(); });
    settle();
    EXPECT_EQ(words("message"), "");
    EXPECT_SHOWS(titleOf(*session_->traces()[1].map), "replayed on glibc");
    EXPECT_SHOWS(table("comparison"), "allocations\t5,120\t5,120\t0\n");
    EXPECT_SHOWS(table("differences"), "keep_session");
    EXPECT_EQ(the<MapView>("map1").sharpPicture()->raster.view, map().sharpPicture()->raster.view);
}

}  // namespace
}  // namespace heapscape::viewer
