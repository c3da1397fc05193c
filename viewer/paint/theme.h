// Every colour of every picture. The default scale runs from blue through magenta to amber and grows
// lighter all the way, so it reads with any kind of colour vision, and what is wasted stands out.
#pragma once

#include <QColor>
#include <QImage>
#include <array>

#include "analysis/explain/finding.h"
#include "analysis/map/raster.h"

namespace heapscape::viewer {

enum class Palette : uint8_t { Default, Mtrgraph };

struct Theme {
    static Theme make(bool dark, Palette palette = Palette::Default);

    // Each takes a value of map::Cell.
    QColor fullness(uint8_t live) const;
    QColor age(uint8_t key) const;

    QColor colourOf(analysis::VerdictKind kind) const;

    bool dark;
    Palette palette;
    QColor window, plot, text, muted, grid, accent, warning;
    QColor neverUsed, returned, emptied;  // the map where nothing is live
    QColor lit;                           // blocks that meet the filter
    QColor live, padding, holes, retained, metadata, outside;
    std::array<QColor, map::kUnknownHue + 1> hues;  // none is amber, which means waste
};

QColor blend(const QColor& from, const QColor& to, double share);

// Of space in which blocks were not recorded.
QColor unsampledColour(const Theme& theme);

// One pixel for each cell, with the highest row first. `categories` are those of the raster's classifier.
QImage colourise(const map::Raster& raster, std::span<const map::Category> categories, const Theme& theme);

}  // namespace heapscape::viewer
