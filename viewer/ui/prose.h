// Running text in the window. Text from a trace is escaped here, and nowhere else becomes markup.
#pragma once

#include <QScrollArea>

class QLabel;

namespace heapscape::viewer {

// Small and muted, and never markup.
QLabel* noteLabel(const QString& id);

// Sentences in a box that scrolls, so that their number moves nothing else.
class Prose : public QScrollArea {
public:
    Prose(const QString& id, const QString& name);

    // These add to the text, which publish() then shows in place of the last.
    Prose& plain(const QString& text);
    Prose& strong(const QString& text, const QColor& colour = {});
    Prose& coloured(const QString& text, const QColor& colour);
    Prose& code(const QString& text);
    Prose& newLine();
    void publish();

private:
    Prose& add(const QString& text, const QString& style);

    QLabel* words_;
    QString markup_;
};

}  // namespace heapscape::viewer
