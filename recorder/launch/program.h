// Finds out before anything starts whether a preloaded library can reach a program.
#pragma once

#include <cerrno>
#include <filesystem>
#include <vector>

#include "formats/error.h"

namespace heapscape::recorder {

// The program cannot be run at all. The status is the one that a shell would give.
class CannotRun : public Error {
public:
    CannotRun(const std::string& program, int cause);
    static int statusFor(int cause) { return cause == ENOENT ? 127 : 126; }

    int status;
};

// Looks through PATH as execvp does. Throws CannotRun.
std::filesystem::path findProgram(const std::string& name);
// The program and, if it is a script, each interpreter that a #! line names in turn.
std::vector<std::filesystem::path> withInterpreters(const std::filesystem::path& program);
// Throws Error for a set-id, sanitized or foreign program, or a script whose interpreter is one.
void requireReachable(const std::filesystem::path& program);
bool isStaticallyLinked(const std::filesystem::path& program);
void requireSharedLibrary(const std::filesystem::path& library);
// True only if its table of symbols can be read, and does not define malloc.
bool lacksMalloc(const std::filesystem::path& library);

}  // namespace heapscape::recorder
