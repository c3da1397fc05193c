// Where tests and benchmarks find things, and a folder for what they make.
#pragma once

#include <filesystem>
#include <string>

namespace heapscape::testing {

std::string sourcePath(const std::string& relative);
std::string buildPath(const std::string& relative);

std::string readFile(const std::filesystem::path& path);
void writeFile(const std::filesystem::path& path, const std::string& contents);

// A new, empty folder that goes away with the object.
class Scratch {
public:
    Scratch();
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    const std::filesystem::path& path() const { return path_; }
    std::string operator/(const std::string& name) const { return path_ / name; }

private:
    std::filesystem::path path_;
};

}  // namespace heapscape::testing
