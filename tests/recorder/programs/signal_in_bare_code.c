/* A handler allocates while the thread is in code that has no unwind table. */
#include <signal.h>
#include <sys/time.h>

#include "program.h"

_Noreturn void spin(void);
#ifdef __x86_64__
__asm__(".text\nspin: jmp spin");
#else
__asm__(".text\nspin: b spin");
#endif

static void handle(int number) {
    (void)number;
    touch(5003);
    exit(0);
}

int main(void) {
    signal(SIGVTALRM, handle);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 0}, {0, 50000}}, NULL);
    spin();
}
