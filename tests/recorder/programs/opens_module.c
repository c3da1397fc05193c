/* Opens a library, with the flags in its second argument, and runs it. */
#include <dlfcn.h>

#include "program.h"

int main(int argc, char** argv) {
    void* library = dlopen(argv[1], atoi(argv[2]));
    CHECK(library != NULL);
    ((void (*)(void))dlsym(library, "run"))();
    touch(5003);
}
