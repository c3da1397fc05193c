// The window's one kind of table: a name, then figures. It sorts by value, copies as tab-separated text,
// and says why it is empty.
#pragma once

#include <QTreeWidget>
#include <functional>
#include <optional>

#include "viewer/paint/sheet.h"

namespace heapscape::viewer {

class Table : public QTreeWidget {
public:
    Table(const QString& id, const QString& name);

    void setColumns(const QStringList& headings);
    void setEmptyText(const QString& text);
    // `key` is for the caller to know the row by; see keyOf().
    QTreeWidgetItem* addRow(QTreeWidgetItem* parent, const std::vector<Entry>& entries, qulonglong key = 0);
    QTreeWidgetItem* addRow(QTreeWidgetItem* parent, const Sheet::Row& row);
    static qulonglong keyOf(const QTreeWidgetItem* row);
    // Replaces the rows with those that `addRows` adds, and stays scrolled to the same place.
    void refill(const std::function<void()>& addRows);
    void showSheet(const Sheet& sheet);
    // Call after adding rows. Columns of figures get what they need, and the names get the rest. The last
    // columns are hidden while they do not fit, and are then in the rows' tool tips.
    void fitColumns();

    // Calls `choose` with its key when the user selects one row.
    void onChoice(std::function<void(qulonglong)> choose);
    // Selects those rows and no others, which is no choice of the user's.
    void markRows(const std::function<bool(qulonglong key)>& isChosen);

    // The selected rows, or all that are unfolded if at most one is selected, under their headings.
    QString asText() const;

protected:
    bool viewportEvent(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    QString emptyText_;
    bool isBeingChanged_ = false;
};

QIcon swatch(const QColor& colour);

}  // namespace heapscape::viewer
