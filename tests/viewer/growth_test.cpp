// What grew: stretches of time, the chart of sites, and figures that agree.
#include "tests/viewer/service.h"

namespace heapscape::viewer {
namespace {

TEST_F(Window, DraggingOnAnyPlotListsTheSitesThatGainedAndLost) {
    const LeakyService service;
    open({{service.path}});
    for (const char* plot : {"split0", "sitePlot0", "arenaPlot0"}) {
        if (!the(plot).isVisible()) click(the("sitePlot0Switch"));
        drag(the(plot), {at(LeakyService::after(16), 0).x(), 40}, {at(LeakyService::after(40), 0).x(), 40});
        const Table& sites = the<Table>("sites");
        ASSERT_EQ(sites.topLevelItemCount(), 3) << table("sites").toStdString();
        // A pixel is three events wide.
        for (const auto& [name, change] : {std::pair{"put", 24.0}, {"[mappings]", 24.0}, {"warm_up", -1.5}}) {
            const QString shown = sites.findItems(name, Qt::MatchContains).at(0)->text(1);
            EXPECT_NEAR(shown.section(' ', 0, 0).remove("≈").replace("−", "-").toDouble(), change, 0.15)
                << name;
        }
        EXPECT_SHOWS(sites.topLevelItem(2)->text(0), "warm_up");
        press(Qt::Key_Escape);
    }
}

TEST_F(Window, TheChartStacksTheSitesAndAChosenOneHasItsOwnCurve) {
    const LeakyService service;
    open({{service.path}});
    const Plot& chart = the<PlotView>("sitePlot0").plot();
    ASSERT_EQ(chart.series.size(), 3U);
    EXPECT_EQ(chart.highest, 128.0 * kMebibyte);
    EXPECT_SHOWS(legend("sitePlot0"), "put");
    session_->setCursor(LeakyService::after(32));
    settle();
    for (int row = 0; row < the<Table>("sites").topLevelItemCount(); ++row) {
        if (the<Table>("sites").topLevelItem(row)->text(0).contains("warm_up")) clickRow("sites", row);
    }
    ASSERT_EQ(chart.series.size(), 1U);
    EXPECT_SHOWS(legend("sitePlot0"), " 2.00 MiB;");
    EXPECT_NEAR(chart.series[0].valueAt(LeakyService::after(16) - 10).value(), 3.0 * kMebibyte, 1);
}

TEST_F(Window, LiveBytesAgreeEverywhereBetweenTwoSamples) {
    const LeakyService service;
    open({{service.path}});
    session_->setCursor(LeakyService::after(20));
    settle();
    EXPECT_SHOWS(legend("split0"), "live 22.8 MiB;");
    EXPECT_SHOWS(legend("split0"), "outside malloc ≈");
    EXPECT_SHOWS(words("siteSummary"), ", 22.8 MiB.");
    EXPECT_SHOWS(table("arenas"), "\t22.8 MiB\t");
}

TEST_F(Window, ZoomedPlotsMatchANaiveCountAtEveryEvent) {
    const auto blocks = testing::writeRandomHeap(scratch_ / "random.heapscape", 8000, 3);
    open({{scratch_ / "random.heapscape"}});
    session_->setView({map::Across::Events, 5000, 5200, 0, session_->whole().high}, Motion::Jump);
    settle();
    for (uint64_t event = 5001; event <= 5200; ++event) {
        double live = 0;
        for (const auto& block : blocks) live += block.liveAt(event) ? static_cast<double>(block.size) : 0;
        for (const char* plot : {"split0", "sitePlot0"})
            ASSERT_NEAR(the<PlotView>(plot).plot().series.at(0).valueAt(static_cast<double>(event)).value(),
                        live, 1)
                << plot << event;
    }
}

TEST_F(Window, ANarrowLegendKeepsTheLargestValues) {
    const LeakyService service;
    window_->resize(840, 720);
    open({{service.path}});
    EXPECT_EQ(legend("split0"), "live 64.0 MiB;outside malloc 64.0 MiB;+3;");
}

}  // namespace
}  // namespace heapscape::viewer
