#include "formats/temporary.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstring>
#include <mutex>

#include "formats/error.h"

namespace heapscape {
namespace {

// A fixed table, since the handler cannot lock, and may run on one thread while another gives a slot up.
struct Slot {
    std::atomic<pid_t> owner;  // 0 if free; set once the path is whole. A forked child is not the owner.
    char path[PATH_MAX];
};
std::array<Slot, 32> slots;
std::mutex slotsMutex;

// With system calls alone, as a handler must.
void removeFileOrFolder(const char* path) {
    if (unlink(path) == 0) return;
    const int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    alignas(dirent64) char entries[4096];
    for (ssize_t size = 0; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const auto* entry = reinterpret_cast<const dirent64*>(entries + at);
            unlinkat(folder, entry->d_name, 0);
            at += entry->d_reclen;
        }
    }
    close(folder);
    rmdir(path);
}

void removeAndDie(int number) {
    for (const Slot& slot : slots) {
        if (slot.owner == getpid()) removeFileOrFolder(slot.path);
    }
    std::signal(number, SIG_DFL);
    std::raise(number);
    _exit(128 + number);  // Process 1 is immune.
}

void installHandler() {
    struct sigaction removing {};
    removing.sa_handler = removeAndDie;
    removing.sa_flags = SA_NODEFER;
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction present {};
        sigaction(number, nullptr, &present);
        if (present.sa_handler == SIG_DFL) sigaction(number, &removing, nullptr);
    }
}

std::filesystem::path makeFolder() {
    const std::string parent = temporaryParent();
    std::string name = parent + "/heapscape-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
        throw Error(parent, fmt::format("cannot make a temporary folder there ({})", std::strerror(errno)),
                    "point TMPDIR at a folder that you can write to");
    }
    return name;
}

}  // namespace

// With every slot taken, the path is left to its destructor.
void removeOnSignal(const std::filesystem::path& path) {
    const std::lock_guard lock(slotsMutex);
    installHandler();
    for (Slot& slot : slots) {
        if (slot.owner != 0 || path.native().size() >= sizeof slot.path) continue;
        std::memcpy(slot.path, path.c_str(), path.native().size() + 1);
        slot.owner = getpid();
        return;
    }
}

void forgetOnSignal(const std::filesystem::path& path) {
    const std::lock_guard lock(slotsMutex);
    for (Slot& slot : slots) {
        if (path.native() == slot.path) slot.owner = 0;
    }
}

std::string temporaryParent() {
    const char* chosen = std::getenv("TMPDIR");
    return chosen != nullptr && *chosen != 0 ? chosen : "/tmp";
}

ScratchFolder::ScratchFolder() : path_(makeFolder()) {
    removeOnSignal(path_);
}

ScratchFolder::~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
    forgetOnSignal(path_);
}

}  // namespace heapscape
