#include "viewer/paint/axes.h"

#include <cmath>

#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

constexpr double kLine = 14;
constexpr double kRegionWidth = 15;
constexpr double kScaleWidth = 96;
constexpr double kSwatch = 11;
constexpr double kItemGap = 14;

double labelWidth(const QString& words) {
    return std::ceil(QFontMetricsF(labelFont()).horizontalAdvance(words));
}

// The least of 1, 2, 5, 10, 20 and so on that is not below `least`.
double roundStep(double least) {
    const double decade = std::pow(10, std::floor(std::log10(std::max(least, 1.0))));
    for (const double factor : {1, 2, 5}) {
        if (factor * decade >= least) return factor * decade;
    }
    return 10 * decade;
}

QString inUnits(double value, double step, double unit, const char* name) {
    const int decimals = std::max(0, static_cast<int>(std::ceil(std::log10(unit / step) - 1e-9)));
    return QString::number(value / unit, 'f', decimals) + name;
}

QString tickLabel(const Viewport& view, double value, double step) {
    if (value == 0) return "0";
    if (view.across == map::Across::Events) {
        return view.to >= 2e6 && step >= 1e4 ? inUnits(value, step, 1e6, " M")
                                             : countLabel(static_cast<uint64_t>(value));
    }
    return view.to >= 1e9 ? inUnits(value, step, 1e9, " s") : inUnits(value, step, 1e6, " ms");
}

struct RegionTick {
    map::Offset offset;
    const map::Region* region;
    uint64_t within;  // the bytes below it in all regions of that name, so an arena's pieces count on
};

std::vector<RegionTick> regionTicks(const map::AddressAxis& axis, map::OffsetRange shown, uint64_t step) {
    std::vector<RegionTick> ticks;
    std::map<std::string_view, uint64_t> sizes;
    for (const map::Region& region : axis.regions()) {
        if (region.offsets.begin >= shown.end) break;
        uint64_t& size = sizes[region.name];
        const uint64_t shift = region.offsets.begin - size;
        size += region.offsets.size();
        const map::Offset begin = std::max(region.offsets.begin, shown.begin);
        const map::Offset end = std::min(region.offsets.end, shown.end);
        for (uint64_t ahead = (shift - begin) % step; begin < end && ahead < end - begin && ahead <= ~step;
             ahead += step)
            ticks.push_back({begin + ahead, &region, begin + ahead - shift});
    }
    return ticks;
}

// In the largest unit of which it is a whole number.
QString offsetLabel(uint64_t offset) {
    constexpr std::array kUnits = {" B", " KiB", " MiB", " GiB", " TiB"};
    const size_t unit = std::min(static_cast<size_t>(std::countr_zero(offset)) / 10, kUnits.size() - 1);
    return offset == 0 ? "+0" : "+" + countLabel(offset >> (10 * unit)) + kUnits[unit];
}

void paintRegions(const Canvas& canvas, const Projection& projection, const map::HeapMap& map) {
    const QRectF& area = projection.area;
    const bool byArena = map.heap().summary().grouping == analysis::Grouping::ByArena;
    double drawn = area.bottom() + 1;
    for (const map::Region& region : map.addresses().regions()) {
        const double top = std::max(projection.y(region.offsets.end), area.top());
        const double bottom = std::min(projection.y(region.offsets.begin), area.bottom());
        if (top >= bottom || top > drawn - 1) continue;
        drawn = top;
        const bool inArena = byArena && region.arena != ArenaId::None;
        const QColor hue =
            inArena ? canvas.theme.hues[map::hueOfGroup(map.heap(), analysis::GroupId{raw(region.arena)})]
                    : canvas.theme.muted;
        const QRectF strip(area.left() - kRegionWidth - 1, top, kRegionWidth,
                           std::max(bottom - top - 1, 1.0));
        canvas.painter.fillRect(strip, blend(canvas.theme.window, hue, 0.35));
        QString name = label(region.name);
        if (inArena && canvas.widthOf(name) > strip.height()) name = QString::number(raw(region.arena));
        if (canvas.widthOf(name) > strip.height()) continue;
        canvas.painter.save();
        canvas.painter.translate(strip.bottomLeft());
        canvas.painter.rotate(-90);
        canvas.text({0, 0, strip.height(), kRegionWidth}, name, canvas.theme.text, Qt::AlignHCenter);
        canvas.painter.restore();
    }
}

void paintFold(const Canvas& canvas, double right, double y) {
    canvas.painter.save();
    canvas.painter.setRenderHint(QPainter::Antialiasing);
    canvas.painter.setPen(Qt::NoPen);
    canvas.painter.setBrush(canvas.theme.muted);
    const std::array<QPointF, 3> notch = {{{right - 4, y - 3}, {right, y}, {right - 4, y + 3}}};
    canvas.painter.drawPolygon(notch.data(), notch.size());
    canvas.painter.restore();
}

double itemWidth(const LegendItem& item) {
    if (item.colours.size() > 1) return labelWidth(item.name) + kScaleWidth + 12 + labelWidth(item.end);
    return (item.colours.empty() ? 0 : kSwatch + 5) + labelWidth(item.name);
}

void paintItem(const Canvas& canvas, QRectF box, const LegendItem& item) {
    const double top = box.center().y() - kSwatch / 2;
    if (item.colours.size() > 1) {
        const double left = box.left() + labelWidth(item.name) + 6;
        const double step = kScaleWidth / static_cast<double>(item.colours.size());
        for (size_t index = 0; index < item.colours.size(); ++index) {
            canvas.painter.fillRect(
                QRectF(left + step * static_cast<double>(index), top, step + 0.5, kSwatch),
                item.colours[index]);
        }
        canvas.text(box, item.end, canvas.theme.text, Qt::AlignRight);
    } else if (item.tick) {
        canvas.painter.fillRect(QRectF(box.left() + kSwatch - 3, top + 2, 3, kSwatch - 4),
                                item.colours.front());
        box.setLeft(box.left() + kSwatch + 5);
    } else if (!item.colours.empty()) {
        const QRectF swatch(box.left(), top, kSwatch, kSwatch);
        canvas.painter.fillRect(swatch, blend(item.colours.front(), canvas.theme.muted, 0.5));
        canvas.painter.fillRect(swatch.adjusted(1, 1, -1, -1), item.colours.front());
        box.setLeft(swatch.right() + 5);
    }
    canvas.text(box, item.name, item.colours.empty() ? canvas.theme.muted : canvas.theme.text);
}

}  // namespace

QFont labelFont() {
    QFont font;
    font.setPixelSize(11);
    return font;
}

void Canvas::text(const QRectF& box, const QString& words, const QColor& colour,
                  Qt::Alignment alignment) const {
    painter.setFont(labelFont());
    painter.setPen(colour);
    painter.drawText(box, static_cast<int>(alignment | Qt::AlignVCenter) | Qt::TextSingleLine,
                     QFontMetricsF(labelFont()).elidedText(words, Qt::ElideRight, box.width() + 1));
}

void Canvas::tag(QPointF anchor, const QString& words, const QColor& colour, Qt::Alignment alignment) const {
    const double width = widthOf(words) + 10;
    const QRectF box(anchor.x() - (alignment & Qt::AlignRight ? width : 0), anchor.y() - 8, width, 16);
    QColor plate = theme.window;
    plate.setAlpha(225);
    painter.fillRect(box, plate);
    text(box, words, colour, Qt::AlignHCenter);
}

double Canvas::widthOf(const QString& words) const {
    return labelWidth(words);
}

void Canvas::verticalLine(double x, double top, double bottom, const QColor& colour) const {
    painter.fillRect(QRectF(std::floor(x), top, 1, bottom - top), colour);
}

void Canvas::horizontalLine(double y, double left, double right, const QColor& colour) const {
    painter.fillRect(QRectF(left, std::floor(y), right - left, 1), colour);
}

void paintTimeRuler(const Canvas& canvas, const Projection& projection) {
    const auto& [area, view] = projection;
    const double step = roundStep(view.width() * 105 / area.width());
    const double first = std::ceil(view.from / step);
    for (int tick = 0; tick < 200 && (first + tick) * step <= view.to; ++tick) {
        const double value = (first + tick) * step;
        const double x = std::min(projection.x(value), area.right() - 1);
        canvas.verticalLine(x, area.bottom(), area.bottom() + 4, canvas.theme.muted);
        const QString words = tickLabel(view, value, step);
        const double width = canvas.widthOf(words);
        const double left = std::clamp(x - width / 2, area.left() - 14,
                                       std::max(area.left(), area.right() + kRightMargin - 2 - width));
        canvas.text({left, area.bottom() + 5, width, kLine}, words, canvas.theme.muted);
    }
    canvas.text({area.left() - kGutter, area.bottom() + 5, kGutter - 22, kLine},
                view.across == map::Across::Events ? "event →" : "time →", canvas.theme.text, Qt::AlignRight);
}

void paintAddressRuler(const Canvas& canvas, const Projection& projection, const map::HeapMap& map) {
    const QRectF& area = projection.area;
    const map::OffsetRange shown = projection.view.offsets();
    const double right = area.left() - kRegionWidth - 1;
    const double room = kGutter - kRegionWidth - 7;
    const uint64_t step = std::bit_ceil(
        static_cast<uint64_t>(std::clamp(projection.view.height() * 36 / area.height(), 8.0, 0x1p62)));
    paintRegions(canvas, projection, map);
    double lastFold = area.bottom() + kLine;
    for (const map::Stretch& stretch : map.addresses().stretches()) {
        const double y = projection.y(stretch.offset);
        if (stretch.offset > shown.begin && stretch.offset < shown.end && y < lastFold - 7)
            paintFold(canvas, area.left() + 4, lastFold = y);
    }
    double lastLabel = area.bottom() + 3 * kLine;
    for (const RegionTick& tick : regionTicks(map.addresses(), shown, step)) {
        const double y = std::min(projection.y(tick.offset), area.bottom() - 1);
        const double middle =
            std::clamp(y, area.top() + kLine / 2, std::max(area.top(), area.bottom() - kLine) + kLine / 2);
        if (y < area.top() || middle > lastLabel - 1.4 * kLine) continue;
        lastLabel = middle;
        const QString offset = offsetLabel(tick.within);
        const QString whole = label(tick.region->name).section(',', 0, 0) + " " + offset;
        canvas.horizontalLine(y, right - 4, right, canvas.theme.muted);
        canvas.text({area.left() - kGutter, middle - kLine / 2, room, kLine},
                    canvas.widthOf(whole) <= room ? whole : offset, canvas.theme.muted, Qt::AlignRight);
    }
}

void paintLegend(const Canvas& canvas, const QRectF& box, const Legend& legend) {
    QPointF at = box.topLeft();
    for (size_t index = 0; index < legend.size(); ++index) {
        const double width = std::min(itemWidth(legend[index]), box.width());
        if (at.x() + width > box.right() + 0.5) {
            if (at.y() + 1.5 * kLegendLine > box.bottom()) {
                return canvas.text({at.x() - kItemGap + 4, at.y(), 30, kLegendLine},
                                   "+" + countLabel(legend.size() - index), canvas.theme.muted);
            }
            at = {box.left(), at.y() + kLegendLine};
        }
        paintItem(canvas, {at, QSizeF(width, kLegendLine)}, legend[index]);
        at.rx() += width + kItemGap;
    }
}

double legendHeight(const Legend& legend, double width) {
    double height = kLegendLine;
    double x = 0;
    for (const LegendItem& item : legend) {
        if (x > 0 && x + itemWidth(item) > width) {
            height += kLegendLine;
            x = 0;
        }
        x += itemWidth(item) + kItemGap;
    }
    return height;
}

}  // namespace heapscape::viewer
