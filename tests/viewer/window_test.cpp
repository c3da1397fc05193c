// The real window, driven with the mouse and the keys.
#include <QtTest/qtestkeyboard.h>
#include <QtTest/qtestmouse.h>
#include <QtWidgets/qtestsupport_widgets.h>
#include <gtest/gtest.h>

#include <QAbstractButton>
#include <QClipboard>
#include <QComboBox>
#include <QDockWidget>
#include <QInputDialog>
#include <QLabel>
#include <QListWidget>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QSettings>
#include <QTabWidget>
#include <QTextBlock>

#include "formats/store/stack_interner.h"
#include "formats/store/stream_writer.h"
#include "formats/store/trace_writer.h"
#include "tests/support/known_traces.h"
#include "tests/support/process.h"
#include "viewer/paint/labels.h"
#include "viewer/ui/main_window.h"
#include "viewer/ui/map_view.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {
namespace {

using testing::kStoryEvents;
using testing::kStoryPages;

constexpr double kSparse = kStoryPages * 4096 / 2.0;  // offsets in the middle of the story's two regions
constexpr double kDense = 3 * kSparse;
constexpr double kLate = kStoryEvents - 100;

#define EXPECT_SHOWS(text, part) EXPECT_TRUE((text).contains(part)) << (text).toStdString()

// Qt allows one application to a process.
void startApplication() {
    if (QApplication::instance() != nullptr) return;
    const char* platform = getenv("HEAPSCAPE_TEST_PLATFORM");
    setenv("QT_QPA_PLATFORM", platform != nullptr ? platform : "offscreen", 1);
    static int count = 1;
    static char name[] = "viewer-tests";
    static char* arguments[] = {name, nullptr};
    new QApplication(count, arguments);
}

class Window : public ::testing::Test {
protected:
    Window() {
        setenv("XDG_CACHE_HOME", scratch_.path().c_str(), 1);
        setenv("XDG_DATA_HOME", scratch_.path().c_str(), 1);
        startApplication();
        session_.emplace();
        testing::writeStory(story_);
        showWindow();
    }

    void showWindow(QSettings* settings = nullptr) {
        window_.emplace(*session_, QString::fromStdString(testing::buildPath("bin/heapscape")), settings);
        if (settings == nullptr) window_->resize(1280, 720);
        window_->show();
        window_->activateWindow();
        ASSERT_TRUE(QTest::qWaitForWindowActive(&*window_, 60'000));
    }

    void waitFor(const std::function<bool()>& condition) { ASSERT_TRUE(QTest::qWaitFor(condition, 60'000)); }
    void settle() {
        for (int pass = 0; pass < 2; ++pass) {
            QCoreApplication::processEvents();
            waitFor([this] { return session_->isSettled(); });
        }
    }
    void open(std::vector<TraceSource> sources) {
        session_->open(std::move(sources), "end");
        settle();
    }

    template <typename Widget = QWidget>
    Widget& the(const char* name) {
        return dynamic_cast<Widget&>(*window_->findChild<QWidget*>(name));
    }
    MapView& map() { return the<MapView>("map0"); }
    QString table(const char* name) { return the<Table>(name).asText(); }
    QString words(const char* name) { return the<QLabel>(name).text(); }
    QPoint at(double position, double offset) {
        return QPointF(map().projection().x(position), map().projection().y(offset)).toPoint();
    }
    QColor colourAt(double position, double offset) {
        return map().grab().toImage().pixelColor(at(position, offset));
    }

    void press(Qt::Key key, Qt::KeyboardModifiers modifiers = {}) {
        QTest::keyClick(&map(), key, modifiers);
        settle();
    }
    void click(QWidget& widget, QPoint point = {}) {
        QTest::mouseClick(&widget, Qt::LeftButton, {}, point);
        settle();
    }
    void clickRow(const char* name, int row) {
        Table& rows = the<Table>(name);
        click(*rows.viewport(), rows.visualItemRect(rows.topLevelItem(row)).center());
    }
    void move(QWidget& widget, QPoint point, Qt::MouseButtons buttons = {}) {
        QMouseEvent event(QEvent::MouseMove, point, widget.mapToGlobal(point), Qt::NoButton, buttons, {});
        QCoreApplication::sendEvent(&widget, &event);
    }
    void drag(QWidget& widget, QPoint from, QPoint to, Qt::KeyboardModifiers modifiers = {}) {
        QTest::mousePress(&widget, Qt::LeftButton, modifiers, from);
        move(widget, to, Qt::LeftButton);
        QTest::mouseRelease(&widget, Qt::LeftButton, modifiers, to);
        settle();
    }
    void wheel(QPoint point, int notches, Qt::KeyboardModifiers modifiers = {}) {
        QWheelEvent event(point, map().mapToGlobal(point), {}, {0, 120 * notches}, {}, modifiers,
                          Qt::NoScrollPhase, false);
        QCoreApplication::sendEvent(&map(), &event);
        settle();
    }
    void raise(const char* dock) {
        the<QDockWidget>(dock).raise();
        settle();
    }

    testing::Scratch scratch_;
    std::string story_ = scratch_ / "story.heapscape";
    std::optional<Session> session_;
    std::optional<MainWindow> window_;
};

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
    EXPECT_EQ(colourAt(kLate - 500, kSparse / 2), session_->theme().lit);
    EXPECT_NE(colourAt(kLate - 500, kDense), session_->theme().lit);

    press(Qt::Key_Escape);
    EXPECT_EQ(words("filter"), "");
    press(Qt::Key_Z, Qt::ControlModifier);
    EXPECT_SHOWS(words("filter"), "keep_session");
}

TEST_F(Window, TheWheelZoomsAboutThePointerAndDraggingPans) {
    open({{story_}});
    const QPoint point = at(3000, kSparse);
    const Projection before = map().projection();
    wheel(point, 4);
    EXPECT_LT(session_->view().width(), before.view.width() / 3);
    EXPECT_NEAR(map().projection().positionAt(point.x()), before.positionAt(point.x()), 1e-6);
    EXPECT_NEAR(map().projection().offsetAt(point.y()), before.offsetAt(point.y()), 1e-3);
    EXPECT_EQ(map().sharpPicture()->raster.view, session_->view());

    const Viewport zoomedIn = session_->view();
    wheel(point, 1, Qt::ControlModifier);
    EXPECT_DOUBLE_EQ(session_->view().height(), zoomedIn.height());
    const double width = session_->view().width();
    wheel(point, 1, Qt::ShiftModifier);
    EXPECT_DOUBLE_EQ(session_->view().width(), width);
    EXPECT_LT(session_->view().height(), zoomedIn.height());

    drag(map(), point, point + QPoint(50, -20));
    EXPECT_NEAR(map().projection().positionAt(point.x() + 50), before.positionAt(point.x()), 1e-6);
    press(Qt::Key_0);
    EXPECT_EQ(session_->view(), before.view);
}

TEST_F(Window, KeysMoveTheViewAndTheSheetListsThem) {
    open({{story_}});
    press(Qt::Key_W);
    const Viewport in = session_->view();
    press(Qt::Key_A);
    EXPECT_LT(session_->view().from, in.from);
    press(Qt::Key_T);
    EXPECT_EQ(map().sharpPicture()->raster.view.across, map::Across::Time);
    press(Qt::Key_L);
    EXPECT_EQ(map().grab().toImage().pixelColor(0, 0), Theme::make(false).window);
    press(Qt::Key_Question);
    EXPECT_SHOWS(table("keys"), "Zoom in\tW");
}

TEST_F(Window, PixelsMatchANaivePainterAtSeveralZooms) {
    const auto blocks = testing::writeRandomHeap(scratch_ / "random.heapscape", 1500, 5);
    open({{scratch_ / "random.heapscape"}});
    const map::AddressAxis& axis = session_->map().addresses();
    const auto large =
        *std::max_element(blocks.begin(), blocks.end(), [](auto& a, auto& b) { return a.size < b.size; });
    for (const int notches : {0, 5, 7}) {
        wheel(at(static_cast<double>(large.born), static_cast<double>(axis.offsetOf(Address{large.address}))),
              notches);
        const Projection on = map().projection();
        const QImage shown = map().grab().toImage();
        const map::Rows& rows = map().sharpPicture()->raster.rows;
        int checked = 0;
        int wrong = 0;
        for (int x = static_cast<int>(on.area.left()) + 90; x < on.area.right() - 5; x += 29) {
            const auto instant = static_cast<uint64_t>(on.positionAt(x + 0.5)) + 1;
            for (int y = static_cast<int>(on.area.top()); y < on.area.bottom(); y += 5) {
                const map::OffsetRange row = rows[rows.rowAt(static_cast<uint64_t>(on.offsetAt(y + 0.5)))];
                const AddressRange range = axis.addressesOf(row);
                uint64_t bytes = 0;
                for (const auto& block : blocks)
                    bytes += block.liveAt(instant) ? block.bytesWithin(raw(range.begin), raw(range.end)) : 0;
                checked += bytes != 0;
                wrong += bytes != 0 &&
                         shown.pixelColor(x, y) != session_->theme().fullness(map::share(bytes, row.size()));
            }
        }
        // Outlines, sizes and folds are drawn over a few. graph_test.cpp checks every pixel of the bare map.
        EXPECT_GT(checked, 100);
        EXPECT_LT(wrong, checked / 6) << notches;
    }
}

TEST_F(Window, TheArenaTableFollowsTheCursorUnfoldsAndCopies) {
    open({{story_}});
    EXPECT_SHOWS(table("arenas"), "arena 0\t64.0 KiB\t4.00 MiB\t2%\t1,024");
    click(the("arenaPlot0"), {at(kStoryPages / 2.0, 0).x(), 40});
    EXPECT_FALSE(table("arenas").contains("arena 0\t64"));
    click(the("arenaPlot0"), {5000, 40});
    clickRow("arenas", 0);
    QTest::keyClick(&the("arenas"), Qt::Key_Right);
    QTest::keyClick(&the("arenas"), Qt::Key_C, Qt::ControlModifier);
    EXPECT_SHOWS(QGuiApplication::clipboard()->text(), "\n64 B\t64.0 KiB");
}

TEST_F(Window, HoveringTellsOfTheBlock) {
    open({{story_}});
    drag(map(), at(4000, kSparse + 60'000), at(8000, kSparse), Qt::ControlModifier);
    move(map(), at(4500, kSparse + 4096 + 2560));
    settle();
    const QString card = map().accessibleDescription();
    EXPECT_SHOWS(card, "block: 1.00 KiB at 0x10201800\n");
    EXPECT_SHOWS(card, "site: make_request (story.heapscape.c:4)");
    EXPECT_SHOWS(card, "thread 43 (worker)");
    EXPECT_SHOWS(card, "freed by event 6,660");
}

TEST_F(Window, EveryColouringHasALegend) {
    open({{story_}});
    const char* firstItems[] = {"nearly empty", "resident and free", "arena 0",     "thread 43",
                                "≤ 16 B",       "just made",         "keep_session"};
    for (int key = 0; key < 7; ++key) {
        press(static_cast<Qt::Key>(Qt::Key_1 + key));
        QString legend;
        for (const LegendItem& item : map().sharpPicture()->legend) legend += item.name + ";";
        EXPECT_SHOWS(legend, firstItems[key]);
    }
    press(Qt::Key_3);
    EXPECT_EQ(colourAt(kLate, kDense), session_->theme().hues[1]);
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
    the<QTabWidget>("siteViews").setCurrentIndex(2);
    settle();
    click(the("flames"), {20, 42});
    EXPECT_SHOWS(words("filter"), "keep_session");
}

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

TEST_F(Window, AGapAndACutOffEndAreMarkedAndExplained) {
    {
        TraceWriter trace(scratch_ / "torn.heapscape", Overwrite::No);
        StreamWriter stream({.id = StreamId{1}, .pid = 7}, trace);
        for (uint64_t event = 0; event < 100; ++event) {
            if (event == 40) stream.add(Note{.kind = NoteKind::Gap, .value = 1234});
            stream.add({.size = Bytes{4096}, .returned = Address{(event + 1) * 4096}});
        }
        stream.finish(Ending::CutOff);
        trace.close();
    }
    open({{scratch_ / "torn.heapscape"}});
    EXPECT_SHOWS(words("warnings"), "cut off");
    EXPECT_SHOWS(words("warnings"), "1,234 events lost");
    const QImage shown = map().grab().toImage();
    const QRect area = map().projection().area.toRect();
    std::vector<double> marked;
    for (int x = 0; x < shown.width(); ++x) {
        int warned = 0;
        for (int y = area.top(); y <= area.bottom(); ++y)
            warned += shown.pixelColor(x, y) == session_->theme().warning;
        if (warned > area.height() / 3) marked.push_back(std::round(map().projection().positionAt(x) / 10));
    }
    marked.erase(std::unique(marked.begin(), marked.end()), marked.end());
    EXPECT_EQ(marked, (std::vector<double>{4, 10}));
    EXPECT_EQ(colourAt(99.5, 99.5 * 4096), session_->theme().fullness(255));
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
    EXPECT_EQ(colourAt(3.5, 4096 + 2048), session_->theme().perhapsLit());
    EXPECT_NE(colourAt(3.5, 2 * 4096 + 2048), session_->theme().perhapsLit());
    EXPECT_EQ(colourAt(3.5, 3 * 4096 + 2048), colourAt(3.5, 2 * 4096 + 2048));
    EXPECT_SHOWS(map().sharpPicture()->legend[1].name, "no stack");
    clickRow("sites", 0);
    EXPECT_SHOWS(the<QPlainTextEdit>("source").toPlainText(), "debug symbols.\n\nparse");
}

TEST_F(Window, APlotRisesAndFallsWhereTheMapDoes) {
    testing::writeFile(scratch_ / "log", "= Start\n+ 0x1000 0x10\n+ 0x2000 0x8000\n- 0x2000\n- 0x1000\n");
    open({{scratch_ / "log"}});
    const QImage plot = the("split0").grab().toImage();
    for (const double position : {0.9, 1.1, 1.9, 2.1}) {
        const bool live = position > 1 && position < 2;
        EXPECT_EQ(colourAt(position, 20'000) == session_->theme().fullness(255), live) << position;
        EXPECT_EQ(plot.pixelColor(at(position, 0).x(), plot.height() / 2) == session_->theme().live, live)
            << position;
    }
}

TEST_F(Window, AnErrorAppearsInPlace) {
    open({{scratch_ / "<b>missing"}});
    EXPECT_SHOWS(words("message"), "<b>missing");
    EXPECT_EQ(the<QLabel>("message").textFormat(), Qt::PlainText);
    EXPECT_TRUE(the("start").isVisible());
    click(the("dismiss"));
    EXPECT_FALSE(the("message").isVisible());
}

TEST_F(Window, ItFollowsARecordingAndOffersItsProcesses) {
    TraceWriter trace(scratch_ / "live.heapscape", Overwrite::No, TraceWriter::Mode::Live);
    StreamWriter first({.id = StreamId{1}, .pid = 7, .command = {"parent"}}, trace);
    const auto grow = [&](StreamWriter& stream, uint64_t address) {
        stream.add({.size = Bytes{address}, .returned = Address{address}});
        stream.flush();
        trace.commit();
    };
    grow(first, 0x10000);
    open({{scratch_ / "live.heapscape"}});
    EXPECT_EQ(words("cursor"), "Cursor at event 1");
    // A failure elsewhere does not end the following.
    open({{scratch_ / "missing"}});
    StreamWriter second({.id = StreamId{2}, .pid = 8, .command = {"child"}}, trace);
    grow(second, 0x1000);
    grow(first, 0x40000);
    waitFor([&] { return words("cursor") == "Cursor at event 2"; });
    QTest::keyClick(&the("process"), Qt::Key_Down);
    waitFor([&] { return window_->windowTitle().startsWith("child"); });
}

TEST_F(Window, ItRecordsAProgramFromTheStartPage) {
    QTest::keyClicks(&the("command"), "/no/such/program");
    click(the("record"));
    waitFor([&] { return !words("message").isEmpty(); });
    EXPECT_SHOWS(words("message"), "/no/such/program");
    QTest::keyClick(&the("command"), Qt::Key_A, Qt::ControlModifier);
    QTest::keyClicks(&the("command"), "sleep 0");
    click(the("record"));
    waitFor([&] { return window_->windowTitle().startsWith("sleep"); });
}

TEST_F(Window, CancellingLeavesACoarsePictureAndNothingRunning) {
    open({{story_}});
    {
        const std::lock_guard stalled(session_->snapshotTurn());
        QTest::keyClick(&map(), Qt::Key_7);
        waitFor([&] { return the("progress").isVisible(); });
        click(the("cancel"));
    }
    EXPECT_EQ(map().sharpPicture(), nullptr);
    EXPECT_EQ(colourAt(kLate, kDense), session_->theme().fullness(255));
}

TEST_F(Window, ItRemembersItsLayoutAndRecentTraces) {
    QSettings settings((scratch_ / "settings.ini").c_str(), QSettings::IniFormat);
    showWindow(&settings);
    open({{story_}});
    the("Pages").close();
    window_->close();
    session_->close();
    showWindow(&settings);
    auto& recent = the<QListWidget>("recent");
    recent.setCurrentRow(0);
    QTest::keyClick(&recent, Qt::Key_Return);
    settle();
    EXPECT_TRUE(map().isVisible());
    EXPECT_TRUE(the("Pages").isHidden());
    EXPECT_FALSE(the("Histograms").isHidden());
}

TEST_F(Window, WhatTakesInputHasAName) {
    for (const char* name :
         {"map0", "overview0", "split0", "arenaPlot0", "arenas", "pages", "sizes", "ages", "sites", "callers",
          "flames", "source", "search", "measure", "colouring", "process", "command", "recent"}) {
        EXPECT_FALSE(the(name).accessibleName().isEmpty()) << name;
    }
}

}  // namespace
}  // namespace heapscape::viewer
