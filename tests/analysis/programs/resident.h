// The kernel's figure for this process, read without touching the heap.
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static long anonymousBytes(void) {
    char status[8192] = "";
    const int file = open("/proc/self/status", O_RDONLY);
    if (file < 0 || read(file, status, sizeof status - 1) <= 0) abort();
    close(file);
    return 1024 * atol(strstr(status, "RssAnon:") + strlen("RssAnon:"));
}
