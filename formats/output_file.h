// An output that appears whole or not at all: it is written beside its destination under another name,
// and replaces an existing file only if the user said so.
#pragma once

#include <filesystem>

namespace heapscape {

enum class Overwrite : bool { No, Yes };

class OutputFile {
public:
    // Throws at once if the destination exists or cannot be written, before any long work is done.
    OutputFile(std::filesystem::path destination, Overwrite overwrite, unsigned mode = 0666);
    ~OutputFile();  // removes what was not published
    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;

    const std::filesystem::path& draft() const { return draft_; }
    const std::filesystem::path& destination() const { return destination_; }
    void publish();

private:
    std::filesystem::path destination_;
    std::filesystem::path draft_;
    Overwrite overwrite_;
    bool published_ = false;
};

}  // namespace heapscape
