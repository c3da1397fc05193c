// Moving about the map, and what it draws.
#include "formats/store/stream_writer.h"
#include "formats/store/trace_writer.h"
#include "tests/viewer/window.h"

namespace heapscape::viewer {
namespace {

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
    EXPECT_EQ(map().grab().toImage().pixelColor(4, 4), Theme::make(false).window);
    press(Qt::Key_Question);
    EXPECT_SHOWS(table("keys"), "Zoom in\tW");
}

TEST_F(Window, PixelsMatchANaivePainterAtSeveralZooms) {
    const auto blocks = testing::writeRandomHeap(scratch_ / "random.heapscape", 1500, 5);
    window_->resize(1280, 900);
    open({{scratch_ / "random.heapscape"}});
    the("firstHint").hide();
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
        for (int x = static_cast<int>(on.area.left()) + 90; x < on.area.right() - 5; x += 13) {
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

TEST_F(Window, HoveringTellsOfTheBlock) {
    open({{story_}});
    drag(map(), at(4000, kSparse + 60'000), at(8000, kSparse), Qt::ControlModifier);
    EXPECT_NEAR(session_->view().width(), 4000, 30);
    session_->setView({map::Across::Events, 4000, 8000, kSparse, kSparse + 30'000});
    settle();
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
    click(the("allWarnings"));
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

}  // namespace
}  // namespace heapscape::viewer
