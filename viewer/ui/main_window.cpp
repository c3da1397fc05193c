#include "viewer/ui/main_window.h"

#include <QApplication>
#include <QBoxLayout>
#include <QDockWidget>
#include <QDropEvent>
#include <QFileInfo>
#include <QMessageBox>
#include <QMimeData>
#include <QPushButton>
#include <QScreen>
#include <QSettings>
#include <QTabBar>
#include <QToolBar>

#include "analysis/sites/holder_tree.h"
#include "viewer/paint/labels.h"
#include "viewer/ui/bars.h"
#include "viewer/ui/focus_ring.h"
#include "viewer/ui/loading_page.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/start_page.h"

namespace heapscape::viewer {
namespace {

constexpr int kDockWidth = 440;
constexpr int kDockHeight = 215;
constexpr int kLowWindow = 520;
constexpr int kLayoutVersion = 3;
constexpr QSize kLeastSize{480, 300};
constexpr QSize kRoomForFrame{8, 36};  // the window manager's
constexpr qsizetype kMostRecent = 8;

// A dock behind another tab is moved out of the window.
bool isInFront(const QDockWidget& dock) {
    return dock.isVisible() && dock.geometry().right() >= 0;
}

QPalette paletteOf(const Theme& theme) {
    QPalette palette(blend(theme.window, theme.grid, 0.45), theme.window);
    for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText,
                            QPalette::HighlightedText}) {
        palette.setColor(role, theme.text);
        palette.setColor(QPalette::Disabled, role, blend(theme.window, theme.muted, 0.7));
    }
    palette.setColor(QPalette::Base, theme.plot);
    palette.setColor(QPalette::AlternateBase, blend(theme.plot, theme.window, 0.6));
    palette.setColor(QPalette::ToolTipBase, theme.window);
    palette.setColor(QPalette::PlaceholderText, theme.muted);
    palette.setColor(QPalette::Highlight, blend(theme.plot, theme.accent, 0.35));
    palette.setColor(QPalette::Link, theme.accent);
    return palette;
}

}  // namespace

MainWindow::MainWindow(Session& session, const QString& heapscape, QSettings* settings)
    : session_(session),
      settings_(settings),
      findings_(session),
      courses_(session),
      replays_(session),
      saver_(session, replays_),
      runner_(session, heapscape) {
    QApplication::setStyle("Fusion");
    setAcceptDrops(true);
    setAnimated(false);
    setDockOptions(AllowTabbedDocks | GroupedDragging);
    setMinimumSize(kLeastSize);
    resize(kUsualSize);
    addCentre();
    addDocks();
    fillStatusBar(*statusBar(), session, findings_, runner_);
    setMenuWidget(new QWidget);
    auto* top = new QVBoxLayout(menuWidget());
    top->setContentsMargins(0, 0, 0, 0);
    top->setSpacing(0);
    top->addWidget(makeTools());
    top->addWidget(makeBanner(session, findings_, replays_));
    new FocusRing(*this);

    if (settings_ != nullptr) {
        restoreGeometry(settings_->value("geometry").toByteArray());
        dockLayout_ = settings_->value("docks").toByteArray();
    }
    if (!isMaximized()) resize(size().boundedTo(screen()->availableSize() - kRoomForFrame));
    replays_.watch([this] { showResults(); });
    session.watch(this, kTraces, [this] { showTraces(); });
    session.watch(this, kLook, [this] { applyTheme(); });
    showTraces();
    applyTheme();
}

// The panels refer to members, which would otherwise go first.
MainWindow::~MainWindow() {
    qDeleteAll(docks_);
    delete centralWidget();
    delete menuWidget();
}

void MainWindow::addCentre() {
    start_ = new StartPage(
        runner_, [this] { browse(false); }, [this](const QString& path) { openFiles({path}); });
    columns_ = new QWidget;
    auto* sideBySide = new QHBoxLayout(columns_);
    sideBySide->setContentsMargins(0, 0, 0, 0);
    sideBySide->setSpacing(0);
    for (size_t trace = 0; trace < 2; ++trace)
        sideBySide->addWidget(makeTraceColumn(session_, findings_, courses_, trace), 1);
    setCentralWidget(new QWidget);
    auto* layout = new QVBoxLayout(centralWidget());
    layout->setContentsMargins(0, 0, 0, 0);
    layout->setSpacing(0);
    layout->addWidget(makeNotices(session_));
    layout->addWidget(start_, 1);
    layout->addWidget(makeLoadingPage(session_, *start_), 1);
    layout->addWidget(columns_, 1);
    addFirstHint(*findChild<QWidget*>("map0"), session_, settings_);
}

void MainWindow::addDocks() {
    const auto add = [this](Dock place, const QString& name, QWidget* panel) {
        auto* dock = docks_.at(place) = new QDockWidget(name);
        dock->setObjectName(name);
        dock->setWidget(panel);
        // Its tab says the same, and can be dragged too.
        if (place != kSites) {
            dock->setTitleBarWidget(new QWidget);
            (new QHBoxLayout(dock->titleBarWidget()))->setContentsMargins(0, 0, 0, 0);
        }
        addDockWidget(Qt::RightDockWidgetArea, dock);
    };
    add(kArenas, "Arenas", makeArenaTable(session_, findings_));
    add(kProcesses, "Processes", makeProcessTable(session_, findings_));
    add(kHolders, "Holders", makeHoldersPanel(session_));
    add(kPages, "Pages", makePageGrid(session_));
    add(kHistograms, "Histograms", makeHistograms(session_, findings_));
    add(kSource, "Source", makeSourcePanel(session_, findings_, replays_));
    add(kComparison, "Comparison", makeComparisonPanel(session_, findings_, replays_));
    add(kContest, "Allocators", makeContestPanel(session_, replays_));
    add(kAdvice, "Advice", makeAdvicePanel(session_, replays_));
    add(kSites, "Who holds the memory", makeSitesPanel(session_, findings_, courses_));
    setTabPosition(Qt::AllDockWidgetAreas, QTabWidget::North);
    // The source comes to the front with a site, and makes way again for the panel that it covered.
    session_.watch(
        this, kFilter,
        [this, chosen = std::optional<analysis::SiteId>(), covered = docks_[kArenas]]() mutable {
            if (std::exchange(chosen, session_.filter().site) == session_.filter().site) return;
            // A kind of block has no source.
            if (chosen && isInFront(*docks_[kHolders]) && session_.map().sites().lineOf(*chosen).line == 0)
                return;
            QDockWidget* source = docks_[kSource];
            for (QDockWidget* other : tabifiedDockWidgets(source)) {
                if (isInFront(*other)) covered = other;
            }
            if (chosen) source->show();
            if (chosen || isInFront(*source)) (chosen ? source : covered)->raise();
        });
}

// One trace has its panels at its side. Two need the width, so theirs go underneath.
void MainWindow::arrangeDocks(size_t traces) {
    if (tracesShown_ == 1) dockLayout_ = saveState(kLayoutVersion);
    tracesShown_ = traces;
    QDockWidget* first = docks_.front();
    QDockWidget* sites = docks_[kSites];
    docks_[kComparison]->toggleViewAction()->setVisible(traces == 2);
    for (QDockWidget* dock : docks_) removeDockWidget(dock);
    if (traces == 0) return;
    const Qt::DockWidgetArea side = traces == 1 ? Qt::RightDockWidgetArea : Qt::BottomDockWidgetArea;
    addDockWidget(side, first);
    // In a low window, all share one place.
    const bool isLow = height() < kLowWindow;
    if (!isLow) addDockWidget(side, sites);
    for (QDockWidget* dock : docks_) {
        if (dock != first && (dock != sites || isLow)) tabifyDockWidget(first, dock);
        dock->setVisible(dock != docks_[kContest] && dock != docks_[kAdvice] &&
                         (dock != docks_[kComparison] || traces == 2));
    }
    docks_[traces == 2 ? kComparison : isLow ? kSites : kArenas]->raise();
    for (QTabBar* tabs : findChildren<QTabBar*>(Qt::FindDirectChildrenOnly)) {
        tabs->setElideMode(Qt::ElideNone);
        tabs->setUsesScrollButtons(true);
    }
    if (traces == 1) {
        resizeDocks({sites}, {std::min(kDockWidth, width() * 2 / 5)}, Qt::Horizontal);
        resizeDocks({first, sites}, {height() * 2 / 5, height() * 3 / 5}, Qt::Vertical);
        restoreState(dockLayout_, kLayoutVersion);
    } else {
        resizeDocks({sites}, {std::max(kDockHeight, height() / 4)}, Qt::Vertical);
        resizeDocks({docks_[kComparison], sites}, {width() * 3 / 4, width() / 4}, Qt::Horizontal);
    }
}

// A panel of replays is there while it has something to show, and comes to the front as it appears.
void MainWindow::showResults() {
    const bool isNewAdvice = std::exchange(adviceShown_, replays_.advice()) != replays_.advice();
    for (const auto& [dock, hasResults] : {std::pair{docks_[kContest], replays_.contest() != nullptr},
                                           {docks_[kAdvice], replays_.advice() != nullptr}}) {
        const bool appears =
            hasResults &&
            (dock == docks_[kAdvice] ? isNewAdvice : dock->isHidden() && replays_.contest()->rows.size() > 2);
        dock->toggleViewAction()->setVisible(hasResults);
        dock->setVisible(hasResults);
        if (appears) dock->raise();
    }
}

void MainWindow::openFiles(const QStringList& paths) {
    if (paths.size() > 2) return session_.setMessage("The window shows one trace, or two side by side.");
    std::vector<TraceSource> sources;
    for (const QString& path : paths) sources.push_back({QFile::encodeName(path).toStdString()});
    if (!sources.empty()) session_.open(sources);
}

void MainWindow::showTraces() {
    const std::vector<Trace>& traces = session_.traces();
    start_->setVisible(traces.empty());
    columns_->setVisible(!traces.empty());
    if (traces.size() != tracesShown_) {
        arrangeDocks(traces.size());
        findChild<QWidget*>(traces.empty() ? "open" : "map0")->setFocus();
    }
    showResults();
    const std::string path = traces.empty() ? "" : traces.front().source.path;
    const bool isScanned = !traces.empty() && analysis::hasPointerScan(session_.map().heap());
    if (docks_[kHolders]->toggleViewAction()->isVisible() != isScanned || !isScanned || pathShown_ != path)
        docks_[kHolders]->setVisible(isScanned);
    docks_[kHolders]->toggleViewAction()->setVisible(isScanned);
    if (std::exchange(pathShown_, path) != path && traces.size() == 1) {
        if (isScanned) docks_[kHolders]->raise();
        const std::vector<StreamInfo>& streams = session_.map().heap().reader().streams();
        const auto isOther = [&](const StreamInfo& stream) { return stream.pid != streams.front().pid; };
        if (std::ranges::any_of(streams, isOther)) docks_[kProcesses]->raise();
    }
    setWindowTitle(traces.empty() ? "Heapscape" : titleOf(session_.map()) + " – Heapscape");
    rememberRecent(QFile::decodeName(path.c_str()));
}

void MainWindow::rememberRecent(const QString& path) {
    QStringList recent = settings_ == nullptr ? QStringList() : settings_->value("recent").toStringList();
    if (!path.isEmpty()) recent.prepend(QFileInfo(path).absoluteFilePath());
    recent.removeDuplicates();
    recent = recent.mid(0, kMostRecent);
    if (settings_ != nullptr) settings_->setValue("recent", recent);
    start_->setRecent(recent);
}

void MainWindow::applyTheme() {
    const QPalette wanted = paletteOf(session_.theme());
    if (wanted != QApplication::palette()) QApplication::setPalette(wanted);
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    if (event->mimeData()->hasUrls()) event->acceptProposedAction();
}

void MainWindow::dropEvent(QDropEvent* event) {
    QStringList paths;
    for (const QUrl& url : event->mimeData()->urls()) {
        if (url.isLocalFile()) paths << url.toLocalFile();
    }
    openFiles(paths);
}

void MainWindow::closeEvent(QCloseEvent* event) {
    if (settings_ != nullptr) {
        settings_->setValue("geometry", saveGeometry());
        settings_->setValue("docks", tracesShown_ == 1 ? saveState(kLayoutVersion) : dockLayout_);
        settings_->setValue("theme", session_.theme().dark ? "dark" : "light");
    }
    if (mayQuit_ || runner_.task().isEmpty()) return;
    event->ignore();
    askBeforeQuitting();
}

void MainWindow::askBeforeQuitting() {
    auto* box = new QMessageBox(QMessageBox::Question, "Quit", runner_.task() + " is still under way.",
                                QMessageBox::Cancel, this);
    box->setObjectName("quitDialog");
    box->setAttribute(Qt::WA_DeleteOnClose);
    box->setTextFormat(Qt::PlainText);
    box->setInformativeText("Either way, the trace is kept in the list of recent ones.");
    box->setDefaultButton(QMessageBox::Cancel);
    for (const bool stops : {false, true}) {
        const char* const stop = runner_.ownsProgram() ? "Stop the program" : "Stop, and spare the process";
        QPushButton* button = box->addButton(stops ? stop : "Leave it running",
                                             stops ? QMessageBox::DestructiveRole : QMessageBox::AcceptRole);
        button->setObjectName(stops ? "quitAndStop" : "quitAndLeave");
        connect(button, &QPushButton::clicked, this, [this, stops] {
            stops ? runner_.stop() : runner_.letGo();
            rememberRecent(runner_.recording());
            mayQuit_ = true;
            QMetaObject::invokeMethod(
                this, [this] { close(); }, Qt::QueuedConnection);
        });
    }
    box->open();
}

}  // namespace heapscape::viewer
