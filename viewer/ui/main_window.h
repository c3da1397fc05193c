// The window: it puts the panels together, and turns menus and keys into changes of the session.
#pragma once

#include <QMainWindow>

#include "viewer/ui/courses.h"
#include "viewer/ui/findings.h"
#include "viewer/ui/runner.h"
#include "viewer/ui/saving.h"

class QSettings;

namespace heapscape::viewer {

class StartPage;

class MainWindow : public QMainWindow {
public:
    // The size at which it opens, if the screen has the room.
    static constexpr QSize kUsualSize{1440, 900};

    // `heapscape` is the command's path. With `settings` the window remembers its layout, its theme and the
    // recent traces. Both the session and the settings must outlive it.
    MainWindow(Session& session, const QString& heapscape, QSettings* settings = nullptr);
    ~MainWindow() override;

protected:
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void closeEvent(QCloseEvent* event) override;

private:
    enum Dock : uint8_t {
        kArenas,
        kProcesses,
        kHolders,
        kPages,
        kHistograms,
        kSource,
        kComparison,
        kContest,
        kAdvice,
        kSites,
        kDockCount
    };

    // main_window.cpp
    void addCentre();
    void addDocks();
    void arrangeDocks(size_t traces);
    void showResults();
    void showTraces();
    void rememberRecent(const QString& path);
    void applyTheme();
    void openFiles(const QStringList& paths);
    void askBeforeQuitting();

    // main_menus.cpp
    QToolBar* makeTools();
    void addFileMenu(QMenu& menu);
    void addViewMenu(QMenu& menu);
    void addGoMenu(QMenu& menu);
    void addCompareMenu(QMenu& menu);
    void addChoosers(QToolBar& tools);
    QAction* addCommand(QMenu* menu, const QString& name, const QList<QKeySequence>& keys,
                        std::function<void()> act);
    void ask(const QString& id, const QString& title, const QString& question, const QString& proposal,
             std::function<void(const QString&)> act);
    void askWhereToSave(Saver::What what);
    void browse(bool toCompare);
    void showKeys();

    Session& session_;
    QSettings* settings_;
    Findings findings_;
    Courses courses_;
    Replays replays_;
    Saver saver_;
    Runner runner_;
    StartPage* start_ = nullptr;
    QWidget* columns_ = nullptr;
    std::array<QDockWidget*, kDockCount> docks_{};
    std::vector<QAction*> commands_;
    size_t tracesShown_ = SIZE_MAX;
    std::string pathShown_;
    const void* adviceShown_ = nullptr;
    bool mayQuit_ = false;   // although a program is being recorded
    QByteArray dockLayout_;  // for one trace, while the start page or a comparison has the window
};

}  // namespace heapscape::viewer
