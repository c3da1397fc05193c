// Small screens, honest colours, keys, and quitting.
#include <QComboBox>
#include <QMenu>
#include <QMenuBar>
#include <QScreen>
#include <csignal>

#include "tests/viewer/service.h"

namespace heapscape::viewer {
namespace {

TEST_F(Window, ItOpensWithinTheScreenAndWorksInASmallOne) {
    window_.emplace(*session_, "");
    window_->show();
    open({{story_}});
    EXPECT_EQ(window_->size().boundedTo(window_->screen()->availableSize()), window_->size());
    // 1280 by 720 at a scale factor of 2.
    window_->resize(632, 324);
    settle();
    EXPECT_EQ(window_->size(), QSize(632, 324));
    EXPECT_TRUE(window_->rect().contains(map().mapTo(&*window_, map().rect().bottomRight())));
    EXPECT_GT(map().projection().area.height(), 70);
}

TEST_F(Window, AFullArenaIsNeverAmber) {
    analysis::TraceBuilder trace;
    trace.begin({.pid = 1, .properties = {{property::kArenas, "seen"}}});
    // Of each megabyte only the first page holds a block, and the rest has been given back.
    std::vector<AddressRange> resident;
    for (uint64_t part = 1; part <= 1024; ++part)
        trace.allocate(part * kMebibyte, kMebibyte, {.arena = ArenaId{1}});
    for (uint64_t part = 1; part <= 1024; ++part) {
        trace.release(part * kMebibyte);
        trace.allocate(part * kMebibyte, 4096, {.arena = ArenaId{1}});
        resident.push_back(analysis::rangeAt(part * kMebibyte, 4096));
    }
    trace.sample(resident);
    for (int event = 0; event < 1000; ++event) trace.release(8);
    trace.close();
    open({{trace.path}});
    EXPECT_SHOWS(table("arenas"), "100%");
    const auto isAmber = [](const QColor& colour) {
        return colour.hsvSaturation() > 80 && colour.hsvHue() > 5 && colour.hsvHue() < 55;
    };
    EXPECT_FALSE(isAmber(colourAt(3800, 500.0 * kMebibyte)));
    for (const bool dark : {false, true}) {
        EXPECT_TRUE(isAmber(Theme::make(dark).holes));
        EXPECT_TRUE(std::ranges::none_of(Theme::make(dark).hues, isAmber));
    }
}

// Behind one wrapper, table makes 95% of the bytes in blocks of 304, and label the rest in blocks of 16.
// One block in fifty has a stack.
void writeSampledPairs(analysis::TraceBuilder& trace) {
    trace.begin({.pid = 1, .stacks = StackMode::Sampled});
    for (uint64_t pair = 0; pair < 5000; ++pair) {
        for (const auto& [name, offset, size] : {std::tuple{"table", 0U, 304U}, {"label", 304U, 16U}}) {
            Event event = trace.from({"xmalloc", name, "main"});
            if (pair % 50 != 0) event.stack = StackId::None;
            trace.allocate(kMebibyte + pair * 320 + offset, size, event);
        }
    }
    trace.close();
}

TEST_F(Window, ASiteIsLitByItsShareAndBlocksWithNoStackTakeTheLikeliestSite) {
    analysis::TraceBuilder trace;
    writeSampledPairs(trace);
    open({{trace.path, {}, StreamId::None, {"xmalloc"}}});
    for (const int row : {0, 1}) {
        clickRow("sites", row);
        for (const double offset : {200'000, 450'000, 700'000}) {
            EXPECT_NEAR(lightAt(9000, offset), row == 0 ? 0.95 : 0.1, 0.08) << row << " " << offset;
        }
    }
    press(Qt::Key_Escape);
    press(Qt::Key_7);
    EXPECT_EQ(colourAt(9000, 450'000), session_->theme().hues[0]);
    EXPECT_SHOWS(map().sharpPicture()->legend[0].name, "table");
    EXPECT_EQ(map().sharpPicture()->legendTitle(), "likeliest site");
}

TEST_F(Window, TheListSuitsTheVerdictUntilOneIsChosen) {
    TraceWriter trace(scratch_ / "live.heapscape", Overwrite::No, TraceWriter::Mode::Live);
    StreamWriter stream({.id = StreamId{1}, .pid = 7}, trace);
    constexpr uint64_t kPages = 8192;
    for (uint64_t page = 1; page <= kPages; ++page)
        stream.add({.size = Bytes{64}, .returned = Address{page << 12}});
    stream.flush();
    trace.commit();
    open({{scratch_ / "live.heapscape"}});
    EXPECT_EQ(the<QComboBox>("measure").currentText(), "Live at the cursor");

    stream.add(Note{.time = milliseconds(10)});
    trace.addPageSample(StreamId{1},
                        {{stream.nextEvent(), stream.nextEvent(), milliseconds(10), Bytes{kPages << 12}},
                         {},
                         {analysis::rangeAt(4096, kPages << 12)},
                         {}});
    stream.finish(Ending::Exited);
    trace.commit();
    open({{scratch_ / "live.heapscape"}});
    EXPECT_EQ(words("verdictKind"), "fragmentation");
    EXPECT_EQ(the<QComboBox>("measure").currentText(), "Pinned at the cursor");
}

TEST_F(Window, QuittingAsksAboutAProgramThatIsBeingRecorded) {
    for (const bool leaves : {false, true}) {
        const std::string file = scratch_ / (leaves ? "left" : "stopped");
        QTest::keyClicks(&the("command"),
                         QString("sh -c \"echo $$ >%1.new; mv %1.new %1; exec sleep 60\"").arg(file.c_str()));
        QTest::keyClick(&the("command"), Qt::Key_Return);
        waitFor([&] { return std::filesystem::exists(file); });
        const pid_t program = std::stoi(testing::readFile(file));
        EXPECT_FALSE(window_->close());
        EXPECT_EQ(kill(program, 0), 0);
        QTest::mouseClick(&the(leaves ? "quitAndLeave" : "quitAndStop"), Qt::LeftButton);
        waitFor([&] { return !window_->isVisible(); });
        window_.reset();
        if (leaves) {
            EXPECT_EQ(kill(program, SIGTERM), 0);
        }
        waitFor([&] { return kill(program, 0) != 0; });
        session_->close();
        showWindow();
    }
}

TEST_F(Window, TheUsualKeysWorkAndTheFocusShows) {
    open({{story_}});
    press(Qt::Key_Home);
    EXPECT_EQ(session_->cursor(), 0);
    press(Qt::Key_Right);
    EXPECT_NEAR(session_->cursor(), kStoryEvents / 100.0, 1);
    press(Qt::Key_End);
    press(Qt::Key_Down);
    press(Qt::Key_Down);
    EXPECT_SHOWS(words("filter"), "0x103");
    press(Qt::Key_W);
    const double from = session_->view().from;
    press(Qt::Key_Left, Qt::ShiftModifier);
    EXPECT_LT(session_->view().from, from);

    EXPECT_FALSE(the("focusRing").isVisible());
    press(Qt::Key_Tab);
    const QWidget* focus = QApplication::focusWidget();
    EXPECT_EQ(window_->grab().toImage().pixelColor(focus->mapTo(&*window_, QPoint(1, 1))),
              session_->theme().accent);

    QMenu* file = the<QMenuBar>("menus").actions().front()->menu();
    for (const auto& [key, modifiers] :
         {std::pair{Qt::Key_F, Qt::AltModifier}, {Qt::Key_F10, Qt::NoModifier}}) {
        window_->activateWindow();
        ASSERT_TRUE(QTest::qWaitForWindowActive(&*window_, 60'000));
        press(key, modifiers);
        EXPECT_TRUE(file->isVisible()) << key;
        file->close();
        settle();
    }
}

}  // namespace
}  // namespace heapscape::viewer
