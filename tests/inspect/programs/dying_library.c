// Preloaded into heapscape: kills it just before its Nth ptrace request, where N is DIE_AT.
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

long ptrace(int request, int thread, void* address, void* data) {
    static long count;
    if (++count == atol(getenv("DIE_AT"))) {
        kill(getpid(), SIGKILL);
        pause();
    }
    return syscall(SYS_ptrace, request, thread, address, data);
}
