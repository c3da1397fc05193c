/* One thread leaves by a bare system call, and detached ones never call malloc. Their stacks are too large
 * for libc to keep more than one. */
#include <signal.h>
#include <sys/syscall.h>

#include "program.h"

static pthread_barrier_t all_made;
static atomic_int has_arena;

static void* leave_bare(void* unused) {
    touch(5003);
    has_arena = 1;
    syscall(SYS_exit, 0);
}

static void* do_nothing(void* id) {
    *(int*)id = gettid();
    pthread_barrier_wait(&all_made);
    return NULL;
}

int main(int argc, char** argv) {
    start(leave_bare, NULL);
    /* Made later, its arena could take the place of the stacks that have gone. */
    while (!has_arena) sched_yield();
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 30 << 20);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_barrier_init(&all_made, NULL, 9);
    int ids[8];
    pthread_t thread;
    for (int i = 0; i < 8; ++i) CHECK(pthread_create(&thread, &attributes, do_nothing, &ids[i]) == 0);
    pthread_barrier_wait(&all_made);
    for (int i = 0; i < 8; ++i) {
        while (tgkill(getpid(), ids[i], 0) == 0) sched_yield();
    }
    /* libc empties its cache only as a further stack goes in, and only of threads that are gone. */
    pthread_barrier_init(&all_made, NULL, 1);
    CHECK(pthread_create(&thread, NULL, do_nothing, ids) == 0);
    pthread_join(thread, NULL);
    while (access(argv[1], F_OK) != 0) {
        touch(5005);
        usleep(1000);
    }
}
