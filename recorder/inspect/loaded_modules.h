// The program and the libraries in an image, by their program headers: where a walker looks for an
// allocator's globals without symbols.
#pragma once

#include <functional>

#include "recorder/inspect/process_image.h"

namespace heapscape::recorder {

struct ImageModule {
    std::string path;
    // Each lies within one mapping, and none belongs to two modules.
    std::vector<AddressRange> variables{};
    std::vector<AddressRange> constants{};  // with the code, where the linker has not parted them
    Bytes threadLocals{};
};

// Only those that have variables. Where the headers cannot be read, it goes by the mappings.
std::vector<ImageModule> loadedModules(const ProcessImage& image);

// Shows `accept` the text from each occurrence of `start` among the module's constants to the next zero, 100
// bytes at most, and returns the first that it takes.
std::optional<std::string> findConstant(const ProcessImage& image, const ImageModule& module,
                                        std::string_view start,
                                        const std::function<bool(std::string_view)>& accept);

// The parts of the range that are mapped, in order.
std::vector<AddressRange> mappedParts(const ProcessImage& image, AddressRange range);

}  // namespace heapscape::recorder
