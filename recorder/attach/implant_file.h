// The implant's file (implant/briefing.h), and what a loader would make of it at some address.
#pragma once

#include <filesystem>

#include "recorder/implant/briefing.h"
#include "recorder/machine/relocation.h"

namespace heapscape::recorder {

class ImplantFile {
public:
    // The one that is installed with this program. Throws Error.
    static const ImplantFile& installed();

    const std::filesystem::path& path() const { return path_; }
    uint64_t digest() const { return digest_; }
    // Both are whole pages. The rest after the code is to be writable.
    Bytes size() const { return size_; }
    Bytes codeSize() const { return codeSize_; }

    // Relocated. All that follows these bytes is zeros.
    Code contentsAt(Address base) const;
    // Its pointers are addresses in the other process.
    implant::Directory directoryAt(Address base) const;
    std::vector<implant::SystemHook> systemHooksAt(Address base) const;

private:
    explicit ImplantFile(std::filesystem::path path);

    std::filesystem::path path_;
    uint64_t digest_ = 0;
    Bytes size_;
    Bytes codeSize_;
    Code contents_;
    uint64_t directory_ = 0;
    std::vector<std::pair<uint64_t, uint64_t>> pointers_;  // where each lies, and to where it points
};

}  // namespace heapscape::recorder
