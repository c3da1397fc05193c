#include "tests/support/paths.h"

#include <fstream>
#include <sstream>

namespace heapscape::testing {

std::string sourcePath(const std::string& relative) {
    return SOURCE_DIR "/" + relative;
}

std::string buildPath(const std::string& relative) {
    return BUILD_DIR "/" + relative;
}

std::string readFile(const std::filesystem::path& path) {
    std::ostringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    return contents.str();
}

void writeFile(const std::filesystem::path& path, const std::string& contents) {
    std::ofstream(path, std::ios::binary) << contents;
}

Scratch::Scratch() {
    std::string pattern = std::filesystem::temp_directory_path() / "heapscape-test-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
    path_ = pattern;
}

Scratch::~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

}  // namespace heapscape::testing
