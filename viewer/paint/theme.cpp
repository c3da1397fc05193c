#include "viewer/paint/theme.h"

namespace heapscape::viewer {
namespace {

using map::Cell;
using map::Colouring;

constexpr int kFaintestLight = 30;  // of 255
constexpr int kLightOfEmptyCell = 100;

// `share` runs from 0 to 255.
QRgb mixed(QRgb from, QRgb to, int share) {
    const auto channel = [share](int a, int b) { return (a * (255 - share) + b * share) / 255; };
    return qRgb(channel(qRed(from), qRed(to)), channel(qGreen(from), qGreen(to)),
                channel(qBlue(from), qBlue(to)));
}

QColor along(std::span<const QRgb> stops, uint8_t value) {
    const size_t scaled = value * (stops.size() - 1);
    const size_t stop = std::min(scaled / 255, stops.size() - 2);
    return mixed(stops[stop], stops[stop + 1], static_cast<int>(scaled - stop * 255));
}

// A raster's colours, with all that can be worked out beforehand in tables.
class CellColours {
public:
    CellColours(const map::Raster& raster, std::span<const map::Category> categories, const Theme& theme)
        : raster_(raster),
          weighsResidency_(raster.hasResidency && theme.palette == Palette::Default),
          never_(theme.neverUsed.rgb()),
          returned_(theme.returned.rgb()),
          lit_(theme.lit.rgb()),
          live_(theme.live.rgb()),
          waste_(theme.holes.rgb()),
          untouched_(theme.padding.rgb()) {
        for (size_t index = 0; index < 256; ++index) {
            const auto value = static_cast<uint8_t>(index);
            fullness_[index] = theme.fullness(value).rgb();
            empty_[index] = mixed(returned_, theme.emptied.rgb(), raster.hasResidency ? value : 255);
            if (raster.colouring == Colouring::Age) keys_[index] = theme.age(value).rgb();
            if (index < categories.size()) keys_[index] = theme.hues[categories[index].hue].rgb();
        }
    }

    QRgb operator()(const Cell& cell) const {
        if (!raster_.filtered) return unfiltered(cell);
        const int grey = qGray(unfiltered(cell));
        const QRgb dimmed = mixed(never_, qRgb(grey, grey, grey), 70);
        if (cell.light == map::Light::No) return dimmed;
        // By its share of the live bytes, and brighter in a fuller cell. A block that surely meets the filter
        // shows, however small a part of the cell it is.
        const int least = cell.light == map::Light::Yes ? kFaintestLight : 0;
        const int most = kLightOfEmptyCell + (255 - kLightOfEmptyCell) * cell.live / 255;
        return mixed(dimmed, lit_, least + (most - least) * cell.lit / std::max<int>(cell.live, 1));
    }

private:
    QRgb unfiltered(const Cell& cell) const {
        if (!cell.used) return never_;
        if (raster_.colouring == Colouring::Residency && raster_.hasResidency) return residency(cell);
        if (cell.live == 0) return empty_[cell.resident];
        if (raster_.colouring <= Colouring::Residency) return fullness(cell);
        if (raster_.colouring == Colouring::Age) return keys_[cell.key];
        return mixed(returned_, keys_[cell.key], 125 + cell.live * 130 / 255);
    }

    // Addresses that are not in memory waste nothing, so they make a cell paler, and not emptier.
    QRgb fullness(const Cell& cell) const {
        if (!weighsResidency_) return fullness_[cell.live];
        const int filled = std::max(cell.live, cell.resident);
        return mixed(returned_, fullness_[static_cast<size_t>(cell.live * 255 / filled)],
                     100 + filled * 155 / 255);
    }

    QRgb residency(const Cell& cell) const {
        const int filled = std::max(cell.live, cell.resident);
        if (filled == 0) return returned_;
        const int inUse = std::min(cell.live, cell.resident) * 255 / filled;
        return mixed(returned_, mixed(cell.resident >= cell.live ? waste_ : untouched_, live_, inUse),
                     filled);
    }

    const map::Raster& raster_;
    bool weighsResidency_;
    QRgb never_, returned_, lit_, live_, waste_, untouched_;
    std::array<QRgb, 256> fullness_{}, empty_{}, keys_{};
};

Theme darkTheme() {
    return {.dark = true,
            .palette = Palette::Default,
            .window = 0x171b23,
            .plot = 0x0d1016,
            .text = 0xe3e7ee,
            .muted = 0x98a2b3,
            .grid = 0x2e3542,
            .accent = 0x6cb8ff,
            .warning = 0xff6f61,
            .neverUsed = 0x0d1016,
            .returned = 0x212733,
            .emptied = 0x596170,
            .lit = 0x5dfdc0,
            .live = 0x2f6fbd,
            .padding = 0x66c2c9,
            .holes = 0xf9913a,
            .retained = 0x8b93a3,
            .metadata = 0xc77dbb,
            .outside = 0x3a4252,
            .hues = {0x4ea3e8, 0x9a7cf0, 0x2fbf94, 0xe07bb5, 0xbfdc5a, 0x3f5fd8, 0xd23c5e, 0x9be3ea, 0xb4bac4,
                     0x6b7280}};
}

Theme lightTheme() {
    return {.dark = false,
            .palette = Palette::Default,
            .window = 0xf4f5f8,
            .plot = 0xffffff,
            .text = 0x1b2230,
            .muted = 0x5b6577,
            .grid = 0xd3d8e1,
            .accent = 0x1767c4,
            .warning = 0xc92f22,
            .neverUsed = 0xffffff,
            .returned = 0xe8ebf0,
            .emptied = 0xaeb4c0,
            .lit = 0x00875a,
            .live = 0x2f6fbd,
            .padding = 0x66c2c9,
            .holes = 0xf9913a,
            .retained = 0x8b93a3,
            .metadata = 0xc77dbb,
            .outside = 0xd5dae3,
            .hues = {0x2b8ad6, 0x8a63d9, 0x00996f, 0xdb74b1, 0x8db523, 0x27409e, 0xb82346, 0x4cc7d6, 0x6f7785,
                     0xb9bfc9}};
}

}  // namespace

Theme Theme::make(bool dark, Palette palette) {
    Theme theme = dark ? darkTheme() : lightTheme();
    theme.palette = palette;
    if (palette == Palette::Mtrgraph) {
        theme.neverUsed = Qt::black;
        theme.returned = 0x1c1c1c;
        theme.emptied = 0x383838;
        theme.lit = 0xffffff;
    }
    return theme;
}

QColor Theme::fullness(uint8_t value) const {
    if (palette == Palette::Mtrgraph)
        return {255 - value, value, value < 128 ? 2 * value : 2 * (255 - value)};
    static constexpr std::array<QRgb, 6> kStops = {0xffb238, 0xf8703f, 0xcf4a82,
                                                   0x8a4bb0, 0x4b55b5, 0x1f5a9e};
    return along(kStops, value);
}

QColor Theme::age(uint8_t key) const {
    static constexpr std::array<QRgb, 5> kStops = {0xf4e04d, 0x6ccd5a, 0x1fa088, 0x31688e, 0x5a3a94};
    return along(kStops, key);
}

QColor Theme::colourOf(analysis::VerdictKind kind) const {
    // In the order of VerdictKind.
    return std::array{hues[2], warning, holes, retained, metadata}.at(raw(kind));
}

QColor blend(const QColor& from, const QColor& to, double share) {
    return mixed(from.rgb(), to.rgb(), static_cast<int>(255 * share));
}

QColor unsampledColour(const Theme& theme) {
    return theme.dark ? QColor(0x3f4a2a) : QColor(0xdde3bd);
}

QImage colourise(const map::Raster& raster, std::span<const map::Category> categories, const Theme& theme) {
    const CellColours colours(raster, categories, theme);
    // What is known of a cell gives its colour, which fades once that is less than three quarters of it.
    const auto colourOf = [&, unsampled = unsampledColour(theme).rgb()](map::Cell cell) {
        if (cell.unsampled == 0) return colours(cell);
        if (cell.unsampled == 255) return unsampled;
        const auto ofKnown = [&](uint8_t part) {
            return static_cast<uint8_t>(std::min(part * 255 / (255 - cell.unsampled), 255));
        };
        cell.live = ofKnown(cell.live);
        cell.lit = ofKnown(cell.lit);
        return mixed(colours(cell), unsampled, std::max(cell.unsampled - 64, 0));
    };
    const size_t rows = raster.rows.count();
    QImage image(static_cast<int>(raster.columns()), static_cast<int>(rows), QImage::Format_RGB32);
    if (image.isNull()) throw std::bad_alloc();
    for (size_t row = 0; row < rows; ++row) {
        auto* pixels = reinterpret_cast<QRgb*>(image.scanLine(static_cast<int>(rows - 1 - row)));
        for (size_t column = 0; column < raster.columns(); ++column)
            pixels[column] = colourOf(raster.at(column, row));
    }
    return image;
}

}  // namespace heapscape::viewer
