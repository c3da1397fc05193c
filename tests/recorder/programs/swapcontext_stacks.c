/* A coroutine on a small stack of junk, between guard pages, moves from thread to thread. */
#include <sys/mman.h>
#include <ucontext.h>

#include "program.h"

static ucontext_t coroutine;
static ucontext_t resumer;

static void coroutine_body(void) {
    for (;;) {
        touch(5003);
        swapcontext(&coroutine, &resumer);
    }
}

static void* resume(void* unused) {
    for (int i = 0; i < 5; ++i, usleep(2000)) swapcontext(&resumer, &coroutine);
    touch(5005);
    return unused;
}

int main(void) {
    const size_t page = sysconf(_SC_PAGESIZE);
    char* stack = (char*)mmap(NULL, 6 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page;
    CHECK(mprotect(stack, 4 * page, PROT_READ | PROT_WRITE) == 0);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){memset(stack, 0x5a, 4 * page), 0, 4 * page};
    makecontext(&coroutine, coroutine_body, 0);
    pthread_join(start(resume, NULL), NULL);
    resume(NULL);
}
