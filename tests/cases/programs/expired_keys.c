// Stores eight batches of values, each batch of another size; one value in eight outlives its batch's expiry.
// Run on jemalloc with dirty_decay_ms:0, so that no empty page stays. "fixed" moves the survivors together.
// Cause: a few survivors keep every page, and values of another size cannot use the holes. A right report
// says pinned holes, and names store_lasting, though store_expiring allocated far more.
// Models https://github.com/redis/redis/issues/1670
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scale.h"

enum { BATCHES = 8, BATCH_BYTES = 12 * SCALE << 20, SMALLEST = 128, ONE_IN = 8, REQUESTS = 2000 };
static const int sizes[BATCHES] = {SMALLEST, 160, 192, 224, 256, 320, 384, 448};
static char* values[BATCH_BYTES / SMALLEST];
static char* volatile lasting[BATCHES][BATCH_BYTES / SMALLEST / ONE_IN];

static char* store_lasting(int size) {
    return memset(malloc(size), 'l', size);
}

static char* store_expiring(int size) {
    return memset(malloc(size), 'e', size);
}

static char* copy_value(const char* value, int size) {
    return memcpy(malloc(size), value, size);
}

static void run_batch(int batch, int fixed) {
    const int size = sizes[batch];
    const int count = BATCH_BYTES / size;
    for (int i = 0; i < count; i++) values[i] = i % ONE_IN ? store_expiring(size) : store_lasting(size);
    usleep(20000);
    // The survivors move first, or they would land in the holes.
    for (int i = 0; i < count; i += ONE_IN)
        lasting[batch][i / ONE_IN] = fixed ? copy_value(values[i], size) : values[i];
    for (int i = 0; i < count; i++)
        if (fixed || i % ONE_IN) free(values[i]);
}

int main(int argc, char** argv) {
    for (int batch = 0; batch < BATCHES; batch++) run_batch(batch, argc > 1);
    for (int request = 0; request < REQUESTS; request++) {
        void* volatile reply = malloc(64);
        usleep(800);
        free(reply);
    }
}
