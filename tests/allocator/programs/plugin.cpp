#include <cstdint>
#include <new>

extern "C" const char* askTooMuch() {
    static bool handled = false;
    std::set_new_handler([] {
        handled = true;
        std::set_new_handler(nullptr);
    });
    try {
        static void* volatile block = operator new(SIZE_MAX / 4);
        return block != nullptr ? "granted" : "null";
    } catch (const std::bad_alloc&) {
        return handled ? "handled and caught" : "caught";
    }
}
