/* usage: as-linux-4.18 PROGRAM [ARG...]
 * Runs a program under a seccomp filter that refuses the calls and requests that came after Linux 4.18, as
 * that kernel would. It cannot imitate an older /proc, or older faults. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    kFirstNewerCall = 424,       /* pidfd_send_signal */
    kFirstNewerAdvice = 20,      /* MADV_COLD */
    kFirstNewerRemapFlag = 4,    /* MREMAP_DONTUNMAP */
    kFirstNewerRequest = 0x420e, /* PTRACE_GET_SYSCALL_INFO */
    kFirstNewerWaitTarget = 3,   /* P_PIDFD */
};

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define REFUSE_FROM(least, error) \
    BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, least, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define REFUSE_ARGUMENT(call, index, least, error) \
    LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3), LOAD(args[index]), REFUSE_FROM(least, error)

int main(int argc, char** argv) {
    struct sock_filter steps[] = {
        LOAD(nr),
        REFUSE_FROM(kFirstNewerCall, ENOSYS),
        REFUSE_ARGUMENT(SYS_madvise, 2, kFirstNewerAdvice, EINVAL),
        REFUSE_ARGUMENT(SYS_mremap, 3, kFirstNewerRemapFlag, EINVAL),
        REFUSE_ARGUMENT(SYS_ptrace, 0, kFirstNewerRequest, EIO),
        REFUSE_ARGUMENT(SYS_waitid, 0, kFirstNewerWaitTarget, EINVAL),
        /* Of ioctl, PAGEMAP_SCAN and PROCMAP_QUERY: the type of both is 'f', and both read and write. */
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 4),
        LOAD(args[1]),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xc000fffe),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0xc0006610, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOTTY),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    if (argc > 1 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) execvp(argv[1], argv + 1);
    perror("as-linux-4.18");
    return 127;
}
