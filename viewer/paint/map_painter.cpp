#include "viewer/paint/map_painter.h"

#include <cmath>

#include "formats/properties.h"
#include "viewer/paint/labels.h"

namespace heapscape::viewer {
namespace {

using map::Colouring;
using map::Landmark;

constexpr size_t kMostRangesDrawn = 60;  // more would hide the map
constexpr const char* kGuessNote = "≈ blocks with no stack go by their caller and size";

QColor colourOf(NoteKind kind, const Theme& theme) {
    return kind == NoteKind::Map ? theme.hues[2] : kind == NoteKind::Unmap ? theme.hues[3] : theme.hues[7];
}

QColor faded(QColor colour, int alpha) {
    colour.setAlpha(alpha);
    return colour;
}

// Only the part in view is drawn: a picture stretched a millionfold would overflow the painter.
void paintPixels(const Canvas& canvas, const Projection& projection, const MapPicture& picture) {
    Viewport covered = picture.raster.view;
    covered.low = static_cast<double>(picture.raster.rows.offsets().begin);
    covered.high = static_cast<double>(picture.raster.rows.offsets().end);
    const QRectF target = projection.rectOf(covered) & projection.area;
    if (covered.across != projection.view.across || target.isEmpty()) return;
    const QRectF source = Projection{picture.image.rect(), covered}.rectOf(projection.viewOf(target));
    canvas.painter.drawImage(target, picture.image, source);
}

void paintOutlines(const Canvas& canvas, const Projection& projection, const map::HeapMap& map,
                   const map::Raster& raster) {
    constexpr size_t kMostOutlines = 6000;
    if (raster.outlines.size() > kMostOutlines) return;
    const map::Across across = projection.view.across;
    const QRectF bounds = projection.area.adjusted(-2, -2, 2, 2);
    const QColor edge = faded(canvas.theme.neverUsed, 170);
    int labels = 0;
    for (const auto& [block, died] : raster.outlines) {
        const map::OffsetRange offsets = map.addresses().offsetsOf(map::rangeOf(block.address, block.size));
        const QRectF box =
            bounds &
            projection.rectOf(
                {across,
                 block.inherited ? map.time().begin(across) : map.time().position(across, block.born()),
                 died ? map.time().position(across, *died) : map.time().end(across),
                 static_cast<double>(offsets.begin), static_cast<double>(offsets.end)});
        if (box.isEmpty()) continue;
        canvas.horizontalLine(box.top(), box.left(), box.right(), edge);
        canvas.verticalLine(box.left(), box.top(), box.bottom(), edge);
        if (box.height() >= 15 && box.width() >= 64 && ++labels < 100) {
            canvas.text(box.adjusted(7, 0, -7, 0), label(block.size),
                        raster.colouring == Colouring::Fullness ? Qt::white : canvas.theme.text,
                        Qt::AlignRight);
        }
    }
}

void paintFolds(const Canvas& canvas, const Projection& projection, const map::HeapMap& map) {
    const QRectF& area = projection.area;
    double last = area.bottom();
    canvas.painter.setPen(QPen(faded(canvas.theme.muted, 110), 1, Qt::DotLine));
    const Bytes much{map.heap().summary().sample.oneIn() << 20};
    Address below{};
    for (const map::Stretch& stretch : map.addresses().stretches()) {
        // Every fold has its notch on the ruler; a line goes across only where much is missing.
        if (stretch.addresses.begin - std::exchange(below, stretch.addresses.end) < much) continue;
        const double y = std::floor(projection.y(stretch.offset));
        if (y < area.top() || y > last - 24) continue;
        canvas.painter.drawLine(QLineF(area.left(), y, area.right() - 1, y));
        last = y;
    }
}

// Gaps and marks cross the whole map. Returns where the label ends, so that the next does not cover it.
double paintSignpost(const Canvas& canvas, const QRectF& area, double x, const Landmark& landmark,
                     const map::HeapMap& map, double freeFrom) {
    const bool gap = landmark.kind() == NoteKind::Gap;
    const QColor colour = gap ? canvas.theme.warning : canvas.theme.text;
    canvas.painter.fillRect(QRectF(std::floor(x), area.top(), gap ? 2 : 1, area.height()),
                            faded(colour, gap ? 255 : 130));
    if (x < freeFrom) return freeFrom;
    QString words = landmark.value == 0 ? "events lost" : countLabel(landmark.value, "event") + " lost";
    if (!gap && landmark.value < map.zoom().marks.size())
        words = label(map.zoom().marks[landmark.value]).left(40);
    const double width = canvas.widthOf(words) + 12;
    const bool fits = x + width < area.right();
    if (!fits && x - width < freeFrom) return freeFrom;
    canvas.tag({x + (fits ? 2 : -1), area.top() + 10}, words, colour, fits ? Qt::AlignLeft : Qt::AlignRight);
    return x + width;
}

void paintLandmarks(const Canvas& canvas, const Projection& projection, const map::HeapMap& map) {
    const auto& [area, view] = projection;
    const auto& all = map.zoom().landmarks;
    const auto firstAt = [&](double position) {
        return std::partition_point(all.begin(), all.end(), [&](const Landmark& each) {
            return positionOf(each.at, projection.view.across) < position;
        });
    };
    const std::span<const Landmark> shown(firstAt(view.from), firstAt(view.to + 0.5));
    std::array<double, kNoteKindCount> lastX{};
    double freeFrom = area.left();
    for (const Landmark& landmark : shown) {
        const double x =
            std::min(std::floor(projection.x(positionOf(landmark.at, view.across))), area.right() - 2);
        const NoteKind kind = landmark.kind();
        if (raw(kind) >= lastX.size() || std::exchange(lastX[raw(kind)], x) == x) continue;
        if (kind == NoteKind::Gap || kind == NoteKind::Mark) {
            freeFrom = paintSignpost(canvas, area, x, landmark, map, freeFrom);
            continue;
        }
        const double top = area.top() - kLaneHeight + 2 + 4 * (raw(kind) - raw(NoteKind::Map));
        canvas.painter.fillRect(QRectF(x, top, 2, 4), colourOf(kind, canvas.theme));
        if (shown.size() > kMostRangesDrawn || kind == NoteKind::Map) continue;
        const map::OffsetRange offsets = map.addresses().offsetsOf(landmark.range);
        const double high = std::max(projection.y(offsets.end), area.top());
        const double low = std::min(projection.y(offsets.begin), area.bottom());
        if (high < low) canvas.verticalLine(x, high, low, colourOf(kind, canvas.theme));
    }
}

void paintEnd(const Canvas& canvas, const Projection& projection, const map::HeapMap& map) {
    const QRectF& area = projection.area;
    const bool damaged = map.zoom().end < map.heap().stream().endEvent;
    const double x = projection.x(map.time().end(projection.view.across));
    if ((!map.heap().stream().cutOff() && !damaged) || x > area.right() + 1 || x < area.left()) return;
    const bool running =
        !damaged && map.heap().stream().ending == Ending::Open && map.heap().reader().isBeingWritten();
    const QColor colour = running ? canvas.theme.accent : canvas.theme.warning;
    // Beyond the end, since the last events may be just those that matter.
    const QRectF edge(x + 3, area.top(), 5, area.height());
    for (int dash = 0; dash * 12 < area.height(); ++dash)
        canvas.painter.fillRect(QRectF(edge.left(), edge.top() + dash * 12, edge.width(), 7) & edge, colour);
    canvas.tag({x - 4, area.bottom() - 14},
               running   ? "still recording"
               : damaged ? "damaged from here"
                         : "cut off here",
               colour, Qt::AlignRight);
}

void paintScale(const Canvas& canvas, const Projection& projection) {
    const auto& [area, view] = projection;
    if (area.height() < 160) return;
    const uint64_t bytes =
        std::bit_floor(static_cast<uint64_t>(std::max(1.0, view.height() * 64 / area.height())));
    const double length = static_cast<double>(bytes) / view.height() * area.height();
    const QRectF bar(area.left() + 10, area.top() + 26, 2, length);
    canvas.painter.fillRect(bar.adjusted(-1, -1, 1, 1), faded(canvas.theme.window, 200));
    canvas.painter.fillRect(bar, canvas.theme.text);
    canvas.tag({bar.right() + 2, bar.center().y()}, label(Bytes{bytes}), canvas.theme.text, Qt::AlignLeft);
}

void paintNotice(const Canvas& canvas, const QRectF& area, const QString& words) {
    canvas.tag({area.center().x() - canvas.widthOf(words) / 2, area.center().y()}, words, canvas.theme.text,
               Qt::AlignLeft);
}

template <typename ColourAt>
std::vector<QColor> scale(ColourAt colourAt) {
    std::vector<QColor> colours;
    for (int value = 1; value < 256; value += 8) colours.push_back(colourAt(static_cast<uint8_t>(value)));
    return colours;
}

Legend legendOfLiveBlocks(const MapPicture& picture, const Theme& theme) {
    const map::Raster& raster = picture.raster;
    if (raster.filtered) {
        const auto light = [&](uint8_t share) {
            return blend(blend(theme.neverUsed, theme.emptied, 0.3), theme.lit, share / 255.0);
        };
        Legend legend = {{"a small share", scale(light), "all"}};
        const auto inDoubt = [](const map::Cell& cell) { return cell.light == map::Light::Perhaps; };
        if (std::any_of(raster.cells.begin(), raster.cells.end(), inDoubt))
            legend.push_back({kGuessNote, {}});
        return legend;
    }
    if (raster.colouring == Colouring::Residency && raster.hasResidency) {
        return {{"resident and free",
                 scale([&](uint8_t value) { return blend(theme.holes, theme.live, value / 255.0); }),
                 "resident and live"},
                {"live, not in memory", {theme.padding}}};
    }
    if (raster.colouring == Colouring::Age) {
        return {{"just made", scale([&](uint8_t key) { return theme.age(key); }), "as old as the run"}};
    }
    Legend legend;
    std::array<bool, 256> present{};
    if (!picture.categories.empty()) {
        for (const map::Cell& cell : raster.cells) present[cell.key] |= cell.live != 0;
    }
    for (size_t key = 0; key < picture.categories.size(); ++key) {
        const map::Category& category = picture.categories[key];
        if (category.hue < map::kHues || present[key])
            legend.push_back({label(category.name), {theme.hues[category.hue]}});
    }
    if (picture.categories.empty())
        legend.push_back({"nearly empty", scale([&](uint8_t live) { return theme.fullness(live); }), "full"});
    return legend;
}

}  // namespace

MapPicture MapPicture::make(const map::HeapMap& map, const map::RasterRequest& request, map::Source source,
                            const Theme& theme, const analysis::Progress& progress) {
    MapPicture picture;
    picture.raster = map::render(map, request, source, progress);
    if (source == map::Source::Blocks) picture.categories = request.classifier.categories;
    picture.image = colourise(picture.raster, picture.categories, theme);
    picture.legend = legendOfLiveBlocks(picture, theme);
    if (!map.heap().summary().sample.isWhole())
        picture.legend.push_back({"not sampled", {unsampledColour(theme)}});
    if (picture.raster.filtered) return picture;
    picture.hasGuesses =
        picture.raster.colouring == Colouring::Site && map.heap().stream().stacks == StackMode::Sampled;

    const bool measured = picture.raster.hasResidency;
    if (!measured || picture.raster.colouring != Colouring::Residency) {
        picture.legend.push_back({measured ? "free but resident" : "free", {theme.emptied}});
    }
    if (measured) picture.legend.push_back({"given back", {theme.returned}});
    picture.legend.push_back({"not yet used", {theme.neverUsed}});
    if (!measured && picture.raster.colouring == Colouring::Residency)
        picture.legend.push_back({"this trace does not say what was resident, so this is fullness", {}});
    const auto& landmarks = map.zoom().landmarks;
    for (const auto& [kind, name] :
         {std::pair{NoteKind::Map, "map"}, {NoteKind::Unmap, "unmap"}, {NoteKind::Purge, "purge"}}) {
        const auto isKind = [kind = kind](const Landmark& landmark) { return landmark.kind() == kind; };
        if (std::any_of(landmarks.begin(), landmarks.end(), isKind))
            picture.legend.push_back({.name = name, .colours = {colourOf(kind, theme)}, .tick = true});
    }
    if (const uint64_t leftOut = map.zoom().landmarksLeftOut)
        picture.legend.push_back({countLabel(leftOut) + " small ones not marked", {}});
    return picture;
}

QString MapPicture::legendTitle() const {
    if (hasGuesses) return "likeliest site";
    return raster.filtered ? "filter" : map::kColouringNames[raw(raster.colouring)];
}

void paintMapPictures(const Canvas& canvas, const Projection& projection, const map::HeapMap& map,
                      std::initializer_list<const MapPicture*> pictures) {
    const map::Across across = projection.view.across;
    // Beside a longer trace, this one ends before the picture does.
    Projection own = projection;
    own.view.from = std::max(own.view.from, map.time().begin(across));
    own.view.to = std::min(own.view.to, map.time().end(across));
    own.area = projection.rectOf(own.view);
    canvas.painter.fillRect(projection.area, canvas.theme.neverUsed);
    if (own.view.width() <= 0) return;
    const MapPicture* last = nullptr;
    for (const MapPicture* picture : pictures) {
        if (picture != nullptr) paintPixels(canvas, own, *(last = picture));
    }
    if (last == nullptr || last->raster.view != projection.view) return;
    canvas.painter.save();
    canvas.painter.setClipRect(own.area);
    paintOutlines(canvas, projection, map, last->raster);
    canvas.painter.restore();
}

void paintMapFurniture(const Canvas& canvas, const Projection& projection, const map::HeapMap& map) {
    const QRectF& area = projection.area;
    canvas.painter.setPen(canvas.theme.grid);
    canvas.painter.setBrush(Qt::NoBrush);
    canvas.painter.drawRect(area.adjusted(-1, -1, 0, 0));
    canvas.text({area.left() - kGutter, area.top() - kLaneHeight, kGutter - 22, kLaneHeight}, "address ↑",
                canvas.theme.text, Qt::AlignRight);
    paintTimeRuler(canvas, projection);
    paintAddressRuler(canvas, projection, map);
    paintFolds(canvas, projection, map);
    paintLandmarks(canvas, projection, map);
    paintEnd(canvas, projection, map);
    if (map.addresses().size() == 0) {
        return paintNotice(canvas, area,
                           !map.heap().knowsParts() ? "The blocks of this process are unknown."
                           : map.heap().summary().sample.isWhole()
                               ? "This process allocated nothing while it was recorded."
                               : "This process allocated nothing in the sampled regions.");
    }
    paintScale(canvas, projection);
    if (const RegionSample sample = map.heap().summary().sample; !sample.isWhole()) {
        canvas.tag(
            {area.left() + 8, area.bottom() - 14},
            QString("The axis has only a sample: one region in %1, and large blocks. Totals are scaled.")
                .arg(sample.oneIn()),
            canvas.theme.text, Qt::AlignLeft);
    }
    if (property::text(map.heap().stream().properties, property::kAddresses) == "stand-in") {
        paintNotice(canvas, area, "Stand-in addresses: replay the trace first.");
    }
}

}  // namespace heapscape::viewer
