#include "recorder/probe/object_table.h"

#include <pthread.h>

#include "recorder/probe/loader.h"
#include "recorder/probe/system.h"

namespace heapscape::probe {
namespace {

constexpr size_t kMostObjects = 4096;
constexpr int kMostYields = 1000;
// A link_map's private part is longer than this, and its range lies within it.
constexpr size_t kLinkMapWords = 128;

template <typename Value>
Value peek(const Value& value) {
    return __atomic_load_n(&value, __ATOMIC_ACQUIRE);
}

// Where the loader keeps what it does not publish. Found by what the words hold, since distributions add
// fields.
struct LoaderLayout {
    std::atomic<const uint32_t*> loadedNow;
    std::atomic<const uint64_t*> loadedEver;
    std::atomic<size_t> rangeWord;  // of a link_map: its first address, and then its end
    std::atomic<bool> wasSought;
} layout;

void findCounters() {
    const Definition state = findFrom(firstObject(), "_rtld_global");
    const auto* words = static_cast<const uint64_t*>(state.address());
    if (!state || words[0] != reinterpret_cast<uintptr_t>(firstObject())) return;
    uint64_t loads = 0;
    dl_iterate_phdr(
        [](dl_phdr_info* info, size_t, void* result) {
            *static_cast<uint64_t*>(result) = info->dlpi_adds;
            return 1;
        },
        &loads);
    // The count follows the last of the loader's locks.
    constexpr size_t kLockWords = sizeof(pthread_mutex_t) / sizeof *words;
    for (size_t i = kLockWords; i < state.symbol->st_size / sizeof *words; ++i) {
        const auto* before = reinterpret_cast<const pthread_mutex_t*>(words + i - kLockWords);
        if (words[i] != loads || before->__data.__kind != PTHREAD_MUTEX_RECURSIVE) continue;
        layout.loadedNow = reinterpret_cast<const uint32_t*>(words + 1);
        layout.loadedEver = words + i;
        return;
    }
}

void findRange() {
    const link_map* sample = findFrom(firstObject(), "gnu_get_libc_version").object;
    const AddressRange extent = sample != nullptr ? extentOf(sample) : AddressRange{};
    const auto* words = reinterpret_cast<const uintptr_t*>(sample);
    for (size_t i = 1; extent.end != Address{} && i + 1 < kLinkMapWords; ++i) {
        if (words[i] == raw(extent.begin) && words[i + 1] == raw(extent.end)) {
            layout.rangeWord = i;
            return;
        }
    }
}

AddressRange rangeOf(const link_map* object) {
    if (layout.rangeWord == 0) return extentOf(object);
    const uintptr_t* range = reinterpret_cast<const uintptr_t*>(object) + layout.rangeWord;
    return {Address{peek(range[0])}, Address{peek(range[1])}};
}

// Differs whenever the list does. 0 if that cannot be known.
uint64_t listStamp() {
    const uint64_t* ever = layout.loadedEver;
    return ever == nullptr ? 0 : peek(*ever) << 32 | peek(*layout.loadedNow.load());
}

// Calls visit(object, range) for each. Returns false if the list changed meanwhile: an entry is unlinked and
// counted out before it is freed, so nothing that was read from a freed one is followed.
template <typename Visit>
bool walkList(uint64_t stamp, Visit&& visit) {
    for (const link_map* object = firstObject(); object != nullptr;) {
        const AddressRange range = rangeOf(object);
        const link_map* next = peek(object->l_next);
        if (listStamp() != stamp) return false;
        visit(object, range);
        object = next;
    }
    return true;
}

// The limit is for a child that was forked in the middle of a dlclose.
void awaitUnloading() {
    for (int i = 0; i < kMostYields && peek(_r_debug.r_state) == r_debug::RT_DELETE; ++i)
        systemCall(SYS_sched_yield);
}

// The kernel leaves a gap between the loader's segments, wide enough on these systems for other objects.
class Innermost {
public:
    explicit Innermost(Address address) : address_(address) {}
    void offer(const link_map* object, AddressRange range) {
        if (!range.contains(address_) || range.begin < begin_) return;
        begin_ = range.begin;
        object_ = object;
    }
    const link_map* object() const { return object_; }

private:
    Address address_;
    Address begin_{};
    const link_map* object_ = nullptr;
};

// Nobody waits for its writer, who may be an interrupted caller or a thread that a fork has left behind.
class ListCopy {
public:
    bool find(uint64_t stamp, Address address, const link_map*& found) const {
        if (stamp == 0 || stamp_ != stamp) return false;
        Innermost innermost(address);
        for (const Entry& entry : std::span(entries_, count_.load()))
            innermost.offer(entry.object, {entry.begin, entry.end});
        found = innermost.object();
        return stamp_ == stamp;
    }

    void renew(uint64_t stamp) {
        if (stamp == 0 || isBeingWritten_.exchange(true)) return;
        if (stamp_ != stamp && listStamp() == stamp) {
            stamp_ = 0;
            size_t count = 0;
            const bool isWhole = walkList(stamp, [&](const link_map* object, AddressRange range) {
                if (count++ >= kMostObjects) return;
                Entry& entry = entries_[count - 1];
                entry.begin = range.begin;
                entry.end = range.end;
                entry.object = object;
            });
            if (isWhole && count <= kMostObjects) {
                count_ = count;
                stamp_ = stamp;
            }
        }
        isBeingWritten_ = false;
    }

private:
    struct Entry {
        std::atomic<Address> begin;
        std::atomic<Address> end;
        std::atomic<const link_map*> object;
    };

    std::atomic<bool> isBeingWritten_;
    std::atomic<uint64_t> stamp_;  // of the list that it equals, or 0.
    std::atomic<size_t> count_;
    Entry entries_[kMostObjects];
};

constinit ListCopy listCopy;

}  // namespace

const link_map* objectInTable(uintptr_t address) {
    if (!layout.wasSought.load() && !layout.wasSought.exchange(true)) {
        findRange();
        findCounters();
    }
    for (const link_map* found = nullptr;;) {
        if (listCopy.find(listStamp(), Address{address}, found)) return found;
        awaitUnloading();
        const uint64_t stamp = listStamp();
        listCopy.renew(stamp);
        if (listCopy.find(stamp, Address{address}, found)) return found;
        Innermost innermost(Address{address});
        if (walkList(stamp,
                     [&](const link_map* object, AddressRange range) { innermost.offer(object, range); }))
            return innermost.object();
    }
}

}  // namespace heapscape::probe
