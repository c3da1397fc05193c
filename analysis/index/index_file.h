// Named sections in a SectionFile. They are in this machine's byte order: an index is never shipped.
#pragma once

#include <map>

#include "analysis/index/section_file.h"

namespace heapscape::analysis {

class IndexFile {
public:
    // Says where the sections of one particular file are.
    struct Contents {
        uint64_t serial = 0;  // random, and also at the start of the file
        uint64_t size = 0;
        std::map<std::string, Section> sections;

        void archive(auto& a) { a(serial, size, sections); }
    };

    // Empty, in `folder` if that can be written; see SectionFile.
    explicit IndexFile(const std::filesystem::path& folder);
    // Null if the contents are those of another file.
    static std::unique_ptr<IndexFile> resume(std::unique_ptr<SectionFile> file, Contents contents);

    // A sealed file ends with its own contents. open() gives null if there is no whole one at `path`.
    void seal();
    static std::unique_ptr<IndexFile> open(const std::filesystem::path& path);

    // These may be called from any thread. get() throws Error if the section is missing or damaged.
    void put(const std::string& name, std::span<const uint8_t> bytes, Packing packing = Packing::Tight);
    std::vector<uint8_t> get(const std::string& name) const;
    Contents contents() const;

    SectionFile& file() { return *file_; }

private:
    IndexFile(std::unique_ptr<SectionFile> file, Contents contents)
        : file_(std::move(file)), contents_(std::move(contents)) {}

    std::unique_ptr<SectionFile> file_;
    mutable std::mutex mutex_;  // guards the contents
    Contents contents_;
};

}  // namespace heapscape::analysis
