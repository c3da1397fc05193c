// The start page's list of running processes, with a filter and the buttons that inspect one or attach to it.
// It renews itself while it is shown, and the chosen process stays chosen.
#pragma once

#include <QWidget>

#include "viewer/ui/runner.h"

namespace heapscape::viewer {

QWidget* makeProcessPicker(Runner& runner);

}  // namespace heapscape::viewer
