#include "viewer/ui/table.h"

#include <QAction>
#include <QClipboard>
#include <QGuiApplication>
#include <QHeaderView>
#include <QKeyEvent>
#include <QPainter>
#include <QScrollBar>

#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr int kValueRole = Qt::UserRole;
constexpr int kKeyRole = Qt::UserRole + 1;

class Row : public QTreeWidgetItem {
public:
    bool operator<(const QTreeWidgetItem& other) const override {
        const int column = std::max(treeWidget()->sortColumn(), 0);
        const double mine = data(column, kValueRole).toDouble();
        const double theirs = other.data(column, kValueRole).toDouble();
        return mine != theirs ? mine < theirs : text(column) < other.text(column);
    }
};

}  // namespace

Entry Entry::bytes(double bytes) {
    return {bytesLabel(bytes), bytes};
}

Entry Entry::bytes(std::optional<Bytes> bytes) {
    return bytes ? Entry{label(*bytes), static_cast<double>(raw(*bytes))} : unknown();
}

Entry Entry::count(double count) {
    return {countLabel(static_cast<uint64_t>(count < 1 ? std::ceil(count) : std::round(count))), count};
}

Table::Table(const QString& id, const QString& name) {
    setObjectName(id);
    setAccessibleName(name);
    setFrameShape(QFrame::NoFrame);
    setUniformRowHeights(true);
    setAlternatingRowColors(true);
    setIndentation(14);
    setSelectionMode(QAbstractItemView::ExtendedSelection);
    setTextElideMode(Qt::ElideMiddle);
    header()->setStretchLastSection(false);
    header()->setSortIndicator(-1, Qt::DescendingOrder);
    setSortingEnabled(true);
    setContextMenuPolicy(Qt::ActionsContextMenu);
    connect(addAction("Copy"), &QAction::triggered, this,
            [this] { QGuiApplication::clipboard()->setText(asText()); });
}

void Table::setColumns(const QStringList& headings) {
    setColumnCount(static_cast<int>(headings.size()));
    setHeaderLabels(headings);
    for (int column = 1; column < columnCount(); ++column)
        headerItem()->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
    fitColumns();
}

void Table::setEmptyText(const QString& text) {
    emptyText_ = text;
    viewport()->update();
}

QTreeWidgetItem* Table::addRow(QTreeWidgetItem* parent, const std::vector<Entry>& entries, qulonglong key) {
    auto* row = new Row;
    for (int column = 0; const Entry& entry : entries) {
        row->setText(column, entry.text);
        row->setData(column, kValueRole, entry.value);
        if (column > 0) row->setTextAlignment(column, Qt::AlignRight | Qt::AlignVCenter);
        ++column;
    }
    // A tool tip is rich text whenever it looks like it, so this one always is.
    row->setToolTip(0, "<p>" + entries.front().text.toHtmlEscaped() + "</p>");
    row->setSizeHint(0, {0, fontMetrics().height() + 4});
    row->setData(0, kKeyRole, key);
    (parent != nullptr ? parent : invisibleRootItem())->addChild(row);
    return row;
}

qulonglong Table::keyOf(const QTreeWidgetItem* row) {
    return row->data(0, kKeyRole).toULongLong();
}

void Table::refill(const std::function<void()>& addRows) {
    const int place = verticalScrollBar()->value();
    clear();
    addRows();
    fitColumns();
    doItemsLayout();
    verticalScrollBar()->setValue(place);
}

void Table::fitColumns() {
    constexpr int kRowsMeasured = 40;
    constexpr int kLeastNameWidth = 100;
    int name = viewport()->width();
    bool allFit = true;
    for (int column = 1; column < columnCount(); ++column) {
        int width = fontMetrics().horizontalAdvance(headerItem()->text(column));
        QTreeWidgetItem* row = topLevelItem(0);
        for (int count = 0; row != nullptr && count < kRowsMeasured; row = itemBelow(row), ++count) {
            width = std::max(width, fontMetrics().horizontalAdvance(row->text(column)));
        }
        setColumnWidth(column, width + 12);
        allFit = allFit && name - columnWidth(column) >= kLeastNameWidth;
        if (allFit) name -= columnWidth(column);
    }
    // Columns that do not fit lie wholly beyond the edge, so that no figure is cut in two.
    header()->setSectionResizeMode(0, allFit ? QHeaderView::Stretch : QHeaderView::Interactive);
    if (!allFit) setColumnWidth(0, std::max(name, kLeastNameWidth));
}

QString Table::asText() const {
    const auto line = [this](const QTreeWidgetItem* row) {
        QStringList cells;
        for (int column = 0; column < columnCount(); ++column) cells << row->text(column);
        return cells.join('\t') + "\n";
    };
    const bool all = selectedItems().size() < 2;
    QString text = line(headerItem());
    for (const QTreeWidgetItem* row = topLevelItem(0); row != nullptr; row = itemBelow(row)) {
        if (all || row->isSelected()) text += line(row);
    }
    return text;
}

void Table::paintEvent(QPaintEvent* event) {
    QTreeWidget::paintEvent(event);
    if (topLevelItemCount() != 0) return;
    QPainter painter(viewport());
    painter.setPen(palette().color(QPalette::PlaceholderText));
    painter.drawText(viewport()->rect().adjusted(16, 0, -16, 0), Qt::AlignCenter | Qt::TextWordWrap,
                     emptyText_);
}

void Table::resizeEvent(QResizeEvent* event) {
    QTreeWidget::resizeEvent(event);
    fitColumns();
}

void Table::keyPressEvent(QKeyEvent* event) {
    if (!event->matches(QKeySequence::Copy)) return QTreeWidget::keyPressEvent(event);
    QGuiApplication::clipboard()->setText(asText());
}

QIcon swatch(const QColor& colour) {
    QPixmap pixmap(10, 10);
    pixmap.fill(colour);
    return pixmap;
}

}  // namespace heapscape::viewer
