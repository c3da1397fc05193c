#include <cstring>

#include "formats/error.h"
#include "formats/temporary.h"
#include "recorder/replay/script.h"

namespace heapscape::replay {
namespace {

[[noreturn]] void refuse(const std::string& folder) {
    throw Error(folder, std::string("the replay's steps cannot be kept there: ") + std::strerror(errno),
                "point TMPDIR at a folder with 16 bytes of room for each event");
}

}  // namespace

StepFile::StepFile() : folder_(temporaryParent()) {
    std::string name = folder_ + "/heapscape-steps-XXXXXX";
    file_ = recorder::Descriptor(mkostemp(name.data(), O_CLOEXEC));
    if (!file_) refuse(folder_);
    unlink(name.c_str());
}

void StepFile::write(const void* bytes, size_t size, uint64_t offset) {
    errno = ENOSPC;  // a short write sets none
    if (pwrite(file_.get(), bytes, size, static_cast<off_t>(offset)) != static_cast<ssize_t>(size))
        refuse(folder_);
}

void StepFile::setSize(uint64_t index, uint64_t size) {
    if (index >= written_) {
        buffer_[index - written_].size = size;
    } else {
        write(&size, sizeof size, index * sizeof(Step) + offsetof(Step, size));
    }
}

void StepFile::flush() {
    write(buffer_.data(), buffer_.size() * sizeof(Step), written_ * sizeof(Step));
    written_ += buffer_.size();
    buffer_.clear();
}

void StepFile::read(uint64_t first, std::span<Step> into) const {
    if (pread(file_.get(), into.data(), into.size_bytes(), static_cast<off_t>(first * sizeof(Step))) !=
        static_cast<ssize_t>(into.size_bytes()))
        refuse(folder_);
}

}  // namespace heapscape::replay
