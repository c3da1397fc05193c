/* Generates four functions at one address, and calls malloc from each. The first is never listed in the map,
   and the second only after it has run. It prints its pid. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static unsigned char* page;
static FILE* map;

static void list(const char* name) {
    fprintf(map, "%lx 40 %s\n", (unsigned long)page, name);
    fflush(map);
}

/* The pause lets the collector see this function before the next takes its place. */
static void generate_and_call(int filling, size_t size) {
    /* push %rbp; mov %rsp,%rbp; call *%rsi; pop %rbp; ret */
    static const unsigned char kCode[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
    memset(page, filling, 64);
    memcpy(page + 32, kCode, sizeof kCode);
    memset(((void* (*)(size_t, void* (*)(size_t)))(page + 32))(size, malloc), 1, size);
    usleep(700000);
}

int main(void) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    map = fopen(path, "w");
    page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    generate_and_call(1, 3000001);
    memset(page, 2, 64);
    sleep(1);
    generate_and_call(2, 3000002);
    list("listed late");
    usleep(700000);
    list("second");
    generate_and_call(3, 3000003);
    list("\x1b[31mthird");
    generate_and_call(4, 3000004);
    printf("%d", getpid());
}
