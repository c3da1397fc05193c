// The window: it puts the panels together, and turns menus and keys into changes of the session.
#pragma once

#include <QMainWindow>

#include "viewer/ui/findings.h"
#include "viewer/ui/runner.h"

class QSettings;

namespace heapscape::viewer {

class StartPage;

class MainWindow : public QMainWindow {
public:
    // `heapscape` is the command's path. With `settings` the window remembers its layout, its theme and the
    // recent traces. Both the session and the settings must outlive it.
    MainWindow(Session& session, const QString& heapscape, QSettings* settings = nullptr);
    ~MainWindow() override;

protected:
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;
    void closeEvent(QCloseEvent* event) override;

private:
    void addCentre();
    void addDocks();
    void arrangeDocks(size_t traces);
    void addFileMenu(QMenu& menu);
    void addViewMenu(QMenu& menu);
    void addGoMenu(QMenu& menu);
    void addCompareMenu(QMenu& menu);
    void askForAllocator();
    void addChoosers(QToolBar& tools);
    QAction* addCommand(QMenu* menu, const QString& name, const QList<QKeySequence>& keys,
                        std::function<void()> act);
    void showKeys();
    void openFiles(const QStringList& paths);
    void browse(bool toCompare);
    void showTraces();
    void applyTheme();

    Session& session_;
    QSettings* settings_;
    Findings findings_;
    Runner runner_;
    StartPage* start_ = nullptr;
    QWidget* columns_ = nullptr;
    std::vector<QDockWidget*> docks_;  // the comparison and the sites come last
    std::vector<QAction*> commands_;
    size_t tracesShown_ = SIZE_MAX;
    QByteArray dockLayout_;  // for one trace, while the start page or a comparison has the window
};

}  // namespace heapscape::viewer
