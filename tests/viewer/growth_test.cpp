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
    const QColor smallest = chart.series.back().colour;
    session_->setCursor(LeakyService::after(32));
    settle();
    for (int row = 0; row < the<Table>("sites").topLevelItemCount(); ++row) {
        if (the<Table>("sites").topLevelItem(row)->text(0).contains("warm_up")) clickRow("sites", row);
    }
    ASSERT_EQ(chart.series.size(), 1U);
    EXPECT_EQ(chart.series[0].colour, smallest);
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
    EXPECT_SHOWS(the<Table>("arenas").topLevelItem(0)->text(1), "≈");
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

// Too many events to replay. `leak` gains 1 KiB in each step, and `fade` has 1 MiB for the first half.
TEST(SiteCourse, ALongStretchIsChartedFromItsCheckpoints) {
    constexpr uint64_t kSteps = 260;
    constexpr uint64_t kEventsInStep = 100'001;
    analysis::TraceBuilder trace;
    const Event churn = trace.from({"churn", "main"});
    trace.allocate(kMebibyte, kMebibyte, trace.from({"fade", "main"}));
    EventNumber faded{};
    std::vector<EventNumber> leaks;
    for (uint64_t step = 0; step < kSteps; ++step) {
        leaks.push_back(trace.stream().nextEvent());
        trace.allocate(4 * kMebibyte + (step << 10), 1 << 10, trace.from({"leak", "main"}));
        for (uint64_t pair = 0; pair < kEventsInStep / 2; ++pair) {
            trace.allocate(4096, 16, churn);
            trace.release(4096);
        }
        if (step != kSteps / 2) continue;
        faded = trace.stream().nextEvent();
        trace.release(kMebibyte);
    }
    setenv("XDG_CACHE_HOME", trace.scratch.path().c_str(), 1);
    const analysis::Heap heap = trace.closeAndOpen();
    const analysis::Sites sites(heap);
    std::vector<Instant> instants;
    for (uint64_t point = 0; point <= 400; ++point)
        instants.push_back(heap.atEvent(EventNumber{heap.summary().events() * point / 400}));
    const analysis::SiteCourse course = courseOf(sites, instants, {}, analysis::kQuiet);

    ASSERT_GE(course.instants.size(), 8U);
    ASSERT_LT(course.instants.size(), 40U);
    EXPECT_TRUE(std::ranges::is_sorted(course.instants));
    EXPECT_EQ(course.instants.back(), instants.back());
    std::map<std::string, analysis::SiteCourse::Amounts> amounts;
    for (const auto& [holder, each] : course.holders) amounts[sites.lineOf(holder.site).function] = each;
    for (size_t point = 0; point < course.instants.size(); ++point) {
        const EventNumber event = course.instants[point].event;
        EXPECT_EQ(amounts["leak"].at(point), 1024 * (std::ranges::lower_bound(leaks, event) - leaks.begin()));
        EXPECT_EQ(amounts["fade"].at(point), raw(event) != 0 && event <= faded ? kMebibyte : 0);
        EXPECT_EQ(course.live.at(point), heap.census(course.instants[point], analysis::kQuiet)->live);
    }
}

TEST_F(Window, ANarrowLegendNamesALargeBandThatIsGoneAtTheCursor) {
    Plot plot{"by site", "", {}};
    plot.series.push_back({"a small site", Qt::red, Series::Style::Band, {{0, 1000}, {9, 1000}}});
    plot.series.push_back({"a large site", Qt::blue, Series::Style::Band, {{0, 1e6}, {9, 0}}});
    const std::vector<std::optional<PlotValue>> values = {PlotValue{1000}, PlotValue{0}};
    EXPECT_EQ(legendOf(plot, values, 170).front().name, "a large site 0 B");
}

TEST_F(Window, ANarrowLegendKeepsTheLargestValues) {
    const LeakyService service;
    window_->resize(840, 720);
    open({{service.path}});
    EXPECT_EQ(legend("split0"), "live 64.0 MiB;outside malloc 64.0 MiB;+3;");
}

}  // namespace
}  // namespace heapscape::viewer
