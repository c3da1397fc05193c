/* For the programs that are attached to. The test lets each step begin by creating a file. */
#pragma once

#include "program.h"

/* Says "step N", and waits for the file `go` with N behind its name. It uses no heap. */
static inline void await_step(const char* go, int step) {
    char text[4200];
    CHECK(write(1, text, snprintf(text, sizeof text, "step %d\n", step)) > 0);
    snprintf(text, sizeof text, "%s%d", go, step);
    while (access(text, F_OK) != 0) usleep(1000);
}
