// From a picture to a file.
#pragma once

#include <QImage>

#include "formats/output_file.h"

namespace heapscape::viewer {

QByteArray pngOf(const QImage& image);
// Throws Error.
void publish(OutputFile& output, const QByteArray& bytes);

}  // namespace heapscape::viewer
