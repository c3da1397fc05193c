#include "viewer/ui/bars.h"

#include <QBoxLayout>
#include <QLabel>
#include <QProgressBar>
#include <QResizeEvent>
#include <QSettings>
#include <QStatusBar>
#include <QToolButton>

#include "viewer/paint/labels.h"
#include "viewer/ui/plain_words.h"

namespace heapscape::viewer {
namespace {

constexpr double kWidestSite = 380;
constexpr int kProgressMilliseconds = 120;
constexpr int kQuietTicks = 2;  // work that is over sooner shows no progress bar

QLabel* plainLabel(const QString& id) {
    auto* words = new QLabel;
    words->setObjectName(id);
    words->setTextFormat(Qt::PlainText);
    words->setTextInteractionFlags(Qt::TextSelectableByMouse);
    return words;
}

QToolButton* toolButton(const QString& id, const QString& text, std::function<void()> act) {
    auto* button = new QToolButton;
    button->setObjectName(id);
    button->setText(text);
    QObject::connect(button, &QToolButton::clicked, std::move(act));
    return button;
}

void tint(QLabel& words, const QColor& text, const QColor& background) {
    QPalette palette = words.palette();
    palette.setColor(QPalette::WindowText, text);
    palette.setColor(QPalette::Window, background);
    words.setPalette(palette);
    words.setAutoFillBackground(true);
}

// Warnings take one line until they are unfolded.
class Notices : public QWidget {
public:
    explicit Notices(Session& session) : session_(session) {
        auto* failure = new QHBoxLayout;
        failure->addWidget(message_, 1);
        failure->addWidget(dismiss_);
        auto* cautions = new QHBoxLayout;
        cautions->addWidget(warnings_, 1);
        cautions->addWidget(unfold_, 0, Qt::AlignTop);
        auto* layout = new QVBoxLayout(this);
        layout->setContentsMargins(10, 2, 10, 0);
        layout->setSpacing(3);
        layout->addLayout(failure);
        layout->addLayout(cautions);
        message_->setWordWrap(true);
        message_->setMargin(6);
        warnings_->setFont(labelFont());
        warnings_->setMinimumWidth(1);
        unfold_->setFont(labelFont());
        unfold_->setAutoRaise(true);
        unfold_->setFixedHeight(18);
        session.watch(this, kTraces | kLook | kMessage, [this] { fill(); });
        fill();
    }

protected:
    void resizeEvent(QResizeEvent* event) override {
        if (event->size().width() != event->oldSize().width()) fill();
    }

private:
    void fill() {
        constexpr int kRoomForButton = 130;
        const Theme& theme = session_.theme();
        message_->setText(plainWords(session_.message()));
        tint(*message_, theme.text, blend(theme.window, theme.warning, 0.3));
        message_->setVisible(!session_.message().isEmpty());
        dismiss_->setVisible(!session_.message().isEmpty());

        QStringList warnings;
        for (size_t trace = 0; trace < session_.traces().size(); ++trace) {
            for (const std::string& warning : session_.traces()[trace].map->heap().warnings())
                warnings << session_.prefixOf(trace) + plainWords(warning);
        }
        const QString all = warnings.join(' ');
        const QString line =
            warnings_->fontMetrics().elidedText(all, Qt::ElideRight, width() - kRoomForButton);
        warnings_->setWordWrap(isUnfolded_);
        warnings_->setText(isUnfolded_ ? warnings.join('\n') : line);
        tint(*warnings_, theme.warning, theme.window);
        warnings_->setVisible(!warnings.isEmpty());
        unfold_->setText(isUnfolded_ ? "Less"
                                     : countLabel(static_cast<uint64_t>(warnings.size()), "warning") + "…");
        unfold_->setVisible(line != all);
        // Left to the event loop, the last line is clipped for a few turns.
        layout()->activate();
        if (parentWidget() != nullptr) parentWidget()->layout()->activate();
    }

    Session& session_;
    bool isUnfolded_ = false;
    QLabel* warnings_ = plainLabel("warnings");
    QLabel* message_ = plainLabel("message");
    QToolButton* dismiss_ = toolButton("dismiss", "Dismiss", [this] { session_.setMessage(""); });
    QToolButton* unfold_ = toolButton("allWarnings", "", [this] {
        isUnfolded_ = !isUnfolded_;
        fill();
    });
};

QString describeFilter(const Session& session) {
    QStringList parts;
    if (const std::optional<Selection>& selection = session.selection()) {
        const Viewport& area = selection->area;
        const AddressRange range = session.map().addresses().addressesOf(area.offsets());
        const auto eventAt = [&](double position) {
            return countLabel(raw(session.map().time().instantAt(area.across, position).event));
        };
        parts << (isStretch(session, *selection) ? "events " + eventAt(area.from) + " to " + eventAt(area.to)
                                                 : label(range.begin) + " to " + label(range.end));
    }
    parts << filterWords(session);
    return parts.isEmpty() ? QString() : "Only " + parts.join(" · ");
}

void addProgress(QStatusBar& bar, Session& session) {
    QLabel* task = plainLabel("task");
    task->setMinimumWidth(1);
    auto* progress = new QProgressBar;
    progress->setObjectName("progress");
    progress->setAccessibleName("Progress");
    progress->setFixedSize(140, 10);
    progress->setTextVisible(false);
    QToolButton* cancel = toolButton("cancel", "Cancel", [&session] { session.activity().cancelAll(); });
    const std::array<QWidget*, 3> parts = {task, progress, cancel};
    for (QWidget* part : parts) {
        bar.addPermanentWidget(part);
        part->hide();
    }
    auto* timer = new QTimer(&bar);
    timer->callOnTimeout([&session, task, progress, parts, busyTicks = 0]() mutable {
        const Activity::Report report = session.activity().report();
        busyTicks = session.activity().busy() ? std::min(busyTicks + 1, kQuietTicks + 1) : 0;
        task->setText((report.task.empty() ? "Working" : label(report.task)) + "…");
        progress->setMaximum(report.task.empty() ? 0 : 100);
        progress->setValue(static_cast<int>(100 * report.fraction));
        for (QWidget* part : parts) part->setVisible(busyTicks > kQuietTicks);
    });
    timer->start(kProgressMilliseconds);
}

void addRecording(QStatusBar& bar, Runner& runner) {
    QLabel* task = plainLabel("recordingTask");
    task->setMinimumWidth(1);
    const std::array<QWidget*, 2> parts = {task, toolButton("stop", "Stop", [&runner] { runner.stop(); })};
    for (QWidget* part : parts) {
        bar.addPermanentWidget(part);
        part->hide();
    }
    auto* timer = new QTimer(&bar);
    timer->callOnTimeout([&runner, task, parts] {
        const bool running = !runner.task().isEmpty();
        task->setText(running ? runner.task() + "…" : "");
        for (QWidget* part : parts) part->setVisible(running);
    });
    timer->start(kProgressMilliseconds);
}

}  // namespace

QStringList filterWords(const Session& session) {
    const analysis::BlockFilter& filter = session.filter();
    const analysis::BlockFilter none;
    QStringList parts;
    const analysis::Heap& heap = session.map().heap();
    if (filter.arena)
        parts << label(describeGroup(heap, groupOf(analysis::Grouping::ByArena, *filter.arena, {})));
    if (filter.thread)
        parts << label(describeGroup(heap, groupOf(analysis::Grouping::ByThread, {}, *filter.thread)));
    if (filter.sizeClass) parts << "size class " + label(*filter.sizeClass);
    if (filter.site)
        parts << fittedName(label(session.map().sites().lineOf(*filter.site)), QFontMetricsF(QFont()),
                            kWidestSite);
    if (!filter.function.empty()) parts << "through “" + label(filter.function) + "”";
    if (filter.size != none.size) parts << label(filter.size.least) + " to " + label(filter.size.most);
    if (filter.age != none.age)
        parts << "living " + label(filter.age.least) + " to " + label(filter.age.most);
    if (filter.ageInEvents != none.ageInEvents) {
        parts << "living " + countLabel(filter.ageInEvents.least) + " to " +
                     countLabel(filter.ageInEvents.most, "event");
    }
    return parts;
}

QWidget* makeNotices(Session& session) {
    return new Notices(session);
}

void addFirstHint(QWidget& map, Session& session, QSettings* settings) {
    if (settings != nullptr && settings->value("hasSelected").toBool()) return;
    QLabel* hint = plainLabel("firstHint");
    hint->setText("Click the map to see what is there\nDrag on a plot to see what grew");
    hint->setFont(labelFont());
    hint->setAlignment(Qt::AlignCenter);
    hint->setAttribute(Qt::WA_TransparentForMouseEvents);
    hint->setMinimumWidth(1);
    auto* layout = new QVBoxLayout(&map);
    layout->setSizeConstraint(QLayout::SetNoConstraint);
    layout->setContentsMargins(static_cast<int>(kGutter), static_cast<int>(kLaneHeight) + 6,
                               static_cast<int>(kRightMargin), 0);
    layout->addWidget(hint, 0, Qt::AlignTop | Qt::AlignHCenter);
    session.watch(hint, kTraces | kLook | kFilter, [hint, &session, settings] {
        const Theme& theme = session.theme();
        hint->setStyleSheet(
            QString("background: %1; color: %2; border: 1px solid %3; border-radius: 9px; padding: 2px 8px")
                .arg(blend(theme.window, theme.accent, 0.2).name(), theme.text.name(), theme.accent.name()));
        hint->setVisible(session.traces().size() == 1 && !session.selection() &&
                         session.filter() == analysis::BlockFilter{});
        if (!session.selection()) return;
        if (settings != nullptr) settings->setValue("hasSelected", true);
        hint->deleteLater();
    });
}

void fillStatusBar(QStatusBar& bar, Session& session, Findings& findings, Runner& runner) {
    QLabel* cursor = plainLabel("cursor");
    QLabel* filter = plainLabel("filter");
    QToolButton* clear = toolButton("clearFilter", "Show all", [&findings] { findings.showAll(); });
    cursor->setContentsMargins(8, 0, 16, 0);
    filter->setForegroundRole(QPalette::Link);
    filter->setMinimumWidth(1);
    bar.setSizeGripEnabled(false);
    bar.setFixedHeight(clear->sizeHint().height() + 6);
    for (QWidget* part : std::initializer_list<QWidget*>{cursor, filter, clear}) bar.addWidget(part);
    clear->hide();
    session.watch(&bar, kTraces | kCursor | kFilter, [&session, cursor, filter, clear] {
        const bool open = !session.traces().empty();
        cursor->setText(open ? "Cursor at " + instantLabel(session.map(), session.instant(session.active()))
                             : "");
        filter->setText(open ? describeFilter(session) : "");
        clear->setVisible(!filter->text().isEmpty());
    });
    addProgress(bar, session);
    // Last, so that Stop stays in its place as other work comes and goes.
    addRecording(bar, runner);
}

}  // namespace heapscape::viewer
