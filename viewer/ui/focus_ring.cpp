#include "viewer/ui/focus_ring.h"

#include <QApplication>
#include <QFocusEvent>
#include <QPainter>

namespace heapscape::viewer {

FocusRing::FocusRing(QWidget& window) : QWidget(&window) {
    setObjectName("focusRing");
    setAttribute(Qt::WA_TransparentForMouseEvents);
    hide();
    QApplication::instance()->installEventFilter(this);
}

bool FocusRing::eventFilter(QObject* watched, QEvent* event) {
    const QEvent::Type type = event->type();
    if (type == QEvent::FocusIn && watched->isWidgetType() && watched == QApplication::focusWidget()) {
        const Qt::FocusReason reason = static_cast<QFocusEvent*>(event)->reason();
        const bool byKey = reason == Qt::TabFocusReason || reason == Qt::BacktabFocusReason ||
                           reason == Qt::ShortcutFocusReason;
        QWidget* focus = QApplication::focusWidget();
        target_ = (byKey || focus == target_) && focus->window() == window() ? focus : nullptr;
        follow();
    } else if (target_ && watched != this &&
               (type == QEvent::Move || type == QEvent::Resize || type == QEvent::Hide)) {
        follow();
    }
    return false;
}

void FocusRing::follow() {
    constexpr int kRingWidth = 2;
    const bool isShown = target_ && target_->isVisible() && target_->window() == window();
    setVisible(isShown);
    if (!isShown) return;
    setGeometry({target_->mapTo(window(), QPoint()), target_->size()});
    setMask(QRegion(rect()) - rect().adjusted(kRingWidth, kRingWidth, -kRingWidth, -kRingWidth));
    raise();
}

void FocusRing::paintEvent(QPaintEvent*) {
    QPainter(this).fillRect(rect(), palette().color(QPalette::Link));
}

}  // namespace heapscape::viewer
