// Debian's servers on loopback, each with a load of a few seconds that throws at a wrong answer.
#pragma once

#include "recorder/system/descriptor.h"
#include "tests/bench/bench.h"

namespace heapscape::bench {

struct Load {
    double requests;
    double slowSeconds;  // the 99th percentile
};

struct Service {
    const char* name;
    std::function<testing::Words(const testing::Scratch&, int port)> prepare;  // returns the server's command
    std::function<void(const testing::Scratch&, int port)> warmUp;
    std::function<Load(const testing::Scratch&, int port, pid_t server)> load;
};

extern const Service kRedis;
extern const Service kNginx;
extern const Service kMariaDb;
extern const Service kThreadedPython;

int freePort();
// Closed if nothing listens.
recorder::Descriptor connectTo(int port);

}  // namespace heapscape::bench
