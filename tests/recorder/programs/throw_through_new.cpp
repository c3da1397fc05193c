// Asks `new` for too much: with no handler, with one that frees and gives up, and with one that throws.
#include <cstdio>
#include <cstdlib>
#include <new>

namespace {

struct Custom : std::bad_alloc {};
void* reserve;
volatile size_t tooMuch = size_t{1} << 60;

void attempt() {
    try {
        std::printf("%p\n", operator new[](tooMuch));
    } catch (const Custom&) {
        std::puts("custom");
    } catch (const std::bad_alloc&) {
        std::puts("bad_alloc");
    }
    std::printf("%p %p\n", operator new(tooMuch, std::nothrow),
                           operator new (tooMuch, std::align_val_t{64}, std::nothrow));
    operator delete(operator new(5005));
}

}  // namespace

int main() {
    attempt();
    reserve = std::malloc(5003);
    std::set_new_handler([] {
        std::free(reserve);
        std::set_new_handler(nullptr);
    });
    attempt();
    std::set_new_handler([] { throw Custom(); });
    attempt();
}
