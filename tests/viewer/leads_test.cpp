// From the verdict to the line: findings, processes, arenas, callers, instants and the editor.
#include <QComboBox>
#include <QHeaderView>
#include <QPlainTextEdit>
#include <QTabWidget>

#include "tests/viewer/service.h"
#include "viewer/paint/labels.h"
#include "viewer/ui/editor.h"
#include "viewer/ui/plain_words.h"

namespace heapscape::viewer {
namespace {

int rowWith(const Table& table, const QString& text) {
    return table.indexOfTopLevelItem(table.findItems(text, Qt::MatchContains).value(0));
}

TEST_F(Window, ClickingAFindingShowsItsBlocksOrItsMappings) {
    const LeakyService service;
    open({{service.path}});
    ASSERT_EQ(the<Table>("findings").topLevelItemCount(), 2) << words("verdict").toStdString();
    press(Qt::Key_Home);
    clickRow("findings", rowWith(the<Table>("findings"), "Live data"));
    EXPECT_SHOWS(words("verdict"), "What to do:");
    EXPECT_SHOWS(words("cursor"), "2,176");
    EXPECT_EQ(the<QComboBox>("measure").currentText(), "Gained and lost");
    EXPECT_SHOWS(words("filter"), "put");
    EXPECT_GT(lightAt(LeakyService::after(60), 30.0 * kMebibyte), 0.95);
    EXPECT_TRUE(isInFront("source"));
    EXPECT_SHOWS(the<QPlainTextEdit>("source").toPlainText(), "from serve");

    clickRow("findings", rowWith(the<Table>("findings"), "mappings"));
    EXPECT_SHOWS(words("verdict"), "munmap");
    EXPECT_SHOWS(table("sites"), "\t64.0 MiB\t64.0 MiB\n");
    ASSERT_TRUE(the("mappings0").isVisible());
    const QImage shown = the("mappings0").grab().toImage();
    int lit = 0;
    for (int y = 0; y < shown.height(); ++y)
        lit += shown.pixelColor(shown.width() - 40, y) == session_->theme().lit;
    EXPECT_GT(lit, shown.height() / 3);
    press(Qt::Key_Escape);
    EXPECT_TRUE(map().isVisible());
}

TEST_F(Window, ALongNameKeepsItsOwnPartInANarrowColumn) {
    const QFontMetricsF metrics(labelFont());
    const QString name = label(SourceLine{LeakyService::kPut, "/src/table.h", 12});
    EXPECT_EQ(fittedName(name, metrics, metrics.horizontalAdvance("…put (table.h:12)") + 1),
              "…put (table.h:12)");
    EXPECT_TRUE(fittedName(name, metrics, 50).startsWith("…put"));
}

TEST_F(Window, NoTextMentionsAnOption) {
    analysis::TraceBuilder trace;
    trace.begin({.pid = 1, .properties = {{property::kWaited, "900000000"}}});
    trace.allocate(kMebibyte, 64);
    trace.idle(milliseconds(1000));
    trace.close();
    open({{trace.path}});
    click(the("allWarnings"));
    EXPECT_SHOWS(words("warnings"), "waited");
    for (const QLabel* each : window_->findChildren<QLabel*>()) {
        EXPECT_FALSE(each->text().contains("--") || each->text().contains("`heapscape"))
            << each->text().toStdString();
    }
    EXPECT_EQ(plainWords(QString("It peaked: add `--at peak` to see it (`record --stacks all` sees more).")),
              "It peaked: go to the peak to see it (recording with every stack sees more).");
    EXPECT_EQ(plainWords(QString("Raise --new-option for a--b.")), "Raise “new-option” for a--b.");
}

TEST_F(Window, AFirstTimeUserIsToldThatTheMapCanBeClicked) {
    QSettings settings((scratch_ / "settings.ini").c_str(), QSettings::IniFormat);
    showWindow(&settings);
    open({{story_}});
    EXPECT_TRUE(the("firstHint").isVisible());
    click(map(), at(kLate, kSparse));
    showWindow(&settings);
    EXPECT_EQ(window_->findChild<QWidget*>("firstHint"), nullptr);
    window_.reset();
}

TEST_F(Window, TheProcessesAreATreeWithSizesVerdictsAndTheTotal) {
    analysis::TraceBuilder trace;
    for (const int64_t pid : {1, 2, 3}) {
        const uint64_t size = static_cast<uint64_t>(pid) * kMebibyte;
        trace.begin({.pid = pid,
                     .command = {pid == 1 ? "/bin/master" : "worker"},
                     .properties = {{property::kParentPid, pid == 1 ? "99" : "1"}}});
        trace.allocate(kMebibyte, size);
        trace.sample({analysis::rangeAt(kMebibyte, size)});
        trace.note({.kind = NoteKind::Proportional, .address = Address{size}, .size = Bytes{size}});
        trace.stream().add(Note{.time = milliseconds(1000)});
    }
    trace.close();
    open({{trace.path}});
    EXPECT_TRUE(isInFront("processes"));
    waitFor([&] { return table("processes").count("healthy") == 3; });
    Table& processes = the<Table>("processes");
    EXPECT_EQ(processes.topLevelItem(0)->text(2), "6.00 MiB");
    const QTreeWidgetItem* master = processes.topLevelItem(0)->child(0);
    EXPECT_EQ(master->text(0), "1 master");
    ASSERT_EQ(master->childCount(), 2);
    EXPECT_EQ(master->child(0)->text(2), "3.00 MiB");
    click(*processes.viewport(), processes.visualItemRect(master).center());
    EXPECT_TRUE(window_->windowTitle().startsWith("master"));
}

TEST_F(Window, ArenasSortByWasteFitTheirPanelAndFilterEverything) {
    open({{story_}});
    Table& arenas = the<Table>("arenas");
    EXPECT_EQ(arenas.topLevelItem(0)->text(0), "arena 0");
    EXPECT_EQ(arenas.topLevelItem(0)->text(4), "worker");
    EXPECT_FALSE(arenas.isColumnHidden(4));
    EXPECT_LE(arenas.header()->length(), arenas.viewport()->width());
    QTest::keyClick(&the("measure"), Qt::Key_Down);
    clickRow("arenas", 1);
    EXPECT_EQ(words("filter"), "Only arena 1");
    EXPECT_EQ(words("siteSummary"), "1,024 blocks, 4.00 MiB.");
    EXPECT_EQ(colourAt(kLate, kDense), session_->theme().lit);
    EXPECT_EQ(legend("sitePlot0"), "load_table:2 4.00 MiB;");

    // The class of 1 KiB is empty by now.
    arenas.topLevelItem(0)->setExpanded(true);
    ASSERT_EQ(arenas.topLevelItem(0)->childCount(), 1);
    click(*arenas.viewport(), arenas.visualItemRect(arenas.topLevelItem(0)->child(0)).center());
    EXPECT_EQ(words("filter"), "Only arena 0 · size class 64 B");
    EXPECT_LT(lightAt(5 * kStoryPages, kSparse), 0.25);
    EXPECT_GT(lightAt(5 * kStoryPages, kSparse), 0.05);
}

TEST_F(Window, CallersAndCalleesOfAFunction) {
    const LeakyService service;
    open({{service.path}});
    the<QTabWidget>("siteViews").setCurrentIndex(2);
    settle();
    Table& calls = the<Table>("calls");
    const QTreeWidgetItem* callers = calls.topLevelItem(0);
    ASSERT_EQ(callers->childCount(), 2);
    EXPECT_EQ(callers->child(0)->text(1), "48.0 MiB");
    EXPECT_EQ(callers->child(1)->text(1), "16.0 MiB");
    click(*calls.viewport(), calls.visualItemRect(callers->child(1)).center());
    EXPECT_SHOWS(table("calls"), "Called by\t\t\nmain");
    EXPECT_SHOWS(table("calls"), "\nrefresh\t16.0 MiB\t512\nCalls\t\t\nshop::cache::Table<…>::put");
}

TEST_F(Window, ItGoesToAnInstantAndLabelsAddresses) {
    open({{story_}});
    for (const auto& [when, shown] : {std::pair{"mark:drain", "5,120"}, {"1,500", "1,500"}}) {
        command("Go to an instant…");
        answer("instantDialog", when);
        EXPECT_SHOWS(words("cursor"), shown);
    }
    command("Go to an instant…");
    answer("instantDialog", "teatime");
    EXPECT_SHOWS(words("message"), "teatime");
    move(map(), {40, at(0, kDense).y()});
    EXPECT_TRUE(map().accessibleDescription().startsWith("address: 0x7f0000"));
}

TEST_F(Window, ALineOpensInTheEditor) {
    const std::string editor = scratch_ / "editor";
    testing::writeFile(editor, "#!/bin/sh\necho \"$@\" >\"$0.new\" && mv \"$0.new\" \"$0.asked\"\n");
    std::filesystem::permissions(editor, std::filesystem::perms::owner_all);
    setenv("VISUAL", editor.c_str(), 1);
    open({{story_}});
    clickRow("sites", 0);
    click(the("edit"));
    waitFor([&] { return std::filesystem::exists(editor + ".asked"); });
    EXPECT_EQ(testing::readFile(editor + ".asked"), "+3 " + story_ + ".c\n");

    QProcessEnvironment environment;
    EXPECT_TRUE(editorCommand("/a.c", 3, environment).isEmpty());
    environment.insert("EDITOR", "code --reuse-window");
    EXPECT_EQ(editorCommand("/a b.c", 3, environment),
              QStringList({"code", "--reuse-window", "-g", "/a b.c:3"}));
    EXPECT_TRUE(editorCommand("-x", 3, environment).back().startsWith('/'));
}

}  // namespace
}  // namespace heapscape::viewer
