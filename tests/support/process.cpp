#include "tests/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

namespace heapscape::testing {
namespace {

void redirect(int descriptor, const std::string& path, int flags) {
    dup2(open(path.c_str(), flags, 0600), descriptor);
}

double toSeconds(timeval time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

}  // namespace

Words operator+(Words first, const Words& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

bool isInstalled(const std::string& program) {
    return run({"sh", "-c", "command -v " + program}).status == 0;
}

double secondsNow() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Process::Process(const Words& command, const RunOptions& options) : timeoutSeconds_(options.timeoutSeconds) {
    writeFile(files_ / "in", options.input);
    std::vector<char*> arguments;
    for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
    arguments.push_back(nullptr);
    started_ = secondsNow();
    pid_ = fork();
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ != 0) return;

    setpgid(0, 0);
    redirect(STDIN_FILENO, files_ / "in", O_RDONLY);
    redirect(STDOUT_FILENO, files_ / "out", O_WRONLY | O_CREAT | O_APPEND);
    redirect(STDERR_FILENO, files_ / "err", O_WRONLY | O_CREAT | O_APPEND);
    if (close_range(3, ~0U, 0) != 0) {  // before Linux 5.9
        for (int number = 3; number < FD_SETSIZE; ++number) close(number);
    }
    for (const std::string& setting : options.environment) putenv(const_cast<char*>(setting.c_str()));
    if (options.directory.empty() || chdir(options.directory.c_str()) == 0) {
        execvp(arguments[0], arguments.data());
    }
    perror(arguments[0]);
    _exit(127);
}

Process::~Process() {
    kill(-pid_, SIGKILL);
    if (waitpid(pid_, nullptr, WNOHANG) == 0) {
        kill(pid_, SIGKILL);
        waitpid(pid_, nullptr, 0);
    }
}

Outcome Process::wait() {
    Outcome outcome;
    pollfd exit{static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)), POLLIN, 0};
    const auto hasEnded = [&] {
        siginfo_t ended{};
        return waitid(P_PID, static_cast<id_t>(pid_), &ended, WEXITED | WNOHANG | WNOWAIT) != 0 ||
               ended.si_pid != 0;
    };
    outcome.timedOut = exit.fd >= 0 ? poll(&exit, 1, static_cast<int>(timeoutSeconds_ * 1000)) == 0
                                    : !eventually(hasEnded, timeoutSeconds_);
    close(exit.fd);
    if (outcome.timedOut) kill(-pid_, SIGKILL);
    int status = 0;
    rusage usage{};
    wait4(pid_, &status, 0, &usage);
    outcome.seconds = secondsNow() - started_;
    outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    outcome.status = outcome.signal != 0 ? 128 + outcome.signal : WEXITSTATUS(status);
    outcome.cpuSeconds = toSeconds(usage.ru_utime) + toSeconds(usage.ru_stime);
    outcome.peakResidentKiB = usage.ru_maxrss;
    outcome.out = readFile(files_ / "out");
    outcome.err = readFile(files_ / "err");
    return outcome;
}

Outcome run(const Words& command, const RunOptions& options) {
    return Process(command, options).wait();
}

Outcome heapscape(const Words& arguments, RunOptions options) {
    options.environment.insert(options.environment.begin(), "XDG_CACHE_HOME=" + buildPath("tests/cache"));
    return run(Words{buildPath("bin/heapscape")} + arguments, options);
}

bool eventually(const std::function<bool()>& condition, double timeoutSeconds) {
    const double deadline = secondsNow() + timeoutSeconds;
    while (!condition()) {
        if (secondsNow() > deadline) return false;
        usleep(5000);
    }
    return true;
}

}  // namespace heapscape::testing
