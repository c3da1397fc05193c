// A C program that allocates before libc is ready, and then loads C++ code privately.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void* early;

static void allocateEarly(void) {
    early = malloc(100);
}
__attribute__((section(".preinit_array"), used)) static void (*const kAllocateEarly)(void) = allocateEarly;

int main(int argc, char** argv) {
    printf("%x ", *(unsigned char*)early);
    free(early);
    void* plugin = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (plugin == NULL) return 1;
    puts(((const char* (*)(void))dlsym(plugin, "askTooMuch"))());
    return 0;
}
