/* Has threads in all the worst places while it is attached to and detached from, and checks that each comes
 * out right. It is static, so that it can bring its own version of a function that is patched. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "attach_steps.h"

/* It spends its time among the bytes that a patch replaces. */
long scan_at_entry(long unused, const char* bytes, long also_unused, size_t size);
__asm__(
    ".text\n.p2align 4\n.globl shmat\n.type shmat, @function\n"
    "shmat: scan_at_entry: nop; rep lodsb; mov %rsi, %rax; ret\n.size shmat, . - shmat\n");

static atomic_int waiting;
static atomic_int released;
static int line[2];

static void* read_in_patched_function(void* unused) {
    char byte = 0;
    ++waiting;
    CHECK(syscall(SYS_read, line[0], &byte, 1) == 1 && byte == 'x');
    return NULL;
}

static void* spin_inside_patch(void* unused) {
    const size_t size = 16 << 20;
    const char* zeros = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ++waiting;
    while (!released) CHECK(scan_at_entry(-1, zeros, 0, size) == (long)zeros + size);
    return NULL;
}

static void* wait_in_epoll(void* unused) {
    const int poller = epoll_create1(0);
    struct epoll_event event = {EPOLLIN};
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, line[0], &event) == 0);
    ++waiting;
    CHECK(epoll_wait(poller, &event, 1, 600000) == 1);
    return NULL;
}

/* A thread goes step by step under the trap flag, and stays in the handler once it has made so many steps in
 * the range. */
static __thread uintptr_t trap_begin, trap_end;
static __thread int steps_left;

static void on_step(int number, siginfo_t* unused, void* context) {
    greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
    if (registers[REG_RIP] < trap_begin || registers[REG_RIP] >= trap_end || --steps_left > 0) return;
    registers[REG_EFL] &= ~0x100;
    ++waiting;
    while (!released) usleep(1000);
}

#define STEPPING(call)                                                       \
    __asm__ volatile("pushf; orq $0x100, (%%rsp); popf" ::: "memory", "cc"); \
    call;                                                                    \
    __asm__ volatile("pushf; andq $~0x100, (%%rsp); popf" ::: "memory", "cc")

static void* handle_inside_patch(void* has_own_stack) {
    if (has_own_stack) CHECK(sigaltstack(&(stack_t){malloc(1 << 16), 0, 1 << 16}, NULL) == 0);
    trap_begin = (uintptr_t)scan_at_entry + 1;
    trap_end = trap_begin + 4;
    steps_left = 1;
    STEPPING(const long end = scan_at_entry(-1, "ab", 0, 2));
    CHECK(*(char*)end == 0);
    return NULL;
}

static void* handle_inside_probe(void* steps) {
    touch(100);
    trap_begin = 0x300000000000;
    trap_end = 0x400000000000;
    steps_left = (intptr_t)steps;
    while (steps_left > 0) {
        STEPPING(char* block = malloc(300000));
        block[299999] = 1;
        free(block);
    }
    return NULL;
}

/* It holds the main arena's lock while it prints to a full pipe. */
static void* hold_arena(void* unused) {
    ++waiting;
    malloc_stats();
    return NULL;
}

static void* wait_for_arena(void* block) {
    ++waiting;
    free(block);
    return NULL;
}

static void await_threads(int count) {
    while (waiting < count) usleep(1000);
    usleep(20000);
}

int main(int count, char** words) {
    pthread_t threads[32];
    int made = 0;
    int full[2];
    static char filling[1 << 20];
    CHECK(pipe(line) == 0 && pipe(full) == 0 && dup2(full[1], 2) == 2);
    CHECK(write(2, filling, fcntl(2, F_GETPIPE_SZ)) > 0);
    CHECK(sigaction(SIGTRAP,
                    &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_ONSTACK},
                    NULL) == 0);
    threads[made++] = start(read_in_patched_function, NULL);
    threads[made++] = start(spin_inside_patch, NULL);
    threads[made++] = start(wait_in_epoll, NULL);
    threads[made++] = start(handle_inside_patch, NULL);
    threads[made++] = start(handle_inside_patch, "on a stack of its own");
    await_threads(made);
    void* block = malloc(50000);
    /* These keep a stack each for later, whose tables need no more of the arena. */
    static atomic_int stop_at_once = 1;
    for (int i = 0; i < 2; ++i) threads[made + i] = start(churn, &stop_at_once);
    for (int i = 0; i < 2; ++i) pthread_join(threads[made + i], NULL);
    threads[made++] = start(hold_arena, NULL);
    await_threads(made);
    threads[made++] = start(wait_for_arena, block);
    await_threads(made);
    await_step(words[1], 1);

    CHECK(read(full[0], filling, sizeof filling) > 0);
    for (intptr_t steps = 3; steps < 1000; steps = steps * 3 / 2 + 1)
        threads[made++] = start(handle_inside_probe, (void*)steps);
    await_threads(made);
    await_step(words[1], 2);

    released = 1;
    CHECK(write(line[1], "xx", 2) == 2);
    while (made > 0) CHECK(pthread_join(threads[--made], NULL) == 0);
    touch(8009);
    await_step(words[1], 3);
}
