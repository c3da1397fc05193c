// Replaces only the two basic operators. The standard then routes all the unaligned forms through them.
#include <cstdio>
#include <cstdlib>
#include <new>

namespace {

constexpr size_t kHeader = 16;
int made;
int freed;

}  // namespace

void* operator new(size_t size) {
    if (size > 1000) throw std::bad_alloc();
    ++made;
    return static_cast<char*>(malloc(size + kHeader)) + kHeader;
}

void operator delete(void* block) noexcept {
    ++freed;
    free(static_cast<char*>(block) - kHeader);
}

int main() {
    operator delete(operator new(10), 10);
    operator delete(operator new(10, std::nothrow), std::nothrow);
    operator delete[](operator new[](10));
    operator delete[](operator new[](10), 10);
    operator delete[](operator new[](10, std::nothrow), std::nothrow);
    printf("%d made, %d freed, %s\n", made,
           freed, operator new(2000, std::nothrow) == nullptr ? "refused" : "granted");
}
