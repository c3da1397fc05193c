// For a C program: throws and catches, fails a `new`, and leaves a thread with an object alive.
#include <pthread.h>

#include <cstdio>
#include <new>

namespace {

struct Noisy {
    ~Noisy() { std::puts("destroyed"); }
};

void* leave(void*) {
    const Noisy noisy;
    pthread_exit(nullptr);
}

}  // namespace

extern "C" void* plugin_entry(size_t size) {
    try {
        std::printf("%p\n", operator new(size << 48));
    } catch (const std::bad_alloc&) {
        std::puts("caught");
    }
    operator delete(operator new(size));
    pthread_t thread;
    pthread_create(&thread, nullptr, leave, nullptr);
    pthread_join(thread, nullptr);
    return nullptr;
}
