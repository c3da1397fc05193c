#include "viewer/ui/prose.h"

#include <QLabel>

#include "viewer/paint/axes.h"

namespace heapscape::viewer {

QLabel* noteLabel(const QString& id) {
    auto* note = new QLabel;
    note->setObjectName(id);
    note->setTextFormat(Qt::PlainText);
    note->setWordWrap(true);
    note->setFont(labelFont());
    note->setForegroundRole(QPalette::PlaceholderText);
    return note;
}

Prose::Prose(const QString& id, const QString& name) : words_(new QLabel) {
    words_->setObjectName(id);
    words_->setTextFormat(Qt::RichText);
    words_->setWordWrap(true);
    words_->setAlignment(Qt::AlignLeft | Qt::AlignTop);
    words_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    setAccessibleName(name);
    setWidget(words_);
    setWidgetResizable(true);
    setFrameShape(QFrame::NoFrame);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
}

Prose& Prose::add(const QString& text, const QString& style) {
    if (!text.isEmpty()) markup_ += "<span style=\"" + style + "\">" + text.toHtmlEscaped() + "</span> ";
    return *this;
}

Prose& Prose::plain(const QString& text) {
    return add(text, "");
}

Prose& Prose::strong(const QString& text, const QColor& colour) {
    return add(text, "font-weight: 600" + (colour.isValid() ? "; color: " + colour.name() : ""));
}

Prose& Prose::coloured(const QString& text, const QColor& colour) {
    return add(text, "color: " + colour.name());
}

Prose& Prose::code(const QString& text) {
    return add(text, "font-family: monospace");
}

Prose& Prose::newLine() {
    if (!markup_.isEmpty()) markup_ += "<br>";
    return *this;
}

void Prose::publish() {
    while (markup_.endsWith("<br>")) markup_.chop(4);
    words_->setText(std::exchange(markup_, {}));
}

}  // namespace heapscape::viewer
