#include "viewer/ui/start_page.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QListWidget>
#include <QPushButton>

#include "viewer/ui/process_picker.h"
#include "viewer/ui/replays.h"

namespace heapscape::viewer {
namespace {

QLabel* heading(const QString& text, int pixels) {
    auto* words = new QLabel(text);
    QFont font = words->font();
    font.setPixelSize(pixels);
    font.setBold(true);
    words->setFont(font);
    return words;
}

QPushButton* button(const QString& id, const QString& text, std::function<void()> act) {
    auto* made = new QPushButton(text);
    made->setObjectName(id);
    made->setMinimumHeight(30);
    QObject::connect(made, &QPushButton::clicked, std::move(act));
    return made;
}

QLayout* recordingRow(Runner& runner) {
    auto* command = new QLineEdit;
    command->setObjectName("command");
    command->setAccessibleName("The program to record, with its arguments");
    command->setPlaceholderText("./server server.conf");
    auto* allocator = new QComboBox;
    allocator->setAccessibleName("The allocator to record on");
    allocator->addItem("on its own allocator", "");
    for (const QString& name : installedAllocators()) allocator->addItem("on " + name, name);
    auto* everyStack = new QCheckBox("with every stack");
    everyStack->setToolTip("Slower, but every block then has its site.");
    const auto record = [&runner, command, allocator, everyStack] {
        runner.record(QProcess::splitCommand(command->text()), allocator->currentData().toString(),
                      everyStack->isChecked());
    };
    QObject::connect(command, &QLineEdit::returnPressed, record);
    auto* row = new QHBoxLayout;
    for (QWidget* widget : std::initializer_list<QWidget*>{command, allocator, everyStack,
                                                           button("record", "Record", record)}) {
        widget->setMinimumHeight(30);
        row->addWidget(widget);
    }
    return row;
}

}  // namespace

StartPage::StartPage(Runner& runner, std::function<void()> browse, std::function<void(const QString&)> open)
    : recent_(new QListWidget) {
    setObjectName("start");
    recent_->setObjectName("recent");
    recent_->setAccessibleName("Recent traces");
    recent_->setTextElideMode(Qt::ElideMiddle);
    recent_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    recent_->setMaximumHeight(110);
    recent_->setMinimumHeight(30);
    connect(recent_, &QListWidget::itemActivated,
            [open](const QListWidgetItem* item) { open(item->text()); });

    auto* buttons = new QHBoxLayout;
    buttons->addWidget(button("open", "Open a trace…", std::move(browse)));
    if (!runner.sample().isEmpty()) {
        buttons->addWidget(button("sample", "Record a sample that fragments its heap",
                                  [&runner] { runner.record({runner.sample()}, "hsmalloc"); }));
    }
    auto* card = new QWidget;
    card->setMaximumSize(820, 860);
    auto* column = new QVBoxLayout(card);
    column->setSpacing(10);
    column->addWidget(heading("Heapscape", 30));
    column->addWidget(new QLabel("See why a process holds so much more memory than its data."));
    column->addSpacing(6);
    column->addLayout(buttons);
    auto* hint = new QLabel("You can also drop a trace on this window, or two to compare them.");
    hint->setForegroundRole(QPalette::PlaceholderText);
    column->addWidget(hint);
    column->addSpacing(6);
    column->addWidget(heading("Look into a running process", 14));
    column->addWidget(makeProcessPicker(runner), 3);
    column->addSpacing(6);
    column->addWidget(heading("Record a program", 14));
    column->addLayout(recordingRow(runner));
    column->addSpacing(6);
    column->addWidget(heading("Recent", 14));
    column->addWidget(recent_, 1);
    auto* centred = new QHBoxLayout(this);
    centred->addStretch();
    centred->addWidget(card, 1);
    centred->addStretch();
}

void StartPage::setRecent(const QStringList& paths) {
    recent_->clear();
    recent_->addItems(paths);
    if (!paths.isEmpty()) return;
    recent_->addItem("The traces that you open will be listed here.");
    recent_->item(0)->setFlags(Qt::NoItemFlags);
}

}  // namespace heapscape::viewer
