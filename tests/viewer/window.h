// The real window, driven with the mouse and the keys.
#pragma once

#include <QtTest/qtestkeyboard.h>
#include <QtTest/qtestmouse.h>
#include <QtWidgets/qtestsupport_widgets.h>
#include <gtest/gtest.h>

#include <QAction>
#include <QDockWidget>
#include <QInputDialog>
#include <QLabel>
#include <QSettings>
#include <QTextDocumentFragment>

#include "tests/support/known_traces.h"
#include "tests/support/process.h"
#include "viewer/ui/main_window.h"
#include "viewer/ui/map_view.h"
#include "viewer/ui/plot_view.h"
#include "viewer/ui/table.h"

inline void PrintTo(const QString& text, std::ostream* out) {  // NOLINT(readability-identifier-naming)
    *out << text.toStdString();
}

namespace heapscape::viewer {

using testing::kStoryEvents;
using testing::kStoryPages;

constexpr double kSparse = kStoryPages * 4096 / 2.0;  // offsets in the middle of the story's two regions
constexpr double kDense = 3 * kSparse;
constexpr double kLate = kStoryEvents - 100;

#define EXPECT_SHOWS(text, part) EXPECT_TRUE((text).contains(part)) << (text).toStdString()

// Qt allows one application to a process.
inline void startApplication() {
    if (QApplication::instance() != nullptr) return;
    const char* platform = getenv("HEAPSCAPE_TEST_PLATFORM");
    setenv("QT_QPA_PLATFORM", platform != nullptr ? platform : "offscreen", 1);
    static int count = 1;
    static char name[] = "viewer-tests";
    static char* arguments[] = {name, nullptr};
    new QApplication(count, arguments);
}

class Window : public ::testing::Test {
protected:
    Window() {
        setenv("XDG_CACHE_HOME", scratch_.path().c_str(), 1);
        setenv("XDG_DATA_HOME", scratch_.path().c_str(), 1);
        startApplication();
        session_.emplace();
        testing::writeStory(story_);
        showWindow();
    }

    void showWindow(QSettings* settings = nullptr) {
        window_.emplace(*session_, QString::fromStdString(testing::buildPath("bin/heapscape")), settings);
        if (settings == nullptr) window_->resize(1280, 720);
        window_->show();
        window_->activateWindow();
        ASSERT_TRUE(QTest::qWaitForWindowActive(&*window_, 60'000));
    }

    void waitFor(const std::function<bool()>& condition) { ASSERT_TRUE(QTest::qWaitFor(condition, 60'000)); }
    void settle() {
        for (int pass = 0; pass < 2; ++pass) {
            QCoreApplication::processEvents();
            waitFor([this] { return session_->isSettled(); });
        }
    }
    void open(std::vector<TraceSource> sources) {
        session_->open(std::move(sources), "end");
        settle();
    }

    template <typename Widget = QWidget>
    Widget& the(const char* name) {
        return dynamic_cast<Widget&>(*window_->findChild<QWidget*>(name));
    }
    MapView& map() { return the<MapView>("map0"); }
    QString table(const char* name) { return the<Table>(name).asText(); }
    QString words(const char* name) {
        const QLabel& label = the<QLabel>(name);
        return label.textFormat() == Qt::RichText
                   ? QTextDocumentFragment::fromHtml(label.text()).toPlainText()
                   : label.text();
    }
    QString legend(const char* plot) {
        QString items;
        for (const LegendItem& item : the<PlotView>(plot).legend()) items += item.name + ";";
        return items;
    }
    bool isInFront(const char* name) {
        const QWidget& widget = the(name);
        return widget.isAncestorOf(window_->childAt(widget.mapTo(&*window_, widget.rect().center())));
    }
    // From 0 for the map's background to 1 for its brightest light.
    double lightAt(double position, double offset) {
        const auto tint = [](const QColor& colour) {
            return static_cast<double>(colour.green() - colour.red());
        };
        return tint(colourAt(position, offset)) / tint(session_->theme().lit);
    }
    QPoint at(double position, double offset) {
        return QPointF(map().projection().x(position), map().projection().y(offset)).toPoint();
    }
    QColor colourAt(double position, double offset) {
        return map().grab().toImage().pixelColor(at(position, offset));
    }

    void press(Qt::Key key, Qt::KeyboardModifiers modifiers = {}) {
        QTest::keyClick(&map(), key, modifiers);
        settle();
    }
    void click(QWidget& widget, QPoint point = {}) {
        QTest::mouseClick(&widget, Qt::LeftButton, {}, point);
        settle();
    }
    void clickRow(const char* name, int row) {
        Table& rows = the<Table>(name);
        click(*rows.viewport(), rows.visualItemRect(rows.topLevelItem(row)).center());
    }
    void move(QWidget& widget, QPoint point, Qt::MouseButtons buttons = {}) {
        QMouseEvent event(QEvent::MouseMove, point, widget.mapToGlobal(point), Qt::NoButton, buttons, {});
        QCoreApplication::sendEvent(&widget, &event);
    }
    void drag(QWidget& widget, QPoint from, QPoint to, Qt::KeyboardModifiers modifiers = {}) {
        QTest::mousePress(&widget, Qt::LeftButton, modifiers, from);
        move(widget, to, Qt::LeftButton);
        QTest::mouseRelease(&widget, Qt::LeftButton, modifiers, to);
        settle();
    }
    void wheel(QPoint point, int notches, Qt::KeyboardModifiers modifiers = {}) {
        QWheelEvent event(point, map().mapToGlobal(point), {}, {0, 120 * notches}, {}, modifiers,
                          Qt::NoScrollPhase, false);
        QCoreApplication::sendEvent(&map(), &event);
        settle();
    }
    void command(const char* name) {
        window_->findChild<QAction*>(name)->trigger();
        settle();
    }
    void answer(const char* dialog, const QString& text) {
        auto* asked = window_->findChildren<QInputDialog*>(dialog).back();
        asked->setTextValue(text);
        QTest::keyClick(asked, Qt::Key_Return);
        settle();
    }
    void raise(const char* dock) {
        the<QDockWidget>(dock).raise();
        settle();
    }

    testing::Scratch scratch_;
    std::string story_ = scratch_ / "story.heapscape";
    std::optional<Session> session_;
    std::optional<MainWindow> window_;
};

}  // namespace heapscape::viewer
