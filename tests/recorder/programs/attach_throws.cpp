// Asks operator new for what it can give and for what it cannot, while it is attached to.
#include <unistd.h>

#include <cstdio>
#include <new>
#include <string>

static void awaitStep(const char* go, int step) {
    std::printf("step %d\n", step);
    std::fflush(stdout);
    while (access((go + std::to_string(step)).c_str(), F_OK) != 0) usleep(1000);
}

int main(int, char** words) {
    awaitStep(words[1], 1);
    delete[] new char[9001];
    operator delete (operator new (9216, std::align_val_t{1024}), std::align_val_t{1024});
    try {
        operator new (size_t{1} << 62);
        return 1;
    } catch (const std::bad_alloc&) {
        awaitStep(words[1], 2);
    }
}
