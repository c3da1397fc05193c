#include "viewer/ui/editor.h"

#include <QFileInfo>
#include <QProcess>
#include <QStandardPaths>

namespace heapscape::viewer {
namespace {

// Most editors take "+LINE FILE".
QStringList placeFor(const QString& editor, const QString& file, uint32_t line) {
    const QString number = QString::number(line);
    if (editor.startsWith("code") || editor == "codium" || editor == "cursor")
        return {"-g", file + ":" + number};
    if (QStringList{"subl", "zed", "kate", "qtcreator", "hx"}.contains(editor)) return {file + ":" + number};
    if (editor == "clion") return {"--line", number, file};
    return {"+" + number, file};
}

}  // namespace

QStringList editorCommand(const QString& file, uint32_t line, const QProcessEnvironment& environment) {
    const QStringList folders = environment.value("PATH").split(':', Qt::SkipEmptyParts);
    const auto firstInstalled = [&](const QStringList& names) -> QStringList {
        for (const QString& name : folders.isEmpty() ? QStringList() : names) {
            if (const QString path = QStandardPaths::findExecutable(name, folders); !path.isEmpty())
                return {path};
        }
        return {};
    };
    QStringList command = QProcess::splitCommand(environment.value("VISUAL"));
    if (command.isEmpty()) command = QProcess::splitCommand(environment.value("EDITOR"));
    if (command.isEmpty())
        command = firstInstalled({"code", "codium", "zed", "subl", "kate", "qtcreator", "gedit",
                                  "gnome-text-editor", "gvim", "emacs", "vi"});
    if (command.isEmpty()) return {};
    const QString editor = QFileInfo(command.front()).fileName();
    // An absolute path cannot be taken for an option.
    command << placeFor(editor, QFileInfo(file).absoluteFilePath(), std::max(line, 1U));
    if (!QStringList{"vi", "vim", "nvim", "nano", "micro", "hx", "kak", "joe"}.contains(editor) &&
        !command.contains("-nw"))
        return command;
    const QStringList terminal = firstInstalled({"x-terminal-emulator", "konsole", "xterm"});
    return terminal.isEmpty() ? terminal : terminal + QStringList{"-e"} + command;
}

}  // namespace heapscape::viewer
