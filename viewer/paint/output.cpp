#include "viewer/paint/output.h"

#include <QBuffer>
#include <cstring>
#include <fstream>

#include "formats/error.h"

namespace heapscape::viewer {

void publish(OutputFile& output, const QByteArray& bytes) {
    std::ofstream file(output.draft(), std::ios::binary);
    file.write(bytes.data(), bytes.size());
    file.close();
    if (!file) throw Error(output.destination(), std::strerror(errno), "write it somewhere else");
    output.publish();
}

QByteArray pngOf(const QImage& image) {
    QBuffer buffer;
    // For PNG this only picks zlib's fastest level; the default was a sixth of a small trace's time.
    constexpr int kQuickCompression = 80;
    if (!image.save(&buffer, "PNG", kQuickCompression)) throw std::bad_alloc();
    return buffer.data();
}

}  // namespace heapscape::viewer
