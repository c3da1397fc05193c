// Verdict: growth. Each request frees its buffer and forgets to free its record.
#include "sample.h"

// Without a use, the compiler would not write to the records.
static void* volatile last_record;

__attribute__((noinline)) static void* request_buffer(void) {
    return memset(must(malloc(2000)), 'b', 2000);
}

__attribute__((noinline)) static void* audit_record(void) {
    return memset(must(malloc(440)), 'r', 440);
}

int main(int argc, char** argv) {
    const size_t requests = argument((Arguments){argc, argv, "[REQUESTS]"}, 1, 100000);
    for (size_t i = 0; i < requests; ++i) {
        void* buffer = request_buffer();
        last_record = audit_record();
        free(buffer);
    }
    printf("%zu requests served\n", requests);
    return 0;
}
