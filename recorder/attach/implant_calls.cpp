#include "recorder/attach/implant_calls.h"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "recorder/system/seccomp.h"

namespace heapscape::recorder {
namespace {

// Stand-ins for the arguments that vary.
constexpr uint64_t kAnyPointer = 0x3a00'0000'0000;
constexpr uint64_t kAnySize = 1 << 20;
constexpr uint64_t kAnyFile = 9;
constexpr uint64_t kNoFile = UINT64_MAX;
constexpr uint64_t kReadWrite = PROT_READ | PROT_WRITE;
constexpr uint64_t kPrivateMemory = MAP_PRIVATE | MAP_ANONYMOUS;

constexpr SystemCall kRetiringCalls[] = {
    {SYS_getpid, {}, "getpid"},
    {SYS_futex, {kAnyPointer, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, kAnyPointer, 1}, "futex"},
    {SYS_mmap,
     {kAnyPointer, kAnySize, kReadWrite, kPrivateMemory | MAP_FIXED | MAP_NORESERVE, kNoFile},
     "mmap"},
    {SYS_madvise, {kAnyPointer, kAnySize, MADV_DONTNEED}, "madvise"},
};

constexpr SystemCall kRecordingCalls[] = {
    {SYS_gettid, {}, "gettid"},
    {SYS_getppid, {}, "getppid"},
    {SYS_geteuid, {}, "geteuid"},
    {SYS_getrandom, {kAnyPointer, 8, GRND_NONBLOCK}, "getrandom"},
    {SYS_getrlimit, {RLIMIT_FSIZE, kAnyPointer}, "getrlimit"},
    {SYS_clock_gettime, {CLOCK_MONOTONIC, kAnyPointer}, "clock_gettime"},
    {SYS_prctl, {PR_GET_NAME, kAnyPointer}, "prctl"},
    {SYS_rt_sigprocmask, {SIG_SETMASK, kAnyPointer, kAnyPointer, 8}, "rt_sigprocmask"},
    {SYS_rt_sigprocmask, {UINT64_MAX, kAnyPointer, 0, 8}, "rt_sigprocmask"},
    {SYS_futex, {kAnyPointer, FUTEX_WAIT, 1, kAnyPointer}, "futex"},
    {SYS_futex, {kAnyPointer, FUTEX_WAKE, INT32_MAX}, "futex"},
    {SYS_futex, {kAnyPointer, FUTEX_WAIT_PRIVATE, 2}, "futex"},
    {SYS_futex, {kAnyPointer, FUTEX_WAKE_PRIVATE, 1}, "futex"},
    {SYS_mmap, {kAnyPointer, kAnySize, kReadWrite, kPrivateMemory, kNoFile}, "mmap"},
    {SYS_mmap, {kAnyPointer, kAnySize, kReadWrite, kPrivateMemory | MAP_NORESERVE, kNoFile}, "mmap"},
    {SYS_mmap, {kAnyPointer, kAnySize, kReadWrite, MAP_SHARED, kAnyFile}, "mmap"},
    {SYS_mmap, {kAnyPointer, kAnySize, kReadWrite, MAP_SHARED | MAP_FIXED, kAnyFile}, "mmap"},
    {SYS_munmap, {kAnyPointer, kAnySize}, "munmap"},
    {SYS_mremap, {kAnyPointer, kAnySize, 2 * kAnySize, 0}, "mremap"},
    {SYS_mremap, {kAnyPointer, 0, kAnySize, MREMAP_MAYMOVE}, "mremap"},
    {SYS_madvise, {kAnyPointer, kAnySize, MADV_WIPEONFORK}, "madvise"},
    {SYS_madvise, {kAnyPointer, kAnySize, MADV_DONTDUMP}, "madvise"},
    {SYS_madvise, {kAnyPointer, kAnySize, MADV_POPULATE_WRITE}, "madvise"},
    {SYS_brk, {}, "brk"},
    {SYS_memfd_create, {kAnyPointer, MFD_CLOEXEC | MFD_ALLOW_SEALING}, "memfd_create"},
    {SYS_ftruncate, {kAnyFile, kAnySize}, "ftruncate"},
    {SYS_fcntl, {kAnyFile, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL}, "fcntl"},
    {SYS_fcntl, {kAnyFile, F_GET_SEALS}, "fcntl"},
    {SYS_readlinkat, {static_cast<uint64_t>(AT_FDCWD), kAnyPointer, kAnyPointer, 511}, "readlinkat"},
    {SYS_socket, {AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK}, "socket"},
    {SYS_connect, {kAnyFile, kAnyPointer, 29}, "connect"},
    {SYS_getsockopt, {kAnyFile, SOL_SOCKET, SO_PEERCRED, kAnyPointer, kAnyPointer}, "getsockopt"},
    {SYS_sendmsg, {kAnyFile, kAnyPointer, MSG_NOSIGNAL}, "sendmsg"},
    {SYS_close, {kAnyFile}, "close"},
};

void requireOfEachThread(const StoppedProcess& stopped, Address code,
                         std::initializer_list<std::span<const SystemCall>> lists) {
    const ProcessFolder& process = stopped.process();
    stopped.tracer()->run([&] {
        for (const StoppedThread& thread : stopped.threads()) {
            const std::string mode = statusField(process.threadText(thread.id, "status"), "Seccomp");
            if (mode.empty() || mode == "0") continue;
            const std::optional<SeccompFilters> filters = SeccompFilters::of(thread.id);
            if (!filters) {
                throw Refusal(
                    process.subject(), "it has a seccomp filter, which cannot be read without CAP_SYS_ADMIN",
                    "run heapscape with that capability and no filter of its own: as root on the host, "
                    "with Docker's `--privileged`, or with `kubectl debug --profile=sysadmin`");
            }
            for (const std::span<const SystemCall> calls : lists) {
                for (const SystemCall& call : calls) {
                    if (filters->allow(call, code)) continue;
                    throw Refusal(
                        process.subject(),
                        fmt::format("its seccomp filter forbids {}, which the recorder needs", call.name),
                        fmt::format("allow that, or run: heapscape inspect {} --every 10s", process.pid()));
                }
            }
        }
    });
}

}  // namespace

void requireImplantCalls(const StoppedProcess& process, Address code) {
    requireOfEachThread(process, code, {kRetiringCalls, kRecordingCalls});
}

void requireRetiringCalls(const StoppedProcess& process, Address code) {
    requireOfEachThread(process, code, {kRetiringCalls});
}

}  // namespace heapscape::recorder
