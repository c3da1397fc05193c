#include "viewer/ui/process_picker.h"

#include <QBoxLayout>
#include <QLineEdit>
#include <QPushButton>
#include <QTimer>

#include "viewer/ui/jobs.h"
#include "viewer/ui/process_list.h"
#include "viewer/ui/table.h"

namespace heapscape::viewer {
namespace {

constexpr int kRenewalMilliseconds = 3000;

class ProcessPicker : public QWidget {
public:
    explicit ProcessPicker(Runner& runner)
        : filter_(new QLineEdit), table_(new Table("running", "Running processes")), lane_(activity_) {
        filter_->setObjectName("processFilter");
        filter_->setAccessibleName("Filter the processes");
        filter_->setPlaceholderText("Filter by command, user or PID");
        filter_->setClearButtonEnabled(true);
        filter_->setMinimumHeight(30);
        table_->setFrameShape(QFrame::StyledPanel);
        table_->setRootIsDecorated(false);
        table_->setSelectionMode(QAbstractItemView::SingleSelection);
        table_->setTextElideMode(Qt::ElideRight);
        table_->setMinimumHeight(70);

        auto* row = new QHBoxLayout;
        row->addWidget(filter_, 1);
        QPushButton* inspect =
            addButton(*row, "inspect", "Inspect",
                      "Explains its heap as it is now. It stands still for a second at most.",
                      [&runner](const RunningProcess& it) { runner.inspect(it.pid, it.name); });
        addButton(*row, "attach", "Attach and record",
                  "Records its calls from now on, until you press Stop. It then runs on as before.",
                  [&runner](const RunningProcess& it) { runner.attach(it.pid, it.name); });
        auto* column = new QVBoxLayout(this);
        column->setContentsMargins(0, 0, 0, 0);
        column->addLayout(row);
        column->addWidget(table_, 1);

        table_->onChoice([this](qulonglong pid) { choose(pid); });
        connect(table_, &Table::itemActivated, inspect, &QPushButton::click);
        connect(filter_, &QLineEdit::returnPressed, inspect, &QPushButton::click);
        connect(filter_, &QLineEdit::textChanged, this, [this] { showRows(true); });
        renewal_.setInterval(kRenewalMilliseconds);
        // Rows must not change places under a click.
        renewal_.callOnTimeout([this] {
            if (!table_->underMouse()) renew();
        });
    }

protected:
    void showEvent(QShowEvent*) override {
        renew();
        renewal_.start();
    }
    void hideEvent(QHideEvent*) override { renewal_.stop(); }

private:
    QPushButton* addButton(QHBoxLayout& row, const char* id, const QString& text, const QString& tip,
                           std::function<void(const RunningProcess&)> act) {
        auto* made = new QPushButton(text);
        made->setObjectName(id);
        made->setToolTip(tip);
        made->setMinimumSize(made->sizeHint().width() + 16, 30);
        made->setEnabled(false);
        connect(made, &QPushButton::clicked, this, [this, act = std::move(act)] {
            const auto process =
                std::ranges::find(processes_, static_cast<int64_t>(chosen_), &RunningProcess::pid);
            if (process != processes_.end()) act(*process);
        });
        row.addWidget(made);
        buttons_.push_back(made);
        return made;
    }

    // Off the UI thread, since reading a command line waits for a process that is short of memory.
    void renew() {
        if (lane_.busy()) return;
        lane_.start([this](Job& job) {
            job.deliver([this, found = listRunningProcesses()] {
                processes_ = found;
                showRows(false);
            });
        });
    }

    // Only typing chooses the one row that is left: a process that ends must not pass the choice to another.
    void showRows(bool isTyping) {
        const Sheet sheet = runningSheet(processes_, filter_->text());
        table_->showSheet(sheet);
        if (isTyping && sheet.rows.size() == 1) return choose(sheet.rows.front().key);
        choose(std::ranges::count(sheet.rows, chosen_, &Sheet::Row::key) != 0 ? chosen_ : 0);
    }

    void choose(qulonglong pid) {
        chosen_ = pid;
        // Marking must not scroll away from where the user is looking.
        table_->setAutoScroll(false);
        table_->markRows([pid](qulonglong key) { return key == pid; });
        table_->setAutoScroll(true);
        for (QPushButton* button : buttons_) button->setEnabled(pid != 0);
    }

    QLineEdit* filter_;
    Table* table_;
    std::vector<QPushButton*> buttons_;
    std::vector<RunningProcess> processes_;
    qulonglong chosen_ = 0;
    QTimer renewal_;
    Activity activity_;  // its own, so that the window shows no progress for it
    Lane lane_;
};

}  // namespace

QWidget* makeProcessPicker(Runner& runner) {
    return new ProcessPicker(runner);
}

}  // namespace heapscape::viewer
