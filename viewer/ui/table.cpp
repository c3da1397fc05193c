#include "viewer/ui/table.h"

#include <QAction>
#include <QClipboard>
#include <QGuiApplication>
#include <QHeaderView>
#include <QKeyEvent>
#include <QPainter>
#include <QScopedValueRollback>
#include <QScrollBar>
#include <QStyledItemDelegate>
#include <QToolTip>

#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr int kValueRole = Qt::UserRole;
constexpr int kKeyRole = Qt::UserRole + 1;
constexpr int kRemarkRole = Qt::UserRole + 2;

class Row : public QTreeWidgetItem {
public:
    bool operator<(const QTreeWidgetItem& other) const override {
        const int column = std::max(treeWidget()->sortColumn(), 0);
        const double mine = data(column, kValueRole).toDouble();
        const double theirs = other.data(column, kValueRole).toDouble();
        return mine != theirs ? mine < theirs : text(column) < other.text(column);
    }
};

// Where a table would cut the middle out of a name, it takes it for a function's, and shortens it with care.
class NameDelegate : public QStyledItemDelegate {
public:
    using QStyledItemDelegate::QStyledItemDelegate;

    void paint(QPainter* painter, const QStyleOptionViewItem& given,
               const QModelIndex& index) const override {
        constexpr int kTextMargins = 8;
        QStyleOptionViewItem option = given;
        initStyleOption(&option, index);
        const QStyle& style = *option.widget->style();
        const int room = style.subElementRect(QStyle::SE_ItemViewItemText, &option, option.widget).width();
        if (option.textElideMode == Qt::ElideMiddle && index.column() == 0)
            option.text = fittedName(option.text, QFontMetricsF(option.font), room - kTextMargins);
        option.textElideMode = Qt::ElideRight;
        style.drawControl(QStyle::CE_ItemViewItem, &option, painter, option.widget);
    }
};

}  // namespace

Table::Table(const QString& id, const QString& name) {
    setObjectName(id);
    setAccessibleName(name);
    setFrameShape(QFrame::NoFrame);
    setUniformRowHeights(true);
    setAlternatingRowColors(true);
    setIndentation(14);
    setSelectionMode(QAbstractItemView::ExtendedSelection);
    setTextElideMode(Qt::ElideMiddle);
    setItemDelegate(new NameDelegate(this));
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    header()->setMinimumSectionSize(20);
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
    row->setSizeHint(0, {0, fontMetrics().height() + 4});
    row->setData(0, kKeyRole, key);
    (parent != nullptr ? parent : invisibleRootItem())->addChild(row);
    return row;
}

QTreeWidgetItem* Table::addRow(QTreeWidgetItem* parent, const Sheet::Row& row) {
    QTreeWidgetItem* item = addRow(parent, row.entries, row.key);
    item->setData(0, kRemarkRole, row.remark);
    return item;
}

void Table::showSheet(const Sheet& sheet) {
    setEmptyText(sheet.whyEmpty);
    refill([&] {
        setColumns(sheet.headings);
        for (const Sheet::Row& row : sheet.rows) addRow(nullptr, row);
    });
}

void Table::onChoice(std::function<void(qulonglong)> choose) {
    connect(this, &QTreeWidget::itemSelectionChanged, this, [this, choose = std::move(choose)] {
        if (!isBeingChanged_ && selectedItems().size() == 1) choose(keyOf(selectedItems().front()));
    });
}

void Table::markRows(const std::function<bool(qulonglong)>& isChosen) {
    const QScopedValueRollback changing(isBeingChanged_, true);
    for (QTreeWidgetItemIterator row(this); *row != nullptr; ++row) {
        const bool chosen = isChosen(keyOf(*row));
        (*row)->setSelected(chosen);
        if (chosen && currentItem() == nullptr) setCurrentItem(*row, 0, QItemSelectionModel::NoUpdate);
    }
}

qulonglong Table::keyOf(const QTreeWidgetItem* row) {
    return row->data(0, kKeyRole).toULongLong();
}

void Table::refill(const std::function<void()>& addRows) {
    const QScopedValueRollback changing(isBeingChanged_, true);
    const int place = verticalScrollBar()->value();
    clear();
    addRows();
    fitColumns();
    doItemsLayout();
    verticalScrollBar()->setValue(place);
}

void Table::fitColumns() {
    constexpr int kRowsMeasured = 40;
    constexpr int kWidestName = 125;                                  // that figures make way for
    const int widestFigure = std::max(112, viewport()->width() / 5);  // only a list of names gets that long
    constexpr int kCellMargins = 10;
    const auto widthOf = [&](int column) {
        const int arrow = header()->sortIndicatorSection() == column ? 16 : 0;
        int width =
            isHeaderHidden() ? 0 : fontMetrics().horizontalAdvance(headerItem()->text(column)) + arrow;
        QTreeWidgetItem* row = topLevelItem(0);
        for (int count = 0; row != nullptr && count < kRowsMeasured; row = itemBelow(row), ++count) {
            const int lead =
                column != 0 ? 0 : (rootIsDecorated() ? indentation() : 0) + (row->icon(0).isNull() ? 0 : 16);
            width = std::max(width, lead + fontMetrics().horizontalAdvance(row->text(column)));
        }
        return width + kCellMargins;
    };
    int room = viewport()->width() - std::min(widthOf(0), kWidestName);
    for (int column = 1; column < columnCount(); ++column) {
        const int width = columnCount() == 2 ? widthOf(column) : std::min(widthOf(column), widestFigure);
        room -= width;
        setColumnHidden(column, room < 0 && column > 1);
        setColumnWidth(column, width);
    }
    if (columnCount() != 0) header()->setSectionResizeMode(0, QHeaderView::Stretch);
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

bool Table::viewportEvent(QEvent* event) {
    if (event->type() != QEvent::ToolTip) return QTreeWidget::viewportEvent(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    const QTreeWidgetItem* row = itemAt(help->pos());
    if (row == nullptr) return true;
    // A tool tip is rich text whenever it looks like it, so this one always is.
    QString tip = "<p><b>" + row->text(0).toHtmlEscaped() + "</b>";
    for (int column = 1; column < columnCount(); ++column) {
        if (!row->text(column).isEmpty())
            tip += "<br>" + (headerItem()->text(column) + ": " + row->text(column)).toHtmlEscaped();
    }
    const QString remark = row->data(0, kRemarkRole).toString();
    QToolTip::showText(help->globalPos(),
                       tip + (remark.isEmpty() ? "" : "<br>") + remark.toHtmlEscaped() + "</p>", this);
    return true;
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
