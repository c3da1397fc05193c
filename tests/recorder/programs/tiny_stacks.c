/* Makes its first allocation with half of the smallest stack already used. */
#include <limits.h>

#include "program.h"

static void* work(void* unused) {
    volatile char used[8192];
    for (size_t i = 0; i < sizeof used; ++i) used[i] = 1;
    touch(5003);
    return used[9] == 1 ? NULL : unused;
}

int main(void) {
    /* Binding a symbol saves the processor's whole state on the stack, and on some that alone fills it. */
    touch(5001);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    for (int i = 0; i < 10; ++i) {
        pthread_t thread;
        CHECK(pthread_create(&thread, &attributes, work, NULL) == 0);
        pthread_join(thread, NULL);
    }
}
