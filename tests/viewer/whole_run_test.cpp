// The plots of a rolling window's whole run.
#include "formats/history.h"
#include "tests/viewer/service.h"
#include "viewer/paint/whole_run_plots.h"

namespace heapscape::viewer {
namespace {

TEST_F(Window, TheWholeRunIsPlottedOnlyWithAHistory) {
    const LeakyService service;
    open({{service.path}});
    EXPECT_FALSE(the("wholeRun0").isVisible());
    session_->close();

    const LeakyService longer;
    const Bytes peak{900 * kMebibyte};
    HistoryPoint point{.live = Bytes{kMebibyte}, .blocks = 1, .peak = {peak, {}}};
    point.split = HistoryPoint::Split{.total = point.live, .live = point.live};
    point.sources = {{FrameId{2}, StackId{3}, point.live, 1}};
    TraceWriter file = TraceWriter::amend(longer.path);
    file.changeHistory(StreamId{1}, {{point}, {}});
    file.close();
    open({{longer.path}});
    EXPECT_TRUE(the("wholeRun0").isVisible());

    const WholeRunPlots run(session_->map().sites(), session_->theme());
    ASSERT_EQ(run.plots().size(), 2U);
    const Plot& split = run.plots()[0];
    EXPECT_EQ(split.highest, analysis::real(peak));
    EXPECT_EQ(split.series.at(0).points.front().y(), 1.0 * kMebibyte);
    EXPECT_EQ(split.series.at(0).points.back().y(), 64.0 * kMebibyte);
    EXPECT_EQ(run.plots()[1].series.at(0).name, "warm_up:2");
}

}  // namespace
}  // namespace heapscape::viewer
