// The window's menus, choosers and keys.
#include <QBoxLayout>
#include <QComboBox>
#include <QDockWidget>
#include <QFileDialog>
#include <QInputDialog>
#include <QKeyEvent>
#include <QMenuBar>
#include <QStatusBar>
#include <QToolBar>

#include "formats/text.h"
#include "viewer/ui/main_window.h"
#include "viewer/ui/moves.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {
namespace {

constexpr double kPanShare = 0.2;  // of the view
constexpr double kStepShare = 0.01;
constexpr std::array<const char*, map::kColouringNames.size()> kColouringTitles = {
    "fullness", "residency", "arena", "thread", "size class", "age", "site"};
constexpr std::array<std::pair<const char*, const char*>, 13> kGestures = {{
    {"Zoom about the pointer", "Wheel"},
    {"Zoom time alone", "Ctrl+wheel, or wheel on the time ruler"},
    {"Zoom addresses alone", "Shift+wheel, or wheel on the addresses"},
    {"Zoom to a rectangle", "Right drag, or Ctrl+drag"},
    {"Pan", "Drag"},
    {"List who lives here", "Click"},
    {"Select a rectangle", "Shift+drag"},
    {"List what grew", "Drag on a plot"},
    {"Move the cursor", "Drag it, click on a plot, or Left and Right"},
    {"Cursor to the start or the end", "Home or End"},
    {"Select a band of addresses", "Up and Down"},
    {"Pan with the keys", "Shift+arrows"},
    {"Copy a table", "Ctrl+C"},
}};

QComboBox* addChooser(QToolBar& tools, const QString& id, const QString& name) {
    auto* chooser = new QComboBox;
    chooser->setObjectName(id);
    chooser->setAccessibleName(name);
    chooser->setFocusPolicy(Qt::TabFocus);
    chooser->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    chooser->setMaximumWidth(280);
    tools.addWidget(chooser);
    return chooser;
}

}  // namespace

QToolBar* MainWindow::makeTools() {
    auto* menus = new QMenuBar;
    menus->setObjectName("menus");
    menus->setNativeMenuBar(false);
    menus->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
    addFileMenu(*menus->addMenu("&File"));
    addViewMenu(*menus->addMenu("&View"));
    addGoMenu(*menus->addMenu("&Go"));
    addCompareMenu(*menus->addMenu("&Compare"));
    addCommand(nullptr, "Open the menus", {Qt::Key_F10},
               [menus] { menus->setActiveAction(menus->actions().front()); });
    auto* tools = new QToolBar;
    tools->layout()->setSpacing(6);
    tools->addWidget(menus);
    addChoosers(*tools);
    tools->addAction(addCommand(nullptr, "Keys", {Qt::Key_Question, Qt::Key_F1}, [this] { showKeys(); }));
    return tools;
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
    menu.addSeparator();
    constexpr std::array kSaves = {"Save the picture…", "Save the page…", "Save the replay…"};
    for (size_t index = 0; index < kSaves.size(); ++index) {
        const auto what = static_cast<Saver::What>(index);
        QAction* save = addCommand(&menu, kSaves.at(index), {}, [this, what] { askWhereToSave(what); });
        save->setEnabled(false);
        session_.watch(this, kTraces, [this, save, what] { save->setEnabled(saver_.canSave(what)); });
    }
    menu.addSeparator();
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
    addCommand(&menu, "Chart by site or by arena", {Qt::Key_B},
               [this] { courses_.setByArena(!courses_.byArena()); });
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
    addCommand(&menu, "Zoom in", {Qt::Key_W, Qt::Key_Plus}, [this] { zoomAboutCursor(session_, 1.6); });
    addCommand(&menu, "Zoom out", {Qt::Key_S, Qt::Key_Minus}, [this] { zoomAboutCursor(session_, 1 / 1.6); });
    addCommand(&menu, "Earlier", {Qt::Key_A}, [this] { pan(session_, -kPanShare, 0); });
    addCommand(&menu, "Later", {Qt::Key_D}, [this] { pan(session_, kPanShare, 0); });
    addCommand(&menu, "Higher addresses", {Qt::Key_E}, [this] { pan(session_, 0, kPanShare); });
    addCommand(&menu, "Lower addresses", {Qt::Key_Q}, [this] { pan(session_, 0, -kPanShare); });
    addCommand(&menu, "Fit the selection", {Qt::Key_F}, [this] {
        session_.setView(session_.selection() ? session_.selection()->area : session_.whole());
    });
    addCommand(&menu, "Fit everything", {Qt::Key_0}, [this] { session_.setView(session_.whole()); });
    menu.addSeparator();
    addCommand(&menu, "Cursor back", {Qt::Key_Comma}, [this] { stepCursor(session_, -kStepShare); });
    addCommand(&menu, "Cursor on", {Qt::Key_Period}, [this] { stepCursor(session_, kStepShare); });
    addCommand(&menu, "Cursor to the peak", {Qt::Key_P}, [this] { goTo(session_, "peak"); });
    addCommand(&menu, "Go to an instant…", {Qt::Key_G}, [this] {
        ask("instantDialog", "Go to an instant",
            "A time such as 12.5 s, an event's number, mark:NAME, start, peak or end:", "",
            [this](const QString& when) { goTo(session_, when); });
    });
    menu.addSeparator();
    addCommand(&menu, "Search functions", {Qt::Key_Slash, QKeySequence("Ctrl+F")},
               [this] { findChild<QWidget*>("search")->setFocus(Qt::ShortcutFocusReason); });
    addCommand(&menu, "Clear the selection and filter", {Qt::Key_Escape}, [this] {
        findings_.showAll();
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
    addCommand(&menu, "Every allocator", {Qt::Key_R}, [this] { replays_.compareAll(); });
    addCommand(&menu, "Advise…", {}, [this] {
        ask("budgetDialog", "Advise", "How long to try allocators, settings and pools:", "2m",
            [this](const QString& time) {
                const std::optional<Nanoseconds> budget =
                    parseDuration(QString(time).remove(' ').toStdString());
                if (!budget)
                    return session_.setMessage(time + " is not a duration; write one like 30s, 10m or 2h.");
                replays_.advise(*budget);
            });
    });
    QAction* pool = addCommand(&menu, "Give the chosen site a pool", {}, [this] {
        replays_.tryPoolFor(session_.map().sites().lineOf(session_.filter().site.value()).function);
    });
    menu.addSeparator();
    for (const QString& name : installedAllocators())
        addCommand(&menu, "A replay on " + name, {}, [this, name] { replays_.compareWith(name); });
    addCommand(&menu, "A replay with settings…", {}, [this] {
        ask("allocatorDialog", "Compare with a replay",
            "An allocator or a library's path, with its settings in front:", "MALLOC_ARENA_MAX=2 glibc",
            [this](const QString& allocator) { replays_.compareWith(allocator); });
    });
    menu.addSeparator();
    addCommand(&menu, "Another trace…", {}, [this] { browse(true); });
    const auto enable = [this, &menu, pool] {
        menu.menuAction()->setEnabled(!session_.traces().empty());
        pool->setEnabled(session_.filter().site.has_value());
    };
    session_.watch(this, kTraces | kFilter, enable);
    enable();
}

void MainWindow::ask(const QString& id, const QString& title, const QString& question,
                     const QString& proposal, std::function<void(const QString&)> act) {
    auto* dialog = new QInputDialog(this);
    dialog->setObjectName(id);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(title);
    dialog->setLabelText(question);
    dialog->setTextValue(proposal);
    connect(dialog, &QInputDialog::textValueSelected, this, std::move(act));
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

void MainWindow::browse(bool toCompare) {
    const QStringList paths =
        QFileDialog::getOpenFileNames(this, "Open a trace", {}, "Traces (*.heapscape);;All files (*)");
    if (!toCompare || paths.size() != 1 || session_.traces().empty()) return openFiles(paths);
    session_.open({session_.sources().front(), {QFile::encodeName(paths.front()).toStdString()}});
}

void MainWindow::askWhereToSave(Saver::What what) {
    constexpr std::array kFilters = {"PNG (*.png);;SVG (*.svg)", "Web pages (*.html)",
                                     "Traces (*.heapscape)"};
    constexpr std::array kTitles = {"Save the picture", "Save the page", "Save the replay"};
    // Qt adds no suffix to a name that has a dot, as python3.11 does.
    constexpr std::array kEndings = {".png", ".html", "-replayed.heapscape"};
    auto* dialog = new QFileDialog(this, kTitles.at(raw(what)), {}, kFilters.at(raw(what)));
    const auto takeSuffix = [dialog](const QString& filter) {
        dialog->setDefaultSuffix(filter.section('.', 1).section(')', 0, 0));
    };
    dialog->setObjectName("saveDialog");
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setAcceptMode(QFileDialog::AcceptSave);
    dialog->selectFile(
        QFileInfo(QFile::decodeName(session_.sources().front().path.c_str())).completeBaseName() +
        kEndings.at(raw(what)));
    takeSuffix(kFilters.at(raw(what)));
    connect(dialog, &QFileDialog::filterSelected, this, takeSuffix);
    connect(dialog, &QFileDialog::fileSelected, this, [this, what](const QString& path) {
        constexpr int kNoticeMilliseconds = 5000;
        saver_.save(what, path,
                    [this, path] { statusBar()->showMessage("Saved " + path, kNoticeMilliseconds); });
    });
    dialog->open();
}

// These reach the window only where the focus has no use for them, so a table keeps its own.
void MainWindow::keyPressEvent(QKeyEvent* event) {
    const int key = event->key();
    const int across = key == Qt::Key_Right ? 1 : key == Qt::Key_Left ? -1 : 0;
    const int up = key == Qt::Key_Up ? 1 : key == Qt::Key_Down ? -1 : 0;
    if (key == Qt::Key_Home) return moveCursorTo(session_, session_.whole().from);
    if (key == Qt::Key_End) return moveCursorTo(session_, session_.whole().to);
    if (across == 0 && up == 0) return QMainWindow::keyPressEvent(event);
    if (event->modifiers() & Qt::ShiftModifier) return pan(session_, kPanShare * across, kPanShare * up);
    if (across != 0) return stepCursor(session_, kStepShare * across);
    stepBand(session_, up);
}

}  // namespace heapscape::viewer
