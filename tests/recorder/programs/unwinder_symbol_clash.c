#include "plugins.h"

int main(int argc, char** argv) {
    printf("unwinder in scope: %d\n", dlsym(RTLD_DEFAULT, "_Unwind_RaiseException") != NULL);
    entry_of(dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL))(5003);
}
