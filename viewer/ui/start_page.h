// The first screen: open a trace, look into a running process, record a program, or try the sample.
#pragma once

#include <QWidget>

#include "viewer/ui/runner.h"

class QListWidget;

namespace heapscape::viewer {

class StartPage : public QWidget {
public:
    StartPage(Runner& runner, std::function<void()> browse, std::function<void(const QString&)> open);

    void setRecent(const QStringList& paths);

private:
    QListWidget* recent_;
};

}  // namespace heapscape::viewer
