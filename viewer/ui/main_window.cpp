#include "viewer/ui/main_window.h"

#include <QApplication>
#include <QBoxLayout>
#include <QComboBox>
#include <QDockWidget>
#include <QDropEvent>
#include <QFileDialog>
#include <QInputDialog>
#include <QMenu>
#include <QMimeData>
#include <QSettings>
#include <QToolBar>
#include <QToolButton>

#include "viewer/paint/labels.h"
#include "viewer/ui/bars.h"
#include "viewer/ui/loading_page.h"
#include "viewer/ui/panels.h"
#include "viewer/ui/start_page.h"
#include "viewer/ui/table.h"
#include "viewer/ui/trace_column.h"

namespace heapscape::viewer {
namespace {

constexpr int kDockWidth = 400;
constexpr qsizetype kMostRecent = 8;
constexpr std::array<const char*, map::kColouringNames.size()> kColouringTitles = {
    "fullness", "residency", "arena", "thread", "size class", "age", "site"};
constexpr std::array<std::pair<const char*, const char*>, 9> kGestures = {{
    {"Zoom about the pointer", "Wheel"},
    {"Zoom time alone", "Ctrl+wheel, or wheel on the time ruler"},
    {"Zoom addresses alone", "Shift+wheel, or wheel on the addresses"},
    {"Zoom to a rectangle", "Right drag, or Ctrl+drag"},
    {"Pan", "Drag"},
    {"List who lives here", "Click"},
    {"Select a rectangle", "Shift+drag"},
    {"Move the cursor", "Drag it, or drag on a plot"},
    {"Copy a table", "Ctrl+C"},
}};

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

QMenu& addMenu(QToolBar& tools, const QString& name) {
    auto* button = new QToolButton;
    auto* menu = new QMenu(button);
    button->setText(name + " ");
    button->setMenu(menu);
    button->setPopupMode(QToolButton::InstantPopup);
    tools.addWidget(button);
    return *menu;
}

QComboBox* addChooser(QToolBar& tools, const QString& id, const QString& name) {
    auto* chooser = new QComboBox;
    chooser->setObjectName(id);
    chooser->setAccessibleName(name);
    chooser->setFocusPolicy(Qt::TabFocus);
    chooser->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    chooser->setMaximumWidth(340);
    tools.addWidget(chooser);
    return chooser;
}

}  // namespace

MainWindow::MainWindow(Session& session, const QString& heapscape, QSettings* settings)
    : session_(session), settings_(settings), findings_(session), runner_(session, heapscape) {
    QApplication::setStyle("Fusion");
    setAcceptDrops(true);
    setAnimated(false);
    resize(1440, 900);
    addCentre();
    addDocks();
    fillStatusBar(*statusBar(), session, runner_);
    QToolBar& tools = *addToolBar("Tools");
    tools.setObjectName("tools");
    tools.setMovable(false);
    tools.toggleViewAction()->setVisible(false);
    tools.layout()->setSpacing(6);
    addFileMenu(addMenu(tools, "File"));
    addViewMenu(addMenu(tools, "View"));
    addGoMenu(addMenu(tools, "Go"));
    addCompareMenu(addMenu(tools, "Compare with…"));
    addChoosers(tools);
    tools.addAction(addCommand(nullptr, "Keys", {Qt::Key_Question, Qt::Key_F1}, [this] { showKeys(); }));

    if (settings_ != nullptr) {
        restoreGeometry(settings_->value("geometry").toByteArray());
        dockLayout_ = settings_->value("docks").toByteArray();
    }
    session.watch(this, kTraces, [this] { showTraces(); });
    session.watch(this, kLook, [this] { applyTheme(); });
    showTraces();
    applyTheme();
}

// The panels refer to members, which would otherwise go first.
MainWindow::~MainWindow() {
    qDeleteAll(docks_);
    delete centralWidget();
}

void MainWindow::addCentre() {
    start_ = new StartPage(
        runner_, [this] { browse(false); }, [this](const QString& path) { openFiles({path}); });
    columns_ = new QWidget;
    auto* sideBySide = new QHBoxLayout(columns_);
    sideBySide->setContentsMargins(0, 0, 0, 0);
    sideBySide->setSpacing(0);
    for (size_t trace = 0; trace < 2; ++trace) sideBySide->addWidget(makeTraceColumn(session_, trace), 1);
    setCentralWidget(new QWidget);
    auto* layout = new QVBoxLayout(centralWidget());
    layout->setContentsMargins(0, 0, 0, 0);
    layout->setSpacing(0);
    layout->addWidget(makeBanner(session_, findings_));
    layout->addWidget(start_, 1);
    layout->addWidget(makeLoadingPage(session_, *start_), 1);
    layout->addWidget(columns_, 1);
}

void MainWindow::addDocks() {
    const auto add = [this](const QString& name, QWidget* panel) {
        auto* dock = docks_.emplace_back(new QDockWidget(name));
        dock->setObjectName(name);
        dock->setWidget(panel);
        return dock;
    };
    QDockWidget* arenas = add("Arenas", makeArenaTable(session_, findings_));
    add("Pages", makePageGrid(session_));
    add("Histograms", makeHistograms(session_, findings_));
    QDockWidget* source = add("Source", makeSourcePanel(session_, findings_));
    add("Comparison", makeComparison(session_, findings_));
    add("Who holds the memory", makeSitesPanel(session_, findings_));
    for (QDockWidget* dock : docks_) addDockWidget(Qt::RightDockWidgetArea, dock);
    setTabPosition(Qt::AllDockWidgetAreas, QTabWidget::North);
    session_.watch(this, kFilter,
                   [this, arenas, source, chosen = std::optional<analysis::SiteId>()]() mutable {
                       if (std::exchange(chosen, session_.filter().site) == session_.filter().site) return;
                       if (chosen) source->show();
                       if (chosen || !source->visibleRegion().isEmpty()) (chosen ? source : arenas)->raise();
                   });
}

// One trace has its panels at its side. Two need the width, so theirs go underneath.
void MainWindow::arrangeDocks(size_t traces) {
    if (tracesShown_ == 1) dockLayout_ = saveState();
    tracesShown_ = traces;
    QDockWidget* comparison = docks_[docks_.size() - 2];
    QDockWidget* sites = docks_.back();
    comparison->toggleViewAction()->setVisible(traces == 2);
    for (QDockWidget* dock : docks_) removeDockWidget(dock);
    if (traces == 0) return;
    const Qt::DockWidgetArea side = traces == 1 ? Qt::RightDockWidgetArea : Qt::BottomDockWidgetArea;
    addDockWidget(side, docks_.front());
    addDockWidget(side, sites);
    for (QDockWidget* dock : docks_) {
        if (dock != docks_.front() && dock != sites) tabifyDockWidget(docks_.front(), dock);
        dock->setVisible(dock != comparison || traces == 2);
    }
    (traces == 2 ? comparison : docks_.front())->raise();
    if (traces == 1) {
        resizeDocks({sites}, {kDockWidth}, Qt::Horizontal);
        resizeDocks({docks_.front(), sites}, {height() * 2 / 5, height() * 3 / 5}, Qt::Vertical);
        restoreState(dockLayout_);
    } else {
        resizeDocks({sites}, {height() / 4}, Qt::Vertical);
        resizeDocks({comparison, sites}, {width() * 2 / 3, width() / 3}, Qt::Horizontal);
    }
}

QAction* MainWindow::addCommand(QMenu* menu, const QString& name, const QList<QKeySequence>& keys,
                                std::function<void()> act) {
    QAction* action = commands_.emplace_back(addAction(name));
    action->setObjectName(name);
    action->setShortcuts(keys);
    connect(action, &QAction::triggered, this, std::move(act));
    if (menu != nullptr) menu->addAction(action);
    return action;
}

void MainWindow::addFileMenu(QMenu& menu) {
    addCommand(&menu, "Open…", {QKeySequence("Ctrl+O")}, [this] { browse(false); });
    addCommand(&menu, "Close", {QKeySequence("Ctrl+W")}, [this] {
        if (session_.traces().size() == 2) return session_.open({session_.sources().front()});
        session_.close();
    });
    addCommand(&menu, "Quit", {QKeySequence("Ctrl+Q")}, [this] { close(); });
}

void MainWindow::addViewMenu(QMenu& menu) {
    for (size_t index = 0; index < kColouringTitles.size(); ++index) {
        addCommand(nullptr, QString("Colour by ") + kColouringTitles[index], {QString::number(index + 1)},
                   [this, index] { session_.setColouring(static_cast<map::Colouring>(index)); });
    }
    addCommand(&menu, "Events or wall time across", {Qt::Key_T}, [this] {
        session_.setAcross(session_.view().across == map::Across::Events ? map::Across::Time
                                                                         : map::Across::Events);
    });
    addCommand(&menu, "Light or dark", {Qt::Key_L},
               [this] { session_.setTheme(Theme::make(!session_.theme().dark, session_.theme().palette)); });
    addCommand(&menu, "Our colours or mtrgraph's", {Qt::Key_M}, [this] {
        session_.setTheme(Theme::make(session_.theme().dark, session_.theme().palette == Palette::Default
                                                                 ? Palette::Mtrgraph
                                                                 : Palette::Default));
    });
    menu.addSeparator();
    for (QDockWidget* dock : docks_) menu.addAction(dock->toggleViewAction());
}

void MainWindow::addGoMenu(QMenu& menu) {
    const auto zoom = [this](double factor) {
        const Viewport& view = session_.view();
        const bool cursorShown = session_.cursor() >= view.from && session_.cursor() <= view.to;
        session_.setView(zoomed(view, cursorShown ? session_.cursor() : (view.from + view.to) / 2,
                                (view.low + view.high) / 2, factor, factor));
    };
    const auto pan = [this](double across, double up) {
        session_.setView(
            shifted(session_.view(), across * session_.view().width(), up * session_.view().height()));
    };
    const auto step = [this](double share) {
        session_.setCursor(session_.cursor() +
                           std::copysign(std::max(1.0, std::abs(share) * session_.view().width()), share));
    };
    addCommand(&menu, "Zoom in", {Qt::Key_W, Qt::Key_Plus}, [zoom] { zoom(1.6); });
    addCommand(&menu, "Zoom out", {Qt::Key_S, Qt::Key_Minus}, [zoom] { zoom(1 / 1.6); });
    addCommand(&menu, "Earlier", {Qt::Key_A}, [pan] { pan(-0.2, 0); });
    addCommand(&menu, "Later", {Qt::Key_D}, [pan] { pan(0.2, 0); });
    addCommand(&menu, "Higher addresses", {Qt::Key_E}, [pan] { pan(0, 0.2); });
    addCommand(&menu, "Lower addresses", {Qt::Key_Q}, [pan] { pan(0, -0.2); });
    addCommand(&menu, "Fit the selection", {Qt::Key_F}, [this] {
        session_.setView(session_.selection() ? session_.selection()->area : session_.whole());
    });
    addCommand(&menu, "Fit everything", {Qt::Key_0}, [this] { session_.setView(session_.whole()); });
    menu.addSeparator();
    addCommand(&menu, "Cursor back", {Qt::Key_Comma}, [step] { step(-0.01); });
    addCommand(&menu, "Cursor on", {Qt::Key_Period}, [step] { step(0.01); });
    addCommand(&menu, "Cursor to the peak", {Qt::Key_P}, [this] {
        if (session_.traces().empty()) return;
        session_.setCursor(
            session_.map().time().positionOfInstant(session_.view().across, session_.map().heap().peak()));
    });
    menu.addSeparator();
    addCommand(&menu, "Search functions", {Qt::Key_Slash, QKeySequence("Ctrl+F")},
               [this] { findChild<QWidget*>("search")->setFocus(); });
    addCommand(&menu, "Clear the selection and filter", {Qt::Key_Escape}, [this] {
        session_.clearFilter();
        findChild<QWidget*>("map0")->setFocus();
    });
    QAction* undo = addCommand(&menu, "Undo", {QKeySequence("Ctrl+Z")}, [this] { session_.undo(); });
    QAction* redo = addCommand(&menu, "Redo", {QKeySequence("Ctrl+Shift+Z")}, [this] { session_.redo(); });
    session_.watch(this, kTraces | kView | kFilter, [this, undo, redo] {
        undo->setEnabled(session_.canUndo());
        redo->setEnabled(session_.canRedo());
    });
}

void MainWindow::addCompareMenu(QMenu& menu) {
    for (const QString& name : allocatorNames()) {
        addCommand(&menu, "A replay on " + name, {}, [this, name] { runner_.compareWith(name); });
    }
    addCommand(&menu, "A replay with settings…", {}, [this] { askForAllocator(); });
    menu.addSeparator();
    addCommand(&menu, "Another trace…", {}, [this] { browse(true); });
    QWidget* button = menu.parentWidget();
    button->setEnabled(false);
    session_.watch(this, kTraces, [this, button] { button->setEnabled(!session_.traces().empty()); });
}

void MainWindow::askForAllocator() {
    auto* dialog = new QInputDialog(this);
    dialog->setObjectName("allocatorDialog");
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle("Compare with a replay");
    dialog->setLabelText("An allocator or a library's path, with its settings in front:");
    dialog->setTextValue("MALLOC_ARENA_MAX=2 glibc");
    connect(dialog, &QInputDialog::textValueSelected, this,
            [this](const QString& allocator) { runner_.compareWith(allocator); });
    dialog->open();
}

void MainWindow::addChoosers(QToolBar& tools) {
    tools.addSeparator();
    QComboBox* colouring = addChooser(tools, "colouring", "What the colours show");
    for (const char* title : kColouringTitles) colouring->addItem(QString("Colour by ") + title);
    connect(colouring, &QComboBox::activated, this,
            [this](int index) { session_.setColouring(static_cast<map::Colouring>(index)); });
    QComboBox* across = addChooser(tools, "across", "What runs across");
    across->addItems({"Events across", "Wall time across"});
    connect(across, &QComboBox::activated, this,
            [this](int index) { session_.setAcross(static_cast<map::Across>(index)); });
    QComboBox* process = addChooser(tools, "process", "Which process to show");
    connect(process, &QComboBox::activated, this, [this, process] {
        std::vector<TraceSource> sources = session_.sources();
        sources[session_.active()].stream = static_cast<StreamId>(process->currentData().toUInt());
        session_.open(sources);
    });
    const auto showState = [this, colouring, across, process] {
        const std::vector<Trace>& traces = session_.traces();
        colouring->setCurrentIndex(raw(session_.colouring()));
        across->setCurrentIndex(raw(session_.view().across));
        across->setEnabled(session_.hasClock());
        process->clear();
        process->setEnabled(!traces.empty() && traces[session_.active()].streams.size() > 1);
        if (traces.empty()) return process->addItem("No process");
        for (const auto& [stream, name] : traces[session_.active()].streams)
            process->addItem(name, raw(stream));
        process->setCurrentIndex(process->findData(raw(session_.map().heap().stream().id)));
    };
    session_.watch(this, kTraces | kLook, showState);
    showState();
    auto* spacer = new QWidget;
    spacer->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
    tools.addWidget(spacer);
}

void MainWindow::showKeys() {
    auto* sheet = new QDialog(this);
    sheet->setAttribute(Qt::WA_DeleteOnClose);
    sheet->setWindowTitle("Keys and gestures");
    auto* table = new Table("keys", "Keys and gestures");
    table->setColumns({"To", "Use"});
    table->setRootIsDecorated(false);
    table->setSortingEnabled(false);
    for (const auto& [name, gesture] : kGestures) table->addRow(nullptr, {{name}, {gesture}});
    for (const QAction* command : commands_) {
        if (command->shortcuts().isEmpty()) continue;
        table->addRow(nullptr, {{command->text()},
                                {QKeySequence::listToString(command->shortcuts()).replace("; ", " or ")}});
    }
    (new QVBoxLayout(sheet))->addWidget(table);
    sheet->resize(560, std::min(height(), 700));
    sheet->show();
}

void MainWindow::openFiles(const QStringList& paths) {
    if (paths.size() > 2) return session_.setMessage("The window shows one trace, or two side by side.");
    std::vector<TraceSource> sources;
    for (const QString& path : paths) sources.push_back({QFile::encodeName(path).toStdString()});
    if (!sources.empty()) session_.open(sources);
}

void MainWindow::browse(bool toCompare) {
    const QStringList paths =
        QFileDialog::getOpenFileNames(this, "Open a trace", {}, "Traces (*.heapscape);;All files (*)");
    if (!toCompare || paths.size() != 1 || session_.traces().empty()) return openFiles(paths);
    session_.open({session_.sources().front(), {QFile::encodeName(paths.front()).toStdString()}});
}

void MainWindow::showTraces() {
    const std::vector<Trace>& traces = session_.traces();
    start_->setVisible(traces.empty());
    columns_->setVisible(!traces.empty());
    if (traces.size() != tracesShown_) {
        arrangeDocks(traces.size());
        findChild<QWidget*>(traces.empty() ? "open" : "map0")->setFocus();
    }
    setWindowTitle(traces.empty() ? "Heapscape" : titleOf(session_.map()) + " – Heapscape");
    QStringList recent = settings_ == nullptr ? QStringList() : settings_->value("recent").toStringList();
    if (!traces.empty())
        recent.prepend(QFileInfo(QFile::decodeName(traces.front().source.path.c_str())).absoluteFilePath());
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

void MainWindow::closeEvent(QCloseEvent*) {
    if (settings_ == nullptr) return;
    settings_->setValue("geometry", saveGeometry());
    settings_->setValue("docks", tracesShown_ == 1 ? saveState() : dockLayout_);
    settings_->setValue("theme", session_.theme().dark ? "dark" : "light");
}

}  // namespace heapscape::viewer
