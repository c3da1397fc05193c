#include "viewer/ui/hover_card.h"

#include "analysis/base/wording.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr double kRow = 16;
constexpr double kPadding = 8;
constexpr double kKeyWidth = 62;
constexpr double kWidestValue = 340;

QString describeCell(const map::Raster& raster, double position, map::Offset offset) {
    const double across = (position - raster.view.from) / raster.view.width();
    if (across < 0 || across >= 1 || offset < raster.rows.offsets().begin ||
        offset >= raster.rows.offsets().end)
        return {};
    const size_t row = raster.rows.rowAt(offset);
    const map::Cell& cell =
        raster.at(static_cast<size_t>(across * static_cast<double>(raster.columns())), row);
    if (cell.unsampled == 255) return "not sampled";
    if (!cell.used) return "not yet used";
    return label(Bytes{raster.rows[row].size()}) + ", " + percentLabel(cell.live / 255.0) + " live" +
           (raster.hasResidency ? ", " + percentLabel(cell.resident / 255.0) + " resident" : "") +
           (cell.unsampled != 0 ? ", " + percentLabel(cell.unsampled / 255.0) + " not sampled" : "");
}

QString describeLife(const map::HeapMap& map, const analysis::LiveBlock& block,
                     std::optional<EventNumber> died) {
    const analysis::Heap& heap = map.heap();
    if (!died) return heap.complete() ? "never freed" : "not freed as far as the trace goes";
    QString life = block.inherited ? "" : countLabel(*died - block.born(), "event") + ", ";
    const Nanoseconds born = heap.clock().bornAt(block);
    if (const Nanoseconds end = heap.clock().timeOf(*died); end > born)
        life += "about " + label(end - born) + ", ";
    return life + "freed by event " + countLabel(raw(*died));
}

}  // namespace

HoverCard::Rows HoverCard::describe(const map::HeapMap& map, const map::Spot& spot) {
    const analysis::LiveBlock& block = *spot.block;
    const analysis::Heap& heap = map.heap();
    Rows rows;
    rows.emplace_back("block",
                      label(block.size) + " at " + label(block.address) +
                          (spot.blocks > 1 ? ", the largest of " + countLabel(spot.blocks) + " here" : ""));
    if (block.caller != FrameId::None || block.stack != StackId::None) {
        const analysis::SiteId site = map.sites().siteOf({block.caller, block.stack});
        rows.emplace_back("site", label(map.sites(), site));
    }
    if (block.stack == StackId::None) rows.emplace_back("stack", "none was taken for this block");
    if (const auto thread = heap.threads().find(block.thread); thread != heap.threads().end()) {
        rows.emplace_back("made by", label(analysis::threadName(thread->second)));
    }
    rows.emplace_back("made at", block.inherited ? "before the trace began"
                                                 : instantLabel(map, heap.atEvent(block.born())));
    return rows;
}

void HoverCard::show(const std::shared_ptr<const map::HeapMap>& map, const Projection& on, QPointF point,
                     const map::Raster* raster) {
    const map::OffsetRange pixel = on.viewOf({point - QPointF(0.5, 0.5), QSizeF(1, 1)}).offsets();
    const double position = on.positionAt(point.x());
    const map::Across across = on.view.across;
    const bool isOnRuler = point.x() < on.area.left();
    if (!on.area.contains(isOnRuler ? QPointF(on.area.left(), point.y()) : point) ||
        pixel.begin >= map->addresses().size() || position > map->time().end(across))
        return hide();
    const AddressRange range = map->addresses().addressesOf(pixel);
    const Instant at = map->time().instantAt(across, position);
    const QString region = label(map->addresses().regionAt(pixel.begin)->name);
    Rows rows = {{"address", label(range.begin) + (region.isEmpty() ? "" : " in " + region)},
                 {"at", instantLabel(*map, at)}};
    if (raster != nullptr && raster->view.across == across) {
        if (const QString cell = describeCell(*raster, position, pixel.begin); !cell.isEmpty())
            rows.emplace_back("this row", cell);
    }
    point_ = point;
    block_.reset();
    if (isOnRuler) {
        lane_.cancel();
        return set({rows.front()});
    }
    set(rows);
    lane_.start([this, map, rows, range, at, across](Job& job) mutable {
        // A pointer that is only passing by costs nothing.
        std::this_thread::sleep_for(std::chrono::milliseconds(40));
        const map::Spot spot = inspect(*map, at.event, range, job.progress());
        if (!spot.block) return;
        for (const auto& row : describe(*map, spot)) rows.push_back(row);
        rows.emplace_back("lifetime", "…");
        job.deliver([this, rows] { set(rows); });

        const analysis::LiveBlock& block = *spot.block;
        const std::optional<EventNumber> died = findDeath(*map, block, at.event, job.progress());
        rows.back().second = describeLife(*map, block, died);
        const map::TimeAxis& time = map->time();
        const map::OffsetRange offsets = map->addresses().offsetsOf(map::rangeOf(block.address, block.size));
        const Viewport life{across, time.position(across, block.born()),
                            died ? time.position(across, *died) : time.end(across),
                            static_cast<double>(offsets.begin), static_cast<double>(offsets.end)};
        job.deliver([this, rows, life] {
            block_ = life;
            set(rows);
        });
    });
}

void HoverCard::hide() {
    lane_.cancel();
    block_.reset();
    set({});
}

void HoverCard::set(Rows rows) {
    rows_ = std::move(rows);
    view_.setAccessibleDescription(text());
    view_.update();
}

QString HoverCard::text() const {
    QString lines;
    for (const auto& [key, value] : rows_) lines += key + ": " + value + "\n";
    return lines;
}

void HoverCard::paint(const Canvas& canvas, const Projection& on) const {
    if (rows_.empty()) return;
    QPainter& painter = canvas.painter;
    painter.setBrush(Qt::NoBrush);
    painter.setPen(canvas.theme.lit);
    if (block_) painter.drawRect(on.rectOf(*block_).adjusted(0, -0.5, 0, 0) & on.area);

    double widest = 0;
    for (const auto& row : rows_) widest = std::max(widest, canvas.widthOf(row.second));
    QRectF card(point_ + QPointF(16, 16), QSizeF(kKeyWidth + std::min(widest, kWidestValue) + 2 * kPadding,
                                                 kRow * static_cast<double>(rows_.size()) + 2 * kPadding));
    if (card.right() > view_.width()) card.moveLeft(std::max(0.0, point_.x() - 16 - card.width()));
    if (card.bottom() > view_.height()) card.moveTop(std::max(0.0, point_.y() - 16 - card.height()));
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(canvas.theme.muted);
    painter.setBrush(canvas.theme.window);
    painter.drawRoundedRect(card.translated(0.5, 0.5), 5, 5);
    QRectF line(card.left() + kPadding, card.top() + kPadding, card.width() - 2 * kPadding, kRow);
    for (const auto& [key, value] : rows_) {
        canvas.text(line, key, canvas.theme.muted);
        const QRectF rest = line.adjusted(kKeyWidth, 0, 0, 0);
        canvas.text(rest, key == "site" ? fittedName(value, QFontMetricsF(labelFont()), rest.width()) : value,
                    canvas.theme.text);
        line.translate(0, kRow);
    }
}

}  // namespace heapscape::viewer
