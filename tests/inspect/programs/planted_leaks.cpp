// A service with a cache, a queue on a thread, and leaks that it makes between its other work, in memory
// that is used again and again without being cleared. It prints how much it has leaked, and then waits, or
// with a second argument exits.
//
//     planted_leaks REQUESTS [exit]
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

namespace shop {

struct Session {
    virtual ~Session() = default;
    std::string token = "secret-token-" + std::string(200, 'x');
};

struct Receipt {
    virtual ~Receipt() = default;
    char* note = nullptr;
    long amounts[70] = {};
};

struct Job {
    virtual ~Job() = default;
    char payload[100] = {};
};

// Never destroyed, like a cache that a leak checker passes.
auto& sessions = *new std::unordered_map<long, std::unique_ptr<Session>>;

}  // namespace shop

__attribute__((noinline)) void openSession(long id) {
    shop::sessions[id] = std::unique_ptr<shop::Session>(new shop::Session);
}

__attribute__((noinline)) void printReceipt(long id) {
    shop::Receipt* volatile receipt = new shop::Receipt;
    receipt->note = static_cast<char*>(malloc(48));
    snprintf(receipt->note, 48, "the receipt of order %ld", id);
}

// Leaves pointers to what it frees all over the heap.
__attribute__((noinline)) void doOtherWork(std::mt19937& random) {
    static void* buffers[500];
    std::map<int, std::string> parsed;
    for (int i = 0; i < 4; ++i) parsed[i].assign(random() % 700, 'p');
    void*& buffer = buffers[random() % std::size(buffers)];
    free(buffer);
    buffer = malloc(16 + random() % 900);
}

int main(int count, char** arguments) {
    const long requests = atol(arguments[1]);
    static volatile bool isQueued = false;
    std::thread([] {
        pthread_setname_np(pthread_self(), "mailer-1");
        std::list<std::shared_ptr<shop::Job>> queue;
        for (int i = 0; i < 1000; ++i) queue.push_back(std::make_shared<shop::Job>());
        isQueued = true;
        for (;;) pause();
    }).detach();
    while (!isQueued) usleep(1000);

    std::mt19937 random(1);
    for (long id = 0; id < requests; ++id) {
        doOtherWork(random);
        openSession(id);
        printReceipt(id);
        if (count > 2 && id % 200 == 0) usleep(5000);
    }
    printf("leaked %ld blocks\n", 2 * requests);
    fflush(stdout);
    while (count <= 2) pause();
}
