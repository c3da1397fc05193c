// usage: witness FOLDER MEBIBYTES [MODE]
// A busy threaded server that would notice being disturbed. Threads wait in system calls of each kind,
// compute in the vector registers, allocate and check blocks, and send each other signals. On SIGUSR1 it
// writes "EINTRS FAULTS ROUNDS" to FOLDER/answer. MODE is "computing" for one thread that makes no call,
// "masked" for one that waits in ppoll, "filtered" for a seccomp filter that allows a clone, or "strict" for
// one that kills for it.
#include <errno.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

typedef uint64_t Lanes __attribute__((vector_size(32)));

static atomic_long interruptions, faults, rounds, received;
static volatile sig_atomic_t isAsked;
static char answerPath[4096], draftPath[4096];
static char signalStack[1 << 16];

static void check(long result) {
    if (result < 0 && errno == EINTR) ++interruptions;
}

static void* waitInCall(void* argument) {
    int ends[2];
    char byte;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    const struct timeval hour = {3600};
    const struct timespec anHour = {3600};
    const int epoll = epoll_create1(0);
    struct epoll_event event;
    sigset_t never;
    sigemptyset(&never);
    sigaddset(&never, SIGUSR2);
    if ((long)argument == 1) setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof hour);
    for (;;) {
        switch ((long)argument) {
            case 0:
                check(epoll_wait(epoll, &event, 1, 3600000));
                break;
            case 1:
                check(recv(ends[0], &byte, 1, 0));
                break;
            case 2:
                check(read(ends[0], &byte, 1));
                break;
            case 3:
                check(nanosleep(&anHour, NULL));
                break;
            case 4:
                check(sigtimedwait(&never, NULL, &anHour));
                break;
            default:
                check(poll(NULL, 0, 3600000));
        }
    }
}

// Every lane of the sum stays a multiple of the count, in registers all the while.
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static void
computeAWhile(void) {
    Lanes sum = {0};
    const Lanes step = {3, 5, 7, 11};
    uint64_t count = 0;
    for (; count < 2000000; ++count) {
        sum += step;
        __asm__ volatile("" : "+r"(count));
    }
    for (int lane = 0; lane < 4; ++lane) faults += sum[lane] != count * step[lane];
}

static void* allocate(void* argument) {
    enum { kBlocks = 512 };
    unsigned seed = (unsigned)(long)argument;
    unsigned char* blocks[kBlocks] = {0};
    size_t sizes[kBlocks] = {0};
    for (;; ++rounds) {
        const int i = rand_r(&seed) % kBlocks;
        if (blocks[i] != NULL)
            faults += blocks[i][0] != (unsigned char)i || blocks[i][sizes[i] - 1] != (unsigned char)i;
        free(blocks[i]);
        sizes[i] = 1 + rand_r(&seed) % (i % 64 == 0 ? 20000 : 300);
        blocks[i] = memset(malloc(sizes[i]), i, sizes[i]);
        if (rounds % 4096 == 0) check(usleep(200));
    }
}

static void* nothing(void* argument) {
    return argument;
}

static void onQueued(int number) {
    ++received;
}

// A signal to itself is handled before the call returns.
static void* signalAndSpawn(void* argument) {
    sigset_t queued;
    sigemptyset(&queued);
    sigaddset(&queued, SIGRTMIN);
    pthread_sigmask(SIG_UNBLOCK, &queued, NULL);
    for (long sent = 1;; ++sent) {
        raise(SIGRTMIN);
        faults += received != sent;
        pthread_t passing;
        if (argument != NULL && sent % 16 == 0 && pthread_create(&passing, NULL, nothing, NULL) == 0)
            pthread_join(passing, NULL);
        if (sent % 16 == 0) check(usleep(300));
    }
}

static void onAsked(int number) {
    isAsked = 1;
}

static void answer(void) {
    stack_t stack;
    sigset_t mask;
    sigaltstack(NULL, &stack);
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    faults += stack.ss_sp != signalStack || !sigismember(&mask, SIGUSR2) || sigismember(&mask, SIGTERM) ||
              fegetround() != FE_UPWARD;
    isAsked = 0;
    FILE* file = fopen(draftPath, "w");
    fprintf(file, "%ld %ld %ld\n", (long)interruptions, (long)faults, (long)rounds);
    fclose(file);
    rename(draftPath, answerPath);
}

static void filter(long forbidden) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, forbidden, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {4, steps};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) != 0) exit(1);
}

int main(int argc, char** argv) {
    const char* mode = argc > 3 ? argv[3] : "";
    const int isAlone = strcmp(mode, "computing") == 0 || strcmp(mode, "masked") == 0;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    snprintf(answerPath, sizeof answerPath, "%s/answer", argv[1]);
    snprintf(draftPath, sizeof draftPath, "%s/draft", argv[1]);
    for (long i = 0; i < atol(argv[2]) * 256; ++i) memset(malloc(4000), 1, 4000);
    fesetround(FE_UPWARD);
    sigaltstack(&(stack_t){signalStack, 0, sizeof signalStack}, NULL);
    signal(SIGUSR1, onAsked);
    signal(SIGRTMIN, onQueued);
    sigset_t mask;
    sigfillset(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_t thread;
    if (!isAlone) {
        for (long kind = 0; kind < 6; ++kind) pthread_create(&thread, NULL, waitInCall, (void*)kind);
        for (long seed = 1; seed <= 2; ++seed) pthread_create(&thread, NULL, allocate, (void*)seed);
        pthread_create(&thread, NULL, signalAndSpawn, *mode == 0 ? &thread : NULL);
    }
    if (strcmp(mode, "filtered") == 0) filter(SYS_acct);
    if (strcmp(mode, "strict") == 0) filter(SYS_clone);
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    const int isMasked = strcmp(mode, "masked") == 0;
    if (isMasked) sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    sigemptyset(&mask);
    write(1, "ready\n", 6);
    for (;; ++rounds) {
        if (isAsked) answer();
        if (isMasked) {
            interruptions += ppoll(NULL, 0, NULL, &mask) < 0 && !isAsked;
        } else {
            computeAWhile();
            if (!isAlone) usleep(2000);
        }
    }
}
