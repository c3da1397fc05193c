// Replaces only the plain operators. The runtime's other forms must still lead to them.
#include <cstdio>
#include <cstdlib>
#include <new>

static int calls;

void* operator new(size_t size) {
    ++calls;
    return static_cast<char*>(std::malloc(size + 16)) + 16;
}

void operator delete(void* block) noexcept {
    ++calls;
    std::free(static_cast<char*>(block) - 16);
}

int main() {
    operator delete[](operator new[](5003 - 16));
    operator delete(operator new(5003 - 16, std::nothrow), 5003 - 16);
    std::printf("%d\n", calls);
}
