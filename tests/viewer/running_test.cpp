// The start page's list of processes. Only processes that a test has started are ever chosen.
#include <sys/ptrace.h>

#include <QLineEdit>
#include <csignal>

#include "tests/viewer/window.h"
#include "viewer/ui/process_list.h"

namespace heapscape::viewer {
namespace {

class Running : public Window {
protected:
    // Holds 40 MB, and is known by a word among its arguments.
    const QString word_ = QString("marker-%1").arg(getpid());
    static constexpr const char* kScript =
        "$| = 1; @a = map { 'x' x 4000 } 1..10000; print 'ready'; while (1) { $b = 'y' x ++$n; undef $b; "
        "select(undef, undef, undef, 0.01) }";
    testing::Process process_{{"perl", "-e", kScript, "--", word_.toStdString(), "--password=hunter2"}};

    void chooseIt() {
        waitFor([&] { return process_.outputSoFar() == "ready" && table("running").contains(word_); });
        EXPECT_FALSE(the("inspect").isEnabled());
        the<QLineEdit>("processFilter").setText(word_ + " " + QString::number(process_.pid()));
        ASSERT_EQ(the<Table>("running").topLevelItemCount(), 1);
    }
};

TEST_F(Running, TheListHasTheLargestFirstAndNoSecrets) {
    chooseIt();
    const std::vector<RunningProcess> all = listRunningProcesses();
    EXPECT_TRUE(std::ranges::is_sorted(all, std::greater(), &RunningProcess::anonymous));
    const auto ours = std::ranges::find(all, process_.pid(), &RunningProcess::pid);
    ASSERT_NE(ours, all.end());
    EXPECT_GT(ours->anonymous, Bytes{40'000'000});
    EXPECT_EQ(ours->name, "perl");
    EXPECT_SHOWS(table("running"), "--password=***");
    EXPECT_TRUE(runningSheet(all, word_ + " no-such-word").rows.empty());
}

TEST_F(Running, InspectingOneOpensItsHeap) {
    chooseIt();
    click(the("inspect"));
    waitFor([&] { return window_->windowTitle().startsWith("perl"); });
    EXPECT_EQ(kill(process_.pid(), 0), 0);
}

TEST_F(Running, ARefusalIsShownInPlace) {
    chooseIt();
    ASSERT_EQ(ptrace(PTRACE_SEIZE, process_.pid(), 0, 0), 0);
    click(the("inspect"));
    waitFor([&] { return !words("message").isEmpty(); });
    EXPECT_SHOWS(words("message"), QString("process %1 (perl)").arg(process_.pid()));
    EXPECT_TRUE(the("start").isVisible());
}

TEST_F(Running, OneThatEndsIsNoLongerChosen) {
    chooseIt();
    ASSERT_TRUE(the("inspect").isEnabled());
    kill(process_.pid(), SIGKILL);
    waitFor([&] { return !the("inspect").isEnabled(); });
}

}  // namespace
}  // namespace heapscape::viewer
