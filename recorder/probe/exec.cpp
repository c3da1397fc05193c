// Wraps each way of starting a program, so that one given a scrubbed environment is recorded too, and so
// that under --no-follow a child is given none of ours. These may run in a vfork child, so they use
// nothing but the stack. system() and popen() pass `environ` on as it is.

#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>

#include "recorder/probe/environment.h"
#include "recorder/probe/hand_over.h"
#include "recorder/probe/image.h"
#include "recorder/probe/loader.h"
#include "recorder/probe/musl_programs.h"

namespace heapscape::probe {
namespace {

using Strings = char* const*;

constexpr const char* kPreload = "LD_PRELOAD";
// A larger environment is passed on unchanged rather than copied onto a stack that may be small.
constexpr size_t kMaxVariables = 2048;

using Spawn = int (*)(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*,
                      Strings, Strings);
constinit Original<int (*)(const char*, Strings, Strings)> originalExecve("execve");
constinit Original<int (*)(const char*, Strings, Strings)> originalExecvpe("execvpe");
constinit Original<int (*)(int, Strings, Strings)> originalFexecve("fexecve");
constinit Original<int (*)(int, const char*, Strings, Strings, int)> originalExecveat("execveat");
constinit Original<Spawn> originalSpawn("posix_spawn");
constinit Original<Spawn> originalSpawnp("posix_spawnp");
// From glibc 2.39. They give a descriptor in place of the pid.
constinit Original<Spawn> originalPidfdSpawn("pidfd_spawn");
constinit Original<Spawn> originalPidfdSpawnp("pidfd_spawnp");

// Calls start(environment), with our two variables present or, if the program is not to be followed, absent.
template <typename Start>
int withEnvironment(Strings environment, bool follow, Start&& start) {
    size_t count = 0;
    const char* preload = "";
    const char* settings = nullptr;
    for (; environment != nullptr && environment[count] != nullptr; ++count) {
        if (const char* value = valueOf(environment[count], kPreload)) preload = value;
        if (valueOf(environment[count], kSettingsVariable) != nullptr) settings = environment[count];
    }
    const char* others = afterOurLibraries(preload);
    const bool otherRecording = settings != nullptr && std::strcmp(settings, settingsEntry()) != 0;
    const bool asWanted = follow ? settings != nullptr && others != nullptr : settings == nullptr;
    if (otherRecording || asWanted || count > kMaxVariables) return start(environment);

    if (others == nullptr) others = preload;
    const char* ours = follow ? preloadedLibraries() : "";
    auto* entry =
        static_cast<char*>(alloca(std::strlen(kPreload) + std::strlen(ours) + std::strlen(others) + 3));
    stpcpy(stpcpy(stpcpy(stpcpy(stpcpy(entry, kPreload), "="), ours), *ours != 0 && *others != 0 ? ":" : ""),
           others);
    auto** changed = static_cast<const char**>(alloca((count + 3) * sizeof(char*)));
    const char** next = changed;
    for (size_t i = 0; i < count; ++i) {
        if (valueOf(environment[i], kPreload) == nullptr && environment[i] != settings)
            *next++ = environment[i];
    }
    if (*ours != 0 || *others != 0) *next++ = entry;
    if (follow) *next++ = settingsEntry();
    *next = nullptr;
    return start(const_cast<Strings>(changed));
}

// A child that has not attached has only its parent's header, which nobody updates once the parent has gone.
bool recordingHasEnded() {
    if (image.header == nullptr || image.header->recording != Recording::Off) return false;
    const long socket = image.header->followsChildren() ? connectToCollector(image.settings) : -1;
    if (socket >= 0) systemCall(SYS_close, socket);
    return socket < 0;
}

// Loading the probe must do the new program no harm: no seccomp violation, and no complaint from the
// loader because the user has changed, or because it is musl's.
bool canFollow(ProgramName program) {
    if (image.off || image.sandboxed || recordingHasEnded() || isBuiltOnMusl(program)) return false;
    const size_t length = std::strcspn(preloadedLibraries(), ":");
    auto* probe = static_cast<char*>(alloca(length + 1));
    *static_cast<char*>(mempcpy(probe, preloadedLibraries(), length)) = 0;
    return systemCall(SYS_faccessat, AT_FDCWD, probe, R_OK) == 0;
}

// The counter stays raised if the program starts. An exec that succeeds never returns, and a spawn returns 0.
template <typename Start>
int startCounted(std::atomic<uint32_t>* counter, ProgramName program, Strings environment, bool wanted,
                 Start&& start) {
    if (counter != nullptr) counter->fetch_add(1);
    const int result = withEnvironment(environment, wanted && canFollow(program), start);
    if (counter != nullptr && result != 0) counter->fetch_sub(1);
    return result;
}

template <typename Start>
int spawnChild(ProgramName program, Strings environment, Start&& start) {
    if (!loadSettings()) return start(environment);
    const bool wanted = image.settings.onlyPid == 0;
    return startCounted(wanted && hasImage() ? &image.header->programsSpawned : nullptr, program, environment,
                        wanted, start);
}

template <typename Start>
int replaceImage(ProgramName program, Strings environment, Start&& start) {
    return ownsImage() ? startCounted(&image.header->execsUnderWay, program, environment, true, start)
                       : spawnChild(program, environment, start);
}

// A program that looks the function up finds ours even where the C library has none, and must then fall back.
int spawnWith(Original<Spawn>& original, int* child, ProgramName program,
              const posix_spawn_file_actions_t* actions, const posix_spawnattr_t* attributes,
              Strings arguments, Strings environment) {
    if (original.get() == nullptr) return ENOSYS;
    return spawnChild(program, environment, [&](Strings chosen) {
        return original.get()(child, program.path, actions, attributes, arguments, chosen);
    });
}

// Gathers the arguments of the execl family, and leaves `rest` after their null.
template <typename Start>
int withArguments(const char* first, va_list& rest, Start&& start) {
    va_list counting;
    va_copy(counting, rest);
    size_t count = 0;
    for (const char* argument = first; argument != nullptr; argument = va_arg(counting, const char*)) ++count;
    va_end(counting);
    auto** arguments = static_cast<const char**>(alloca((count + 1) * sizeof(char*)));
    arguments[0] = first;
    for (size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, const char*);
    return start(const_cast<Strings>(arguments));
}

[[gnu::constructor]] void findOriginals() {
    originalExecve.get();
    originalExecvpe.get();
    originalFexecve.get();
    originalExecveat.get();
    originalSpawn.get();
    originalSpawnp.get();
    originalPidfdSpawn.get();
    originalPidfdSpawnp.get();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int execve(const char* path, Strings arguments, Strings environment) noexcept {
    return replaceImage({path}, environment,
                        [&](Strings chosen) { return originalExecve.get()(path, arguments, chosen); });
}

int execvpe(const char* file, Strings arguments, Strings environment) noexcept {
    return replaceImage({file, true}, environment,
                        [&](Strings chosen) { return originalExecvpe.get()(file, arguments, chosen); });
}

int fexecve(int file, Strings arguments, Strings environment) noexcept {
    return replaceImage({"", false, file}, environment,
                        [&](Strings chosen) { return originalFexecve.get()(file, arguments, chosen); });
}

int execveat(int folder, const char* path, Strings arguments, Strings environment, int flags) noexcept {
    return replaceImage({path, false, folder}, environment, [&](Strings chosen) {
        if (const auto original = originalExecveat.get())
            return original(folder, path, arguments, chosen, flags);
        // glibc before 2.34 has none, and a program that looks for it finds ours.
        return static_cast<int>(syscall(SYS_execveat, folder, path, arguments, chosen, flags));
    });
}

int execv(const char* path, Strings arguments) noexcept {
    return execve(path, arguments, environ);
}

int execvp(const char* file, Strings arguments) noexcept {
    return execvpe(file, arguments, environ);
}

int execl(const char* path, const char* first, ...) noexcept {
    va_list rest;
    va_start(rest, first);
    const int result =
        withArguments(first, rest, [&](Strings arguments) { return execve(path, arguments, environ); });
    va_end(rest);
    return result;
}

int execlp(const char* file, const char* first, ...) noexcept {
    va_list rest;
    va_start(rest, first);
    const int result =
        withArguments(first, rest, [&](Strings arguments) { return execvpe(file, arguments, environ); });
    va_end(rest);
    return result;
}

int execle(const char* path, const char* first, ...) noexcept {
    va_list rest;
    va_start(rest, first);
    const int result = withArguments(
        first, rest, [&](Strings arguments) { return execve(path, arguments, va_arg(rest, Strings)); });
    va_end(rest);
    return result;
}

int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
    return spawnWith(originalSpawn, pid, {path}, actions, attributes, arguments, environment);
}

int posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
    return spawnWith(originalSpawnp, pid, {file, true}, actions, attributes, arguments, environment);
}

int pidfd_spawn(int* descriptor, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
    return spawnWith(originalPidfdSpawn, descriptor, {path}, actions, attributes, arguments, environment);
}

int pidfd_spawnp(int* descriptor, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
    return spawnWith(originalPidfdSpawnp, descriptor, {file, true}, actions, attributes, arguments,
                     environment);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace heapscape::probe
