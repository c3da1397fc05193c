// mallctl, and glibc's own calls for tuning and statistics, which would otherwise reach its idle heap.
//
// A MIB has a word for each part of the name, and numbers stand for themselves, so a program can step
// through them. The first word says which entry of the tables it is.
#include <malloc.h>

#include <climits>
#include <cstdio>

#include "allocator/common/controls.h"
#include "allocator/common/lifecycle.h"
#include "allocator/common/observer.h"
#include "allocator/common/statistics.h"
#include "allocator/common/text.h"
#include "allocator/hsmalloc.h"

using namespace heapscape::allocator;

namespace {

struct Mib {
    static constexpr size_t kMaxLength = 8;

    size_t words[kMaxLength] = {};
    size_t length = 0;
};

bool match(Text pattern, Text name, Mib& mib) {
    for (mib.length = 0; !pattern.empty() && !name.empty(); ++mib.length) {
        const Text wanted = takeUntil(pattern, '.');
        const Text part = takeUntil(name, '.');
        mib.words[mib.length] = 0;
        if (wanted == "#" ? !parseDigits(part, mib.words[mib.length]) : wanted != part) return false;
    }
    return pattern.empty() && name.empty();
}

bool resolve(Text name, Mib& mib) {
    size_t entry = 0;
    for (const Control& control : controlTable()) {
        if (match(control.name, name, mib)) {
            mib.words[0] = entry;
            return true;
        }
        ++entry;
    }
    if (takeUntil(name, '.') != "opt") return false;
    for (const Option& option : optionTable()) {
        if (option.applies() && name == option.name) {
            mib = {{entry, 0}, 2};
            return true;
        }
        ++entry;
    }
    return false;
}

void report(const Control& control, const ControlCall& call) {
    char name[64];
    const char* hash = strchr(control.name, '#');
    if (hash != nullptr)
        snprintf(name, sizeof name, "%.*s%zu%s", static_cast<int>(hash - control.name), control.name,
                 call.indexes[0], hash + 1);
    observer::controlled(hash != nullptr ? name : control.name, call.newValue, call.newLength);
}

int dispatch(const size_t* mib, size_t length, ControlCall call) {
    ensureStarted();
    if (length == 0 || mib[0] >= controlTable().size() + optionTable().size()) return ENOENT;
    if (mib[0] >= controlTable().size())
        return readOption(optionTable()[mib[0] - controlTable().size()], call);
    const Control& control = controlTable()[mib[0]];
    size_t position = 0;
    size_t* index = call.indexes;
    for (Text pattern = control.name; !pattern.empty(); ++position) {
        if (position == length) return ENOENT;
        if (takeUntil(pattern, '.') == "#") *index++ = mib[position];
    }
    const int error = control.handle(call);
    const bool tunes =
        control.tunes == Tunes::Always || (control.tunes == Tunes::WhenWritten && call.writes());
    if (error == 0 && tunes) report(control, call);
    return error;
}

}  // namespace

int mallctl(const char* name, void* oldValue, size_t* oldLength, void* newValue, size_t newLength) {
    Mib mib;
    if (name == nullptr || !resolve(name, mib)) return ENOENT;
    return dispatch(mib.words, mib.length, {{}, oldValue, oldLength, newValue, newLength});
}

int mallctlnametomib(const char* name, size_t* words, size_t* length) {
    Mib mib;
    if (name == nullptr || !resolve(name, mib) || *length < mib.length) return ENOENT;
    memcpy(words, mib.words, mib.length * sizeof *words);
    *length = mib.length;
    return 0;
}

int mallctlbymib(const size_t* mib, size_t length, void* oldValue, size_t* oldLength, void* newValue,
                 size_t newLength) {
    return dispatch(mib, length, {{}, oldValue, oldLength, newValue, newLength});
}

extern "C" {

HS_EXPORT int malloc_trim(size_t pad) noexcept {
    observer::trimmed(pad);
    return trimHeap() ? 1 : 0;
}

// glibc's parameters mean nothing here, but a replay on glibc will want them.
HS_EXPORT int mallopt(int parameter, int setting) noexcept {
    observer::tuned(parameter, setting);
    return 1;
}

HS_EXPORT void malloc_stats() noexcept {
    malloc_stats_print(nullptr, nullptr, nullptr);
}

HS_EXPORT struct mallinfo2 mallinfo2() noexcept {
    struct mallinfo2 info {};
    for (Arena& arena : allArenas()) {
        const Statistics now = statisticsOf(arena);
        info.arena += now.resident();
        info.uordblks += now.allocated();
        info.keepcost += now.dirty;
    }
    info.fordblks = info.arena - smaller(info.arena, info.uordblks);
    return info;
}

HS_EXPORT struct mallinfo mallinfo() noexcept {
    const struct mallinfo2 wide = mallinfo2();
    const auto capped = [](size_t bytes) { return static_cast<int>(smaller(bytes, INT_MAX)); };
    struct mallinfo info {};
    info.arena = capped(wide.arena);
    info.uordblks = capped(wide.uordblks);
    info.fordblks = capped(wide.fordblks);
    info.keepcost = capped(wide.keepcost);
    return info;
}

}  // extern "C"
