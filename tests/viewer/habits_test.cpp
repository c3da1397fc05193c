// Opening, following, cancelling and remembering.
#include <sys/stat.h>

#include <QListWidget>
#include <fstream>

#include "formats/store/stream_writer.h"
#include "formats/store/trace_writer.h"
#include "tests/viewer/window.h"

namespace heapscape::viewer {
namespace {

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

TEST_F(Window, FollowingKeepsTheSelectionAndTellsOfARise) {
    TraceWriter trace(scratch_ / "live.heapscape", Overwrite::No, TraceWriter::Mode::Live);
    StreamWriter stream({.id = StreamId{1}, .pid = 7}, trace);
    uint64_t now = 0;
    const auto grow = [&](uint64_t address, uint64_t ticks) {
        stream.add({.size = Bytes{1 << 20}, .returned = Address{address}});
        for (uint64_t tick = 0; tick < ticks; ++tick) {
            stream.add({.released = Address{8}, .op = Op::Free});
            stream.add(Note{.time = milliseconds(now += 100)});
        }
        stream.flush();
        trace.commit();
    };
    grow(0x9000'0000, 100);
    open({{scratch_ / "live.heapscape"}});
    EXPECT_NE(words("verdictKind"), "rising");
    click(map(), at(50, 500'000));
    const QString selected = words("filter");
    EXPECT_SHOWS(selected, "0x9007");
    // Both lie below the selection, which so moves up the map.
    grow(0x1000'0000, 0);
    grow(0x2000'0000, 90);
    waitFor([&] { return session_->map().heap().summary().events() == 193; });
    settle();
    EXPECT_EQ(words("filter"), selected);
    EXPECT_EQ(words("siteSummary").left(29), "1 block, 1.00 MiB in the sele");
    EXPECT_EQ(words("verdictKind"), "rising");
    EXPECT_SHOWS(words("verdict"), "to 3.00 MiB");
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

TEST_F(Window, TheSelectionOutlastsTheRecording) {
    const std::string go = scratch_ / "go";
    ASSERT_EQ(mkfifo(go.c_str(), 0600), 0);
    QTest::keyClicks(&the("command"), QString("sh -c \"read line <%1\"").arg(go.c_str()));
    click(the("record"));
    waitFor([&] { return !session_->traces().empty() && session_->map().heap().summary().events() != 0; });
    settle();
    ASSERT_TRUE(session_->traces().front().growing);
    click(map(), map().projection().area.center().toPoint());
    const QString selected = words("filter");
    EXPECT_SHOWS(selected, "Only 0x");
    std::ofstream(go) << "\n";
    waitFor([&] { return words("recordingTask").isEmpty() && !session_->traces().front().growing; });
    settle();
    EXPECT_EQ(words("filter"), selected);
    EXPECT_EQ(words("message"), "");
}

TEST_F(Window, CancellingLeavesACoarsePictureAndNothingRunning) {
    open({{story_}});
    {
        const std::lock_guard stalled(session_->censusTurn());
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
         {"map0",   "overview0", "split0", "arenaPlot0", "sitePlot0", "mappings0", "findings", "processes",
          "calls",  "contest",   "arenas", "pages",      "sizes",     "ages",      "sites",    "callers",
          "flames", "source",    "search", "measure",    "colouring", "process",   "command",  "recent"}) {
        EXPECT_FALSE(the(name).accessibleName().isEmpty()) << name;
    }
}

}  // namespace
}  // namespace heapscape::viewer
