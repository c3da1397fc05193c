#include "analysis/index/index_file.h"

#include <random>

#include "analysis/index/archive.h"

namespace heapscape::analysis {
namespace {

constexpr uint64_t kMagic = 0x7865646e69736821;

struct Footer {
    Section contents;
    uint64_t magic = 0;
};

template <typename Plain>
std::span<uint8_t> bytesOf(Plain& value) {
    return {reinterpret_cast<uint8_t*>(&value), sizeof value};
}

}  // namespace

IndexFile::IndexFile(const std::filesystem::path& folder) : file_(std::make_unique<SectionFile>(folder)) {
    std::random_device random;
    contents_.serial = std::uniform_int_distribution<uint64_t>()(random);
    file_->write(bytesOf(contents_.serial));
}

std::unique_ptr<IndexFile> IndexFile::resume(std::unique_ptr<SectionFile> file, Contents contents) {
    uint64_t serial = 0;
    if (!file->readAt(0, bytesOf(serial)) || serial != contents.serial || !file->cutTo(contents.size))
        return nullptr;
    return std::unique_ptr<IndexFile>(new IndexFile(std::move(file), std::move(contents)));
}

void IndexFile::seal() {
    ArchiveWriter archive;
    archive(contents());
    Footer footer{file_->append(archive.bytes(), Packing::Tight), kMagic};
    file_->write(bytesOf(footer));
}

std::unique_ptr<IndexFile> IndexFile::open(const std::filesystem::path& path) try {
    std::unique_ptr<SectionFile> file = SectionFile::open(path);
    Footer footer;
    if (!file || !file->readAt(file->size() - sizeof footer, bytesOf(footer)) || footer.magic != kMagic)
        return nullptr;
    file->withdraw();
    Contents contents;
    ArchiveReader(file->read(footer.contents))(contents);
    return std::unique_ptr<IndexFile>(new IndexFile(std::move(file), std::move(contents)));
} catch (const Error&) {
    return nullptr;
}

void IndexFile::put(const std::string& name, std::span<const uint8_t> bytes, Packing packing) {
    const Section section = file_->append(bytes, packing);
    const std::lock_guard lock(mutex_);
    contents_.sections[name] = section;
}

std::vector<uint8_t> IndexFile::get(const std::string& name) const {
    std::unique_lock lock(mutex_);
    const auto found = contents_.sections.find(name);
    if (found == contents_.sections.end()) throw Error("the index has no section " + name);
    const Section section = found->second;
    lock.unlock();
    return file_->read(section);
}

IndexFile::Contents IndexFile::contents() const {
    const std::lock_guard lock(mutex_);
    return {contents_.serial, file_->size(), contents_.sections};
}

}  // namespace heapscape::analysis
