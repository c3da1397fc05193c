// A ring around whatever the keyboard has moved the focus to. The style's own marks are faint, and widgets
// that paint themselves have none.
#pragma once

#include <QPointer>
#include <QWidget>

namespace heapscape::viewer {

class FocusRing : public QWidget {
public:
    explicit FocusRing(QWidget& window);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;

private:
    void follow();

    QPointer<QWidget> target_;
};

}  // namespace heapscape::viewer
