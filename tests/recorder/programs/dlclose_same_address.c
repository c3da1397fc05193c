/* Two plugins, with frames of different sizes, take turns at one address. */
#include "plugins.h"

int main(int argc, char** argv) {
    Entry last = NULL;
    int reused = 0;
    for (int round = 0; round < 6; ++round) {
        void* plugin = dlopen(argv[1 + round % 2], RTLD_NOW);
        const Entry entry = entry_of(plugin);
        reused += (uintptr_t)entry / 4096 == (uintptr_t)last / 4096;
        last = entry;
        for (int i = 0; i < 10; ++i, usleep(1000)) free(entry(5003 + 2 * (round % 2)));
        CHECK(dlclose(plugin) == 0 && dlopen(argv[1 + round % 2], RTLD_NOW | RTLD_NOLOAD) == NULL);
    }
    CHECK(argc == 3 && reused > 0);
}
