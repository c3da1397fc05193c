// A long trace shows its totals, and then its map, while it is being indexed.
#include "tests/viewer/window.h"

namespace heapscape::viewer {
namespace {

TEST_F(Window, ALongTraceFillsInAsItIsIndexed) {
    const std::string path = scratch_ / "long.heapscape";
    const size_t blocks = testing::writeRandomHeap(path, 1'200'000, 1).size();
    std::vector<QString> totals;
    std::vector<QImage> maps;
    session_->watch(&*window_, kLoading, [&] {
        if (!session_->loading()) return;
        EXPECT_TRUE(the("loading").isVisible() && !the("start").isVisible());
        totals.push_back(words("recordedTotals"));
        window_->grab();  // lays the page out
        if (session_->loading()->map) maps.push_back(the("mapSoFar").grab().toImage());
    });
    open({{path}});
    ASSERT_EQ(totals.size(), 2U);
    EXPECT_SHOWS(totals[0], "1,200,000 events");
    EXPECT_SHOWS(totals[0], QLocale(QLocale::English).toString(qulonglong{blocks}) + " allocations");
    ASSERT_EQ(maps.size(), 1U);
    const auto coloursAt = [&](double across) {
        std::set<QRgb> colours;
        const auto x = static_cast<int>(std::lerp(kGutter, maps[0].width() - kRightMargin, across));
        for (int y = 0; y < maps[0].height() / 3; ++y)
            colours.insert(maps[0].pixel(x, y + maps[0].height() * 11 / 20));
        return colours.size();
    };
    EXPECT_GT(coloursAt(0.8), 10U);
    EXPECT_LE(coloursAt(0.95), 3U);
    EXPECT_TRUE(map().isVisible() && !the("loading").isVisible() && !the("start").isVisible());
}

TEST_F(Window, CancellingTheIndexingReturnsToTheStartPage) {
    const std::string path = scratch_ / "long.heapscape";
    testing::writeRandomHeap(path, 1'000'000, 1);
    bool cancelled = false;
    session_->watch(&*window_, kLoading, [&] {
        if (session_->loading() && !std::exchange(cancelled, true)) session_->activity().cancelAll();
    });
    open({{path}});
    EXPECT_TRUE(cancelled && session_->traces().empty());
    EXPECT_TRUE(the("start").isVisible() && !the("loading").isVisible());
}

}  // namespace
}  // namespace heapscape::viewer
