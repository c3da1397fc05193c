#include "recorder/probe/musl_programs.h"

#include <alloca.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "recorder/probe/system.h"

namespace heapscape::probe {
namespace {

long openProgram(int folder, const char* path) {
    return systemCall(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

long openInPath(const char* name) {
    const char* folders = std::getenv("PATH");
    if (folders == nullptr) folders = "/bin:/usr/bin";
    size_t longest = 0;
    for (const char* at = folders; *at != 0; ++at) longest = std::max(longest, std::strcspn(at, ":"));
    if (longest + std::strlen(name) > PATH_MAX) return -1;
    auto* path = static_cast<char*>(alloca(longest + std::strlen(name) + 2));
    for (;; ++folders) {
        const size_t length = std::strcspn(folders, ":");
        stpcpy(stpcpy(static_cast<char*>(mempcpy(path, folders, length)), length == 0 ? "" : "/"), name);
        if (systemCall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0) return openProgram(AT_FDCWD, path);
        if (*(folders += length) == 0) return -1;
    }
}

bool namesMusl(long file, bool mayBeScript);

// Closes the file.
bool isOnMusl(long file, bool mayBeScript) {
    if (file < 0) return false;
    const bool result = namesMusl(file, mayBeScript);
    systemCall(SYS_close, file);
    return result;
}

// The loader's name follows the program headers.
bool namesMusl(long file, bool mayBeScript) {
    char start[1024] = {};
    const long length = systemCall(SYS_pread64, file, start, sizeof start - 1, 0);
    if (length < 2) return false;
    if (start[0] != '#' || start[1] != '!')
        return memmem(start, static_cast<size_t>(length), machine::kMuslLoader,
                      std::strlen(machine::kMuslLoader)) != nullptr;
    char* interpreter = start + 2 + std::strspn(start + 2, " \t");
    interpreter[std::strcspn(interpreter, " \t\n")] = 0;
    return mayBeScript && isOnMusl(openProgram(AT_FDCWD, interpreter), false);
}

}  // namespace

bool isBuiltOnMusl(ProgramName program) {
    if (program.path == nullptr || systemCall(SYS_faccessat, AT_FDCWD, machine::kMuslLoader, F_OK) != 0)
        return false;
    if (*program.path == 0) return namesMusl(program.folder, true);
    const bool isSearched = program.isSearched && std::strchr(program.path, '/') == nullptr;
    return isOnMusl(isSearched ? openInPath(program.path) : openProgram(program.folder, program.path), true);
}

}  // namespace heapscape::probe
