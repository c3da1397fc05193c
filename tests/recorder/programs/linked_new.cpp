// Is linked with an allocator's static library. Its new-handler frees and allocates, and then operator new
// throws.
#include <cstdint>
#include <cstdlib>
#include <new>

struct alignas(256) Aligned {
    char bytes[5120];
};

static char* reserve;

int main() {
    delete[] new char[5003];
    delete new Aligned;
    reserve = new char[5009];
    std::set_new_handler([] {
        delete[] reserve;
        free(malloc(5011));
        std::set_new_handler(nullptr);
    });
    try {
        volatile size_t tooMuch = size_t{1} << 60;
        return operator new(tooMuch) != nullptr;
    } catch (const std::bad_alloc&) {
        delete[] new (std::nothrow) char[5021];
    }
    free(malloc(20 << 20));
}
