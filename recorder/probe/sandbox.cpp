#include "recorder/probe/sandbox.h"

#include "recorder/probe/cloning.h"
#include "recorder/probe/loader.h"

namespace heapscape::probe {
namespace {

constinit Original<long (*)(long, long, long, long, long, long, long)> originalSyscall("syscall");
constinit Original<int (*)(int, long, long, long, long)> originalPrctl("prctl");

[[gnu::constructor]] void findOriginals() {
    originalSyscall.get();
    originalPrctl.get();
}

}  // namespace

// The labels give these the names of libc's variadic functions, whose arguments are all words.
[[gnu::visibility("default")]] long wrappedSyscall(long number, long a, long b, long c, long d, long e,
                                                   long f) asm("syscall");
[[gnu::visibility("default")]] int wrappedPrctl(int option, long a, long b, long c, long d) asm("prctl");

long wrappedSyscall(long number, long a, long b, long c, long d, long e, long f) {
    noticeSystemCall(number, a, c);
    if (!Passage::isNeededFor(number, a, b)) return originalSyscall.get()(number, a, b, c, d, e, f);
    const Passage passage(number, a, b);
    const long result = originalSyscall.get()(number, a, b, c, d, e, f);
    passage.finish(result);
    return result;
}

int wrappedPrctl(int option, long a, long b, long c, long d) {
    noticePrctl(option, b);
    return originalPrctl.get()(option, a, b, c, d);
}

}  // namespace heapscape::probe
