/* Maps memory in every way, each from a function of its own and with its own number of pages, and gives some
 * of it back. With a second argument it then waits, so that the kernel's list can be read. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "program.h"

enum { RW = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static char* filled(void* pages, size_t count) {
    CHECK(pages != MAP_FAILED);
    return memset(pages, 1, count * PAGE_BYTES);
}

static char* map_file(int file, size_t count, int flags) {
    CHECK(ftruncate(file, count * PAGE_BYTES) == 0);
    char* pages = filled(mmap(NULL, count * PAGE_BYTES, RW, flags, file, 0), count);
    close(file);
    return pages;
}

static void private_pages(void) {
    filled(mmap(NULL, 11 * PAGE_BYTES - 100, RW, PRIVATE, -1, 0), 11);
}

static void shared_pages(void) {
    filled(mmap(NULL, 13 * PAGE_BYTES, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 13);
}

static char* memfd_pages(void) {
    return map_file(memfd_create("frames", 0), 3, MAP_SHARED);
}

static void grow_memfd(void) {
    char* pages = memfd_pages();
    CHECK(mremap(pages, 3 * PAGE_BYTES, 17 * PAGE_BYTES, MREMAP_MAYMOVE) != MAP_FAILED);
}

static void posix_pages(void) {
    char name[64];
    sprintf(name, "/heapscape-test-%d", getpid());
    map_file(shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600), 19, MAP_SHARED);
    shm_unlink(name);
}

static void* system_v_pages(size_t count) {
    const int id = shmget(IPC_PRIVATE, count * PAGE_BYTES, 0600);
    void* pages = filled(shmat(id, NULL, 0), count);
    shmctl(id, IPC_RMID, NULL);
    return pages;
}

static void file_pages(const char* path) {
    volatile char* pages = mmap(NULL, 2 * PAGE_BYTES, PROT_READ, MAP_PRIVATE, open(path, O_RDONLY), 0);
    CHECK(pages != MAP_FAILED && pages[0] != 0);
}

static void cut_in_two(void) {
    char* pages = filled(mmap(NULL, 100 * PAGE_BYTES, RW, PRIVATE, -1, 0), 100);
    /* It cannot grow where it is, and a call that fails changes nothing. */
    CHECK(mremap(pages, 50 * PAGE_BYTES, 60 * PAGE_BYTES, 0) == MAP_FAILED && errno == ENOMEM);
    CHECK(munmap(pages + 1, PAGE_BYTES) == -1 && errno == EINVAL);
    CHECK(munmap(pages + 29 * PAGE_BYTES, 40 * PAGE_BYTES) == 0);
}

static void move_break(void) {
    char* start = filled(sbrk(50 * PAGE_BYTES), 50);
    CHECK(brk(start + 37 * PAGE_BYTES) == 0);
}

int main(int argc, char** argv) {
    touch(5003);
    errno = EDOM;
    private_pages();
    CHECK(errno == EDOM);
    shared_pages();
    grow_memfd();
    posix_pages();
    system_v_pages(23);
    CHECK(shmdt(system_v_pages(41)) == 0);
    errno = EDOM;
    file_pages(argv[0]);
    CHECK(errno == EDOM);
    cut_in_two();
    move_break();
    for (size_t size = 1 << 16; size < 64 << 20; size *= 4) touch(size);
    if (fork() == 0) _exit(0);
    wait(NULL);
    if (argc > 1) wait_for(argv[1]);
}
