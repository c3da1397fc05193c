// A block's shape is what it is by its own bytes: an object of a C++ class, a string, a table of pointers, or
// only so large. A shape's name never quotes those bytes, and is the same in every run of a program.
#pragma once

#include <tsl/robin_map.h>

#include <map>

#include "formats/hash.h"
#include "recorder/inspect/module_variables.h"

namespace heapscape::recorder {

enum class Shape : uint16_t {};

namespace shapes {

// Small sizes are told apart exactly. Arrays and buffers grow, so larger ones go by doublings.
Shape ofSize(Bytes usable);
// For a block without a class, of which so many words are not zero, and so many of those point into a heap.
Shape ofWords(Bytes usable, uint64_t usedWords, uint64_t pointers);
Shape ofText();
Shape ofTable();
bool isSize(Shape shape);
bool isClass(Shape shape);

// How many of a block's first bytes are enough for ShapeReader.
constexpr size_t kTellingBytes = 64;

}  // namespace shapes

// Thread-safe.
class ShapeNames {
public:
    // Nothing once there are too many classes.
    std::optional<Shape> ofClass(const std::string& name);
    std::string nameOf(Shape shape) const;

private:
    mutable std::mutex mutex_;
    std::map<std::string, Shape> shapes_;
    std::vector<std::string> classes_;
};

// For one thread.
class ShapeReader {
public:
    ShapeReader(const ProcessImage& image, const ModuleVariables& modules, ShapeNames& names);

    // The shape of an object or a string that begins with these bytes; nothing for any other block.
    std::optional<Shape> recognise(std::span<const std::byte> start, Bytes usable);

private:
    std::optional<Shape> classWith(Address virtualTable);
    std::string mangledClass(const ModuleVariables::Module& module, Address virtualTable);
    std::string nameInTypeInfo(Address virtualTable);

    const ProcessImage& image_;
    const ModuleVariables& modules_;
    ShapeNames& names_;
    MemoryReader memory_;
    tsl::robin_map<Address, std::optional<Shape>, MixedHash> tables_;
};

}  // namespace heapscape::recorder
