// The tutorial's growing service. Requests come in bursts, each larger than the last. A request is freed
// when its burst has been answered, but one in fifty logs in, and leaves a session that is kept. The
// sessions are a small part of the memory, yet the size of the process follows the largest burst.
//
// With the argument "fixed", sessions come from chunks of their own, and free pages are returned after a
// burst. With "stay", it does not exit, and so can be inspected.
#include <malloc.h>
#include <unistd.h>

#include "sample.h"

enum { kBursts = 8, kRequestsPerBurst = 50000, kRequestsPerLogin = 50, kSessionsPerChunk = 1024 };

struct request {
    struct request* next;
    char body[56];
};

struct session {
    struct session* next;
    char user[56];
};

static struct session* sessions;

__attribute__((noinline)) static struct request* read_request(struct request* queue) {
    struct request* request = must(malloc(sizeof *request));
    *request = (struct request){queue, "GET /"};
    return request;
}

__attribute__((noinline)) static struct session* new_session(void) {
    return must(malloc(sizeof(struct session)));
}

__attribute__((noinline)) static struct session* new_session_from_chunk(void) {
    static struct session* chunk;
    static size_t left;
    if (left == 0) chunk = must(malloc((left = kSessionsPerChunk) * sizeof *chunk));
    return &chunk[--left];
}

static void serve_burst(size_t requests, int fixed) {
    struct request* queue = NULL;
    for (size_t i = 0; i < requests; ++i) {
        queue = read_request(queue);
        if (i % kRequestsPerLogin != 0) continue;
        struct session* session = fixed ? new_session_from_chunk() : new_session();
        *session = (struct session){sessions, "guest"};
        sessions = session;
    }
    while (queue != NULL) {
        struct request* answered = queue;
        queue = queue->next;
        free(answered);
    }
    if (fixed) malloc_trim(0);
}

int main(int argc, char** argv) {
    const int fixed = argc == 2 && strcmp(argv[1], "fixed") == 0;
    const int stays = argc == 2 && strcmp(argv[1], "stay") == 0;
    if (argc > 1 && !fixed && !stays) {
        fprintf(stderr, "usage: %s [fixed | stay]\n", argv[0]);
        return 2;
    }
    for (size_t burst = 1; burst <= kBursts; ++burst) {
        serve_burst(burst * kRequestsPerBurst, fixed);
        usleep(100000);
    }
    printf("%d bursts served\n", kBursts);
    if (stays && fflush(stdout) == 0) pause();
    return 0;
}
