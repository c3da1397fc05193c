// Which command opens a line of source in the user's editor.
#pragma once

#include <QProcessEnvironment>

namespace heapscape::viewer {

// The program and its arguments: that of VISUAL or EDITOR, else the first well-known one on the PATH. One
// that needs a terminal gets one. Empty if there is none. No shell sees `file`, which comes from a trace.
QStringList editorCommand(const QString& file, uint32_t line, const QProcessEnvironment& environment);

}  // namespace heapscape::viewer
