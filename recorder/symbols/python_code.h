// A code object as the probe has sent it, and its lines. Any bytes are safe here.
#pragma once

#include "recorder/symbols/python_versions.h"

namespace heapscape::recorder {

struct PythonCode {
    std::string name;
    std::string file;
    uint32_t firstLine = 0;
    std::string lineTable;

    // Of the instruction so many bytes in; 0 if it has none.
    uint32_t lineAt(int32_t offset, PythonLineTable format) const;
};

// From a string's letters of 1, 2 or 4 bytes. A file name's undecodable bytes become those bytes again.
std::string pythonTextAsUtf8(std::string_view letters, size_t letterBytes);

}  // namespace heapscape::recorder
