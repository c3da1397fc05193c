// Frees in each kind of destructor, while one thread is still allocating at exit.
#include <pthread.h>
#include <unistd.h>

#include <cstdlib>

extern "C" void* early_blocks[2];

namespace {

pthread_key_t key;
void* freedAtExit;

struct Holder {
    void* block = malloc(5013);
    ~Holder() { free(block); }
};

void rearm(void* block) {
    static thread_local int rounds = 0;
    free(block);
    if (++rounds < 4) pthread_setspecific(key, malloc(5015));
}

void* work(void*) {
    static thread_local Holder holder;
    pthread_setspecific(key, malloc(5015));
    return holder.block;
}

void* neverEnd(void*) {
    for (;; usleep(100)) free(malloc(24));
}

}  // namespace

int main() {
    pthread_t thread;
    pthread_key_create(&key, rearm);
    pthread_create(&thread, nullptr, work, nullptr);
    pthread_join(thread, nullptr);
    pthread_create(&thread, nullptr, neverEnd, nullptr);
    freedAtExit = malloc(5017);
    atexit([] { free(freedAtExit); });
    return early_blocks[0] == nullptr;
}
