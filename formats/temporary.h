// Files that must not outlast their process. Destructors see to that after an error. After Ctrl-C, SIGTERM
// or SIGHUP a handler does, and the process then dies of the signal as before. A signal that the process
// ignores, blocks or handles itself is left to it.
#pragma once

#include <filesystem>

namespace heapscape {

// From the first call until the second, those signals remove the path: a file, or a folder of files.
void removeOnSignal(const std::filesystem::path& path);
void forgetOnSignal(const std::filesystem::path& path);

// TMPDIR, or /tmp if that is unset or empty.
std::string temporaryParent();

// A private folder in TMPDIR, which goes with everything in it. Throws Error.
class ScratchFolder {
public:
    ScratchFolder();
    ~ScratchFolder();
    ScratchFolder(const ScratchFolder&) = delete;
    ScratchFolder& operator=(const ScratchFolder&) = delete;

    const std::filesystem::path& path() const { return path_; }

private:
    std::filesystem::path path_;
};

}  // namespace heapscape
