// The window's one kind of table: a name, then figures. It sorts by value, copies as tab-separated text,
// and says why it is empty.
#pragma once

#include <QTreeWidget>
#include <functional>
#include <optional>

#include "formats/types.h"

namespace heapscape::viewer {

struct Entry {
    QString text;
    double value = 0;

    static Entry unknown() { return {"–", -1}; }  // sorts below every figure
    static Entry bytes(double bytes);
    static Entry bytes(std::optional<Bytes> bytes);  // a dash for what is unknown
    static Entry count(double count);

    Entry roughly(bool estimated) const { return {estimated ? "≈" + text : text, value}; }
};

class Table : public QTreeWidget {
public:
    Table(const QString& id, const QString& name);

    void setColumns(const QStringList& headings);
    void setEmptyText(const QString& text);
    // `key` is for the caller to know the row by; see keyOf().
    QTreeWidgetItem* addRow(QTreeWidgetItem* parent, const std::vector<Entry>& entries, qulonglong key = 0);
    static qulonglong keyOf(const QTreeWidgetItem* row);
    // Replaces the rows with those that `addRows` adds, and stays scrolled to the same place.
    void refill(const std::function<void()>& addRows);
    // Call after adding rows. Columns of figures get what they need, and the names get the rest.
    void fitColumns();

    // The selected rows, or all that are unfolded if at most one is selected, under their headings.
    QString asText() const;

protected:
    void paintEvent(QPaintEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    QString emptyText_;
};

QIcon swatch(const QColor& colour);

}  // namespace heapscape::viewer
